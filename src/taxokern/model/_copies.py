"""Finds images that occur twice, in training data or across training and test data."""

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from taxokern._messages import warn
from taxokern.exceptions import ReliabilityWarning
from taxokern.features import ImageFeatures
from taxokern.features._internal import content_hashes
from taxokern.files._internal import path_from_text
from taxokern.model._near_duplicates import (
    candidates,
    judged_by_features,
    judged_by_pixels,
    near_duplicates,
)
from taxokern.selection._internal import group_codes, merge_groups
from taxokern.views import Views

if TYPE_CHECKING:
    from taxokern.model._model import Model


def short_hashes(images: Sequence[Any], n_jobs: int | None) -> np.ndarray:
    """Return eight bytes of each image's content hash, as uint64; 0 if it cannot be opened."""
    hashes = content_hashes(images, range(len(images)), n_jobs)
    return np.array(
        [int.from_bytes(h[:8]) if isinstance(h, bytes) else 0 for h in hashes], np.uint64
    )


def groups_of_copies(hashes: np.ndarray, names: np.ndarray, groups: Any) -> Any:
    """Return `groups`, merged wherever two hold the same image. Warn if there are copies."""
    n_rows = len(hashes)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    original = first[inverse]
    copies = np.flatnonzero(original != np.arange(n_rows))
    if not len(copies):
        return groups
    warn(
        f"Copies of another training image: {len(copies):,} of {n_rows:,}, such as "
        f"{names[copies[0]]}, a copy of {names[original[copies[0]]]}. Copies stay in one fold."
    )
    return merge_groups(group_codes(groups, n_rows), copies, original[copies])


def has_backbone(features: ImageFeatures | None) -> bool:
    """Return whether fitted `features` have a pretrained network, to find near-duplicates with."""
    return features is not None and any(part.pretrained for part in features.extractors_)


def groups_of_near_duplicates(
    X: Views, images: Sequence[Any], names: Sequence[str], groups: Any, features: ImageFeatures
) -> Any:
    """Return `groups`, merged wherever two hold one photo. Warn if that changes them."""
    found = near_duplicates(X, images, pixel_range=features.pixel_range_, n_jobs=features.n_jobs)
    pairs, codes = found[["row", "other"]].to_numpy(), group_codes(groups, len(X))
    apart = pairs[codes[pairs[:, 0]] != codes[pairs[:, 1]]]
    if (joined := with_pairs_joined(groups, apart, len(X))) is not groups:
        warn(
            f"Near-duplicates of another training image: {len(set(apart[:, 0])):,} of {len(X):,}, "
            f"such as {names[apart[0, 0]]} and {names[apart[0, 1]]}. They stay in one fold; "
            "`taxokern check` lists them."
        )
    return joined


def with_pairs_joined(groups: Any, pairs: np.ndarray, n_rows: int) -> Any:
    """Return `groups`, merged for the (k, 2) `pairs` of rows, if folds can still be made."""
    if not len(pairs):
        return groups
    codes = group_codes(groups, n_rows)
    joined = merge_groups(codes, pairs[:, 0], pairs[:, 1])
    if np.bincount(joined).max() > max(n_rows / 2, np.bincount(codes).max()):
        warn(
            "Most images are linked by near-duplicates, as are frames from one fixed camera, so "
            "those cannot stay in one fold. The held-out scores may be too high.",
            ReliabilityWarning,
        )
        return groups
    return joined


def find_trained_on(
    model: "Model",
    images: Sequence[Any],
    sketches: Sequence[tuple[np.ndarray, np.ndarray]],
    n_jobs: int | None,
) -> np.ndarray:
    """Return the positions of the `images` that `model` was trained on. Warn if there are any.

    Near-duplicates count too, among the batches of (positions, sketches) that are given.
    """
    assert model.image_hashes_ is not None
    same = np.flatnonzero(np.isin(short_hashes(images, n_jobs), model.image_hashes_))
    alike = _near_training(model, images, sketches, n_jobs) if sketches else same
    near = np.setdiff1d(alike, same)
    if len(seen := np.union1d(same, near).astype(int)):
        warn(
            f"Also in the training data: {len(seen):,} of {len(images):,} images, such as "
            f"{images[seen[0]]}. "
            + (f"Recropped, resized or saved again: {len(near):,} of these. " * bool(len(near)))
            + "The scores are too high; leave them out.",
            ReliabilityWarning,
        )
    return seen


def _near_training(
    model: "Model",
    images: Sequence[Any],
    sketches: Sequence[tuple[np.ndarray, np.ndarray]],
    n_jobs: int | None,
) -> np.ndarray:
    """A model holds no pixels, so they are compared only where a training image is still there."""
    assert model.features_ is not None
    assert model.image_hashes_ is not None
    rows, queries = map(np.concatenate, zip(*sketches, strict=True))
    pairs = candidates(queries, model._sketches, n_jobs=n_jobs)
    pairs["row"] = rows[pairs["row"]]
    folder = model.folder_ or ""
    paths = {row: path_from_text(model.items_[row], folder) for row in set(pairs["other"])}
    intact = np.isin(short_hashes([*paths.values()], n_jobs), model.image_hashes_)
    is_there = pairs["other"].isin(compress(paths, intact))
    found = judged_by_pixels(pairs[is_there], images, paths, model.features_.pixel_range_, n_jobs)
    if not is_there.all():
        warn(
            "Some training images are no longer where the model read them, so only their closest "
            "near-duplicates can be recognised."
        )
    return np.union1d(found["row"], judged_by_features(pairs[~is_there])["row"])
