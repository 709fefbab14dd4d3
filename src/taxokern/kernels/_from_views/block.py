"""The kernel of one block, and choosing its type and scaling by alignment with the targets."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from taxokern.kernels import _block_ops as ops
from taxokern.kernels._distances.euclidean import euclidean_pairs
from taxokern.kernels._distances.histograms import HistogramPairs, Histograms
from taxokern.kernels._strips import Pairs, fill_symmetric, map_strips, row_means
from taxokern.views._internal import KERNEL_TYPES, Block, KernelType, needs_histograms

_SAMPLE_ROWS = 384
# A later candidate must beat an earlier one by this fraction, so that noise does not decide.
_MARGIN = 0.02
# Alignment overrates a kernel that sees only one good column. So where the columns' spreads
# differ this much, as those of different units do, standardising gets a bonus.
_MIXED_UNITS = 100
_STANDARD_BONUS = 1.3


@dataclass
class BlockKernel:
    """A kernel on finite rows, which for a histogram kernel must be non-negative too.

    `magnitude` is the typical size of a distance or product. Values are divided by it before
    they are rounded to float32, so that features in large units cannot overflow. A kernel of
    products stays divided, and `unit` restores its true size.
    """

    kernel: str
    scale: str
    width: float | None = None
    magnitude: float = 1.0
    column_factors: np.ndarray | None = None
    centre: np.ndarray | None = None
    rows: Any = None  # the training rows: Histograms, or a block
    relative_width: float = 1  # multiplies the default width

    _local: ClassVar[bool] = False  # whether its values are too cheap to send to a cluster

    @property
    def kind(self) -> KernelType:
        """The kernel's entry in the table."""
        return KERNEL_TYPES[self.kernel]

    @property
    def unit(self) -> float:
        """The factor that turns the computed values into those of the kernel's definition."""
        return 1.0 if self.kind.distance else self.magnitude

    def fit(
        self, block: Block, row_weights: np.ndarray, out: np.ndarray, n_jobs: int | None
    ) -> bool:
        """Write the training kernel to `out`, and return whether the rows differ at all.

        `row_weights` sum to 1. If the rows are all alike, `out` is meaningless.
        """
        self._fit_scaling(block, row_weights)
        if self.magnitude == 0:
            return False
        if self.kind.transform:
            self.magnitude = float(self.kind.transform(np.array(self.magnitude)))
        fill_symmetric(out, self._relative_pairs(self.rows), n_jobs, local=self._local)
        if not self.kind.distance:
            return True
        np.fill_diagonal(out, 0)  # Rounding leaves Euclidean distances a little off.
        if self.kind.histograms or self.kind.transform:
            mean = row_weights @ row_means(out, row_weights, n_jobs)
        else:
            mean = 2.0  # The mean squared distance is twice the total variance.
        if mean < 1e-13:
            return False
        if self.width is None:
            self.width = float(self.relative_width * self.kind.width * mean * self.magnitude)
        map_strips(lambda rows: self._to_kernel(out[rows]), len(out), n_jobs)
        return True

    def against_training(self, block: Block) -> Pairs:
        """Return the float32 kernel between the rows of `block` and the training rows."""
        pairs = self._relative_pairs(self.packed(block) if self.kind.histograms else block)
        return lambda rows, n: self._to_kernel(pairs(rows, n).astype(np.float32, copy=False))

    def among(self, rows: np.ndarray) -> "BlockKernel":
        """Return the kernel with only some of the training rows."""
        return replace(self, rows=self.rows[rows])

    def packed(self, block: Block) -> Histograms:
        """Return the scaled rows of `block` as histograms."""
        if self.column_factors is not None:
            block = ops.times_columns(block, self.column_factors)
        factors = ops.row_factors(block, self.scale)
        return Histograms.pack(block, factors, factors * ops.row_sums(block))

    def _fit_scaling(self, block: Block, row_weights: np.ndarray) -> None:
        if self.scale == "standard":
            deviations = np.sqrt(ops.column_moments(block, row_weights)[1])
            self.column_factors = 1 / np.where(deviations > 0, deviations, np.inf)
        if self.kind.histograms:
            self.rows = self.packed(block)
            self.magnitude = float(row_weights @ self.rows.masses)
        else:
            self.rows = block.copy()
            self.centre, variances = ops.column_moments(self.scaled(block), row_weights)
            self.magnitude = float(variances.sum())

    def scaled(self, block: Block) -> Block:
        """Return a copy with its columns or rows scaled as in training."""
        if self.column_factors is not None:
            return ops.times_columns(block, self.column_factors)
        return ops.times_rows(block, ops.row_factors(block, self.scale))

    def _relative_pairs(self, left: Any) -> Pairs:
        """Return the distances or products with the training rows, divided by `magnitude`."""
        pairs, kind, magnitude = self.pairs(left), self.kind, self.magnitude

        def relative(rows: slice, n_columns: int) -> np.ndarray:
            values = pairs(rows, n_columns)
            if kind.transform:  # Rounding can make a distance negative.
                values = kind.transform(values.clip(0) if kind.distance else values)
            return values / magnitude

        return relative

    def pairs(self, left: Any) -> Pairs:
        """Return the base distances or products with the training rows."""
        if self.kind.histograms:
            return HistogramPairs(left, self.rows, chi2=self.kind.distance)
        assert self.centre is not None
        right = self.scaled(self.rows)
        left = right if left is self.rows else self.scaled(left)
        return euclidean_pairs(left, right, self.centre, distance=self.kind.distance)

    def _to_kernel(self, values: np.ndarray) -> np.ndarray:
        """Turn relative distances into kernel values, in place. Products stay as they are."""
        if self.kind.distance:
            assert self.width is not None
            values *= np.float32(-min(self.magnitude / self.width, 1e20))
            # Smaller results would be subnormal, which slows every later product.
            np.exp(np.clip(values, -50, 0, out=values), out=values)
        return values


