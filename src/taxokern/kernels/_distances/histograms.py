"""Non-negative rows, stored compactly, and their chi2 distances and intersections."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from taxokern.exceptions import InputError
from taxokern.kernels._block_ops import computable, has_negatives, locate, pieces, row_sums
from taxokern.kernels._distances import loops
from taxokern.kernels._strips import fill_lower, map_strips, mirror
from taxokern.views._internal import Block, as_block

_TILE_CELLS = 2**23
# The sweep errs by a few 1e-7 of a pair's sum, so pairs closer than this fraction are recomputed.
_CLOSE = 2e-3


@dataclass
class Histograms:
    """The non-zeros of each row. Row i stands for ``values * factors[i]``.

    Bins are stored as the steps between them, which a model file compresses far better.
    """

    n_bins: int
    starts: np.ndarray
    steps: np.ndarray
    values: np.ndarray
    factors: np.ndarray
    masses: np.ndarray

    @classmethod
    def pack(cls, block: Block, factors: np.ndarray, masses: np.ndarray) -> "Histograms":
        """Copy `block`, whose rows sum to `masses` once multiplied by `factors`."""
        bin_type: type = np.uint16 if block.shape[1] <= 2**16 else np.uint32
        if isinstance(block, np.ndarray):
            size = sum(np.count_nonzero(block[rows] != 0) for rows in pieces(block))
            starts = np.zeros(len(block) + 1, np.int64)
            bins: np.ndarray = np.empty(size + 1, bin_type)
            values = np.empty(size + 1, block.dtype)
            loops.compress(block, starts, bins, values)
            bins, values = bins[:size], values[:size]
        else:
            starts, values = block.indptr.astype(np.int64), block.data.copy()
            bins = block.indices.astype(bin_type)
        return cls(block.shape[1], starts, _steps(bins), values, factors, masses)

    def bins(self) -> np.ndarray:
        """Return the bin of each value."""
        bins = np.empty_like(self.steps)
        loops.running_sum(self.steps, bins)
        return bins

    def to_sparse(self) -> sparse.csr_array:
        """Return the rows that these stand for."""
        values = self.values * np.repeat(self.factors, np.diff(self.starts))
        return sparse.csr_array((values, self.bins(), self.starts), self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_bins

    @property
    def size(self) -> int:
        return len(self.values)

    def __len__(self) -> int:
        return len(self.factors)

    def __getitem__(self, rows: np.ndarray) -> "Histograms":
        firsts, lasts = self.starts[rows], self.starts[1:][rows]

        def taken(of_values: np.ndarray) -> np.ndarray:
            runs = (of_values[first:last] for first, last in zip(firsts, lasts, strict=True))
            return np.concatenate([of_values[:0], *runs])

        parts = np.r_[0, np.cumsum(lasts - firsts)], _steps(taken(self.bins())), taken(self.values)
        return Histograms(self.n_bins, *parts, self.factors[rows], self.masses[rows])


def _steps(bins: np.ndarray) -> np.ndarray:
    """Unsigned steps wrap round at a row's start, and their running sum wraps back."""
    steps = bins.copy()
    steps[1:] -= bins[:-1]
    return steps


