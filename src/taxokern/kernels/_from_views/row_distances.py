"""Distances between rows in the feature spaces of fitted kernels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taxokern.kernels import _strips
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._from_views.stack import ViewKernels
from taxokern.views._internal import Block


@dataclass(frozen=True)
class RowDistances:
    """Measures how far new rows are from r fixed rows, under each view's metric and kernel.

    Attributes
    ----------
    factors : for each view, its kernels by block, which hold the r rows
    absent : (n_views, r) whether a row lacks a view
    """

    kernels: ViewKernels
    factors: list[dict[str, BlockKernel]]
    absent: np.ndarray

    @classmethod
    def to_kept(cls, kernels: ViewKernels, columns: np.ndarray) -> Self:
        """Measure to the rows at these positions among those that `kernels` has kept."""
        factors, absent = [], np.ones((len(kernels.views_), len(columns)), bool)
        for number, view in enumerate(kernels.views_):
            factors.append({b: f.among(view.columns[columns]) for b, f in view.factors.items()})
            if view.factors:
                absent[number] = view.absent[columns]
        return cls(kernels, factors, absent)

    @classmethod
    def to_rows(cls, kernels: ViewKernels, blocks: Mapping[str, Block], absent: np.ndarray) -> Self:
        """Measure to other rows, given as `ViewKernels.read` returns them."""
        factors = [_holding(kernels, view.factors, blocks) for view in kernels.views_]
        return cls(kernels, factors, absent)

    def __call__(
        self, blocks: Mapping[str, Block], absent: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return (n, r) distances, from the views' k(x, x) + k(z, z) - 2 k(x, z).

        They are the root of its mean, by the (n_views,) `weights`, over the views that both rows
        have. Rows that share no view are infinitely far apart.
        """
        totals, shared = np.zeros((2, absent.shape[1], self.absent.shape[1]))
        for view in np.flatnonzero((weights > 0) & ~self.kernels.constant_).tolist():
            counted = weights[view] * np.outer(~absent[view], ~self.absent[view])
            totals += counted * self._squared(view, blocks, totals.shape)
            shared += counted
        return np.sqrt(np.divide(totals, shared, np.full(totals.shape, np.inf), where=shared > 0))

    def _squared(
        self, view: int, blocks: Mapping[str, Block], shape: tuple[int, ...]
    ) -> np.ndarray:
        kernels, factors = self.kernels, self.factors[view]
        measured = kernels.measured(kernels.inputs(factors, blocks), kernels.n_jobs)
        between, own, theirs = np.ones(shape), np.ones(shape[0]), np.ones(shape[1])
        for name, factor in factors.items():
            between *= _between(factor, measured[name], shape, kernels.n_jobs)
            own *= _diagonal(_with_rows(factor, measured[name]), shape[0])
            theirs *= _diagonal(factor, shape[1])
        return kernels.views_[view].multiplier * (own[:, None] + theirs - 2 * between).clip(0)


def _holding(
    kernels: ViewKernels, factors: Mapping[str, BlockKernel], blocks: Mapping[str, Block]
) -> dict[str, BlockKernel]:
    """Return one view's `factors` with the rows of `blocks` in place of the training rows."""
    measured = kernels.measured(kernels.inputs(factors, blocks), kernels.n_jobs)
    return {name: _with_rows(factor, measured[name]) for name, factor in factors.items()}


def _with_rows(factor: BlockKernel, block: Block) -> BlockKernel:
    return replace(factor, rows=factor.packed(block) if factor.kind.histograms else block)


def _between(
    factor: BlockKernel, block: Block, shape: tuple[int, ...], n_jobs: int | None
) -> np.ndarray:
    pairs = factor.against_training(block)
    return np.vstack(_strips.map_strips(lambda rows: pairs(rows, shape[1]), shape[0], n_jobs))


def _diagonal(factor: BlockKernel, n_rows: int) -> np.ndarray:
    """Return the kernel of each row of `factor` with itself."""
    if factor.kind.distance:
        return np.ones(n_rows)
    if factor.kind.histograms:
        return factor.rows.masses / factor.magnitude
    return factor.points(factor.rows).squared_norms()
