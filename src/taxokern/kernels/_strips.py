"""Building kernel matrices in strips of rows, on all cores or on a cluster.

A training kernel is symmetric, so all work is done on its lower triangle, and it is mirrored last.
The kernels of a stack are built as planes (n, M, n), where their rows are contiguous.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from taxokern._cluster import cluster_map, on_cluster
from taxokern._threads import thread_map
from taxokern.kernels import _loops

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


def lower(matrix: np.ndarray, rows: slice) -> np.ndarray:
    """Return the columns of a strip that hold its part of the lower triangle."""
    return matrix[rows, : rows.stop]


def fill_lower(out: np.ndarray, values: Pairs, n_jobs: int | None, *, local: bool = False) -> None:
    """Fill the lower triangle of square `out` from `values(rows, n_columns)`."""
    dtype = out.dtype

    def compute(rows: slice) -> np.ndarray:
        return values(rows, rows.stop).astype(dtype, copy=False)

    if local or not worth_sending(len(out)):
        map_strips(lambda rows: np.copyto(lower(out, rows), compute(rows)), len(out), n_jobs)
        return
    longest_first = strips(len(out))[::-1]
    for rows, strip in zip(longest_first, cluster_map(compute, longest_first), strict=True):
        lower(out, rows)[:] = strip


def row_means(matrix: np.ndarray, row_weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return ``matrix @ row_weights`` in float64, from the lower triangle of a symmetric matrix."""
    sums = map_strips(
        lambda r: _loops.lower_sums(lower(matrix, r), row_weights), len(matrix), n_jobs
    )
    return np.sum(sums, axis=0)


def mirror(matrix: np.ndarray, n_jobs: int | None) -> None:
    """Copy the lower triangle of a contiguous matrix or stack to the upper one."""
    stack = matrix.reshape(len(matrix), len(matrix), *matrix.shape[2:] or [1])
    map_strips(lambda rows: _loops.mirror(stack, rows.start, rows.stop), len(stack), n_jobs)


def interleave(
    planes: np.ndarray, factors: np.ndarray, n_jobs: int | None, *, symmetric: bool = False
) -> np.ndarray:
    """Turn (n, M, n_train) into (n, n_train, M) in the same memory, times a factor per kernel."""
    n_rows, n_kernels, n_train = planes.shape
    stack, factors = planes.reshape(n_rows, n_train, n_kernels), factors.astype(np.float32)

    def turn(rows: slice) -> None:
        _loops.interleave(planes[rows], factors, rows.stop if symmetric else n_train)

    map_strips(turn, n_rows, n_jobs)
    if symmetric:
        mirror(stack, n_jobs)
    return stack


def separate(stack: np.ndarray, n_jobs: int | None) -> None:
    """Turn a symmetric stack back into the lower triangles of planes, in the same memory."""
    map_strips(lambda rows: _loops.separate(stack[rows], rows.stop), len(stack), n_jobs)
