"""Building kernel matrices in strips of rows, on all cores."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from taxokern._threads import thread_map

T = TypeVar("T")

STRIP_ROWS = 128
_CHUNK_BYTES = 2**27


def strips(n_rows: int, size: int = STRIP_ROWS) -> list[slice]:
    """Consecutive slices that cover `n_rows` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def chunks(n_rows: int, cells_per_row: int) -> list[slice]:
    """Slices of rows whose float32 cells take bounded memory."""
    size = max(1, _CHUNK_BYTES // (4 * max(1, cells_per_row)))
    return strips(n_rows, size if size < STRIP_ROWS else size - size % STRIP_ROWS)


def map_strips(task: Callable[[slice], T], n_rows: int, n_jobs: int | None) -> list[T]:
    """`task` on every strip. The last starts first: in a triangle it is the longest."""
    threads = n_jobs if n_rows > STRIP_ROWS else 1
    return list(thread_map(task, strips(n_rows)[::-1], threads))[::-1]


def fill_symmetric(
    out: np.ndarray, values: Callable[[slice, int], np.ndarray], n_jobs: int | None
) -> None:
    """Fill square `out` from `values(rows, n_columns)`, asking for the lower triangle only."""

    def fill(rows: slice) -> None:
        strip = values(rows, rows.stop).astype(out.dtype, copy=False)
        out[rows, : rows.start] = strip[:, : rows.start]
        out[: rows.start, rows] = strip[:, : rows.start].T
        out[rows, rows] = np.tril(strip[:, rows]) + np.tril(strip[:, rows], -1).T

    map_strips(fill, len(out), n_jobs)


def row_means(matrix: np.ndarray, shares: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """``matrix @ shares`` in float64, without a float64 copy of the matrix."""
    parts = map_strips(lambda rows: np.einsum("ij,j", matrix[rows], shares), len(matrix), n_jobs)
    return np.concatenate(parts)


def interleave(planes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Turn (n, M, n_train) into (n, n_train, M) in the same memory.

    Kernels are built where their rows are contiguous, so the stack is strided over only once.
    """
    n_rows, n_kernels, n_train = planes.shape
    stack = planes.reshape(n_rows, n_train, n_kernels)

    def transpose(rows: slice) -> None:
        for row in range(rows.start, rows.stop):
            stack[row] = planes[row].T.copy()

    if n_kernels > 1:
        map_strips(transpose, n_rows, n_jobs)
    return stack
