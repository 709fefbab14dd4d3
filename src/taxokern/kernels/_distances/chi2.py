"""The chi2 distance between histograms."""

from typing import Any

import numpy as np

from taxokern.exceptions import InputError
from taxokern.kernels._blocks import computable, has_negatives, locate, row_sums
from taxokern.kernels._distances.histograms import HistogramPairs, Histograms
from taxokern.kernels._strips import fill_symmetric, map_strips
from taxokern.views._internal import as_block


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
        fill_symmetric(distances, pairs, n_jobs)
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
