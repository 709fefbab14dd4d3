"""The candidate metrics, and how each is learned from one view's training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from taxokern.kernels._internal import block_ops as ops
from taxokern.metric._whitening import Whitening
from taxokern.metric.views._forest import forest_importances
from taxokern.metric.views._lasso import lasso_sizes
from taxokern.metric.views._ridge import laplace_gradients
from taxokern.metric.views._steps import LinearMap, ScaleRows, Standardize
from taxokern.views._internal import Block

Steps = list[Callable[[Block], Block]]

_CLIP = 8  # standard deviations
_SCREENED_COLUMNS = 2048  # of a wider view, supervised metrics see the ones that tell most alone
_MOST_COLUMNS = 2**14  # a wider view is never standardised or whitened as a whole
_FULL_COLUMNS, _WHITENING_RANK = 200, 512
_LEAST_RIDGE = 1e-3
_GRADIENT_ROWS, _GRADIENT_TARGETS, _GRADIENT_ROUNDS = 1500, 8, 2
_NEGLIGIBLE = 1e-4  # of the summed squares of the columns' weights


@dataclass(eq=False)
class Sample:
    """Training rows of one view. Each method returns a metric's steps, and they share their work.

    Attributes
    ----------
    block : (n, d), in random order
    targets : (n, k) float32, centred, with 0 for an unknown label
    codes : (n,) each row's class or -1, or None for multi-label data
    weights : (n,) positive, with a mean of 1
    unlabelled : (m, d) more rows, or None
    scale : the view's own. Columns are standardised if it is "auto" or "standard".
    is_measured : whether the targets are numbers, and not classes
    rows : (n,) or None
        A view that `is_screened` is not copied. `block` is then all of it, and these are the rows.
    """

    block: Block
    targets: np.ndarray
    codes: np.ndarray | None
    weights: np.ndarray
    unlabelled: Block | None
    scale: str
    seed: int
    is_measured: bool = False
    rows: np.ndarray | None = None

    def standardized(self) -> Steps:
        return [*self._row_scaling, self._all_columns]

    def square_root(self) -> Steps:
        return [ScaleRows("l2", root=True)]

    def weighted_by_association(self) -> Steps:
        """Weigh each column by the variance of the targets that it explains alone."""
        return self._weighted(_association(self._table, self.targets, self.weights))

    def weighted_by_forest(self) -> Steps:
        return self._weighted(np.sqrt(self._importances[0]))

    def weighted_by_lasso(self, *, strong: bool) -> Steps:
        """Use the stronger or the weaker half of the path of penalties."""
        return self._weighted(np.sqrt(np.split(self._lasso_sizes, 2)[not strong].mean(axis=0)))

    def weighted_by_gradients(self, *, from_forest: bool) -> Steps:
        """Weigh each column by how steeply a fit changes along it, and repeat."""
        weights = np.sqrt(self._importances[-1]) if from_forest else np.ones(self._table.shape[1])
        for _ in range(_GRADIENT_ROUNDS):
            columns = _not_negligible(weights)
            gradients = self._gradients(self._table[:_GRADIENT_ROWS, columns] * weights[columns])
            sizes = np.zeros(len(weights))
            sizes[columns] = np.linalg.norm(gradients, axis=0) * weights[columns]
            weights = sizes / sizes.max() if sizes.any() else weights
        return self._weighted(weights)

    def mapped_by_gradients(self) -> Steps:
        """The recursive feature machine (Radhakrishnan et al., 2024), from a forest's weights."""
        weights = np.sqrt(self._importances[-1])
        columns = np.sort(np.argsort(-weights, kind="stable")[:_FULL_COLUMNS])
        table, matrix = self._table[:_GRADIENT_ROWS, columns], np.diag(weights[columns])
        for _ in range(_GRADIENT_ROUNDS):
            gradients = self._gradients(table @ matrix)
            values, axes = np.linalg.eigh(matrix @ (gradients.T @ gradients) @ matrix.T)
            if values[-1] > 0:
                kept = values > 1e-6 * values[-1]
                matrix = axes[:, kept] * np.sqrt(values[kept] / values[-1])
        return [*self._screening, LinearMap(columns, matrix.astype(np.float32))]

    def whitened(self) -> Steps:
        """Whiten by the covariance of all rows, labelled or not, and scale rows to unit length."""
        table = self._all_columns(self._all_rows).astype(np.float32)
        whitening = Whitening.of(table, 1.0, max_rank=_WHITENING_RANK)
        return [*self.standardized(), whitening, ScaleRows("l2")]

    def fully_whitened(self) -> Steps:
        """Let even the faintest directions count, as they can with very many rows."""
        table = self._all_columns(self._all_rows).astype(np.float32)
        return [*self.standardized(), Whitening.of(table, _LEAST_RIDGE)]

    def whitened_within_classes(self) -> Steps:
        assert self.codes is not None
        table = self._all_columns(self._rows).astype(np.float32)
        # With few rows per column, the covariance needs more shrinking.
        ridge = max(0.1, min(table.shape[1] / len(table), 2))
        whitening = Whitening.within_classes(table, self.codes, ridge, max_rank=_WHITENING_RANK)
        return [*self.standardized(), whitening]

    @cached_property
    def _row_scaling(self) -> Steps:
        return [ScaleRows(self.scale)] if self.scale in ("l1", "l2") else []

    @cached_property
    def _rows(self) -> Block:
        return self._scaled(self.block)

    @cached_property
    def _all_rows(self) -> Block:
        if self.unlabelled is None:
            return self._rows
        return _stacked([self._rows, self._scaled(self.unlabelled)])

    def _of_rows(self, columns: slice | np.ndarray) -> Block:
        """Return some columns of `_rows`."""
        if self.rows is None:
            return self._rows[:, columns]
        part = self.block[self.rows if isinstance(columns, slice) else self.rows[:, None], columns]
        if not self._row_scaling:
            return part
        return ops.times_rows(part, self._row_factors).astype(np.result_type(part, np.float32))

    def _of_all_rows(self, columns: np.ndarray) -> Block:
        if self.unlabelled is None:
            return self._of_rows(columns)
        more = (self._scaled(self.unlabelled[piece]) for piece in ops.pieces(self.unlabelled))
        return _stacked([self._of_rows(columns), *(part[:, columns] for part in more)])

    @cached_property
    def _row_factors(self) -> np.ndarray:
        assert self.rows is not None
        return np.concatenate([ops.row_factors(self.block[[i]], self.scale) for i in self.rows])

    def _scaled(self, block: Block) -> Block:
        if not self._row_scaling:
            return block
        return self._row_scaling[0](block.astype(np.result_type(block.dtype, np.float32)))

    @cached_property
    def _all_columns(self) -> Standardize:
        return self._standardizing(None)

    def _standardizing(self, columns: np.ndarray | None) -> Standardize:
        rows = self._all_rows if columns is None else self._of_all_rows(columns)
        weights = np.r_[self.weights, np.ones(rows.shape[0] - len(self.weights))]
        centre, variances = ops.column_moments(rows, weights / weights.sum())
        if self.scale in ("auto", "standard"):
            factors = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
            return Standardize(columns, centre, factors, _CLIP)
        factors = np.full(len(centre), 1 / np.sqrt(variances.mean() or 1))
        return Standardize(columns, centre, factors, _CLIP * np.sqrt(len(centre)))

    @cached_property
    def _screening(self) -> Steps:
        """The steps that give the table which supervised metrics learn from."""
        if self.block.shape[1] <= _SCREENED_COLUMNS:
            return self.standardized()
        step = _MOST_COLUMNS if self.rows is None else _SCREENED_COLUMNS
        parts = (self._of_rows(slice(at, at + step)) for at in range(0, self.block.shape[1], step))
        told = np.concatenate([_association(part, self.targets, self.weights) for part in parts])
        columns = np.sort(np.argsort(-told, kind="stable")[:_SCREENED_COLUMNS])
        return [*self._row_scaling, self._standardizing(columns)]

    @cached_property
    def _table(self) -> np.ndarray:
        last = self._screening[-1]
        assert isinstance(last, Standardize)
        taken = self._rows if last.columns is None else self._of_rows(last.columns)
        return replace(last, columns=None)(taken).astype(np.float32)

    @cached_property
    def _importances(self) -> np.ndarray:
        return forest_importances(self._table, self.targets, self.weights, self.seed)

    @cached_property
    def _lasso_sizes(self) -> np.ndarray:
        return lasso_sizes(self._table, self.targets, self.weights, self.seed)

    def _gradients(self, rows: np.ndarray) -> np.ndarray:
        targets, k = self.targets[: len(rows)], self.targets.shape[1]
        if k > _GRADIENT_TARGETS:
            mixing = np.random.default_rng(self.seed).normal(size=(k, _GRADIENT_TARGETS))
            targets = targets @ np.linalg.qr(mixing)[0].astype(np.float32)
        return laplace_gradients(rows, targets, self.weights[: len(rows)])

    def _weighted(self, weights: np.ndarray) -> Steps:
        weights = weights / weights.max() if weights.any() else np.ones(len(weights))
        columns = _not_negligible(weights)
        return [*self._screening, LinearMap(columns, weights[columns].astype(np.float32))]


