"""Compiled loops over histograms in compressed-row form: `starts`, `bins` and their values.

The chi2 distance is sum(x) + sum(y) - 4 sum(xy / (x + y)), and xy / (x + y) = 1 / (1/x + 1/y)
vanishes where y does. So the non-zeros of y are swept over a dense, transposed tile of
reciprocals of many x, which vectorises, and four terms share one division.
"""

import numpy as np

from taxokern._compiled import compiled

# Reciprocals stay within [1 / LIMIT, LIMIT], so that a product of four fits a float32.
LIMIT = 2.0**30
# This many bins of a tile stay in cache, and add up in float32 without visible rounding.
_BAND = 512

_fused = compiled(error_model="numpy", fastmath={"contract"})


@_fused
def compress(dense: np.ndarray, starts: np.ndarray, bins: np.ndarray, values: np.ndarray) -> None:
    """List the non-zeros of `dense`. `bins` and `values` need one spare place."""
    count = 0
    for row in range(dense.shape[0]):
        for column in range(dense.shape[1]):
            bins[count] = column
            values[count] = dense[row, column]
            count += dense[row, column] != 0
        starts[row + 1] = count


@_fused
def running_sum(steps: np.ndarray, bins: np.ndarray) -> None:
    """Fill in `np.cumsum`, which itself is so slow that it would dominate predicting one row."""
    total = 0
    for at in range(len(steps)):
        total += steps[at]
        bins[at] = total


@_fused
def fill_terms(
    starts: np.ndarray, values: np.ndarray, factors: np.ndarray, invert: bool, terms: np.ndarray
) -> None:
    """Scale each row's values by its factor, and take reciprocals if asked."""
    for row in range(len(factors)):
        source = values[starts[row] : starts[row + 1]]
        target = terms[starts[row] : starts[row + 1]]
        factor = factors[row]
        for at in range(len(source)):
            value = np.float32(source[at] * factor)
            target[at] = np.float32(1) / max(value, np.float32(1 / LIMIT)) if invert else value


@_fused
def scatter(starts: np.ndarray, bins: np.ndarray, terms: np.ndarray, tile: np.ndarray) -> None:
    """Write rows into the columns of `tile`, of shape (n_bins, n_rows)."""
    for row in range(tile.shape[1]):
        for at in range(starts[row], starts[row + 1]):
            tile[bins[at], row] = terms[at]


@_fused
def sweep(
    tile: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    terms: np.ndarray,
    chi2: bool,
    totals: np.ndarray,
) -> None:
    """Add to totals[row, lane] the sum of 1 / (term + tile) for chi2, or else of their minimum."""
    n_bins, lanes = tile.shape
    cursors = starts.copy()
    partial = np.zeros(lanes, np.float32)
    for band_end in range(_BAND, n_bins + _BAND, _BAND):
        for row in range(len(totals)):
            at, end = cursors[row], starts[row + 1]
            while chi2 and at + 4 <= end and bins[at + 3] < band_end:
                i, j, k, m = bins[at], bins[at + 1], bins[at + 2], bins[at + 3]
                p, q, r, s = terms[at], terms[at + 1], terms[at + 2], terms[at + 3]
                for lane in range(lanes):
                    a, b = tile[i, lane] + p, tile[j, lane] + q
                    c, d = tile[k, lane] + r, tile[m, lane] + s
                    ab, cd = a * b, c * d
                    partial[lane] += ((a + b) * cd + (c + d) * ab) / (ab * cd)
                at += 4
            while chi2 and at < end and band_end >= n_bins:
                i, p = bins[at], terms[at]
                for lane in range(lanes):
                    partial[lane] += np.float32(1) / (tile[i, lane] + p)
                at += 1
            while not chi2 and at < end and bins[at] < band_end:
                i, p = bins[at], terms[at]
                for lane in range(lanes):
                    partial[lane] += min(tile[i, lane], p)
                at += 1
            if at > cursors[row]:
                cursors[row] = at
                for lane in range(lanes):
                    totals[row, lane] += partial[lane]
                    partial[lane] = 0


@_fused
def add_slopes(
    tile: np.ndarray, right: tuple, weights: np.ndarray, chi2: bool, sums: np.ndarray
) -> None:
    """Add weights[row, lane] times each term's slope by x, which is in `tile`, to sums[bin, lane].

    (x - z)² / (x + z) has the slope 1 - (2z / (x + z))², whose 1 is left out. min(x, z) has x < z.
    """
    starts, bins, values, factors = right
    for row in range(len(factors)):
        for at in range(starts[row], starts[row + 1]):
            i, z = bins[at], values[at] * factors[row]
            for lane in range(tile.shape[1]):
                x = tile[i, lane]
                slope = -((2 * z / max(x + z, 1e-300)) ** 2) if chi2 else (x < z) + (x == z) / 2
                sums[i, lane] += weights[row, lane] * slope


@compiled(error_model="numpy")
def exact_chi2(
    left: tuple, right: tuple, rows: np.ndarray, columns: np.ndarray, distances: np.ndarray
) -> None:
    """Fill in the float64 distances of listed pairs. A side is (starts, bins, values, factors)."""
    x_starts, x_bins, x_values, x_factors = left
    y_starts, y_bins, y_values, y_factors = right
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        i, i_end = x_starts[row], x_starts[row + 1]
        j, j_end = y_starts[column], y_starts[column + 1]
        total = 0.0
        while i < i_end or j < j_end:
            in_x = j == j_end or (i < i_end and x_bins[i] <= y_bins[j])
            in_y = i == i_end or (j < j_end and y_bins[j] <= x_bins[i])
            x = x_values[i] * x_factors[row] if in_x else 0.0
            y = y_values[j] * y_factors[column] if in_y else 0.0
            if x + y > 0:
                total += (x - y) * ((x - y) / (x + y))
            i += in_x
            j += in_y
        distances[pair] = total
