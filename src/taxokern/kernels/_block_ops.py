"""Small operations that read a block the same way whether it is dense or sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from taxokern.views._internal import Block

_PIECE_VALUES, _SMALL_VALUES = 2**18, 2**23


def pieces(block: Block) -> list[slice]:
    """Return slices of rows that are few enough to copy, and at least one. Sparse rows are one."""
    n_rows, n_columns = block.shape
    size = n_rows if sparse.issparse(block) else _PIECE_VALUES // max(n_columns, 1)
    return [slice(start, start + (size or 1)) for start in range(0, n_rows or 1, size or 1)]


def is_wide(block: Any) -> bool:
    """Return whether a copy of a block, or of histograms, would be large and exceed its kernel."""
    return block.size > max(_SMALL_VALUES, block.shape[0] ** 2)


def stored(block: Block) -> np.ndarray:
    """Return all values of a dense block, or the listed ones of a sparse block."""
    return block if isinstance(block, np.ndarray) else block.data


def computable(block: Block) -> Block:
    """Return `block` in a dtype that both compiled code and sparse arrays support."""
    if block.dtype.kind == "b":
        return block.astype(np.uint8)
    if not block.dtype.isnative or block.dtype in (np.float16, np.longdouble):
        return block.astype(np.float64)
    return block


def locate(block: Block, test: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of the stored values that pass `test`."""
    if isinstance(block, np.ndarray):
        found = [np.flatnonzero(test(block[p])) + p.start * block.shape[1] for p in pieces(block)]
        return np.divmod(np.concatenate(found), block.shape[1])
    at = np.flatnonzero(test(block.data))
    return np.searchsorted(block.indptr, at, side="right") - 1, block.indices[at]


def has_negatives(block: Block) -> bool:
    """Return whether any value is below zero."""
    return block.dtype.kind != "u" and bool(stored(block).min(initial=0) < 0)


def with_values(block: Block, values: np.ndarray) -> Block:
    """Return a block with the layout of `block` and the given stored `values`."""
    if isinstance(block, np.ndarray):
        return values
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)


def per_value(block: Block, per_row: np.ndarray) -> np.ndarray:
    """Repeat one entry per row so that it lines up with the stored values."""
    if isinstance(block, np.ndarray):
        return per_row[:, None]
    return np.repeat(per_row, np.diff(block.indptr))


def row_sums(block: Block) -> np.ndarray:
    """Return the sum of each row, added in float64."""
    if isinstance(block, np.ndarray):
        return block.sum(axis=1, dtype=np.float64)
    return with_values(block, block.data.astype(np.float64, copy=False)) @ np.ones(block.shape[1])


def by_rows(function: Callable[[Block], np.ndarray], block: Block) -> np.ndarray:
    """Return `function(block)`, which has an entry per row, from a few rows at a time."""
    if len(parts := pieces(block)) == 1:
        return function(block)
    return np.concatenate([function(block[rows]) for rows in parts])


def squared_norms(block: Block) -> np.ndarray:
    """Return the sum of squares of each row, in float64."""
    return by_rows(lambda b: row_sums(with_values(b, np.square(stored(b), dtype=float))), block)


def row_factors(block: Block, scale: str) -> np.ndarray:
    """Return the factor of each row under `scale`. An all-zero row gets 1."""
    if scale == "l1":
        norms = by_rows(lambda b: row_sums(abs(b.astype(float)) if has_negatives(b) else b), block)
    elif scale == "l2":
        norms = np.sqrt(squared_norms(block))
    else:
        norms = np.ones(block.shape[0])
    return 1 / np.where(norms > 0, norms, 1)


def row_scaling_backward(rows: np.ndarray, scale: str, gradients: np.ndarray) -> np.ndarray:
    """Turn gradients by the scaled rows into gradients by the dense `rows` themselves."""
    if scale not in ("l1", "l2"):
        return gradients
    factors = row_factors(rows, scale)[:, None]
    scaled = rows * factors
    normal = scaled if scale == "l2" else np.where(rows < 0, -1, 1)
    return (gradients - np.vecdot(gradients, scaled)[:, None] * normal) * factors


def times_rows(block: Block, factors: np.ndarray) -> Block:
    """Return a float64 copy with each row multiplied by its factor."""
    return with_values(block, stored(block) * per_value(block, factors))


def times_columns(block: Block, factors: np.ndarray) -> Block:
    """Return a float64 copy with each column multiplied by its factor."""
    if isinstance(block, np.ndarray):
        return block * factors
    return with_values(block, block.data * factors[block.indices])


def column_moments(
    block: Block, row_weights: np.ndarray, factors: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance, for row weights that sum to 1.

    Rows are first multiplied by their `factors`. A variance that is only rounding comes back as 0.
    """

    def average(function: Callable[[Block], Block]) -> np.ndarray:
        total = np.zeros(block.shape[1])
        for rows in pieces(block):
            piece = block[rows] if factors is None else times_rows(block[rows], factors[rows])
            total += row_weights[rows] @ function(piece)
        return total

    mean = average(lambda piece: piece)
    if isinstance(block, np.ndarray):
        variance, rounding = average(lambda piece: np.square(piece - mean)), 1e-24
    else:
        squares = average(lambda piece: with_values(piece, np.square(piece.data, dtype=float)))
        variance, rounding = squares - mean**2, 1e-12
    return mean, np.where(variance > rounding * mean**2, variance, 0)
