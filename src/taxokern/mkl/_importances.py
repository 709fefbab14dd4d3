"""How much each feature sets a class apart from its rivals, measured on the folds' held-out rows.

From a row of a rival to a row of the class, the log-odds rise. One gradient at a random point in
between splits that rise among all features, without bias (Erion et al., 2021). A feature's
importance is its mean part. One that the model uses in vain adds as often as it takes away. For a
measurement or a risk, the two sides are the rows above and below the mean.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from taxokern._memory import threads_within
from taxokern._progress import track
from taxokern._threads import thread_count, thread_map
from taxokern.kernels._internal import Nystrom, ViewKernels, strips
from taxokern.mkl._contrasts import contrasts_of
from taxokern.mkl._features import Features, Slopes
from taxokern.mkl._rows import Rows
from taxokern.mkl._stand_ins import stand_in_groups
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._training import dual_coefficients
from taxokern.selection import _internal as selection
from taxokern.views import Views
from taxokern.views._internal import count_columns

TOP = 20  # features per class that count for stability and overlap, or a quarter of all
_PAIRS, _SAMPLED_ROWS = (16, 300), 500  # per contrast and fold; for correlations
# Of this many pairs, per contrast and in all, half are drawn. `_towards_gaps` makes up for it.
_MANY_PAIRS, _MANY_PAIRS_IN_ALL = 64, 3000
_MOST_LINES, _FEWEST_LINES_PER_CLASS = 2**20, 100
_BYTES_PER_THREAD, _BYTES_PER_COLUMN, _BYTES_PER_LINE = 10**8, 400, 100


@dataclass(frozen=True)
class FeatureImportances:
    """The table of `feature_importances`, with numbers in place of names.

    Attributes
    ----------
    lines : DataFrame
        `node`, `child` and `shared_with` are positions in `nodes`. `feature` and `group` are
        positions among the features, and `level` among their columns. -1 is none.
    nodes : list
    means : ndarray of shape (d,), each column's mean over the training rows
    """

    lines: pd.DataFrame
    nodes: list[Any]
    means: np.ndarray

    @classmethod
    def none(cls) -> "FeatureImportances":
        return cls(pd.DataFrame(), [], np.empty(0))

    def frame(self, features: Features) -> pd.DataFrame:
        lines = self.lines

        def named(column: str, names: list[Any]) -> np.ndarray:
            return np.fromiter([*names, None], object)[lines[column]]

        columns = {
            "class": named("node", self.nodes),
            "view": named("feature", features.views),
            "feature": named("feature", features.names),
            **lines[["importance", "direction", "stability", "spread"]].astype(float),
            "group": named("group", self._group_names(features)),
            "level": lines["level"].map(features.levels).astype(object),
            "child": named("child", self.nodes),
            "shared_with": named("shared_with", self.nodes),
        }
        return pd.DataFrame(columns)

    def _group_names(self, features: Features) -> list[str]:
        """Name each group after its leader, and add the view where two leaders have one name."""
        names, leaders = list(features.names), np.setdiff1d(self.lines["group"], -1).tolist()
        counts = Counter(names[leader] for leader in leaders)
        for leader in leaders:
            if counts[names[leader]] > 1:
                names[leader] = f"{features.views[leader]}:{names[leader]}"
        return names


def importance_memory(X: Any, problems: selection.Problems, n_folds: int) -> int:
    """Return the bytes of the tables that `ImportanceLearner` fills, if `X` gets one."""
    if not (n_folds and isinstance(X, Views)) or X.fingerprint:
        return 0
    columns = count_columns(X)
    has_tree = len(problems.names) > len(problems.classes)  # A class is then in two contrasts.
    cells = columns * (len(problems.names) + has_tree * len(problems.classes))
    by_fold = cells * (20 + 4 * n_folds)
    return by_fold + _BYTES_PER_COLUMN * columns + _BYTES_PER_LINE * min(cells, _MOST_LINES)


class ImportanceLearner:
    """Measures each fold's held-out rows while its kernels are in memory."""

    def __init__(self, held_out: CrossValidated, readout: selection.Readout) -> None:
        self.held_out, self.readout, self.training = held_out, readout, held_out.training
        self.problems, source = self.training.problems, self.training.source
        assert isinstance(source.kernels, ViewKernels)
        self.rows = Rows(source.rows.blocks, source.rows.absent.T)
        self.features = Features.of(source.kernels)
        self.view_of = {b: v for v, bs in enumerate(source.kernels.view_blocks_) for b in bs}
        self.nodes, self.contrasts = contrasts_of(self.problems)
        self.is_level = np.isin(np.arange(len(self.features.feature_of)), [*self.features.levels])
        self.counted = np.flatnonzero(self.problems.costs.any(axis=1))
        self.n_pairs = int(np.clip(len(self.counted) / max(len(self.contrasts), 3), *_PAIRS))
        self.batch = self.features.batch_size(len(self.problems.names))
        self.is_halved = (
            _MANY_PAIRS <= self.n_pairs <= 2 * self.batch
            and self.n_pairs * len(self.contrasts) >= _MANY_PAIRS_IN_ALL
        )
        if self.is_halved:
            self.n_pairs //= 2
            self.batch -= self.batch % self.n_pairs  # so that a batch holds whole contrasts
        self.is_binary = len(self.contrasts) == 2 and self.problems.codes is not None
        self.threads = threads_within(thread_count(self.training.n_jobs), _BYTES_PER_THREAD)
        self.gains: list[np.ndarray] = []  # by fold, (n_contrasts, f)
        # For the direction: the summed effects of raising each column, and their summed sizes.
        self.of_rises = np.zeros((len(self.contrasts), len(self.is_level)))
        self.sizes = np.zeros((len(self.contrasts), len(self.features.names)))

    def hold_out(self, train: np.ndarray, test: np.ndarray) -> None:
        """Measure the next fold."""
        fold, scores = len(self.gains), self.held_out.scores
        log_odds = self.readout.of_held_out(scores.scores[scores.fold_of == fold]).clip(-1e3)
        contrast_of, starts, ends = self._pairs(test)
        shares, slopes = 1 / np.bincount(contrast_of)[contrast_of], self._slopes(fold, train)
        fractions = np.random.default_rng(fold).random((len(starts), 1))
        gaps = self._gaps(test) if self.is_halved else None

        def measure(part: slice) -> tuple[np.ndarray, ...]:
            own, along = contrast_of[part], fractions[part]
            points, changes = self._between(test[starts[part]], test[ends[part]], along)
            between = (1 - along) * log_odds[starts[part]] + along * log_odds[ends[part]]
            effects = slopes.at(points, self._mixtures(own, between))
            effects *= changes
            present, groups = np.unique(own, return_inverse=True)
            averaging = sparse.csr_array((shares[part], (groups, np.arange(len(own)))))
            gains = averaging @ effects
            if gaps is not None:
                gains += _towards_gaps(effects, changes, gaps[present])
            effects, gains = map(self.features.summed, (effects, gains))
            of_rises = np.sign(changes, out=changes)
            of_rises *= effects[:, self.features.feature_of]
            return present, averaging @ of_rises, averaging @ np.abs(effects), gains

        total = np.zeros(self.sizes.shape, np.float32)
        parts = strips(len(starts), self.batch)
        results = thread_map(measure, parts, self.threads)
        measured = track(results, "Measuring features", len(parts), minor=True)
        for present, of_rises, sizes, gains in measured:
            self.of_rises[present] += of_rises
            self.sizes[present] += sizes
            total[present] += gains
        total[np.setdiff1d(np.arange(len(total)), contrast_of)] = np.nan
        if self.is_binary:  # the first class mirrors the second
            total[0], self.sizes[0], self.of_rises[0] = total[1], self.sizes[1], -self.of_rises[1]
        self.gains.append(total)

    def finish(self) -> FeatureImportances:
        """Join the folds. An inner node lists each feature for the child it sets apart most."""
        n_features = len(self.features.names)
        by_node: dict[int, list[int]] = {}
        for number, contrast in enumerate(self.contrasts):
            by_node.setdefault(contrast.node, []).append(number)
        most = max(_MOST_LINES // len(by_node), _FEWEST_LINES_PER_CLASS)
        top, tops, parts = min(TOP, -(-n_features // 4)), {}, []
        for node, numbers in by_node.items():
            if (lines := self._lines(np.array(numbers), top)) is None:
                continue
            lines = lines.sort_values("importance", ascending=False, kind="stable").head(most)
            shared = np.full(n_features, -1, np.int32)
            if self.contrasts[numbers[0]].child >= 0:
                tops[node] = lines["feature"][lines["importance"] > 0].head(top).to_numpy()
                above = self.problems.tree.ancestors(self.nodes[node])
                for ancestor in sorted(self.problems.tree.index(above).tolist()):
                    shared[np.intersect1d(tops[node], tops.get(ancestor, tops[node][:0]))] = (
                        ancestor
                    )
            parts.append(lines.assign(node=np.int32(node), shared_with=shared[lines["feature"]]))
        if not parts:
            return FeatureImportances.none()
        lines = pd.concat(parts, ignore_index=True)
        ranks = lines.groupby("node").cumcount()
        leading = lines[(ranks < TOP) & (lines["importance"] > 0)]
        leaders = leading.sort_values("importance", ascending=False)["feature"].unique()
        sample = self.rows.take(selection.thinned(self.counted, _SAMPLED_ROWS))
        groups = stand_in_groups(sample, self.view_of, self.features, leaders)
        lines["group"] = groups[lines["feature"]]
        return FeatureImportances(lines, self.nodes, self._means())

    def _lines(self, numbers: np.ndarray, top: int) -> pd.DataFrame | None:
        """Return a line per feature, from those of a node's contrasts that a fold could test."""
        gains = np.array([fold[numbers] for fold in self.gains]).reshape(
            -1, len(numbers), len(self.features.names)
        )
        n_folds = np.isfinite(gains[:, :, 0]).sum(axis=0)
        if not n_folds.any():
            return None
        means = np.nansum(gains, axis=0) / np.maximum(n_folds, 1)[:, None]
        best = np.where(n_folds[:, None] > 0, means, -np.inf).argmax(axis=0)
        features = np.arange(len(best), dtype=np.int32)
        importance, by_fold = means[best, features], np.fmax.reduce(gains, axis=1)
        by_fold = by_fold[np.isfinite(by_fold[:, 0])]
        is_top = (by_fold >= np.partition(by_fold, -top)[:, [-top]]) & (by_fold > 0)

        feature_of = self.features.feature_of
        effects = self.of_rises[numbers[best[feature_of]], np.arange(len(feature_of))]
        # A feature's own column comes before that of its gaps, and text has its strongest level.
        order = np.lexsort([-effects * self.is_level, ~self.is_level, feature_of])
        column = order[np.searchsorted(feature_of[order], features)]
        direction = effects[column] / np.maximum(self.sizes[numbers[best], features], 1e-30)
        children = np.array([self.contrasts[number].child for number in numbers], np.int32)
        return pd.DataFrame(
            {
                "feature": features,
                "importance": importance.astype(np.float32),
                "direction": direction.clip(-1, 1).astype(np.float32),
                "stability": is_top.mean(axis=0).astype(np.float32),
                "spread": np.nanstd(gains[:, best, features], axis=0),
                "level": np.where(self.is_level[column], column, -1).astype(np.int32),
                "child": children[best],
            }
        )

    def _pairs(self, test: np.ndarray) -> np.ndarray:
        """Return contrasts, with the positions in `test` of a rival and of an own row, (3, p)."""
        rng, drawn = np.random.default_rng(0), [np.empty((3, 0), int)]
        rows = rng.permutation(np.intersect1d(test, self.counted))
        position_of = np.zeros(len(self.problems.matrix), int)
        position_of[test] = np.arange(len(test))
        for number, contrast in [*enumerate(self.contrasts)][self.is_binary :]:
            if (sides := contrast.sides(self.problems, rows)).any(axis=1).all():
                ends, starts = (position_of[np.resize(rows[s], self.n_pairs)] for s in sides)
                drawn.append(np.array(np.broadcast_arrays(number, starts, ends)))
        return np.hstack(drawn)

    def _gaps(self, test: np.ndarray) -> np.ndarray:
        """Return the mean of each contrast's own held-out rows less its rivals', (c, d)."""
        rows, gaps = np.intersect1d(test, self.counted), np.zeros(self.of_rises.shape)
        sides = np.array([contrast.sides(self.problems, rows) for contrast in self.contrasts])
        shares = [1, -1] / np.maximum(sides.sum(axis=2), 1)
        for part in strips(len(rows), self.batch):
            weights = np.einsum("cs,csn->cn", shares, sides[:, :, part])
            gaps += weights @ self.rows.take(rows[part]).table()
        return gaps

    def _between(
        self, starts: np.ndarray, ends: np.ndarray, along: np.ndarray
    ) -> tuple[Rows, np.ndarray]:
        """Return the points this far `along` from one row to another, and the whole changes."""
        points, changes = self.rows.take(starts).table(), self.rows.take(ends).table()
        changes -= points
        points += along * changes
        absent = self.rows.absent[starts] | self.rows.absent[ends]
        return Rows(self.features.split(points), absent), changes

    def _slopes(self, fold: int, train: np.ndarray) -> Slopes:
        coef = dual_coefficients(self.held_out.by_fold.of_fold(fold), len(self.problems.matrix))
        kernels, columns = self.training.kernels(train), np.flatnonzero(coef.any(axis=0))
        if isinstance(kernels.values, Nystrom):
            _, coef, _ = kernels.operator.expansion(coef)
            columns = np.arange(coef.shape[1])
        else:
            coef = coef[:, columns]
        assert isinstance(kernels.kernels, ViewKernels)
        weights = self.held_out.kernel_weights[fold]
        return Slopes(kernels.kernels, self.features, columns, coef, weights)

    def _mixtures(self, contrast_of: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """Return the derivatives of each row's contrast by the problems' scores, (p, k)."""
        mixtures = np.zeros(log_odds.shape)
        for number in np.unique(contrast_of):
            contrast, rows = self.contrasts[number], np.flatnonzero(contrast_of == number)
            for sign, side in (1, contrast.ours), (-1, contrast.rivals):
                if len(side):
                    cells = np.ix_(rows, side)
                    mixtures[cells] = sign * softmax(log_odds[cells], axis=1)
        return mixtures @ self.readout.weights

    def _means(self) -> np.ndarray:
        """Return each column's mean over the training rows that have its view."""
        parts = []
        for name, block in self.rows.blocks.items():
            present = ~self.rows.absent[:, self.view_of[name]]  # the other rows hold zeros
            parts.append(block.sum(axis=0, dtype=float) / max(present.sum(), 1))
        return np.concatenate(parts)


def _towards_gaps(effects: np.ndarray, changes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return what the mean effects would gain if the pairs' mean changes were the true `gaps`.

    This is the regression estimator of survey sampling. Each of the c contrasts has as many pairs,
    and `gaps` is (c, d). It reaches two standard errors at most, so a wild row cannot sway it.
    """
    effects, changes = (a.reshape(len(gaps), -1, a.shape[1]) for a in (effects, changes))
    squares = np.einsum("cpd,cpd->cd", changes, changes)
    slopes = np.einsum("cpd,cpd->cd", effects, changes) / np.where(squares > 0, squares, np.inf)
    reach = 2 * np.sqrt(squares) / changes.shape[1]
    return slopes * np.clip(gaps - changes.mean(axis=1), -reach, reach)
