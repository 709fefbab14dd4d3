"""Finding nearest neighbours by brute force, in tiles to save memory, and counting their votes."""

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import thread_map

_TILE_SIZE = 2**19
_MIN_QUERIES = 48
_SPARE = 4  # extra candidates, because float32 may rank the last few wrongly
_NEAREST_WEIGHT = 20  # of a vote at distance 0, where the farthest neighbour's is about 1
_PRIOR = 0.2  # added to the votes, so that no probability is 0


def project(X: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """Map X so that Euclidean distances are those of `metric`, a factor or a diagonal."""
    if metric.ndim == 2:
        return X @ metric
    kept = np.flatnonzero(metric) if metric.any() else np.zeros(1, int)
    return X[:, kept] * np.sqrt(metric[kept])


def nearest(
    queries: np.ndarray,
    references: np.ndarray,
    k: int,
    *,
    labels: tuple[np.ndarray, np.ndarray] | None = None,
    n_jobs: int | None = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's k nearest references and their squared distances, both (n, k).

    The nearest comes first, and ties go to the earlier reference. If `labels` are given for the
    queries and the references, rows with equal labels are not neighbours: row numbers keep a row
    from finding itself, and classes find impostors. Missing neighbours are -1, at infinity.
    """
    queries = np.ascontiguousarray(queries, np.float64)
    references = np.ascontiguousarray(references, np.float64)
    centre = references.mean(axis=0)
    coarse = (references - centre).astype(np.float32)
    # With a last column of ones in the queries, one product gives |r|^2 / 2 - q'r.
    coarse = np.column_stack([-coarse, np.einsum("ij,ij->i", coarse, coarse) / 2])
    width = min(k + _SPARE, len(references))
    found, distances = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)

    def search(rows: slice) -> None:
        block = np.ones((len(queries[rows]), coarse.shape[1]), np.float32)
        block[:, :-1] = queries[rows] - centre
        keys = block @ coarse.T
        if labels is not None:
            np.putmask(keys, labels[0][rows, None] == labels[1], np.inf)
        bounds = np.partition(keys, width - 1, axis=1)[:, width - 1].copy()
        near = np.full((len(block), width), -1)
        _smallest(keys, bounds, near)
        exact = np.empty(near.shape)
        _measure(queries[rows], references, near, exact)
        order = np.argsort(exact, axis=1, kind="stable")[:, :k]
        found[rows, :width] = np.take_along_axis(near, order, 1)
        distances[rows, :width] = np.take_along_axis(exact, order, 1)

    step = max(_TILE_SIZE // len(references), _MIN_QUERIES)
    blocks = [slice(start, start + step) for start in range(0, len(queries), step)]
    list(thread_map(search, blocks, n_jobs))
    return found, distances


def majority_vote(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the commonest of each row's (n, k) neighbours' classes. Ties go to the nearest."""
    counts = np.take_along_axis(_count_votes(codes, np.ones(codes.shape), n_classes), codes, axis=1)
    return codes[np.arange(len(codes)), counts.argmax(axis=1)]


def soft_vote(codes: np.ndarray, distances: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each class's fraction of the votes, (n, n_classes), given squared `distances`.

    Near neighbours count more, so that a class with fewer than k / 2 rows can win.
    """
    farthest = distances[:, -1:]
    relative = np.divide(distances, farthest, out=np.ones_like(distances), where=farthest > 0)
    votes = _count_votes(codes, 1 / (relative + 1 / _NEAREST_WEIGHT), n_classes)
    votes = votes + 2 * _PRIOR / n_classes
    return votes / votes.sum(axis=1, keepdims=True)


def _count_votes(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    cells = codes + n_classes * np.arange(len(codes))[:, None]
    totals = np.bincount(cells.ravel(), weights.ravel(), len(codes) * n_classes)
    return totals.reshape(-1, n_classes)


@compiled()
def _smallest(keys: np.ndarray, bounds: np.ndarray, found: np.ndarray) -> None:
    """Fill `found` with the positions of finite keys below each bound, then of those at it."""
    ties = np.empty(keys.shape[1], np.int64)
    for i in range(len(keys)):
        row, bound, out = keys[i], min(bounds[i], np.float32(3e38)), found[i]
        n_below = n_ties = 0
        for j in range(len(row)):
            if row[j] <= bound:
                if row[j] < bound:
                    out[n_below] = j
                    n_below += 1
                else:
                    ties[n_ties] = j
                    n_ties += 1
        for at in range(min(n_ties, len(out) - n_below)):
            out[n_below + at] = ties[at]


@compiled(fastmath={"reassoc", "contract"})
def _measure(
    queries: np.ndarray, references: np.ndarray, found: np.ndarray, distances: np.ndarray
) -> None:
    for i in range(len(found)):
        for at in range(found.shape[1]):
            query, reference = queries[i], references[found[i, at]]
            total = 0.0
            for column in range(len(query)):
                total += (query[column] - reference[column]) ** 2
            distances[i, at] = total if found[i, at] >= 0 else np.inf
