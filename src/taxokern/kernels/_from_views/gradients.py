"""The gradient of a weighted sum of kernel values with respect to a row's own columns."""

from collections.abc import Callable, Mapping

import numpy as np

from taxokern.kernels import _block_ops as ops
from taxokern.kernels import _loops
from taxokern.kernels._distances.histograms import HistogramPairs
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._from_views.stack import ViewKernels
from taxokern.kernels._strips import strips
from taxokern.views._internal import Block, to_dense

# From a slice of p rows and their weights of the training rows, to the gradients at those rows.
Gradients = Callable[[slice, np.ndarray], np.ndarray]


def view_gradients(
    kernels: ViewKernels,
    position: int,
    blocks: Mapping[str, Block],
    mixtures: np.ndarray,
    coef: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the gradients of p scores under one view's kernel, as (p, n_columns) by block.

    Score i is ``mixtures[i] @ coef @ k(x, kept rows)``, with x row i of the checked `blocks`.
    """
    view = kernels.views_[position]
    if view.absent.any():  # Such a row stands for the mean of the stored ones.
        spread = np.outer(coef[:, view.absent].sum(axis=1), view.row_weights)
        spread[:, view.columns[~view.absent]] += coef[:, ~view.absent]
        coef = spread
    used, factors = np.flatnonzero(coef.any(axis=0)), view.factors
    if not len(used):
        return {}
    if not any(ops.is_wide(factor.rows) for factor in factors.values()):
        coef, factors = coef[:, used], {b: factor.among(used) for b, factor in factors.items()}
    coef, mixtures = coef.astype(np.float32), (mixtures * view.multiplier).astype(np.float32)
    given = {b: to_dense(block) for b, block in kernels.inputs(factors, blocks).items()}
    mapped = kernels.measured(given, 1)
    found = {}
    for name, factor in factors.items():
        others = [f.against_training(mapped[b]) for b, f in factors.items() if b != name]
        at = _histogram_gradients if factor.kind.histograms else _euclidean_gradients
        block = to_dense(mapped[name])
        of_strip, gradients = at(factor, block), np.empty(block.shape)
        for rows in strips(len(block)):
            weights = mixtures[rows] @ coef
            for other in others:
                weights *= other(rows, coef.shape[1])
            gradients[rows] = of_strip(rows, weights)
        if factor.column_factors is not None:
            gradients *= factor.column_factors
        gradients = ops.row_scaling_backward(block, factor.scale, gradients)
        metric = kernels.metrics_.get(name)
        found[name] = metric.backward(given[name], gradients) if metric else gradients
    return found


def _euclidean_gradients(factor: BlockKernel, block: np.ndarray) -> Gradients:
    """By x, the squared distance from z has the slope 2 (x - z), and the product with it z."""
    points = factor.points(block)
    pairs = factor.euclidean_pairs(points, single=True)

    def gradients(rows: slice, weights: np.ndarray) -> np.ndarray:
        if not factor.kind.distance:
            return pairs.weighted_sums(weights) / points.unit
        _times_slopes(factor, weights, pairs(rows, weights.shape[1]))
        sums = points.piece(rows, slice(None))
        sums *= weights.sum(axis=1, keepdims=True)
        sums -= pairs.weighted_sums(weights)
        return np.multiply(sums, 2 / points.unit, out=sums)

    return gradients


def _histogram_gradients(factor: BlockKernel, block: np.ndarray) -> Gradients:
    pairs = HistogramPairs(factor.packed(block), factor.rows, chi2=factor.kind.distance)

    def gradients(rows: slice, weights: np.ndarray) -> np.ndarray:
        if factor.kind.distance:
            distances = pairs(rows, weights.shape[1]) / factor.base_magnitude
            _times_slopes(factor, weights, distances.astype(np.float32))
        return pairs.gradients(rows, weights) / factor.base_magnitude

    return gradients


def _times_slopes(factor: BlockKernel, weights: np.ndarray, distances: np.ndarray) -> None:
    """Multiply `weights` by the kernel's derivative by the `distances`, which are overwritten."""
    _loops.times_slopes(weights, factor.rooted(distances), factor.rate, factor.kind.root)
