"""Checking blocks before a kernel sees them: errors, imputed values and warnings."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import stats

from taxokern._messages import TallyWarning, listed, require_choice, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.kernels import _block_ops as ops
from taxokern.views import Views
from taxokern.views._internal import Block, match_columns, require_same_names, view_error

_IMPUTE_HINT = 'Fill it in or drop the row, or pass missing="impute".'
# Sums of squares of larger values would overflow.
_LARGEST = 1e150
_FALSE_ALARM_RATE = 0.01


@dataclass
class BlockValidator:
    """Checks a block against its training columns and, with `impute`, fills in their means."""

    name: str
    n_columns: int
    columns: list[str] | None
    impute: bool
    means: np.ndarray | None = None

    def read(self, X: Views, weights: np.ndarray | None = None) -> tuple[Block, np.ndarray]:
        """Return the block with only finite values, and a mask of absent rows, which are zeroed.

        With `weights`, these are the training rows, and the means are learned from them.
        """
        block = match_columns(self.name, X[self.name], X.columns.get(self.name), self.columns)
        if block.shape[1] != self.n_columns:
            fault = f"has {block.shape[1]} features, but had {self.n_columns} in training"
            raise view_error(self.name, f"{fault}. Pass the same columns.")
        block = ops.computable(block)
        gap_rows, gap_columns = ops.locate(block, np.isnan)
        absent = self._absent_rows(X, gap_rows)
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
        if self.impute and weights is not None:
            self.means = _known_means(block, np.where(absent, 0, weights), gap_rows, gap_columns)
        return (self._filled(block, gap_columns) if gap_rows.size else block), absent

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
            'so negative values count as 0. Fit with kernel="gaussian" if they matter.'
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
        filled = " missing values were filled with their column's training mean."
        warnings.warn(TallyWarning(f"View {self.name!r}: ", len(gap_columns), filled), stacklevel=2)
        values = ops.stored(block).copy()
        values[np.isnan(values)] = self.means[gap_columns]
        return ops.with_values(block, values)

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
) -> tuple[dict[str, Block], np.ndarray]:
    """Return the checked blocks, and an (n_views, n_rows) mask of the rows that lack a view.

    `views` lists the blocks of each view. `weights` is as in `BlockValidator.read`.
    """
    require_same_names("views", X.names, list(validators))
    blocks, absent = {}, {}
    for name, validator in validators.items():
        blocks[name], absent[name] = validator.read(X, weights)
    return blocks, np.array([np.any([absent[name] for name in view], axis=0) for view in views])


def _known_means(
    block: Block, weights: np.ndarray, gap_rows: np.ndarray, gap_columns: np.ndarray
) -> np.ndarray:
    """Return weighted column means over the known values, and 0 for a column with none."""
    if gap_rows.size:
        block = ops.with_values(block, np.nan_to_num(ops.stored(block)))
    known = weights.sum() - np.bincount(gap_columns, weights[gap_rows], block.shape[1])
    return weights @ block / np.where(known > 0, known, np.inf)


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
    counted = weights > 0
    predictive = [
        name
        for name, mask in zip(names, absent[:, counted], strict=True)
        if mask.any() and _predicts_a_label(mask, targets[counted])
    ]
    if predictive:
        warn(
            f"Whether a row lacks {listed(predictive)} predicts its label. The model may learn "
            "that absence, and its scores hold only for data with the same gaps.",
            ReliabilityWarning,
        )


def _predicts_a_label(absent: np.ndarray, targets: np.ndarray) -> bool:
    """Apply Fisher's exact test to each class, with Bonferroni's correction."""
    targets = targets[:, ~np.isnan(targets).all(axis=0)]
    positive, known = targets == 1, ~np.isnan(targets)
    chance = stats.hypergeom(known.sum(axis=0), positive.sum(axis=0), known[absent].sum(axis=0))
    both = positive[absent].sum(axis=0)
    tails = np.minimum(chance.cdf(both), chance.sf(both - 1))
    return bool(np.any(2 * tails * len(tails) < _FALSE_ALARM_RATE))
