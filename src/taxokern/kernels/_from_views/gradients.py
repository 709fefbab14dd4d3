"""The gradient of a weighted sum of kernel values with respect to a row's own columns."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from taxokern.kernels import _block_ops as ops
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._from_views.stack import ViewKernels
from taxokern.views._internal import Block, to_dense

_COINCIDENT = 1e-6  # of the mean distance. The Laplace kernel has a kink there, and no gradient.


def view_gradients(
    kernels: ViewKernels,
    position: int,
    blocks: Mapping[str, Block],
    coef: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the gradients of p scores under one view's kernel, as (p, n_columns) by block.

    Score i is ``coef[i] @ k(x, kept rows)``, with x row i of the checked `blocks`.
    """
    view = kernels.views_[position]
    if view.absent.any():  # Such a row stands for the mean of the stored ones.
        spread = np.outer(coef[:, view.absent].sum(axis=1), view.row_weights).astype(np.float32)
        spread[:, view.columns[~view.absent]] += coef[:, ~view.absent]
        coef = spread
    used = np.flatnonzero(coef.any(axis=0))
    if not len(used):
        return {}
    coef, factors = coef[:, used], {b: factor.among(used) for b, factor in view.factors.items()}
    given = {b: to_dense(block) for b, block in kernels.inputs(factors, blocks).items()}
    mapped = kernels.measured(given, 1)
    values = {
        b: factor.against_training(mapped[b])(slice(0, len(given[b])), len(used))
        for b, factor in factors.items()
        if len(factors) > 1
    }
    found = {}
    for name, factor in factors.items():
        weights = coef * np.float32(view.multiplier)
        for other in values.keys() - {name}:
            weights *= values[other]
        found[name] = _block_gradients(factor, mapped[name], weights)
        if metric := kernels.metrics_.get(name):
            found[name] = metric.backward(given[name], found[name])
    return found


def _block_gradients(factor: BlockKernel, block: Block, weights: np.ndarray) -> np.ndarray:
    kind, scaled = factor.kind, to_dense(factor.scaled(block))
    pairs = factor.pairs(factor.packed(block) if kind.histograms else block)
    base = pairs(slice(0, len(scaled)), weights.shape[1])
    weights *= _slopes(factor, base).astype(np.float32)
    if kind.histograms:
        gradients = _histogram_gradients(factor, scaled, weights)
    else:
        training, totals = factor.scaled(factor.rows), weights.sum(axis=1, dtype=float)[:, None]
        if sparse.issparse(training):
            gradients = weights @ training - totals * factor.centre
        else:
            gradients = weights @ (training - factor.centre).astype(np.float32)
        if kind.distance:
            gradients = 2 * (totals * (scaled - factor.centre) - gradients)
    gradients = gradients / factor.magnitude
    if factor.column_factors is not None:
        return gradients * factor.column_factors
    return ops.row_scaling_backward(to_dense(block), factor.scale, gradients)


def _slopes(factor: BlockKernel, base: np.ndarray) -> np.ndarray:
    """Return the kernel's derivative by the base distances or products, times its `magnitude`."""
    kind, slopes = factor.kind, np.ones(base.shape, np.float32)
    if kind.transform:
        apart = np.abs(base) > _COINCIDENT * np.abs(base).mean()
        at = np.where(apart, base, 1)
        slopes = apart * (kind.transform(at * (1 + 1e-6)) - kind.transform(at)) / (1e-6 * at)
        base = apart * kind.transform(at)
    if not kind.distance:
        return slopes
    assert factor.width is not None
    values = np.exp((base / -factor.width).clip(-40, 0).astype(np.float32))
    return slopes * values * (-factor.magnitude / factor.width)


def _histogram_gradients(factor: BlockKernel, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By x, (x - z)² / (x + z) has the slope 1 - (2z / (x + z))², and min(x, z) has x < z."""
    terms = factor.rows.to_sparse()
    z, bins = terms.data.copy(), terms.indices
    gradients = np.empty((len(rows), rows.shape[1]))
    for number, row in enumerate(rows):
        x = row[bins]
        if factor.kind.distance:
            terms.data[:] = -np.square(2 * z / np.maximum(x + z, 1e-300))
        else:
            terms.data[:] = (x < z) + (x == z) / 2
        gradients[number] = terms.T @ weights[number]
    return gradients + factor.kind.distance * weights.sum(axis=1, dtype=float)[:, None]
