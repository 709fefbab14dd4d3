"""Kernel ridge regression: a quick stand-in for the SVMs, which takes one solve for all classes."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from taxokern.views._internal import KERNEL_TYPES, Block, to_dense

_GRADIENT_RIDGE = 0.08


class RowPairs:
    """The inner products and squared distances between all rows and the first `n_train`."""

    def __init__(self, rows: Block, n_train: int) -> None:
        if isinstance(rows, np.ndarray):
            rows = rows - rows[:n_train].mean(axis=0)
            rows *= 1 / (max(rows[:n_train].max(), -rows[:n_train].min()) or 1)
            rows = rows.clip(-1e6, 1e6, out=rows).astype(np.float32, copy=False)
        self.products = to_dense(rows @ rows[:n_train].T).astype(np.float32, copy=False)
        norms = np.asarray((rows * rows).sum(axis=1), np.float32)
        self.distances = (norms[:, None] + norms[:n_train] - 2 * self.products).clip(0)
        np.fill_diagonal(self.distances, 0)

    def kernel(self, name: str, width: float = 1) -> np.ndarray:
        """Return a kernel from the table, at `width` times its default width."""
        kind = KERNEL_TYPES[name]
        if not kind.distance:
            return self.products.copy()
        distances = np.sqrt(self.distances) if kind.root else self.distances
        mean = distances[: distances.shape[1]].mean() or 1
        values = distances * np.float32(-1 / (width * kind.width * mean))
        return np.exp(values.clip(-50, out=values), out=values)


def ridge_predictions(
    kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridges: Sequence[float]
) -> list[np.ndarray]:
    """Return the centred predictions of the test rows, (t, k), for each ridge.

    `kernel` is (n + t, n), with the training rows first, and is overwritten. As in MKL it is scaled
    to unit variance, so that a ridge means the same for every kernel.
    """
    n_train = len(targets)
    _centre_and_scale(kernel, weights)
    return [
        kernel[n_train:] @ _solve(kernel[:n_train], targets, ridge / weights) for ridge in ridges
    ]


def laplace_gradients(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit `targets`, (n, k), with the Laplace kernel. Return the gradients at the rows, (k * n, d).

    They are right up to a constant factor, and each is weighted by the root of its row's weight.
    """
    rows = rows.astype(np.float32)
    pairs = RowPairs(rows, len(rows))
    kernel, distances = pairs.kernel("laplace"), np.sqrt(pairs.distances)
    # The kernel has a kink where rows are equal, and no gradient.
    slopes = kernel / np.where(distances > 0.01 * distances.mean(), distances, np.inf)
    _centre_and_scale(kernel, weights)
    coef = _solve(kernel, targets, _GRADIENT_RIDGE / weights)
    slopes *= np.sqrt(weights, dtype=np.float32)[:, None]
    return np.vstack([slopes @ (a[:, None] * rows) - (slopes @ a)[:, None] * rows for a in coef.T])


def _centre_and_scale(kernel: np.ndarray, weights: np.ndarray) -> None:
    shares = (weights / weights.sum()).astype(np.float32)
    kernel -= shares @ kernel[: len(shares)]
    kernel -= (kernel @ shares)[:, None]
    variance = shares @ kernel.diagonal()
    kernel *= 1 / variance if variance > 1e-12 else 0


def _solve(kernel: np.ndarray, targets: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Return the dual coefficients, or zeros if rounding left the matrix indefinite."""
    matrix = kernel.copy()
    matrix.flat[:: len(matrix) + 1] += ridges
    _, coef, failed = lapack.sposv(matrix.T, targets, lower=True, overwrite_a=True)
    return np.zeros_like(coef) if failed else coef
