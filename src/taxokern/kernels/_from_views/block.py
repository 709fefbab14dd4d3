"""The kernel of one block, and choosing its type and scaling by alignment with the targets."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from taxokern.kernels import _block_ops as ops
from taxokern.kernels import _loops
from taxokern.kernels._distances.euclidean import DensePairs, Points, SparsePairs
from taxokern.kernels._distances.histograms import HistogramPairs, Histograms
from taxokern.kernels._strips import Pairs, fill_lower, lower, map_strips, mirror, row_means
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
    rows: Any = None  # the training rows: Histograms, or the block itself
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

    @property
    def base_magnitude(self) -> float:
        """The typical size of a distance or product, before any root is taken."""
        return self.magnitude**2 if self.kind.root else self.magnitude

    @property
    def rate(self) -> np.float32:
        """How fast the kernel falls with the distance over `magnitude`."""
        assert self.width is not None
        return np.float32(min(self.magnitude / self.width, 1e20))

    def fit(
        self, block: Block, row_weights: np.ndarray, out: np.ndarray, n_jobs: int | None
    ) -> bool:
        """Write the training kernel to `out`, and return whether the rows differ at all.

        `row_weights` sum to 1. If the rows are all alike, `out` is meaningless.
        """
        if varies := self.fit_lower(block, row_weights, out, n_jobs):
            mirror(out, n_jobs)
        return varies

    def fit_lower(
        self, block: Block, row_weights: np.ndarray, out: np.ndarray, n_jobs: int | None
    ) -> bool:
        """Like `fit`, for the lower triangle only."""
        self._fit_scaling(block, row_weights)
        if self.magnitude == 0:
            return False
        if self.kind.root:
            self.magnitude **= 0.5
        pairs = self.pairs(self.rows, single=True)
        fill_lower(out, lambda rows, n: self.rooted(pairs(rows, n)), n_jobs, local=self._local)
        if not self.kind.distance:
            return True
        np.fill_diagonal(out, 0)  # Rounding leaves sparse rows a little apart from themselves.
        if self.kind.histograms or self.kind.root:
            mean = row_weights @ row_means(out, row_weights, n_jobs)
        else:
            mean = 2.0  # The mean squared distance is twice the total variance.
        if mean < 1e-13:
            return False
        if self.width is None:
            self.width = float(self.relative_width * self.kind.width * mean * self.magnitude)
        map_strips(lambda rows: _loops.decay(lower(out, rows), self.rate), len(out), n_jobs)
        return True

    def against_training(self, block: Block, *, single: bool = False) -> Pairs:
        """Return the float32 kernel between the rows of `block` and the training rows."""
        pairs = self.pairs(self.packed(block) if self.kind.histograms else block, single=single)

        def kernel(rows: slice, n_columns: int) -> np.ndarray:
            values = pairs(rows, n_columns)
            if self.kind.distance:
                _loops.decay(self.rooted(values), self.rate)
            return values

        return kernel

    def among(self, rows: np.ndarray) -> "BlockKernel":
        """Return the kernel with only some of the training rows."""
        is_all = np.array_equal(rows, np.arange(self.rows.shape[0]))
        return self if is_all else replace(self, rows=self.rows[rows])

    def packed(self, block: Block) -> Histograms:
        """Return the scaled rows of `block` as histograms."""
        if self.column_factors is not None:
            block = ops.times_columns(block, self.column_factors)
        factors = ops.row_factors(block, self.scale)
        return Histograms.pack(block, factors, factors * ops.row_sums(block))

    def points(self, block: Block) -> Points:
        """Return the rows of `block` scaled and centred, over the training rows' spread."""
        assert self.centre is not None
        factors = ops.row_factors(block, self.scale), self.column_factors
        return Points(block, *factors, self.centre, self.base_magnitude**0.5)

    def pairs(self, left: Any, *, single: bool = False) -> Pairs:
        """Return the float32 distances or products with the training rows, over `base_magnitude`.

        `single` is that of `DensePairs`. It is for training, and never for an answer.
        """
        if not self.kind.histograms:
            return self.euclidean_pairs(self.points(left), single=single)
        pairs, magnitude = self._histogram_pairs(left), self.base_magnitude
        return lambda rows, n: (pairs(rows, n) / magnitude).astype(np.float32, copy=False)

    def euclidean_pairs(self, left: Points, *, single: bool) -> DensePairs | SparsePairs:
        right = left if left.block is self.rows else self.points(self.rows)
        if sparse.issparse(self.rows):
            return SparsePairs(left, right, distance=self.kind.distance)
        return DensePairs(left, right, distance=self.kind.distance, single=single)

    def rooted(self, distances: np.ndarray) -> np.ndarray:
        """Take the root in place, if the kernel has one."""
        return np.sqrt(distances, out=distances) if self.kind.root else distances

    def _histogram_pairs(self, left: Histograms) -> Pairs:
        return HistogramPairs(left, self.rows, chi2=self.kind.distance)

    def _fit_scaling(self, block: Block, row_weights: np.ndarray) -> None:
        if self.scale == "standard" or not self.kind.histograms:
            by_row = ops.row_factors(block, self.scale) if self.scale in ("l1", "l2") else None
            means, variances = ops.column_moments(block, row_weights, by_row)
        if self.scale == "standard":
            self.column_factors = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
            means, variances = means * self.column_factors, variances > 0
        if self.kind.histograms:
            self.rows = self.packed(block)
            self.magnitude = float(row_weights @ self.rows.masses)
        else:
            self.rows, self.centre, self.magnitude = block, means, float(variances.sum())


def choose_kernel(
    requested: BlockKernel, block: Block, targets: np.ndarray, row_weights: np.ndarray
) -> BlockKernel:
    """Return `requested` with every "auto" replaced. `row_weights` sum to 1."""
    signed = any(ops.has_negatives(block[p][row_weights[p] > 0]) for p in ops.pieces(block))
    options = _candidates(requested.kernel, requested.scale, signed, block.shape[1])
    best = options[0]
    if len(options) > 1:
        rows, sample_weights, means = _sample(block, _centred(targets, row_weights), row_weights)
        order = np.argsort(rows)  # A sample of all rows is then the block, and needs no copy.
        sample_weights, means = sample_weights[order], means[order]
        sample = block if len(rows) == len(row_weights) else block[rows[order]]
        ideal = _centred_pairs(means @ means.T, sample_weights)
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
    keys = np.random.default_rng(0).integers(2**64, size=block.shape[1], dtype=np.uint64)

    def of_piece(piece: Block) -> np.ndarray:
        # The last digits are rounded away, because imputed values may differ there.
        bits = (ops.stored(piece).astype(np.float64).view(np.uint64) + 2**23) >> 24
        bits[ops.stored(piece) == 0] = 0
        return ops.with_values(piece, bits) @ keys

    return ops.by_rows(of_piece, block)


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
