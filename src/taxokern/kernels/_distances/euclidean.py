"""Squared Euclidean distances and centred inner products, between dense or sparse rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from taxokern._compiled import compiled
from taxokern.kernels import _block_ops as ops
from taxokern.kernels._strips import STRIP_ROWS, strips
from taxokern.views._internal import Block, to_dense

_TILE_ROWS, _TILE_COLUMNS = 1024, 1024
# Single precision errs by a few 1e-7 of two rows' squared norms. Pairs whose squared distance is
# below this fraction of them are computed again, as a root or a narrow kernel would show the error.
_CLOSE = 2e-2
_FEWEST_SINGLE_COLUMNS = 32  # with fewer, products cost little and many pairs are close


@dataclass(frozen=True)
class Points:
    """The rows ``(block * factors - centre) / unit``. They are made a piece at a time.

    The factors are `column_factors`, or else `row_factors`.
    """

    block: Block
    row_factors: np.ndarray
    column_factors: np.ndarray | None
    centre: np.ndarray
    unit: float

    def take(self, rows: slice | np.ndarray) -> Self:
        return replace(self, block=self.block[rows], row_factors=self.row_factors[rows])

    def piece(self, rows: slice, columns: slice, dtype: type = np.float64) -> np.ndarray:
        """Return some of the values, dense. One layout makes products round alike everywhere."""
        by_column = self.column_factors
        factors = self.row_factors[rows, None] if by_column is None else by_column[columns]
        values = to_dense(self.block[rows, columns]) * (factors / self.unit)
        values -= self.centre[columns] / self.unit
        return values.astype(dtype, order="C", copy=False)

    def uncentred(self) -> sparse.csr_array:
        """Return all rows without subtracting the centre, so that they stay sparse."""
        block = sparse.csr_array(self.block)
        if self.column_factors is None:
            return ops.times_rows(block, self.row_factors / self.unit)
        return ops.times_columns(block, self.column_factors / self.unit)

    def squared_norms(self) -> np.ndarray:
        """Return each row's squared distance from the centre."""
        if sparse.issparse(self.block):
            rows, centre = self.uncentred(), self.centre / self.unit
            return ops.squared_norms(rows) - 2 * (rows @ centre) + np.sum(centre * centre)
        pieces = (self.piece(rows, slice(None)) for rows in ops.pieces(self.block))
        return np.concatenate([ops.squared_norms(piece) for piece in pieces])


class _Tile(NamedTuple):
    rows: slice
    columns: slice
    values: np.ndarray
    norms: np.ndarray  # each row's sum of squares in these columns