def choose_kernel(
    requested: BlockKernel, block: Block, targets: np.ndarray, row_weights: np.ndarray
) -> BlockKernel:
    """Return `requested` with every "auto" replaced. `row_weights` sum to 1."""
    counted = np.flatnonzero(row_weights)
    signed = ops.has_negatives(block) and ops.has_negatives(block[counted])
    options = _candidates(requested.kernel, requested.scale, signed, block.shape[1])
    best = options[0]
    if len(options) > 1:
        rows, sample_weights, means = _sample(block, _centred(targets, row_weights), row_weights)
        sample, ideal = block[rows], _centred_pairs(means @ means.T, sample_weights)
        matrix = np.empty(ideal.shape, np.float32)
        to_beat = -np.inf
        mixed_units = _has_mixed_units(sample, sample_weights)
        for option in options:
            if BlockKernel(*option, requested.width).fit(sample, sample_weights, matrix, n_jobs=1):
                alignment = _cosine(_centred_pairs(matrix, sample_weights), ideal)
                if mixed_units and option[1] == "standard":
                    alignment *= _STANDARD_BONUS
                if alignment > to_beat:
                    best, to_beat = option, alignment + _MARGIN * abs(alignment) + 1e-6
    return BlockKernel(*best, requested.width)


def _candidates(kernel: str, scale: str, signed: bool, n_columns: int) -> list[tuple[str, str]]:
    """Return the (kernel, scale) pairs to try, the simplest first."""
    kernels = [kernel]
    if kernel == "auto":
        kernels = [name for name, kind in KERNEL_TYPES.items() if kind.automatic]
        if signed or scale == "standard":
            kernels = [name for name in kernels if not needs_histograms(name)]
    if scale != "auto":
        return [(name, scale) for name in kernels]
    # Dividing a few columns by their sum would throw away much of what they say.
    for_histograms = ["none", "l1"] if n_columns >= 8 else ["none"]
    return [
        (name, option)
        for name in kernels
        for option in (for_histograms if needs_histograms(name) else ["none", "standard"])
    ]


def _has_mixed_units(block: Block, row_weights: np.ndarray) -> bool:
    spreads = np.sqrt(ops.column_moments(block, row_weights)[1])
    spreads = spreads[spreads > 0]
    return bool(spreads.size and spreads.max() > _MIXED_UNITS * np.quantile(spreads, 0.25))


def _centred(targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return the targets minus their mean, with 0 for an unknown label."""
    known = ~np.isnan(targets)
    totals = row_weights @ known
    means = row_weights @ np.nan_to_num(targets) / np.where(totals > 0, totals, 1)
    return np.where(known, targets - means, 0)


def _sample(
    block: Block, targets: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some distinct rows, with the summed weights and mean targets of their copies.

    Rows are drawn by a checksum of their content. So their order does not matter, and a
    repeated row is the same as a heavier one.
    """
    counted = np.flatnonzero(row_weights)
    checksums = _checksums(block)[counted]
    _, first, group = np.unique(checksums, return_index=True, return_inverse=True)
    members, group = counted[group < _SAMPLE_ROWS], group[group < _SAMPLE_ROWS]
    totals = np.bincount(group, row_weights[members])
    means = np.zeros((len(totals), targets.shape[1]))
    np.add.at(means, group, targets[members] * (row_weights[members] / totals[group])[:, None])
    return counted[first[:_SAMPLE_ROWS]], totals / totals.sum(), means


def _checksums(block: Block) -> np.ndarray:
    """Return one number per row, equal for equal rows whatever their dtype or sparsity."""
    # The last digits are rounded away, because imputed values may differ there.
    bits = (ops.stored(block).astype(np.float64).view(np.uint64) + 2**23) >> 24
    bits[ops.stored(block) == 0] = 0
    keys = np.random.default_rng(0).integers(2**64, size=block.shape[1], dtype=np.uint64)
    return ops.with_values(block, bits) @ keys


def _centred_pairs(matrix: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Centre and weight the matrix, and drop its diagonal, which would favour noisy views."""
    matrix = matrix.astype(np.float64)
    np.fill_diagonal(matrix, 0)
    means = matrix @ row_weights / np.maximum(1 - row_weights, 1e-12)
    matrix -= means
    matrix -= (means - row_weights @ means)[:, None]
    np.fill_diagonal(matrix, 0)
    roots = np.sqrt(row_weights)
    matrix *= roots
    matrix *= roots[:, None]
    return matrix


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / norms) if norms > 1e-12 else 0.0
