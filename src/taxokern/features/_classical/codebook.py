"""Visual words: k-means in principal components, searched through an index of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled

_DESCRIPTORS_PER_WORD = 30
_PCA_SAMPLE = 20_000
_ITERATIONS = 8
_PROBES = 8
_BATCH = 256  # points an exact search compares with all words at once


@dataclass
class Codebook:
    """Words, grouped by their nearest cell. A search visits only the cells nearest to the query.

    Attributes
    ----------
    projection : ndarray of shape (n_channels, descriptor length, d)
    cells : ndarray of shape (n_cells, d)
    words : ndarray of shape (n_words, d)
    starts : ndarray of shape (n_cells + 1,)
        Cell i holds ``words[starts[i]:starts[i + 1]]``, which is never empty.
    """

    projection: np.ndarray
    cells: np.ndarray
    words: np.ndarray
    starts: np.ndarray

    @property
    def n_words(self) -> int:
        return len(self.words)

    def assign(self, channels: Sequence[np.ndarray]) -> np.ndarray:
        """Return each descriptor's word, given one (n, descriptor length) array per channel."""
        return _search(_project(channels, self.projection), self.cells, self.words, self.starts)


def fit_codebook(
    channels: Sequence[np.ndarray],
    max_words: int,
    dimensions: int,
    rng: np.random.Generator,
    exact: bool = False,
) -> Codebook:
    """Cluster descriptors, given as one (n, descriptor length) array per channel.

    With `exact` there is one cell, so every search visits every word.
    """
    count = len(channels[0])
    sample = rng.permutation(count)[:_PCA_SAMPLE]
    centred = np.hstack([channel[sample] for channel in channels])
    centred -= centred.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :dimensions]
    projection = np.ascontiguousarray(axes).reshape(len(channels), -1, axes.shape[1])
    points = _project(channels, projection)

    n_words = min(max_words, max(count // _DESCRIPTORS_PER_WORD, 1))
    words = _distinct_rows(points, n_words, rng)
    cells = _distinct_rows(words, 1 if exact else round(len(words) ** 0.5), rng)
    for _ in range(_ITERATIONS):
        stop_if_cancelled()
        cells = _means(points[sample], _nearest(points[sample], cells))
    for _ in range(_ITERATIONS):
        stop_if_cancelled()
        words = _means(points, _search(points, *_index(cells, words)))
    return Codebook(projection, *_index(cells, words))


def _project(channels: Sequence[np.ndarray], projection: np.ndarray) -> np.ndarray:
    points = channels[0] @ projection[0]
    for channel, axes in zip(channels[1:], projection[1:], strict=True):
        points += channel @ axes
    return points


def _distinct_rows(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `count` random rows, all different, as a repeat would waste a word."""
    distinct = np.unique(points[rng.permutation(len(points))[: 2 * count]], axis=0)
    return rng.permutation(distinct)[:count]


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster that has a member."""
    ones = np.ones(len(labels), np.float32)
    members = sparse.csc_array((ones, labels, np.arange(len(labels) + 1)))
    sizes = np.bincount(labels).astype(np.float32)
    return (members @ points)[sizes > 0] / sizes[sizes > 0, None]


def _half_norms(centres: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", centres, centres) / 2


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - _half_norms(centres)).argmax(axis=1)


def _index(cells: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cells that hold a word, the words sorted by cell, and where each cell starts."""
    owners = _nearest(words, cells)
    used, sizes = np.unique(owners, return_counts=True)
    return cells[used], words[owners.argsort(kind="stable")], np.append(0, sizes.cumsum())


def _search(
    points: np.ndarray, cells: np.ndarray, words: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return the nearest word to each point, among the words of its nearest few cells."""
    if len(cells) == 1:
        return _search_all(points, words)
    probes = np.empty((min(_PROBES, len(cells)), len(points)), np.int32)
    _rank_cells(cells @ points.T, _half_norms(cells), probes)
    visited = probes.ravel().astype(np.uint16)  # NumPy sorts 16-bit keys in linear time
    visitors = visited.argsort(kind="stable") % len(points)
    visitor_starts = np.append(0, np.bincount(visited, minlength=len(cells)).cumsum())
    return _search_cells(points, visitors, visitor_starts, words, _half_norms(words), starts)


def _search_all(points: np.ndarray, words: np.ndarray) -> np.ndarray:
    half_norms, nearest = _half_norms(words), np.empty(len(points), np.int32)
    for first in range(0, len(points), _BATCH):
        stop_if_cancelled()
        batch = slice(first, first + _BATCH)
        _rank_cells(words @ points[batch].T, half_norms, nearest[None, batch])
    return nearest


@compiled(fastmath=True)
def _closest(
    products: np.ndarray, half_norms: np.ndarray, scores: np.ndarray, centres: np.ndarray
) -> None:
    """Fill in the best centre of each point, from products (n_centres, n_points).

    Points run along the inner loop, which vectorises where an arg-max over centres would not.
    """
    for i in range(len(scores)):
        scores[i], centres[i] = products[0, i] - half_norms[0], 0
    for centre in range(1, len(products)):
        row, half_norm = products[centre], half_norms[centre]
        for i in range(len(scores)):
            score, best = row[i] - half_norm, scores[i]
            # Centres come in rising order, so a maximum replaces a slow masked store.
            centres[i] = max(centres[i], np.int32(centre if score > best else 0))
            scores[i] = max(score, best)


@compiled()
def _rank_cells(products: np.ndarray, half_norms: np.ndarray, probes: np.ndarray) -> None:
    scores = np.empty(products.shape[1], np.float32)
    for rank in range(len(probes)):
        _closest(products, half_norms, scores, probes[rank])
        for i in range(len(scores)):
            products[probes[rank, i], i] = -1e30


@compiled()
def _search_cells(
    points: np.ndarray,
    visitors: np.ndarray,
    visitor_starts: np.ndarray,
    words: np.ndarray,
    half_norms: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Compare each cell's words with all the points that visit it, in one matrix product."""
    n, dimensions = points.shape
    best_scores, best_words = np.full(n, -np.inf, np.float32), np.zeros(n, np.int32)
    batch = np.empty((n, dimensions), np.float32)
    scores, winners = np.empty(n, np.float32), np.empty(n, np.int32)
    for cell in range(len(starts) - 1):
        rows = visitors[visitor_starts[cell] : visitor_starts[cell + 1]]
        count, first, last = len(rows), starts[cell], starts[cell + 1]
        if count == 0:
            continue
        for i in range(count):
            source, target = points[rows[i]], batch[i]
            for k in range(dimensions):
                target[k] = source[k]
        products = np.dot(words[first:last], batch[:count].T)
        _closest(products, half_norms[first:last], scores[:count], winners[:count])
        for i in range(count):
            if scores[i] > best_scores[rows[i]]:
                best_scores[rows[i]], best_words[rows[i]] = scores[i], first + winners[i]
    return best_words
