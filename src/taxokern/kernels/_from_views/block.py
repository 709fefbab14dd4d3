"""The kernel of one block: its scaling, its width and the training rows it compares with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from taxokern.kernels._blocks import (
    column_moments,
    row_factors,
    row_sums,
    squared_norms,
    times_columns,
    times_rows,
)
from taxokern.kernels._distances.histograms import HistogramPairs, Histograms
from taxokern.kernels._strips import fill_symmetric, map_strips, row_means
from taxokern.views._internal import Block

HISTOGRAM_KERNELS = ("chi2", "intersection")
_DISTANCE_KERNELS = ("chi2", "gaussian")

# Values between a slice of some rows and the first so many training rows.
Pairs = Callable[[slice, int], np.ndarray]


@dataclass
class BlockKernel:
    """A kernel on finite rows, which for a histogram kernel are non-negative too.

    `magnitude` is the typical size of a distance or product. Values are divided by it before
    they are rounded to float32, so that the features' unit cannot overflow them. Linear and
    intersection kernels stay divided; `unit` gives their true size back.
    """

    kernel: str
    scale: str
    width: float | None = None
    magnitude: float = 1.0
    column_factors: np.ndarray | None = None
    centre: np.ndarray | None = None
    rows: Histograms | Block | None = None

    _local: ClassVar[bool] = False  # whether values are cheaper to compute than to fetch

    @property
    def unit(self) -> float:
        """What the values must be multiplied by to be the textbook kernel's."""
        return 1.0 if self.kernel in _DISTANCE_KERNELS else self.magnitude

    def fit(self, block: Block, shares: np.ndarray, out: np.ndarray, n_jobs: int | None) -> bool:
        """Write the training kernel to `out`, and say whether the rows differ at all.

        `shares` are row weights that sum to 1. If the rows are all alike, `out` is meaningless.
        """
        self._fit_scaling(block, shares)
        if self.magnitude == 0:
            return False
        pairs, magnitude = self._pairs(self.rows), self.magnitude
        fill_symmetric(out, lambda rows, n: pairs(rows, n) / magnitude, n_jobs, local=self._local)
        if self.kernel not in _DISTANCE_KERNELS:
            return True
        np.fill_diagonal(out, 0)  # Rounding leaves Euclidean distances a little off.
        mean = 2.0 if self.kernel == "gaussian" else shares @ row_means(out, shares, n_jobs)
        if mean < 1e-13:
            return False
        if self.width is None:
            self.width = float(mean * self.magnitude)
        map_strips(lambda rows: self._finish(out[rows]), len(out), n_jobs)
        return True

    def against_training(self, block: Block) -> Pairs:
        """Float32 kernel values between the rows of `block` and the training rows."""
        pairs = self._pairs(self._packed(block) if self.kernel in HISTOGRAM_KERNELS else block)
        return lambda rows, n: self._finish((pairs(rows, n) / self.magnitude).astype(np.float32))

    def keep(self, rows: np.ndarray) -> None:
        """Forget all other training rows."""
        assert self.rows is not None
        self.rows = self.rows[rows]

    def _fit_scaling(self, block: Block, shares: np.ndarray) -> None:
        if self.scale == "standard":
            deviations = np.sqrt(column_moments(block, shares)[1])
            self.column_factors = 1 / np.where(deviations > 0, deviations, np.inf)
        if self.kernel in HISTOGRAM_KERNELS:
            self.rows = self._packed(block)
            self.magnitude = float(shares @ self.rows.masses)
        else:
            self.rows = block.copy()
            self.centre, variances = column_moments(self._scaled(block), shares)
            self.magnitude = float(variances.sum())

    def _scaled(self, block: Block) -> Block:
        if self.column_factors is not None:
            return times_columns(block, self.column_factors)
        return times_rows(block, row_factors(block, self.scale))

    def _packed(self, block: Block) -> Histograms:
        if self.column_factors is not None:
            block = times_columns(block, self.column_factors)
        factors = row_factors(block, self.scale)
        return Histograms.pack(block, factors, factors * row_sums(block))

    def _pairs(self, left: Histograms | Block | None) -> Pairs:
        right = self.rows
        assert left is not None
        assert right is not None
        if isinstance(right, Histograms):
            assert isinstance(left, Histograms)
            return HistogramPairs(left, right, chi2=self.kernel == "chi2")
        assert self.centre is not None
        assert not isinstance(left, Histograms)
        scaled = self._scaled(right)
        pair = (scaled if left is right else self._scaled(left), scaled)
        products = _sparse_products if sparse.issparse(right) else _dense_products
        return products(*pair, self.centre, self.kernel == "gaussian")

    def _finish(self, values: np.ndarray) -> np.ndarray:
        if self.kernel in _DISTANCE_KERNELS:
            assert self.width is not None
            values *= np.float32(-min(self.magnitude / self.width, 1e20))
            # Smaller results would be subnormal, which slows every later product.
            np.exp(np.clip(values, -50, 0, out=values), out=values)
        return values


def _dense_products(left: Block, right: np.ndarray, centre: np.ndarray, distances: bool) -> Pairs:
    """Centred inner products, or squared distances."""
    right = right - centre
    right_norms = squared_norms(right)

    def pairs(rows: slice, n_columns: int) -> np.ndarray:
        part = left[rows]
        part = (part if isinstance(part, np.ndarray) else part.toarray()) - centre
        if not distances:
            return part @ right[:n_columns].T
        values = (-2 * part) @ right[:n_columns].T
        values += squared_norms(part)[:, None]
        values += right_norms[:n_columns]
        return values

    return pairs


def _sparse_products(left: Block, right: Block, centre: np.ndarray, distances: bool) -> Pairs:
    """As `_dense_products`, but centred after multiplying, so that the rows stay sparse."""
    left, transposed = sparse.csr_array(left), sparse.csr_array(right.T)
    if distances:
        factor, left_terms, right_terms = -2, squared_norms(left), squared_norms(right)
    else:
        factor, left_terms, right_terms = 1, centre @ centre - left @ centre, -(right @ centre)

    def pairs(rows: slice, n_columns: int) -> np.ndarray:
        products = (left[rows] @ transposed).toarray()[:, :n_columns]
        return factor * products + left_terms[rows, None] + right_terms[:n_columns]

    return pairs
