"""Nearest neighbours by brute force, in tiles, so that memory stays linear in the rows."""

import numpy as np
from numba import njit

from taxokern._threads import thread_map

_QUERIES = 128
_REFERENCES = 2048
_SPARE = 4  # float32 may rank the last few wrongly


def nearest(
    queries: np.ndarray,
    references: np.ndarray,
    k: int,
    *,
    labels: tuple[np.ndarray, np.ndarray] | None = None,
    n_jobs: int | None = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest references and their squared distances, nearest first: (n, k).

    With `labels` for the queries and for the references, equal labels never pair up. Row numbers
    as labels keep a row from finding itself; classes find rivals. Places that stay empty hold -1
    and infinity. Ties go to the earlier reference.
    """
    queries = np.ascontiguousarray(queries, np.float64)
    references = np.ascontiguousarray(references, np.float64)
    own, theirs = labels or (np.full(len(queries), -1), np.zeros(len(references)))
    own, theirs = own.astype(np.int64), theirs.astype(np.int64)
    centre = references.mean(axis=0)
    coarse = (references - centre).astype(np.float32)
    half_norms = np.einsum("ij,ij->i", coarse, coarse) / 2
    found = np.full((len(queries), k + _SPARE), -1)
    distances = np.empty(found.shape)

    def search(rows: slice) -> None:
        block = (queries[rows] - centre).astype(np.float32)
        kept = np.full((len(block), k + _SPARE), np.inf, np.float32)
        for first in range(0, len(coarse), _REFERENCES):
            products = block @ coarse[first : first + _REFERENCES].T
            _keep_nearest(products, half_norms, first, own[rows], theirs, kept, found[rows])
        _measure(queries[rows], references, found[rows], distances[rows])

    blocks = [slice(start, start + _QUERIES) for start in range(0, len(queries), _QUERIES)]
    list(thread_map(search, blocks, n_jobs))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, 1), np.take_along_axis(distances, order, 1)


@njit(cache=True, nogil=True)
def _keep_nearest(
    products: np.ndarray,
    half_norms: np.ndarray,
    first: int,
    own: np.ndarray,
    theirs: np.ndarray,
    kept: np.ndarray,
    found: np.ndarray,
) -> None:
    """Merge one tile into each query's sorted list. Few references ever enter it."""
    half_norms, theirs = half_norms[first:], theirs[first:]
    for i in range(len(products)):
        row, keys, rows = products[i], kept[i], found[i]
        worst = keys[-1]
        for j in range(len(row)):
            key = half_norms[j] - row[j]
            if key < worst and theirs[j] != own[i]:
                at = len(keys) - 1
                while at and keys[at - 1] > key:
                    keys[at], rows[at] = keys[at - 1], rows[at - 1]
                    at -= 1
                keys[at], rows[at] = key, first + j
                worst = keys[-1]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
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
