"""The solver's passes over a kernel stack. Memory bandwidth limits them, so each reads little."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled

_LANES = 32  # rows are padded to whole unrolled vector loops
_TILE, _CHUNK = 8192, 512  # columns that stay in the second and in the first cache
_FEW_VECTORS = 16  # for more, BLAS is worth the copy of the rows that it needs


class _Band(NamedTuple):
    """Consecutive rows of the triangles."""

    first: int
    starts: np.ndarray  # where each row starts in `values`, and where the last one ends
    values: np.ndarray  # (M, starts[-1])


class WorkingSet:
    """The kernels among some rows, packed as lower triangles T with K = T + T'.

    Products are fastest if the rows with coefficients come first, as those rows are the shortest.
    """

    def __init__(self, stack: np.ndarray, rows: np.ndarray, dtype: np.dtype) -> None:
        self._stack, self._dtype = _read_only(stack), dtype
        self._used = np.arange(stack.shape[2])
        self.rows = rows[:0]
        self._bands: list[_Band] = []
        self.add(rows)

    def add(self, rows: np.ndarray) -> None:
        """Append rows. They add a band at the foot of each triangle, and the rest stays."""
        first, self.rows = len(self.rows), np.concatenate([self.rows, rows])
        starts = np.append(0, _padded_length(np.arange(first, len(self.rows))).cumsum())
        band = _Band(first, starts, np.empty((self._stack.shape[2], starts[-1]), self._dtype))
        _pack(self._stack, self.rows, *band)
        self._bands.append(band)

    def only(self, kernels: np.ndarray) -> Self:
        """Return the working set of the kernels in this mask. It shares their values."""
        narrowed = copy(self)
        narrowed._used = self._used[kernels]
        return narrowed

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the kernels, (size, size)."""
        of_all = np.zeros(self._stack.shape[2], self._dtype)
        of_all[self._used] = weights
        kernel = np.empty((len(self.rows), len(self.rows)), self._dtype)
        for first, starts, values in self._bands:
            _unpack(first, starts, sum_rows(values, of_all), kernel)
        return kernel

    def support_scores(self, coef: np.ndarray) -> np.ndarray:
        """``K_m @ coef`` for each kernel, (n_kernels, size). Only valid where coef is not 0."""
        padded = np.zeros(_padded_length(len(coef)), self._dtype)
        padded[: len(coef)] = coef
        in_fours = self._used.take(np.arange(-(-len(self._used) // 4) * 4), mode="clip")
        scores = np.zeros((len(in_fours), len(padded)), self._dtype)
        for band in self._bands:
            _multiply(*band, in_fours, padded, scores)
        return scores[: len(self._used), : len(coef)]


def sum_rows(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """``factors @ matrix`` in the factors' precision, reading only rows whose factor is not 0."""
    rows = factors.nonzero()[0]
    return _sum_rows(_read_only(matrix), rows, factors[rows][None])[0]


def kernel_scores(stack: np.ndarray, rows: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """``K_m @ c`` on all n rows for each c in `coef`, (P, len(rows)). Returns (P, n, M)."""
    used = coef.any(axis=0)
    rows, coef = rows[used], coef.compress(used, axis=1)
    flat = stack.reshape(len(stack), -1)
    if len(coef) <= _FEW_VECTORS:
        stop_if_cancelled()
        return _sum_rows(_read_only(flat), rows, coef).reshape(len(coef), *stack.shape[1:])
    scores = np.zeros((len(coef), flat.shape[1]), coef.dtype)
    for start in range(0, flat.shape[1], _TILE):
        columns = slice(start, start + _TILE)
        for first in range(0, len(rows), 64):
            stop_if_cancelled()
            some = slice(first, first + 64)
            scores[:, columns] += coef[:, some] @ flat[rows[some], columns]
    return scores.reshape(len(coef), *stack.shape[1:])


def _padded_length(row: Any) -> Any:
    return (row // _LANES + 1) * _LANES


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a view, so that one compiled version serves writeable arrays and others."""
    view = array.view()
    view.flags.writeable = False
    return view


@compiled(fastmath=True)
def _sum_rows(A: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """``factors @ A[rows]``. Memory serves eight rows at once nearly twice as fast as one."""
    width = A.shape[1]
    sums = np.zeros((len(factors), width), factors.dtype)
    # Numba does not check unsigned indices for being negative, so their loops are vectorised.
    group, scales = np.zeros(8, np.uint64), np.zeros((len(factors), 8), factors.dtype)
    for tile in range(0, width, _TILE):
        for first in range(0, len(rows), 8):
            for k in range(8):
                group[k] = rows[min(first + k, len(rows) - 1)]
                for p in range(len(factors)):
                    scales[p, k] = factors[p, first + k] if first + k < len(rows) else 0
            i0, i1, i2, i3, i4, i5, i6, i7 = group
            for chunk in range(tile, min(tile + _TILE, width), _CHUNK):
                for p in range(len(factors)):
                    c0, c1, c2, c3, c4, c5, c6, c7 = scales[p]
                    for t in range(np.uint64(chunk), np.uint64(min(chunk + _CHUNK, width))):
                        low = c0 * A[i0, t] + c1 * A[i1, t] + c2 * A[i2, t] + c3 * A[i3, t]
                        high = c4 * A[i4, t] + c5 * A[i5, t] + c6 * A[i6, t] + c7 * A[i7, t]
                        sums[p, t] += low + high
    return sums


@compiled()
def _pack(
    stack: np.ndarray, rows: np.ndarray, first: int, starts: np.ndarray, values: np.ndarray
) -> None:
    for i in range(first, len(rows)):
        source = stack[rows[i]]
        for m in range(len(values)):
            packed = values[m, starts[i - first] : starts[i - first + 1]]
            for j in range(i + 1):
                packed[j] = source[np.uint64(rows[j]), m]
            packed[i] /= 2
            for j in range(i + 1, len(packed)):
                packed[j] = 0


@compiled()
def _unpack(first: int, starts: np.ndarray, values: np.ndarray, kernel: np.ndarray) -> None:
    end = first + len(starts) - 1
    for top in range(first, end, 16):  # so that the mirror image is written in whole cache lines
        bottom = min(top + 16, end)
        for i in range(top, bottom):
            packed = values[starts[i - first] :]
            for j in range(i):
                kernel[i, j] = packed[j]
            kernel[i, i] = 2 * packed[i]
        for j in range(bottom):
            for i in range(np.uint64(max(top, j + 1)), np.uint64(bottom)):
                kernel[j, i] = kernel[i, j]


@compiled(fastmath=True)
def _multiply(
    first: int,
    starts: np.ndarray,
    values: np.ndarray,
    used: np.ndarray,
    coef: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add a band's part to `scores`, reading four kernels at once."""
    for m in range(0, len(used), 4):
        a, b, c, d = values[used[m]], values[used[m + 1]], values[used[m + 2]], values[used[m + 3]]
        for i in range(first, first + len(starts) - 1):
            own, start = coef[i], np.uint64(starts[i - first])
            if not own:
                continue
            sum_a = sum_b = sum_c = sum_d = coef.dtype.type(0)
            for j in range(np.uint64(starts[i - first + 1]) - start):
                x, y, z, w = a[start + j], b[start + j], c[start + j], d[start + j]
                sum_a, sum_b = sum_a + x * coef[j], sum_b + y * coef[j]
                sum_c, sum_d = sum_c + z * coef[j], sum_d + w * coef[j]
                scores[m, j] += x * own
                scores[m + 1, j] += y * own
                scores[m + 2, j] += z * own
                scores[m + 3, j] += w * own
            for k, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
                scores[m + k, i] += total
