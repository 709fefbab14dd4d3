"""Building kernel matrices in strips of rows, on all cores or on a cluster."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from taxokern._cluster import cluster_map, on_cluster
from taxokern._threads import thread_map

T = TypeVar("T")
# Gives the values between a slice of some rows and the first so many training rows.
Pairs = Callable[[slice, int], np.ndarray]

STRIP_ROWS = 128
_CHUNK_BYTES = 2**27
_LOCAL_ROWS = 4 * STRIP_ROWS


def strips(n_rows: int, size: int = STRIP_ROWS) -> list[slice]:
    """Return consecutive slices that cover `n_rows` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def chunks(n_rows: int, cells_per_row: int) -> list[slice]:
    """Return slices of rows whose float32 cells fit in a fixed amount of memory."""
    size = max(1, _CHUNK_BYTES // (4 * max(1, cells_per_row)))
    return strips(n_rows, size if size < STRIP_ROWS else size - size % STRIP_ROWS)


def map_strips(task: Callable[[slice], T], n_rows: int, n_jobs: int | None) -> list[T]:
    """Run `task` on every strip, starting with the last, which in a triangle is the longest."""
    threads = n_jobs if n_rows > STRIP_ROWS else 1
    return list(thread_map(task, strips(n_rows)[::-1], threads))[::-1]


def worth_sending(n_rows: int) -> bool:
    """Return whether there is a cluster, and enough rows to be worth sending to it."""
    return n_rows > _LOCAL_ROWS and on_cluster()


def fill_symmetric(
    out: np.ndarray, values: Pairs, n_jobs: int | None, *, local: bool = False
) -> None:
    """Fill square `out` from `values(rows, n_columns)`, asking for the lower triangle only."""
    dtype = out.dtype

    def compute(rows: slice) -> np.ndarray:
        return values(rows, rows.stop).astype(dtype, copy=False)

    def write(rows: slice, strip: np.ndarray) -> None:
        out[rows, : rows.start] = strip[:, : rows.start]
        out[: rows.start, rows] = strip[:, : rows.start].T
        out[rows, rows] = np.tril(strip[:, rows]) + np.tril(strip[:, rows], -1).T

    if local or not worth_sending(len(out)):
        map_strips(lambda rows: write(rows, compute(rows)), len(out), n_jobs)
        return
    longest_first = strips(len(out))[::-1]
    for rows, strip in zip(longest_first, cluster_map(compute, longest_first), strict=True):
        write(rows, strip)


def row_means(matrix: np.ndarray, row_weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return ``matrix @ row_weights`` in float64, without a float64 copy of the matrix."""
    parts = map_strips(
        lambda rows: np.einsum("ij,j", matrix[rows], row_weights), len(matrix), n_jobs
    )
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

    if min(n_kernels, n_train) > 1:
        map_strips(transpose, n_rows, n_jobs)
    return stack


separate = interleave  # Swapping the last two axes is its own inverse.
