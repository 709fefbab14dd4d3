"""Finds photos that were recropped, resized or saved again.

Features propose pairs: a copy is much nearer than a photo's other neighbours. So is a second photo
of a rare species, which is why the pixels have the last word wherever the images can be had.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.features._internal import with_pixel_range
from taxokern.metric._internal import nearest
from taxokern.model._same_photo import Photo, copy_score
from taxokern.views import Views
from taxokern.views._internal import to_dense

_SKETCH_WIDTH = 256
_TELLING_POOLINGS = ("-max", "-regions")  # they follow the photo more than what it is a photo of
_CHUNK_ROWS = 4096
_N_NEIGHBOURS = 10
# Squared distances, relative to that of the last of those neighbours.
_WORTH_A_LOOK, _SURE = 0.7, 0.2
_ALWAYS_LOOKED_AT = 2  # neighbours, in a thorough search
_SMALL_SET = 100  # its last neighbours say little, and a thorough search is quick
_PHOTOS_KEPT = 1024


def near_duplicates(
    views: Views,
    images: Sequence[Any] | None = None,
    *,
    pixel_range: tuple[float, float] | None = None,
    thorough: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return the pairs of rows that are one photo: `row`, an earlier `other`, and a `score`.

    The surest pair comes first, and identical images score 1. Without the `images` of the rows,
    only the closest copies are found. A `thorough` search opens every image, and finds a few more.
    """
    rows = np.flatnonzero(~np.any([np.zeros(len(views), bool), *views.absent.values()], axis=0))
    pairs = candidates(sketch(views)[rows], thorough=thorough, n_jobs=n_jobs)
    pairs = pairs.assign(row=rows[pairs["row"]], other=rows[pairs["other"]])
    if images is None:
        return judged_by_features(pairs)
    return judged_by_pixels(pairs, images, images, pixel_range, n_jobs)


def sketch(views: Views) -> np.ndarray:
    """Return a short random projection of each row. Models store it, so it must never change."""
    names = [name for name in views.names if name.endswith(_TELLING_POOLINGS)] or views.names
    random, total = np.random.RandomState(0), np.zeros((len(views), _SKETCH_WIDTH), np.float32)
    for name in sorted(names):
        signs = random.choice(np.array([-1, 1], np.float32), (views[name].shape[1], _SKETCH_WIDTH))
        for start in range(0, len(views), _CHUNK_ROWS):
            block = to_dense(views[name][start : start + _CHUNK_ROWS])
            lengths = np.linalg.norm(block, axis=1, keepdims=True)
            total[start : start + _CHUNK_ROWS] += block / np.where(lengths, lengths, 1) @ signs
    return total.astype(np.float16)


def candidates(
    sketches: np.ndarray,
    others: np.ndarray | None = None,
    *,
    thorough: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return `row`, `other` and relative `distance` of the pairs that may be copies.

    `other` is a row of `others`, or else an earlier row of `sketches`. In a set too small to judge
    by, a distance that is not 0 is infinite.
    """
    references, numbers = sketches if others is None else others, np.arange(len(sketches))
    if not (len(sketches) and len(references)):
        return pd.DataFrame({"row": numbers[:0], "other": numbers[:0], "distance": np.zeros(0)})
    itself = (numbers, numbers) if others is None else None
    found, distances = nearest(sketches, references, _N_NEIGHBOURS, labels=itself, n_jobs=n_jobs)
    usual, relative = distances[:, -1:], np.where(distances > 0, np.inf, 0)
    np.divide(distances, usual, out=relative, where=(distances > 0) & np.isfinite(usual))
    wanted = relative < _WORTH_A_LOOK
    if is_small := len(references) <= _SMALL_SET:
        relative[distances > 0] = np.inf
    wanted[:, :_ALWAYS_LOOKED_AT] |= thorough or is_small
    row, rank = np.nonzero(wanted & (found >= 0))
    other, distance = found[row, rank], relative[row, rank]
    if others is None:
        row, other = np.maximum(row, other), np.minimum(row, other)
    pairs = pd.DataFrame({"row": row, "other": other, "distance": distance})
    return pairs.groupby(["row", "other"], as_index=False).min()


def judged_by_features(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the `candidates` that are near enough to be copies, with a `score`."""
    return _best_first(pairs, np.where(pairs["distance"] < _SURE, 1 - pairs["distance"], 0))


def judged_by_pixels(
    pairs: pd.DataFrame,
    images: Sequence[Any],
    other_images: Sequence[Any] | Mapping[int, Any],
    pixel_range: tuple[float, float] | None,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return the `candidates` whose pixels agree, with a `score`."""

    @lru_cache(_PHOTOS_KEPT)
    def read(position: int, among_others: bool) -> Photo | None:
        image = (other_images if among_others else images)[position]
        return Photo.read(with_pixel_range(image, pixel_range))

    def score(pair: Any) -> float:
        if pair.distance == 0:
            return 1.0
        photo, other = read(pair.row, False), read(pair.other, other_images is not images)
        return copy_score(photo, other) if photo and other else 0.0

    scores = thread_map(score, pairs.itertuples(), n_jobs)
    return _best_first(pairs, list(track(scores, "Looking for copies", len(pairs), minor=True)))


def _best_first(pairs: pd.DataFrame, scores: Any) -> pd.DataFrame:
    scored = pairs[["row", "other"]].assign(score=np.asarray(scores, float))
    kept = scored[scored["score"] > 0]
    return kept.sort_values("score", ascending=False, kind="stable", ignore_index=True)
