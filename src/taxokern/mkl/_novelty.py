"""How unlike the known classes a row is. Three signs count, each in units of its held-out spread:

- No class claims the row, in a kernel ridge regression that gives all classes the same weight. An
  SVM's own scores are low for every row of a rare class.
- Its nearest training row is far, under each view's kernel. A linear kernel cannot tell.
- Its columns are far from their means. A kernel can hide that, by scaling or clipping the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from taxokern.kernels._internal import Nystrom, ViewKernels
from taxokern.kernels._internal import block_ops as ops
from taxokern.mkl._rows import Rows, counted_elsewhere, patterns_of
from taxokern.mkl.engine._refit import relative_weights
from taxokern.mkl.engine._source import TrainingKernels
from taxokern.mkl.engine._training import Training
from taxokern.selection import _internal as selection
from taxokern.views._internal import Block

_SIGN_WEIGHTS = (1.0, 0.5, 0.35)  # in the order above
_CLASS_WEIGHT = 8  # of all of a class's rows together, against a ridge of the kernel's variance
_FEWEST_REFERENCES, _REFERENCES_PER_CLASS, _MOST_REFERENCES = 1024, 5, 3072
_HELD_OUT_ROWS, _STORED_ROWS, _ENOUGH_ROWS = 2000, 500, 20
_CLIPPED, _WILD = 8, 20  # standard deviations
_CERTAIN = 100.0  # a novelty score beyond that of any held-out row
_CHUNK_VALUES = 2**21


@dataclass(frozen=True)
class Reference:
    """What rows are compared with: r training rows, and the moments of the columns."""

    columns: np.ndarray  # (r,) positions among the rows that the kernels hold
    known: np.ndarray  # (r,) whether a row is of a class, not of the background
    view_weights: np.ndarray  # (M,)
    coef: np.ndarray  # (r, n_classes) of the ridge regression
    ceilings: np.ndarray  # (M,) no row of a usual size has a larger kernel value
    view_blocks: list[list[str]]
    moments: dict[str, np.ndarray]  # by block: the columns' means, and 1 over their deviations
    linear: np.ndarray  # (M,) whether a view's kernel grows with a row's distance from the centre

    def signs(self, stack: np.ndarray, rows: Rows) -> np.ndarray:
        """Return (n, 2 + 2 M): how wild the values are, then the three signs. NaN needs a view."""
        stack = stack.take(self.columns, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            claimed = ((stack @ self.view_weights.astype(np.float32)) @ self.coef).max(axis=1)
        by_view = stack.transpose(0, 2, 1).compress(self.known, axis=2)
        nearest = by_view.max(axis=2, initial=0).astype(float)
        by_block = {name: _deviations(rows.blocks[name], *m) for name, m in self.moments.items()}
        distance, wildness = np.zeros((2, *nearest.shape))
        for view, names in enumerate(self.view_blocks):
            distance[:, view], wildness[:, view] = np.mean([by_block[b] for b in names], axis=0)
        wildness[~(nearest <= self.ceilings)] = _CERTAIN
        nearest[:, self.linear] = 0
        claimed[rows.absent.any(axis=1)] = nearest[rows.absent] = distance[rows.absent] = np.nan
        return np.column_stack([wildness.sum(1, where=~rows.absent), -claimed, -nearest, distance])


@dataclass(frozen=True)
class Novelty:
    """Turns signs into a score whose held-out median is 0 and 95th percentile 1, for any views."""

    reference: Reference
    wildness_limit: float
    centres: np.ndarray  # (1 + 2 M,) of the signs, on held-out rows
    factors: np.ndarray  # (1 + 2 M,)
    sample: np.ndarray  # (t, 1 + 2 M) held-out signs, less their centres and times their factors

    @classmethod
    def of(cls, reference: Reference, held_out: np.ndarray) -> Self:
        wildness, signs = held_out[:, 0], held_out[:, 1:]
        counts = np.isfinite(signs).sum(axis=0)
        enough = counts >= min(_ENOUGH_ROWS, len(signs) / 2)
        centres = np.nansum(signs, axis=0) / np.where(enough, counts, np.nan)
        centred, factors = signs - centres, np.r_[1, np.tile(reference.view_weights, 2)]
        groups = np.split(np.arange(len(factors)), [1, 1 + len(reference.view_weights)])
        for group, weight in zip(groups, _SIGN_WEIGHTS, strict=True):
            spread = np.nansum(centred[:, group] * factors[group], axis=1).std()
            factors[group] *= weight / spread if spread > 1e-9 else 0
        sample = (centred * factors)[selection.thinned(np.arange(len(signs)), _STORED_ROWS)]
        limit = float(3 + 2 * np.quantile(wildness, 0.99))
        return cls(reference, limit, centres, factors, sample.astype(np.float32))

    def scores(self, signs: np.ndarray) -> np.ndarray:
        """Return a score per row, from `Reference.signs`."""
        # One sign that looks better than on any held-out row must not cancel the others.
        terms = np.maximum(
            (signs[:, 1:] - self.centres) * self.factors, np.fmin.reduce(self.sample)
        )
        scores = np.full(len(terms), _CERTAIN)
        for missing, rows in patterns_of(~np.isfinite(terms)):
            if missing.all():
                continue
            sample = self.sample[:, ~missing]
            alike = np.isfinite(sample).all(axis=1)
            usual = np.nansum(sample[alike] if alike.sum() >= _ENOUGH_ROWS else sample, axis=1)
            median, high = np.quantile(usual, [0.5, 0.95])
            unit = high - median if high - median > 1e-3 else 1
            scores[rows] = (terms[rows][:, ~missing].sum(axis=1) - median) / unit
        return scores + _CERTAIN * np.maximum(signs[:, 0] - self.wildness_limit, 0)


class NoveltyLearner:
    """Measures each fold's held-out rows while its kernels are in memory, and then fits `Novelty`.

    `kernel_weights`, (..., M), are those of the folds' models.
    """

    def __init__(self, training: Training, kernel_weights: np.ndarray) -> None:
        self.training, problems = training, training.problems
        self.n_classes, self.rows_per_fold = len(problems.classes), 0
        self.signs: list[np.ndarray] = []
        self.rows: list[np.ndarray] = []
        self.by_row = np.full(len(problems.matrix), np.nan)  # held-out scores, after `finish`
        if problems.codes is None or not len(kernel_weights):
            return
        # The background is one more class, and a row that is labelled with an inner node is none.
        codes = np.where((problems.matrix == 1).any(axis=1), -1, self.n_classes)
        codes = np.where(problems.codes >= 0, problems.codes, codes)
        self.codes = np.where(problems.costs.any(axis=1), codes, -1)
        self.rows_per_fold = max(_HELD_OUT_ROWS // len(kernel_weights), 1)
        # A view that tells no known classes apart can still show that a row is new.
        shares = relative_weights(np.concatenate(kernel_weights)).mean(axis=0)
        self.view_weights = (shares + 1 / len(shares)) / 2

    def hold_out(self, train: np.ndarray, test: np.ndarray) -> None:
        """Measure the `test` rows whose classes occur in `train`."""
        if not self.rows_per_fold:
            return
        learned = np.intersect1d(self.codes[train], np.arange(self.n_classes))
        test = selection.thinned(test[np.isin(self.codes[test], learned)], self.rows_per_fold)
        if not len(test):
            return
        kernels = self.training.kernels(train)
        reference = self._reference(kernels, np.unique(train))
        for rows, stack in self._stacks(kernels, test):
            self.signs.append(reference.signs(stack, self._read(kernels, rows)))
            self.rows.append(rows)

    def finish(self, support: np.ndarray, decider: Any) -> tuple[Novelty | None, np.ndarray]:
        """Calibrate the `decider`. Return the measure, and the rows that the kernels must keep.

        There is no measure for multi-label data, or if no row was held out.
        """
        if not self.signs:
            return None, support
        reference = self._reference(self.training.kernels(), np.arange(len(self.codes)))
        kept, signs = np.union1d(support, reference.columns), np.concatenate(self.signs)
        reference = replace(reference, columns=np.searchsorted(kept, reference.columns))
        novelty = Novelty.of(reference, signs)
        self.by_row[np.concatenate(self.rows)] = scores = novelty.scores(signs)
        decider.learn_novelty(scores)
        return novelty, kept

    def _reference(self, kernels: TrainingKernels, train: np.ndarray) -> Reference:
        count = np.clip(
            _REFERENCES_PER_CLASS * self.n_classes, _FEWEST_REFERENCES, _MOST_REFERENCES
        )
        rows = evenly_by_class(train[self.codes[train] >= 0], self.codes, count)
        codes, values = self.codes[rows], kernels.values
        columns = centres = rows
        ceilings = np.full(len(self.view_weights), np.inf)
        if isinstance(values, Nystrom):
            usable = np.flatnonzero(np.isin(values.landmarks, train))
            columns = selection.thinned(usable if len(usable) else np.zeros(1, int), count)
            centres = values.landmarks[columns]
        elif not isinstance(kernels.kernels, ViewKernels):
            ceilings = _WILD * np.abs(values.diagonal()).max(axis=1)

        def combined(some: np.ndarray) -> np.ndarray:
            stacks = (stack.take(columns, axis=1) for _, stack in self._stacks(kernels, some))
            return np.concatenate([np.tensordot(s, self.view_weights, 1) for s in stacks])

        gram, projection = combined(rows), None
        if isinstance(values, Nystrom):
            among = combined(centres)
            among.flat[:: len(among) + 1] += 1e-4 * among.diagonal().mean() or 1
            projection = np.linalg.solve(among, gram.T)
            gram = gram @ projection
        variance = max(gram.diagonal().mean() - gram.mean(), 1e-6 * np.abs(gram).max()) or 1
        gram.flat[:: len(gram) + 1] += variance * np.bincount(codes)[codes] / _CLASS_WEIGHT
        coef = np.linalg.solve(gram, (codes[:, None] == np.arange(self.n_classes)).astype(float))
        coef = coef if projection is None else projection @ coef

        read = self._read(kernels, rows[codes < self.n_classes])
        view_blocks = getattr(kernels.kernels, "view_blocks_", [])
        moments = {
            name: _moments(read.blocks[name], ~read.absent[:, view])
            for view, names in enumerate(view_blocks)
            for name in names
        }
        known, coef = self.codes[centres] < self.n_classes, coef.astype(np.float32)
        linear = np.zeros(len(self.view_weights), bool)
        if isinstance(kernels.kernels, ViewKernels):
            linear[:] = [
                any(factor.kernel == "linear" for factor in view.factors.values())
                for view in kernels.kernels.views_
            ]
        return Reference(
            columns, known, self.view_weights, coef, ceilings, view_blocks, moments, linear
        )

    def _read(self, kernels: TrainingKernels, rows: np.ndarray) -> Rows:
        has_blocks = isinstance(kernels.kernels, ViewKernels)
        return Rows.of(kernels.kernels, self.training.source.X[rows] if has_blocks else rows)

    def _stacks(
        self, kernels: TrainingKernels, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield chunks of training rows, with their kernels with all rows or with the landmarks."""
        values = kernels.values
        per_row = values.mean_kernel.size if isinstance(values, Nystrom) else values[0].size
        size = max(_CHUNK_VALUES // per_row, 1)
        for some in np.split(rows, np.arange(size, len(rows), size)):
            if isinstance(values, Nystrom):
                with counted_elsewhere():
                    stack = np.concatenate(list(kernels.stacks(self.training.source.X[some])))
            else:
                stack = values[some]
            yield some, stack


def evenly_by_class(rows: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Return a sorted sample of at most `count` of `rows`, taken from the classes in turn."""
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    turns = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    return np.sort(rows[np.argsort(turns, kind="stable")[:count]])


def _moments(block: Block, present: np.ndarray) -> np.ndarray:
    means, variances = ops.column_moments(block, present / max(present.sum(), 1))
    return np.array([means, 1 / np.sqrt(np.where(variances > 0, variances, np.inf))])


def _deviations(block: Block, means: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return each row's root mean square of clipped z-scores, and its summed log excess, (2, n)."""

    def measures(z: np.ndarray) -> np.ndarray:
        z = np.abs(z)
        return np.array([np.minimum(z, _CLIPPED) ** 2, np.log(np.maximum(z / _WILD, 1))])

    if isinstance(block, np.ndarray):
        sums = ops.by_rows(lambda piece: measures((piece - means) * factors).sum(axis=2).T, block)
        squares, excess = sums.T
    else:  # what a row of zeros has, corrected at the stored values
        of_zeros, at = measures(means * factors), block.indices
        changes = measures((block.data - means[at]) * factors[at]) - of_zeros[:, at]
        sums = np.array([ops.row_sums(ops.with_values(block, change)) for change in changes])
        squares, excess = sums + of_zeros.sum(axis=1, keepdims=True)
    return np.array([np.sqrt(squares.clip(0) / max(np.count_nonzero(factors), 1)), excess])
