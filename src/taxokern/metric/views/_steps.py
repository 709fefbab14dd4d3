"""The steps that a metric is made of. Each maps rows to rows, and keeps their dtype."""

from dataclasses import dataclass

import numpy as np

from taxokern.kernels._internal import block_ops as ops
from taxokern.views._internal import Block, to_dense


@dataclass(frozen=True, eq=False)
class ScaleRows:
    """Scales each row to unit norm, "l1" or "l2". With `root`, values are square-rooted first."""

    norm: str
    root: bool = False

    def __call__(self, block: Block) -> Block:
        if self.root:
            block = ops.with_values(block, np.sqrt(ops.stored(block).clip(0)))
        factors = ops.row_factors(block, self.norm)
        return ops.times_rows(block, factors).astype(block.dtype, copy=False)

    def backward(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        if not self.root:
            return ops.row_scaling_backward(rows, self.norm, gradients)
        roots = np.sqrt(rows.clip(0))
        # At 0 the slope is infinite. The secant to the row's smallest value takes its place.
        smallest = roots.min(axis=1, where=roots > 0, initial=np.inf, keepdims=True)
        runs = np.where(roots > 0, 2 * roots, smallest)
        return ops.row_scaling_backward(roots, self.norm, gradients) / runs


@dataclass(frozen=True, eq=False)
class Standardize:
    """Takes some columns, or all, as a dense array; centres and scales them; and clips them."""

    columns: np.ndarray | None
    centre: np.ndarray
    factors: np.ndarray
    limit: float

    def __call__(self, block: Block) -> np.ndarray:
        dense = to_dense(block if self.columns is None else block[:, self.columns])
        scaled = dense - self.centre
        scaled *= self.factors
        return scaled.clip(-self.limit, self.limit, out=scaled)

    def backward(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        gradients = gradients * self.factors * (np.abs(self(rows)) < self.limit)
        return gradients if self.columns is None else _placed(gradients, self.columns, rows.shape)


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Takes some columns, and multiplies them by a weight each, (d,), or by a matrix, (d, r)."""

    columns: np.ndarray
    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        taken, weights = rows[:, self.columns], self.weights.astype(rows.dtype, copy=False)
        return taken * weights if weights.ndim == 1 else taken @ weights

    def backward(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        taken = gradients * self.weights if self.weights.ndim == 1 else gradients @ self.weights.T
        return _placed(taken, self.columns, rows.shape)


def _placed(values: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    whole = np.zeros(shape)
    whole[:, columns] = values
    return whole
