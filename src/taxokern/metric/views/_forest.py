"""Column importances from extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

Only the importances are kept, not the trees. Each round draws its candidate columns in proportion
to the last round's importances (Basu et al., 2018), so that columns which only matter together
come to meet in one tree. scikit-learn's forests cannot draw columns by weight.
"""

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled

_ROUNDS, _TREES = 4, 24
_SMALLEST_LEAF = 3
_MOST_TARGETS = 8  # more are mixed at random, afresh for each tree
_MOST_CANDIDATES = 64


def forest_importances(
    X: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, seed: int
) -> np.ndarray:
    """Return how much each column of `X` reduces the variance of `targets`, (rounds, d).

    `X` is (n, d), `targets` is (n, k), and `row_weights` are positive. Each row of the result sums
    to 1, and later rounds are more concentrated.
    """
    rng, (_, n_columns) = np.random.default_rng(seed), X.shape
    columns = np.ascontiguousarray(X.T, np.float32)
    n_candidates = min(int(np.sqrt(n_columns)) + 1, _MOST_CANDIDATES)
    weights = row_weights.astype(np.float32)
    # A column that is useful alone should be drawn at once, even among many thousands.
    spreads = (row_weights @ X**2) + 1e-30
    alone = np.square(X.T @ (row_weights[:, None] * targets)).sum(axis=1) / spreads
    shares = [_shares(alone**2) / 4 + 0.75 / n_columns]
    for _ in range(_ROUNDS):
        gains, odds = np.zeros(n_columns), shares[-1].cumsum()
        for _ in range(_TREES):
            stop_if_cancelled()
            weighted = np.ascontiguousarray(
                few_targets(targets, rng) * weights[:, None], np.float32
            )
            tree = rng.integers(2**31)
            grow_tree(
                columns, weighted, weights, odds, n_candidates, _SMALLEST_LEAF, 0.0, tree, gains
            )
        shares.append(_shares(gains))
    return np.array(shares[1:])


def few_targets(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `targets`, or a few random mixtures of them if they are many."""
    k = targets.shape[1]
    return targets @ rng.normal(size=(k, _MOST_TARGETS)) if k > _MOST_TARGETS else targets


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


@compiled(fastmath=True)
def grow_tree(
    columns: np.ndarray,
    weighted: np.ndarray,
    weights: np.ndarray,
    odds: np.ndarray,
    n_candidates: int,
    smallest_leaf: int,
    floor: float,
    seed: int,
    gains: np.ndarray,
) -> None:
    """Grow a tree, and add to `gains` each split's fall in squared error beyond `floor`."""
    np.random.seed(seed)  # noqa: NPY002  (numba's own generator, one per thread)
    k, nodes = weighted.shape[1], [np.arange(len(weights))]
    while nodes:
        rows = nodes.pop()
        if len(rows) < 2 * smallest_leaf:
            continue
        own, targets = weights[rows], np.ascontiguousarray(weighted[rows].T)
        total, values = own.sum(), np.empty(len(rows), np.float32)
        for c in range(k):
            targets[c] -= own * (targets[c].sum() / total)
        if np.abs(targets).sum() < 1e-4 * total:
            continue
        best, best_column, best_cut = 0.0, -1, np.float32(0)
        for _ in range(n_candidates):
            column = int(np.searchsorted(odds[:-1], np.random.random()))  # noqa: NPY002
            low, high = columns[column, rows[0]], columns[column, rows[0]]
            for i in range(len(rows)):
                values[i] = columns[column, rows[i]]
                low, high = min(low, values[i]), max(high, values[i])
            cut = np.float32(low + (high - low) * np.random.random())  # noqa: NPY002
            n_left, left, between = 0, np.float32(0), 0.0
            for i in range(len(rows)):
                n_left += values[i] < cut
                left += own[i] * (values[i] < cut)
            if min(n_left, len(rows) - n_left) < smallest_leaf or left >= total:
                continue
            for c in range(k):
                part = np.float32(0)
                for i in range(len(rows)):
                    part += targets[c, i] * (values[i] < cut)
                between += float(part * part)
            gain = between * total / (left * (total - left))
            if gain > best:
                best, best_column, best_cut = gain, column, cut
        if best_column >= 0:
            gains[best_column] += max(best - floor, 0.0)
            is_left = columns[best_column][rows] < best_cut
            nodes.append(rows[is_left])
            nodes.append(rows[~is_left])