class HistogramPairs:
    """Chi2 distances, or else intersections, between the rows of `left` and of `right`."""

    def __init__(self, left: Histograms, right: Histograms, *, chi2: bool) -> None:
        self._left, self._right, self._chi2 = left, right, chi2
        largest = max(left.masses.max(initial=0), right.masses.max(initial=0), 1e-290)
        # A power of two changes no digit, so a row's result does not depend on its batch.
        self._unit = np.ldexp(loops.LIMIT, -np.frexp(largest)[1])
        self._right_entries = self._entries(right)
        self._left_entries = self._right_entries if left is right else self._entries(left)

    def __call__(self, rows: slice, n_columns: int) -> np.ndarray:
        """Return float64 values between `rows` on the left and the first `n_columns` right rows."""
        lanes = max(1, _TILE_CELLS // self._left.n_bins)
        totals = np.empty((rows.stop - rows.start, n_columns))
        for first in range(0, len(totals), lanes):
            part = totals[first : first + lanes]
            part[:] = self._swept(rows.start + first, len(part), n_columns).T
        if not self._chi2:
            return totals / self._unit
        masses = self._left.masses[rows, None] + self._right.masses[:n_columns]
        distances = masses - totals * (4 / self._unit)
        # Rows far smaller than the largest are swamped by the finite value used for 1/0.
        floor = 1e7 * self._left.n_bins / loops.LIMIT / self._unit
        close = distances < _CLOSE * masses + floor
        if self._left is self._right:
            np.fill_diagonal(distances[:, rows], 0)
            np.fill_diagonal(close[:, rows], False)
        close_rows, close_columns = np.nonzero(close)
        distances[close_rows, close_columns] = self._exact(close_rows + rows.start, close_columns)
        return distances

    def gradients(self, rows: slice, weights: np.ndarray) -> np.ndarray:
        """Return the gradients, by these left rows, of their values summed with `weights`."""
        left, right = self._left, self._right
        tile = left[np.arange(rows.start, rows.stop)].to_sparse().T.toarray(order="C")
        sums = np.zeros(tile.shape)
        others = right.starts, self._right_entries[0], right.values, right.factors
        loops.add_slopes(tile, others, weights.T.copy(), self._chi2, sums)
        return sums.T + self._chi2 * weights.sum(axis=1, dtype=float)[:, None]

    def _entries(self, side: Histograms) -> tuple[np.ndarray, np.ndarray]:
        terms = np.empty(len(side.values), np.float32)
        loops.fill_terms(side.starts, side.values, side.factors * self._unit, self._chi2, terms)
        return side.bins(), terms

    def _swept(self, first: int, n_rows: int, n_columns: int) -> np.ndarray:
        tile = _aligned(self._left.n_bins, n_rows)
        tile.fill(loops.LIMIT if self._chi2 else 0)
        loops.scatter(self._left.starts[first:], *self._left_entries, tile)
        totals = np.zeros((n_columns, n_rows))
        loops.sweep(tile, self._right.starts, *self._right_entries, self._chi2, totals)
        return totals

    def _exact(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        left, right = self._left, self._right
        distances = np.empty(len(rows))
        loops.exact_chi2(
            (left.starts, self._left_entries[0], left.values, left.factors),
            (right.starts, self._right_entries[0], right.values, right.factors),
            rows,
            columns.copy(),
            distances,
        )
        return distances


def _aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """Return an empty float32 array aligned to a cache line, so that no vector load spans two."""
    memory = np.empty(n_rows * n_columns + 16, np.float32)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


def chi2_distances(X: Any, Y: Any = None, *, n_jobs: int | None = -1) -> np.ndarray:
    """Return the sum of (x - y)^2 / (x + y) over bins, with 0/0 = 0, for all pairs of rows.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_bins)
        Non-negative values, used as given.
    Y : array or sparse matrix of shape (n_other_rows, n_bins), optional
        The default is `X`, which takes half the work.
    n_jobs : int, default=-1
        The number of threads; -1 is every core.

    Returns
    -------
    distances : float64 array of shape (n_rows, n_other_rows)
        Never negative, and exactly 0 between equal rows. Most sums run in single precision,
        so the error is up to about 1e-6 of the two rows' totals.

    Examples
    --------
    >>> chi2_distances([[1, 0], [0, 1]], [[1, 0]])
    array([[0.],
           [2.]])
    """
    left = _histograms("X", X)
    right = left if Y is None or Y is X else _histograms("Y", Y)
    if left.n_bins != right.n_bins:
        raise InputError(f"X has {left.n_bins} bins but Y has {right.n_bins}; they must agree.")
    pairs = HistogramPairs(left, right, chi2=True)
    distances = np.empty((len(left), len(right)))
    if right is left:
        fill_lower(distances, pairs, n_jobs)
        mirror(distances, n_jobs)
    else:
        map_strips(lambda r: np.copyto(distances[r], pairs(r, len(right))), len(left), n_jobs)
    return distances


def _histograms(name: str, values: Any) -> Histograms:
    block = computable(as_block(name, values))
    masses = row_sums(block)
    if not np.isfinite(masses).all():
        row = np.flatnonzero(~np.isfinite(masses))[0]
        raise InputError(
            f"{name} contains NaN or infinity in row {{row}}. Fill or drop that row.", row=row
        )
    if has_negatives(block):
        rows, columns = locate(block, lambda value: value < 0)
        raise InputError(
            f"{name} has a negative value in row {{row}}, column {columns[0]}. "
            "The chi2 distance is for counts and histograms.",
            row=rows[0],
        )
    return Histograms.pack(block, np.ones(len(masses)), masses)
