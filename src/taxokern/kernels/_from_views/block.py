"""The kernel of one block: its scaling, its width and the training rows it compares with."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from taxokern.kernels._blocks import (
    column_moments,
    row_factors,
    row_sums,
    times_columns,
    times_rows,
)
from taxokern.kernels._distances.euclidean import euclidean_pairs
from taxokern.kernels._distances.histograms import HistogramPairs, Histograms
from taxokern.kernels._strips import Pairs, fill_symmetric, map_strips, row_means
from taxokern.views._internal import KERNEL_TYPES, Block, KernelType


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
            self.width = float(mean * self.magnitude)
        map_strips(lambda rows: self._to_kernel(out[rows]), len(out), n_jobs)
        return True

    def against_training(self, block: Block) -> Pairs:
        """Return the float32 kernel between the rows of `block` and the training rows."""
        pairs = self._relative_pairs(self.packed(block) if self.kind.histograms else block)
        return lambda rows, n: self._to_kernel(pairs(rows, n).astype(np.float32, copy=False))

    def packed(self, block: Block) -> Histograms:
        """Return the scaled rows of `block` as histograms."""
        if self.column_factors is not None:
            block = times_columns(block, self.column_factors)
        factors = row_factors(block, self.scale)
        return Histograms.pack(block, factors, factors * row_sums(block))

    def _fit_scaling(self, block: Block, row_weights: np.ndarray) -> None:
        if self.scale == "standard":
            deviations = np.sqrt(column_moments(block, row_weights)[1])
            self.column_factors = 1 / np.where(deviations > 0, deviations, np.inf)
        if self.kind.histograms:
            self.rows = self.packed(block)
            self.magnitude = float(row_weights @ self.rows.masses)
        else:
            self.rows = block.copy()
            self.centre, variances = column_moments(self._scaled(block), row_weights)
            self.magnitude = float(variances.sum())

    def _scaled(self, block: Block) -> Block:
        if self.column_factors is not None:
            return times_columns(block, self.column_factors)
        return times_rows(block, row_factors(block, self.scale))

    def _relative_pairs(self, left: Any) -> Pairs:
        """Return the distances or products with the training rows, divided by `magnitude`."""
        pairs, kind, magnitude = self._pairs(left), self.kind, self.magnitude

        def relative(rows: slice, n_columns: int) -> np.ndarray:
            values = pairs(rows, n_columns)
            if kind.transform:  # Rounding can make a distance negative.
                values = kind.transform(values.clip(0) if kind.distance else values)
            return values / magnitude

        return relative

    def _pairs(self, left: Any) -> Pairs:
        if self.kind.histograms:
            return HistogramPairs(left, self.rows, chi2=self.kind.distance)
        assert self.centre is not None
        right = self._scaled(self.rows)
        left = right if left is self.rows else self._scaled(left)
        return euclidean_pairs(left, right, self.centre, distance=self.kind.distance)

    def _to_kernel(self, values: np.ndarray) -> np.ndarray:
        """Turn relative distances into kernel values, in place. Products stay as they are."""
        if self.kind.distance:
            assert self.width is not None
            values *= np.float32(-min(self.magnitude / self.width, 1e20))
            # Smaller results would be subnormal, which slows every later product.
            np.exp(np.clip(values, -50, 0, out=values), out=values)
        return values