def _association(block: Block, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's squared covariance with the targets, over its variance."""
    shares = weights / weights.sum()
    centre, variances = ops.column_moments(block, shares)
    weighted = shares[:, None] * targets
    covariances = block.T @ weighted - np.outer(centre, weighted.sum(axis=0))
    return np.square(covariances).sum(axis=1) / np.where(variances > 0, variances, np.inf)


def _stacked(parts: list[Block]) -> Block:
    return sparse.vstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.vstack(parts)


def _not_negligible(weights: np.ndarray) -> np.ndarray:
    order = np.argsort(weights, kind="stable")
    squares = np.cumsum(weights[order] ** 2)
    return np.sort(order[squares > _NEGLIGIBLE * squares[-1]])


@dataclass(frozen=True, eq=False)
class Recipe:
    """A candidate metric.

    Attributes
    ----------
    kind : {"none", "diagonal", "full"}
    name : str
    learn : callable
        From a `Sample` to the steps.
    kernels : tuple of (str, float)
        The kernels to try with it, each with a multiple of its default width.
    suits : callable
        Whether it applies to a sample's view. That must not depend on which rows were sampled.
    """

    kind: str
    name: str
    learn: Callable[[Sample], Steps]
    kernels: tuple[tuple[str, float], ...]
    suits: Callable[[Sample], bool] = lambda _: True


def is_screened(block: Block) -> bool:
    """Return whether a dense view has so many columns that metrics only see a few of them."""
    return not sparse.issparse(block) and block.shape[1] > _MOST_COLUMNS


def _fits_as_a_table(sample: Sample) -> bool:
    is_sparse = sparse.issparse(sample.block)
    return sample.block.shape[1] <= (_SCREENED_COLUMNS if is_sparse else _MOST_COLUMNS)


def _is_counts(sample: Sample) -> bool:
    block = sample.block
    small = sparse.issparse(block) or _fits_as_a_table(sample)
    return sample.scale == "auto" and small and block.shape[1] >= 8 and not ops.has_negatives(block)


_GAUSSIAN, _NARROW, _LAPLACE, _LINEAR = (
    ("gaussian", 1),
    ("gaussian", 0.25),
    ("laplace", 1),
    ("linear", 1),
)
_CURVED, _ALL = (_LAPLACE, _GAUSSIAN), (_LAPLACE, _GAUSSIAN, _LINEAR)

# The first of each kind is the one to use where held-out rows cannot decide.
RECIPES = (
    Recipe("none", "none", Sample.standardized, (*_ALL, _NARROW), _fits_as_a_table),
    Recipe("none", "square roots", Sample.square_root, _ALL, _is_counts),
    Recipe("diagonal", "column weights from a forest", Sample.weighted_by_forest, _CURVED),
    Recipe("diagonal", "column weights from correlations", Sample.weighted_by_association, _ALL),
    Recipe(
        "diagonal",
        "column weights from gradients",
        lambda sample: sample.weighted_by_gradients(from_forest=False),
        _CURVED,
    ),
    Recipe(
        "diagonal",
        "column weights from a forest and gradients",
        lambda sample: sample.weighted_by_gradients(from_forest=True),
        _CURVED,
    ),
    *(
        Recipe(
            "diagonal",
            "column weights from a lasso",
            partial(Sample.weighted_by_lasso, strong=strong),
            (_GAUSSIAN, _LINEAR),
            lambda sample: sample.is_measured,
        )
        for strong in (True, False)
    ),
    Recipe(
        "full",
        "whitening",
        Sample.whitened,
        (_GAUSSIAN, _LINEAR),
        # Scaled to unit length, one column keeps only its sign, and two only their angle.
        lambda sample: sample.block.shape[1] > 2 and _fits_as_a_table(sample),
    ),
    Recipe(
        "full",
        "whitening within classes",
        Sample.whitened_within_classes,
        _CURVED,
        lambda sample: sample.codes is not None and _fits_as_a_table(sample),
    ),
    Recipe("full", "a full metric from gradients", Sample.mapped_by_gradients, _CURVED),
)