class DensePairs:
    """Squared distances, or else products, between `left` and the dense points `right`.

    With `single`, distances may come from float32 products. That takes half the time, but the
    last digits of a row's values then depend on the other rows of its strip.
    """

    def __init__(self, left: Points, right: Points, *, distance: bool, single: bool) -> None:
        self._left, self._right, self._distance = left, right, distance
        can_copy, n_columns = not ops.is_wide(right.block), right.block.shape[1]
        self._single = single and distance and can_copy and n_columns >= _FEWEST_SINGLE_COLUMNS
        self._dtype: type = np.float32 if self._single else np.float64
        is_reused = left.block.shape[0] > STRIP_ROWS
        self._held = list(self._make_tiles()) if can_copy and is_reused else None

    def __call__(self, rows: slice, n_columns: int) -> np.ndarray:
        """Return float32 values between `rows` on the left and the first `n_columns` right rows."""
        with np.errstate(over="ignore", invalid="ignore"):  # such rows count as close
            products, left_norms, right_norms = self._products(rows, n_columns)
        if not self._distance:
            return products.astype(np.float32)
        own = np.s_[:, rows if self._left is self._right else slice(0)]
        np.fill_diagonal(products[own], -np.inf)  # so that a row is not close to itself
        values = np.empty(products.shape, np.float32)
        close = _to_distances(products, left_norms, right_norms, values)
        if self._single and close[0].any():
            lefts, rights = map(np.flatnonzero, close)
            sides = self._left.take(rows.start + lefts), self._right.take(rights)
            exact = DensePairs(*sides, distance=True, single=False)
            values[np.ix_(lefts, rights)] = exact(slice(0, len(lefts)), len(rights))
        np.fill_diagonal(values[own], 0)
        return values

    def weighted_sums(self, weights: np.ndarray) -> np.ndarray:
        """Return ``weights @ right``."""
        sums = np.zeros((len(weights), self._right.block.shape[1]))
        for tile in self._tiles():
            sums[:, tile.columns] += weights[:, tile.rows] @ tile.values
        return sums

    def _products(self, rows: slice, n_columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inner products, and the squared norms on both sides."""
        products = np.empty((rows.stop - rows.start, n_columns), self._dtype)
        left_norms, right_norms = (np.zeros(size, self._dtype) for size in products.shape)
        for tile in self._tiles():
            if tile.rows.start == 0:
                left = self._left.piece(rows, tile.columns, self._dtype)
                left_norms += np.vecdot(left, left)
            out = products[:, tile.rows]
            wanted = slice(out.shape[1])
            right_norms[tile.rows] += tile.norms[wanted]
            if tile.columns.start == 0:
                np.matmul(left, tile.values[wanted].T, out=out)
            else:
                out += left @ tile.values[wanted].T
        return products, left_norms, right_norms

    def _tiles(self) -> Iterable[_Tile]:
        return self._held or self._make_tiles()

    def _make_tiles(self) -> Iterator[_Tile]:
        n_rows, n_columns = self._right.block.shape
        for columns in strips(n_columns, _TILE_COLUMNS):
            for rows in strips(n_rows, _TILE_ROWS):
                with np.errstate(over="ignore"):
                    values = self._right.piece(rows, columns, self._dtype)
                    norms = np.vecdot(values, values)
                yield _Tile(rows, columns, values, norms)


class SparsePairs:
    """Like `DensePairs` for sparse points, which are centred after they are multiplied."""

    def __init__(self, left: Points, right: Points, *, distance: bool) -> None:
        rows, self._centre = right.uncentred(), right.centre / right.unit
        self._left = rows if left is right else left.uncentred()
        self._transposed, self._distance = sparse.csr_array(rows.T), distance
        if distance:
            self._terms = ops.squared_norms(self._left), ops.squared_norms(rows)
        else:
            centre = self._centre
            self._terms = centre @ centre - self._left @ centre, -(rows @ centre)

    def __call__(self, rows: slice, n_columns: int) -> np.ndarray:
        products = (self._left[rows] @ self._transposed).toarray()[:, :n_columns]
        terms = self._terms[0][rows, None] + self._terms[1][:n_columns]
        values = (terms - 2 * products).clip(0, 1e38) if self._distance else terms + products
        return values.astype(np.float32, order="C")

    def weighted_sums(self, weights: np.ndarray) -> np.ndarray:
        totals = weights.sum(axis=1, dtype=float)
        return (self._transposed @ weights.T).T - np.outer(totals, self._centre)


@compiled(error_model="numpy")
def _to_distances(
    products: np.ndarray, left_norms: np.ndarray, right_norms: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in squared distances. Return how many close pairs each row and each column has."""
    of_rows, of_columns = np.zeros(len(left_norms), np.int32), np.zeros(len(right_norms), np.int32)
    fraction, zero = products.dtype.type(_CLOSE), products.dtype.type(0)
    for i in range(len(left_norms)):
        row, distances, own, count = products[i], out[i], left_norms[i], np.int32(0)
        for j in range(len(row)):
            norms = own + right_norms[j]
            distance = norms - (row[j] + row[j])
            distances[j] = distance if distance > zero else zero
            is_close = np.int32(not distance > fraction * norms)
            count = np.int32(count + is_close)
            of_columns[j] += is_close
        of_rows[i] = count
    return of_rows, of_columns
