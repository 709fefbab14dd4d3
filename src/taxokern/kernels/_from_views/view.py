"""The kernel of one view: a normalised product over blocks, which allows absent rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._strips import map_strips, row_means
from taxokern.views._internal import Block


@dataclass
class ViewKernel:
    """The product of `factors`, which are keyed by block. A constant view has none after `fit`.

    A row that lacks the view is placed at the mean of the training rows in the kernel's feature
    space, so that its centred kernel values are zero. To compute that mean, the factors may store
    more training rows than were kept.

    Attributes
    ----------
    row_weights : (n_stored,) the weights of the stored rows, which sum to 1 until rows are dropped
    absent : (n_kept,) whether a kept row lacks the view
    columns : (n_kept,) the position of each kept row among the stored ones
    means : (n_kept,) the kernel between the mean and each kept row, before the multiplier
    """

    factors: dict[str, BlockKernel]
    row_weights: np.ndarray
    absent: np.ndarray
    multiplier: float = 1.0
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    means: np.ndarray = field(default_factory=lambda: np.empty(0))

    def fit(
        self, blocks: Mapping[str, Block], out: np.ndarray, normalize: bool, n_jobs: int | None
    ) -> None:
        """Write the (n, n) training kernel to `out`."""
        self._multiply_factors(blocks, out, n_jobs)
        if self.factors:
            self.columns = np.arange(len(out))
            self.means = row_means(out, self.row_weights, n_jobs)
            mean, diagonal = self.row_weights @ self.means, self.row_weights @ out.diagonal()
            if diagonal - mean <= 1e-6 * diagonal:
                self.factors = {}
        if not self.factors:
            out[:] = 0
            return
        self.means[self.absent] = mean
        out[self.absent] = self.means
        out[:, self.absent] = self.means[:, None]
        units = [factor.unit for factor in self.factors.values()]
        self.multiplier = float(1 / (diagonal - mean) if normalize else np.prod(units))
        multiplier = np.float32(self.multiplier)
        map_strips(lambda rows: np.multiply(out[rows], multiplier, out[rows]), len(out), n_jobs)

    def keep(self, rows: np.ndarray) -> None:
        """Keep only `rows`. The others stay stored if a kept absent row needs their mean."""
        if not self.factors:
            return
        self.columns, self.absent = self.columns[rows], self.absent[rows]
        self.means = self.means[rows]
        if not self.absent.any():
            for factor in self.factors.values():
                factor.rows = factor.rows[self.columns]
            self.row_weights, self.columns = (
                self.row_weights[self.columns],
                np.arange(len(self.columns)),
            )

    def against_training(
        self, blocks: Mapping[str, Block], absent: np.ndarray
    ) -> Callable[[slice], np.ndarray]:
        """Return a function from a slice of these rows to their kernel with the kept rows."""
        first, *others = [f.against_training(blocks[name]) for name, f in self.factors.items()]

        def kernel(rows: slice) -> np.ndarray:
            values = first(rows, len(self.row_weights))
            for other in others:
                values *= other(rows, len(self.row_weights))
            if self.absent.any():
                with_mean = np.einsum("ij,j", values, self.row_weights)
                values = values[:, self.columns]
                values[:, self.absent] = with_mean[:, None]
            values[absent[rows]] = self.means
            return values * np.float32(self.multiplier)

        return kernel

    def _multiply_factors(
        self, blocks: Mapping[str, Block], out: np.ndarray, n_jobs: int | None
    ) -> None:
        varying: dict[str, BlockKernel] = {}
        for name, factor in self.factors.items():
            target = np.empty(out.shape, np.float32) if varying else out
            if factor.fit(blocks[name], self.row_weights, target, n_jobs):
                if varying:
                    out *= target
                varying[name] = factor
        self.factors = varying
