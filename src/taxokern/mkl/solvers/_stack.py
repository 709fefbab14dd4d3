"""The solver's passes over a kernel stack. Memory bandwidth limits them, so each reads little."""

from copy import copy
from typing import Self

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled

_LANES = 32  # rows are padded to whole unrolled vector loops
_TILE_BYTES = 2**21


class WorkingSet:
    """The kernels among some rows, packed as lower triangles T with K = T + T'."""

    def __init__(self, stack: np.ndarray, rows: np.ndarray, dtype: np.dtype) -> None:
        self._size = len(rows)
        self._n_kernels = stack.shape[2]
        lengths = (np.arange(self._size) // _LANES + 1) * _LANES
        self._padded = int(lengths[-1])
        self._starts = np.concatenate([[0], np.cumsum(lengths * self._n_kernels)])
        self._triangles = np.empty(self._starts[-1], dtype)
        read_only = stack.view()
        read_only.flags.writeable = False  # one compiled version for writeable stacks too
        _pack(read_only, rows, self._triangles, self._starts)
        self._lower = np.empty(self._padded, dtype)
        self._used: slice | np.ndarray = slice(None)

    def only(self, kernels: np.ndarray) -> Self:
        """Return the working set of the kernels in this mask. It shares their values."""
        narrowed = copy(self)
        narrowed._used = kernels
        return narrowed

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the kernels, (size, size)."""
        kernel = np.empty((self._size, self._size), self._triangles.dtype)
        of_all = np.zeros(self._n_kernels, kernel.dtype)
        of_all[self._used] = weights
        _combine(self._triangles, self._starts, of_all, self._lower, kernel)
        return kernel

    def support_scores(self, coef: np.ndarray) -> np.ndarray:
        """``K_m @ coef`` for each kernel, (n_kernels, size). Only valid where coef is not 0."""
        padded = np.zeros(self._padded, self._triangles.dtype)
        padded[: self._size] = coef
        scores = np.zeros((self._n_kernels, self._padded), padded.dtype)
        _multiply(self._triangles, self._starts, padded, scores)
        return scores[self._used, : self._size]


def kernel_scores(stack: np.ndarray, rows: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """``K_m @ c`` on all n rows for each c in `coef`, (P, len(rows)). Returns (P, n, M)."""
    used = coef.any(axis=0)
    rows, coef = rows[used], coef[:, used]
    _, n, n_kernels = stack.shape
    scores = np.zeros((len(coef), n * n_kernels), coef.dtype)
    flat = stack.reshape(len(stack), -1)
    depth = 64
    width = _TILE_BYTES // (depth * stack.itemsize)
    for start in range(0, flat.shape[1], width):
        columns = slice(start, start + width)
        for first in range(0, len(rows), depth):
            stop_if_cancelled()
            some = slice(first, first + depth)
            scores[:, columns] += coef[:, some] @ flat[rows[some], columns]
    return scores.reshape(len(coef), n, n_kernels)


@compiled()
def _pack(stack: np.ndarray, rows: np.ndarray, triangles: np.ndarray, starts: np.ndarray) -> None:
    n_kernels = stack.shape[2]
    for i in range(len(rows)):
        packed = triangles[starts[i] : starts[i + 1]].reshape(n_kernels, -1)
        source = stack[rows[i]]
        for j in range(i + 1):
            pair = source[rows[j]]
            for m in range(n_kernels):
                packed[m, j] = pair[m]
        for m in range(n_kernels):
            packed[m, i] /= 2
            for j in range(i + 1, packed.shape[1]):
                packed[m, j] = 0


@compiled(fastmath=True)
def _combine(
    triangles: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
    kernel: np.ndarray,
) -> None:
    size = len(kernel)
    for i in range(size):
        packed = triangles[starts[i] : starts[i + 1]].reshape(len(weights), -1)
        length = packed.shape[1]
        for j in range(length):
            total[j] = 0
        for m in range(len(weights)):
            weight, row = weights[m], packed[m]
            if weight:
                for j in range(length):
                    total[j] += weight * row[j]
        out = kernel[i]
        for j in range(i):
            out[j] = total[j]
        out[i] = 2 * total[i]
    for first in range(0, size, 16):
        last = min(first + 16, size)
        for j in range(last):
            for i in range(max(first, j + 1), last):
                kernel[j, i] = kernel[i, j]


@compiled(fastmath=True)
def _multiply(
    triangles: np.ndarray, starts: np.ndarray, coef: np.ndarray, scores: np.ndarray
) -> None:
    for i in range(len(starts) - 1):
        own = coef[i]
        if not own:
            continue
        packed = triangles[starts[i] : starts[i + 1]].reshape(len(scores), -1)
        for m in range(len(scores)):
            row, out = packed[m], scores[m]
            total = coef.dtype.type(0)
            for j in range(len(row)):
                total += row[j] * coef[j]
                out[j] += row[j] * own
            out[i] += total
