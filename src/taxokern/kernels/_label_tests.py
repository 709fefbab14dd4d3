"""Testing whether marks on some rows, such as gaps, are related to their labels."""

import numpy as np
from scipy import sparse, stats

_FALSE_ALARM_RATE = 0.01


def predictive_columns(
    rows: np.ndarray, columns: np.ndarray, targets: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """Return the columns in which being one of the cells (`rows`, `columns`) predicts a label.

    This is Fisher's exact test on the `counted` rows, with Bonferroni's correction for the classes
    and columns. `targets` is (n, k) of 0, 1 and NaN.
    """
    if not counted[rows].any():
        return np.empty(0, np.intp)
    names, marks = _marks(rows, columns, counted)
    known, positive = ~np.isnan(targets) & counted[:, None], (targets == 1) & counted[:, None]
    both, marked, total, positives = np.broadcast_arrays(
        marks @ positive, marks @ known, known.sum(axis=0), positive.sum(axis=0)
    )
    # The exact test is slow, and a count that is near its expectation cannot pass it.
    rate = positives / np.maximum(total, 1)
    variance = marked * rate * (1 - rate) * (1 - marked / np.maximum(total, 1))
    unusual = (both - marked * rate) ** 2 > 4 * variance + 1e-9
    chance = stats.hypergeom(total[unusual], positives[unusual], marked[unusual])
    tails = np.minimum(chance.cdf(both[unusual]), chance.sf(both[unusual] - 1))
    n_tests = len(names) * known.any(axis=0).sum()
    return np.unique(names[unusual.nonzero()[0][2 * tails * n_tests < _FALSE_ALARM_RATE]])


def columns_marking_a_class(
    rows: np.ndarray, columns: np.ndarray, targets: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """Return the columns whose cells are most of a class, and mostly of it, however small it is."""
    names, marks = _marks(rows, columns, counted)
    positive = (targets == 1) & counted[:, None]
    larger = np.maximum(positive.sum(axis=0), marks.sum(axis=1)[:, None])
    return names[(2 * (marks @ positive) > larger).any(axis=1)]


def _marks(
    rows: np.ndarray, columns: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the columns with cells in `counted` rows, and a 0/1 matrix of them by all rows."""
    rows, columns = rows[counted[rows]], columns[counted[rows]]
    names, positions = np.unique(columns, return_inverse=True)
    ones = np.ones(len(rows), np.int32)
    return names, sparse.csr_array((ones, (positions, rows)), shape=(len(names), len(counted)))
