"""Choosing a metric for each view, and learning the chosen ones from any training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from taxokern._memory import threads_within
from taxokern._messages import require_choice
from taxokern._progress import track
from taxokern._threads import thread_count, thread_map
from taxokern.exceptions import InputError
from taxokern.kernels._internal import BlockKernel, Metric, TrainingRows, choose_kernel
from taxokern.kernels._internal import block_ops as ops
from taxokern.metric.views._recipes import RECIPES, Sample, is_screened
from taxokern.metric.views._trial import Candidate, Trial
from taxokern.selection._internal import Fold, Problems
from taxokern.views._internal import Block, needs_histograms, require_known

METRICS = ("auto", "none", "diagonal", "full")

_TRIAL_ROWS, _TRIAL_ROWS_OF_MANY_VIEWS, _FEW_VIEWS = 1500, 300, 3
_TRIAL_CLASSES = 48
_LEARNING_ROWS = 5000
_FEWEST_DIFFERENT = 20  # rows. Any kernel can give each of so few its own value.
_MOST_VALUES = 2**24  # that one view's sample may hold, unless that leaves very few rows
# Bytes of the budget. A sample and its kernels are copied a few times, and must leave the fit room.
_BUDGET_PER_VALUE, _BUDGET_PER_PAIR = 250, 100
# What one thread holds for each value of its sample, in a trial and later, and for each pair.
_TRIAL_BYTES, _LEARNING_BYTES, _PAIR_BYTES = 80, 25, 36


@dataclass(eq=False)
class MetricLearner:
    """The provider of metrics for the engine: call `choose` once, then call it for each fold.

    Parameters
    ----------
    rows : TrainingRows
    view_blocks : dict of str to list of str
        The blocks of each view, in the order of ``rows.absent``.
    problems : Problems
    unlabelled : tuple or None
        More rows, as `ViewKernels.read` returns them.
    budget : int
        The fit's memory budget in bytes, which bounds the samples.
    """

    rows: TrainingRows
    view_blocks: dict[str, list[str]]
    problems: Problems
    unlabelled: tuple[dict[str, Block], np.ndarray] | None
    budget: int
    seed: int
    n_jobs: int | None
    chosen: dict[str, Candidate] = field(default_factory=dict)

    def __post_init__(self) -> None:
        n_problems = min(len(self.problems.classes), len(self.problems.names))
        self._labels = self.problems.matrix[:, :n_problems]
        residuals = self.problems.residuals
        self._targets = self._labels if residuals is None else residuals
        self._weights = self.problems.costs[:, :n_problems].max(axis=1).astype(np.float64)
        self._ranks = np.random.default_rng(self.seed).permutation(len(self._labels))
        self._positions = {view: position for position, view in enumerate(self.view_blocks)}

    def choose(self, metric: Any, folds: list[Fold]) -> Self:
        """Choose within what `metric` allows, which is one of `METRICS` or a dict by view."""
        kinds = {view: kind for view, kind in self._kinds(metric).items() if kind != "none"}
        self._automatic = [view for view, kind in kinds.items() if kind == "auto"]
        # No kernel is in memory yet during the trials.
        threads = self._threads(_TRIAL_ROWS, _TRIAL_BYTES, share=1 / 2)
        self.n_jobs = self._threads(_LEARNING_ROWS, _LEARNING_BYTES, share=1 / 8)
        outer, inner = (threads, 1) if len(kinds) > 1 else (1, threads)

        def choose_one(view: str) -> Candidate:
            return self._choose(view, kinds[view], folds, len(kinds), inner)

        found = track(thread_map(choose_one, kinds, outer), "Choosing metrics", len(kinds))
        self.chosen = {view: c for view, c in zip(kinds, found, strict=True) if c.recipe}
        return self

    def __call__(self, train: np.ndarray) -> dict[str, Metric]:
        """Return the chosen metrics, learned from the rows `train` and the unlabelled rows."""

        def learn(view: str) -> Metric:
            recipe, kernel, width = self.chosen[view]
            assert recipe is not None
            rows = self._drawn(view, train, _LEARNING_ROWS)
            if not len(rows):
                return Metric("none", kernel, [])
            return Metric(recipe.name, kernel, recipe.learn(self._sample(view, rows)), width)

        metrics = thread_map(learn, self.chosen, self.n_jobs)
        learned = track(metrics, "Learning metrics", len(self.chosen), minor=True)
        return dict(zip(self.chosen, learned, strict=True))

    def linear(self, train: np.ndarray, n_landmarks: int) -> dict[str, Metric]:
        """Return a linear kernel's metric for each view that may have one with so few landmarks."""
        metrics = {}
        for view in filter(self._is_open, self._automatic):
            rows = self._drawn(view, train, _LEARNING_ROWS)
            if self.rows.blocks[view].shape[1] < min(n_landmarks, len(rows)):
                steps = self._sample(view, rows).fully_whitened()
                metrics[view] = Metric("whitening", "linear", steps)
        return metrics

    def _threads(self, most_rows: int, bytes_per_value: int, share: float) -> int:
        """Return how many samples of the largest view the budget allows at once."""
        n_rows, blocks = len(self._labels), self.rows.blocks
        values = (
            self._room(name, min(most_rows, n_rows)) * ops.stored(block).size / n_rows
            for name, block in blocks.items()
        )
        each = bytes_per_value * max(values) + _PAIR_BYTES * min(n_rows, _TRIAL_ROWS) ** 2
        return threads_within(thread_count(self.n_jobs), each, share)

    def _kinds(self, metric: Any) -> dict[str, str]:
        by_view = metric if isinstance(metric, Mapping) else {}
        require_known("metric", by_view, list(self.view_blocks))
        kinds = {}
        for view, blocks in self.view_blocks.items():
            kinds[view] = by_view.get(view, "auto") if by_view is metric else metric
            require_choice("metric", kinds[view], METRICS)
            asked = self.rows.requested[blocks[0]]
            if blocks != [view] or needs_histograms(asked.kernel) or asked.width is not None:
                if by_view.get(view) in ("diagonal", "full"):
                    raise InputError(
                        f"View {view!r} cannot have a learned metric, because it is a product, "
                        "has a kernel for histograms, or has a fixed width.",
                        view=view,
                        option="metric",
                    )
                kinds[view] = "none"
        return kinds

    def _choose(
        self, view: str, kind: str, folds: list[Fold], n_views: int, n_jobs: int | None
    ) -> Candidate:
        most = int(_TRIAL_ROWS * min(1, np.sqrt(_FEW_VIEWS / n_views)))
        most = min(most, int(np.sqrt(self.budget / _BUDGET_PER_PAIR)))
        columns, eligible = self._largest_classes()
        rows = self._drawn(view, eligible, max(most, _TRIAL_ROWS_OF_MANY_VIEWS))
        if len(rows) < 2:
            return Candidate(None)
        sample, labels = self._sample(view, rows, columns), self._labels[np.ix_(rows, columns)]
        candidates, plain_kernel = self._candidates(view, kind, sample), None
        if kind == "auto":
            if (plain_kernel := self._plain_kernel(view, sample, labels)) is None:
                return Candidate(None)
            candidates.insert(0, Candidate(None))

        within = [tuple(np.flatnonzero(np.isin(rows, part)) for part in fold) for fold in folds]
        trial = Trial(
            sample.block,
            np.where(np.isnan(labels), np.nan, sample.targets) if sample.is_measured else labels,
            sample.weights,
            self.problems.compete,
            [(train, test) for train, test in within if len(train) > 1 and len(test)],
            lambda positions: self._sample(view, rows[positions], columns),
            plain_kernel,
            sample.is_measured,
            sample.rows,
        )
        return trial.winner(candidates, n_views, n_jobs)

    def _plain_kernel(self, view: str, sample: Sample, labels: np.ndarray) -> np.ndarray | None:
        """Return the sample's kernel without a metric, or None if no metric should be tried."""
        block, order = sample.block, np.arange(len(labels))
        if sample.rows is not None:  # In the view's own order, all of its rows need no copy.
            order = np.argsort(sample.rows)
            block = block if len(order) == block.shape[0] else block[sample.rows[order]]
        if sample.is_measured and _count_different(block) < _FEWEST_DIFFERENT:
            return None
        shares, kernel = sample.weights[order] / len(order), np.empty((len(order),) * 2, np.float32)
        plain = choose_kernel(self.rows.requested[view], block, labels[order], shares)
        if _is_histogram(plain, block) or not plain.fit(block, shares, kernel, 1):
            return None
        back = np.argsort(order)
        return kernel if sample.rows is None else kernel[np.ix_(back, back)]

    def _is_open(self, view: str) -> bool:
        """A kernel that the user asked for is kept. The hint "gaussian" rules out only chi2."""
        asked = self.rows.requested[view].kernel
        return asked == "auto" or (asked == "gaussian" and view in self.rows.hinted)

    def _candidates(self, view: str, kind: str, sample: Sample) -> list[Candidate]:
        asked, is_open = self.rows.requested[view].kernel, self._is_open(view)
        return [
            Candidate(recipe, *kernel)
            for recipe in RECIPES
            if kind in ("auto", recipe.kind) and recipe.suits(sample)
            for kernel in (recipe.kernels if is_open else [(asked, 1)])
        ]

    def _largest_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the problems for a trial, and their rows. A sample of all has too few of each."""
        columns = self.problems.largest_classes(_TRIAL_CLASSES)
        if self.problems.compete and len(columns) < self._labels.shape[1]:
            return columns, np.flatnonzero((self._labels[:, columns] == 1).any(axis=1))
        return columns, np.arange(len(self._labels))

    def _drawn(self, view: str, rows: np.ndarray, most: int) -> np.ndarray:
        """Return those of `rows` that have the view and count, shuffled, and at most so many."""
        rows = rows[(self._weights[rows] > 0) & ~self.rows.absent[self._positions[view], rows]]
        return rows[np.argsort(self._ranks[rows], kind="stable")][: self._room(view, most)]

    def _room(self, view: str, most: int) -> int:
        values_per_row = ops.stored(self.rows.blocks[view]).size / len(self._labels)
        n_values = min(_MOST_VALUES, self.budget / _BUDGET_PER_VALUE)
        return min(most, max(int(n_values / (values_per_row + 1)), _TRIAL_ROWS_OF_MANY_VIEWS))

    def _sample(self, view: str, rows: np.ndarray, columns: Any = slice(None)) -> Sample:
        labels, weights = self._targets[rows][:, columns], self._weights[rows]
        known, weights = ~np.isnan(labels), weights / weights.mean()
        means = weights @ np.nan_to_num(labels) / np.maximum(weights @ known, 1e-12)
        targets, more = np.where(known, labels - means, 0), None
        if (covariates := self.problems.covariates) is not None:  # seek what they leave unexplained
            table, roots = covariates[rows] - weights @ covariates[rows] / len(rows), weights**0.5
            targets -= table @ np.linalg.lstsq(table * roots[:, None], targets * roots[:, None])[0]
        if self.unlabelled is not None:
            blocks, absent = self.unlabelled
            present = np.flatnonzero(~absent[self._positions[view]])
            drawn = np.random.default_rng(self.seed).permutation(present)
            more = blocks[view][drawn[: self._room(view, _LEARNING_ROWS)]]
        block = self.rows.blocks[view]
        return Sample(
            block if is_screened(block) else block[rows],
            targets.astype(np.float32),
            None if self.problems.codes is None else self.problems.codes[rows],
            weights,
            more,
            self.rows.requested[view].scale,
            self.seed,
            self.problems.residuals is not None,
            rows if is_screened(block) else None,
        )


def _count_different(block: Block) -> int:
    keys = np.asarray(np.random.default_rng(0).random(block.shape[1]))
    marks = ops.by_rows(lambda piece: ops.row_sums(ops.times_columns(piece, keys)), block)
    return len(np.unique(marks))


def _is_histogram(plain: BlockKernel, block: Block) -> bool:
    """Return whether the rows got chi2, and are shares that sum to 1."""
    if not needs_histograms(plain.kernel):
        return False
    is_dummies = all(np.isin(ops.stored(block[p]), (0, 1)).all() for p in ops.pieces(block))
    return not is_dummies and np.allclose(ops.row_sums(block), 1, atol=0.01)
