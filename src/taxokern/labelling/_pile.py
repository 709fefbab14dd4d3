"""The features of the photos: extracted a batch at a time, and whitened on the whole pile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from taxokern.metric._internal import Whitening
from taxokern.model._internal import name_scores, rows_with_features
from taxokern.views import Views
from taxokern.views._internal import to_dense

Extract = Callable[[list[Path]], Views]

_FIRST_BATCH = 32
_GROWTH = 0.5  # of the pile from one batch to the next, so all the whitening costs three times one
_WHITENING_ROWS = 4000
_MAX_RANK = 768
_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class Pile:
    """The photos whose features are ready.

    Attributes
    ----------
    photos : ndarray of int of shape (n,)
        The photo in each row of the others.
    views : Views
    rows : ndarray of shape (n, d)
        The views, whitened and joined. Each row has unit length.
    name_scores : ndarray of shape (n, n_names)
        How well each photo matches each of the checklist's names.
    unreadable : list of int
    """

    photos: np.ndarray
    views: Views
    rows: np.ndarray
    name_scores: np.ndarray
    unreadable: list[int]


def growing_piles(
    paths: Sequence[Path], order: np.ndarray, extract: Extract, names: np.ndarray | None
) -> Iterator[Pile]:
    """Extract the photos in `order`, and yield the pile after each batch. `names` are embedded."""
    photos, views, unreadable, done = order[:0], None, list[int](), 0
    while done < len(order):
        batch = order[done : done + max(_FIRST_BATCH, int(_GROWTH * done))]
        found, done = extract([paths[photo] for photo in batch]), done + len(batch)
        readable = rows_with_features(found)
        photos, unreadable = np.r_[photos, batch[readable]], unreadable + batch[~readable].tolist()
        views = found[readable] if views is None else Views.concatenate([views, found[readable]])
        scores = np.empty((len(photos), 0)) if names is None else name_scores(views, names)
        yield Pile(photos, views, _whitened(views), scores, unreadable)


def _whitened(views: Views) -> np.ndarray:
    if not len(views):
        return np.empty((0, 1), np.float32)
    blocks = []
    for name in views.names:
        rows = normalize(to_dense(views[name]).astype(np.float32, copy=False))
        if len(rows) > 1:
            rows -= rows.mean(axis=0)
        sample = rows[:: 1 + len(rows) // _WHITENING_ROWS]
        blocks.append(normalize(Whitening.of(sample, _RIDGE, max_rank=_MAX_RANK)(rows), copy=False))
    return normalize(np.hstack(blocks), copy=False)
