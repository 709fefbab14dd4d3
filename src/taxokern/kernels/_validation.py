"""Checking blocks before a kernel sees them: errors, imputed values and warnings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse

from taxokern._memory import require_memory
from taxokern._messages import TallyWarning, listed, require_choice, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.kernels import _block_ops as ops
from taxokern.kernels._label_tests import columns_marking_a_class, predictive_columns
from taxokern.kernels._wild_cells import Bounds
from taxokern.views import Views
from taxokern.views._internal import (
    Block,
    default_column_names,
    match_columns,
    needs_histograms,
    require_same_names,
    size_in_bytes,
    to_dense,
    view_error,
)

_IMPUTE_HINT = 'Fill it in or drop the row, or pass missing="impute".'
# Sums of squares of larger values would overflow.
_LARGEST = 1e150
_SAMPLE_VALUES = 2**22


@dataclass
class BlockValidator:
    """Checks a block against its training columns and, with `impute`, fills in their means.

    Attributes
    ----------
    bounds : Bounds or None
        A cell outside them is wild, and is filled in like a missing one, even without `impute`.
    indicated : ndarray or None
        The columns whose gaps predict a label. The block gets one more column for each.
    indicator_values : ndarray or None
        What such a column holds at a gap. Elsewhere it is 0.
    """

    name: str
    n_columns: int
    columns: list[str] | None
    impute: bool
    means: np.ndarray | None = None
    bounds: Bounds | None = None
    indicated: np.ndarray | None = None
    indicator_values: np.ndarray | None = None

    @property
    def column_names(self) -> list[str]:
        """The names of the input's columns, or x0, x1 and so on if it had none."""
        return self.columns or default_column_names(self.n_columns)

    @property
    def n_outputs(self) -> int:
        """The number of columns that `read` returns."""
        return self.n_columns + (0 if self.indicated is None else len(self.indicated))

    @property
    def source_columns(self) -> np.ndarray:
        """For each column that `read` returns, the column of the input that it comes from."""
        own = np.arange(self.n_columns)
        return own if self.indicated is None else np.r_[own, self.indicated]

    def read(
        self, X: Views, weights: np.ndarray | None = None, targets: np.ndarray | None = None
    ) -> tuple[Block, np.ndarray]:
        """Return the block with only finite values, and a mask of absent rows, which are zeroed.

        With `weights`, these are the training rows, and the means are learned from them. With
        `targets` too, (n, k) of 0, 1 and NaN, so are the bounds and the indicators.
        """
        block = match_columns(self.name, X[self.name], X.columns.get(self.name), self.columns)
        if block.shape[1] != self.n_columns:
            fault = f"has {block.shape[1]} features, but had {self.n_columns} in training"
            raise view_error(self.name, f"{fault}. Pass the same columns.")
        block = ops.computable(block)
        gap_rows, gap_columns = ops.locate(block, np.isnan)
        absent = self._absent_rows(X, gap_rows)
        if self.impute and (gap_rows.size or absent.any()):
            size, step = size_in_bytes(block), f"Filling the gaps of view {self.name!r}"
            require_memory((2.25 + absent.any()) * size, step, "fill them in the file")
        if absent.any():
            zeroed = np.where(ops.per_value(block, absent), 0, ops.stored(block))
            block = ops.with_values(block, zeroed)
            gap_rows, gap_columns = ops.locate(block, np.isnan)
        if gap_rows.size and not self.impute:
            raise self._cell_error("NaN", gap_rows, gap_columns, _IMPUTE_HINT)
        if block.dtype.kind == "f":
            rows, columns = ops.locate(block, lambda value: np.abs(value) > np.float64(_LARGEST))
            if rows.size:
                what = f"infinity or a value beyond {_LARGEST:g}"
                raise self._cell_error(what, rows, columns, "Replace it, or drop the row.")
        if gap_rows.size:
            filled = " missing values were filled with their column's training mean."
            warn(TallyWarning(f"View {self.name!r}: ", len(gap_rows), filled))

        if weights is not None and targets is not None and can_have_wild_cells(X, self.name):
            self.bounds = _learn_bounds(block, targets, (weights > 0) & ~absent)
        if (tamed := self._without_wild_cells(block, weights is not None)) is not block:
            block = tamed
            if self.impute:
                absent = absent | np.isnan(block).all(axis=1)
                block[absent] = 0
            gap_rows, gap_columns = ops.locate(block, np.isnan)
        if weights is not None and (self.impute or self.bounds):
            self.means = _known_means(block, np.where(absent, 0, weights), gap_rows, gap_columns)
        if gap_rows.size:
            block = self._filled(block, gap_columns)
        if weights is not None and targets is not None:
            self._learn_indicators(block, gap_rows, gap_columns, targets, (weights > 0) & ~absent)
        return self._with_indicators(block, gap_rows, gap_columns), absent

    def non_negative(self, block: Block, kernel: str, *, clip: bool) -> Block:
        """Return `block` without negative values: set them to 0 if `clip`, or else raise."""
        if not ops.has_negatives(block):
            return block
        if not clip:
            rows, columns = ops.locate(block, lambda value: value < 0)
            fix = f'The {kernel} kernel is for counts and histograms: use kernel="gaussian".'
            raise self._cell_error("a negative value", rows, columns, fix)
        warn(
            f"View {self.name!r} had no negative values in training and got a {kernel} kernel, "
            "so negative values count as 0. If they matter, train with a Gaussian kernel "
            f'(kernel="gaussian", --kernel {self.name}=gaussian).'
        )
        return ops.with_values(block, np.maximum(ops.stored(block), 0))

    def _absent_rows(self, X: Views, gap_rows: np.ndarray) -> np.ndarray:
        marked = X.absent.get(self.name, np.zeros(len(X), bool))
        if self.impute:
            return marked | (np.bincount(gap_rows, minlength=len(X)) == self.n_columns)
        if marked.any():
            row = marked.argmax()
            raise view_error(self.name, f"is absent in row {{row}}. {_IMPUTE_HINT}", row)
        return marked

    def _filled(self, block: Block, gap_columns: np.ndarray) -> Block:
        assert self.means is not None
        values = ops.stored(block).copy()
        values[np.isnan(values)] = self.means[gap_columns]
        return ops.with_values(block, values)

    def _without_wild_cells(self, block: Block, training: bool) -> Block:
        """Return a copy with NaN in the wild cells, or `block` itself if it has none."""
        if self.bounds is None:
            return block
        dense = to_dense(block)
        rows, columns, is_code = self.bounds.locate(dense)
        if not training:  # Filling in a row that is far out would pass it off as an ordinary one.
            filled = is_code | ~self.bounds.far_rows(rows[~is_code], len(dense))[rows]
            rows, columns = rows[filled], columns[filled]
        if not rows.size:
            return block
        first = np.unique(columns, return_index=True)[1]
        examples = {
            f"{self._column_name(column)} = {dense[row, column]:.7g}"
            for row, column in zip(rows[first], columns[first], strict=True)
        }
        before = f"View {self.name!r} has values far outside the rest of their column, such as "
        warn(TallyWarning(before, examples, ". They are treated as missing."))
        require_memory(3 * dense.nbytes, f"Replacing the wild values of view {self.name!r}")
        dense = dense.astype(np.result_type(dense, np.float32))
        dense[rows, columns] = np.nan
        return dense

    def _learn_indicators(
        self,
        block: Block,
        gap_rows: np.ndarray,
        gap_columns: np.ndarray,
        targets: np.ndarray,
        counted: np.ndarray,
    ) -> None:
        """Choose the columns to indicate. Each indicator gets the variance of an average column."""
        indicated = predictive_columns(gap_rows, gap_columns, targets, counted)
        if not indicated.size:
            return
        rows = np.flatnonzero(counted)
        sample = rows[:: 1 + min(ops.stored(block).size // _SAMPLE_VALUES, len(rows) // 100)]
        variances = ops.column_moments(block[sample], np.full(len(sample), 1 / len(sample)))[1]
        rates = np.bincount(gap_columns, counted[gap_rows])[indicated] / len(rows)
        self.indicated = indicated
        self.indicator_values = np.sqrt((variances.mean() or 1) / (rates * (1 - rates)))
        warn(
            f"In view {self.name!r}, whether a value is missing predicts the label, for "
            f"{listed(map(self._column_name, indicated))}. The model uses these gaps, so its "
            "scores hold only for data with the same gaps.",
            ReliabilityWarning,
        )

    def _with_indicators(
        self, block: Block, gap_rows: np.ndarray, gap_columns: np.ndarray
    ) -> Block:
        if self.indicated is None or self.indicator_values is None:
            return block
        gaps = sparse.csr_array((np.ones(len(gap_rows)), (gap_rows, gap_columns)), block.shape)
        indicators = ops.times_columns(gaps[:, self.indicated], self.indicator_values)
        indicators = indicators.astype(np.result_type(block.dtype, np.float32))
        if sparse.issparse(block):
            return sparse.hstack([block, indicators], format="csr")
        return np.hstack([block, to_dense(indicators)])

    def _column_name(self, column: int) -> str:
        return f"column {column}" if self.columns is None else self.columns[column]

    def _cell_error(self, what: str, rows: np.ndarray, columns: np.ndarray, fix: str) -> InputError:
        column = columns[0] if self.columns is None else repr(self.columns[columns[0]])
        fault = f"contains {what} in row {{row}}, column {column}"
        return view_error(self.name, f"{fault}. {fix}", rows[0])


def make_validators(X: Views, missing: str) -> dict[str, BlockValidator]:
    """Return one validator per block of the training rows `X`."""
    require_choice("missing", missing, ("error", "impute"))
    return {
        name: BlockValidator(name, block.shape[1], X.columns.get(name), missing == "impute")
        for name, block in X.blocks.items()
    }


def read_blocks(
    X: Views,
    validators: Mapping[str, BlockValidator],
    views: Iterable[list[str]],
    weights: np.ndarray | None = None,
    targets: np.ndarray | None = None,
) -> tuple[dict[str, Block], np.ndarray]:
    """Return the checked blocks, and an (n_views, n_rows) mask of the rows that lack a view.

    `views` lists the blocks of each view. `weights` and `targets` are as in `BlockValidator.read`.
    """
    require_same_names("views", X.names, list(validators))
    blocks, absent = {}, {}
    for name, validator in validators.items():
        blocks[name], absent[name] = validator.read(X, weights, targets)
    return blocks, np.array([np.any([absent[name] for name in view], axis=0) for view in views])


def can_have_wild_cells(X: Views, name: str) -> bool:
    """Return False for sparse blocks, bytes and histograms, and for rows that get normalised."""
    return not (
        sparse.issparse(X[name])
        or X[name].dtype.itemsize == 1
        or needs_histograms(X.kernels.get(name, "auto"))
        or X.scales.get(name) in ("l1", "l2")
    )


def _learn_bounds(block: np.ndarray, targets: np.ndarray, counted: np.ndarray) -> Bounds | None:
    """Return the bounds of the `counted` rows. Far values that go with a label are believed."""
    if not counted.any():
        return None
    bounds = Bounds.learned(block, np.flatnonzero(counted))
    rows, columns, is_code = bounds.locate(block)
    if not is_code.all():
        for test in (predictive_columns, columns_marking_a_class):
            telling = test(rows[~is_code], columns[~is_code], targets, counted)
            bounds.of_values[:, telling] = [[-np.inf], [np.inf]]
    return bounds


def _known_means(
    block: Block, weights: np.ndarray, gap_rows: np.ndarray, gap_columns: np.ndarray
) -> np.ndarray:
    """Return weighted column means over the known values, and 0 for a column with none."""
    if gap_rows.size:
        block = ops.with_values(block, np.nan_to_num(ops.stored(block)))
    known = weights.sum() - np.bincount(gap_columns, weights[gap_rows], block.shape[1])
    # Unlike a product, einsum makes no float64 copy of the block.
    sums = weights @ block if sparse.issparse(block) else np.einsum("i,ij", weights, block)
    return sums / np.where(known > 0, known, np.inf)


def warn_of_constant(names: Sequence[str], constant: np.ndarray) -> None:
    """Warn once of all views that cannot tell any two training rows apart."""
    if constant.any():
        warn(
            f"These views are constant over the training rows, and get weight 0: "
            f"{listed(compress(names, constant))}."
        )


def warn_if_absence_predicts_labels(
    names: Sequence[str], absent: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> None:
    """Warn once of all views whose absence, of shape (n_views, n), is related to a label."""
    predictive = [
        name
        for name, rows in zip(names, map(np.flatnonzero, absent), strict=True)
        if predictive_columns(rows, np.zeros_like(rows), targets, weights > 0).size
    ]
    if predictive:
        warn(
            f"Whether a row lacks {listed(predictive)} predicts its label. The model may learn "
            "that absence, and its scores hold only for data with the same gaps.",
            ReliabilityWarning,
        )
