"""Finds images that occur twice, in training data or across training and test data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taxokern._messages import warn
from taxokern.exceptions import ReliabilityWarning
from taxokern.features._internal import content_hashes
from taxokern.selection._internal import group_codes, merge_groups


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
    return merge_groups(group_codes(groups, n_rows), original)


def find_trained_on(trained: np.ndarray, images: Sequence[Any], n_jobs: int | None) -> np.ndarray:
    """Return the positions of the `images` that have a hash in `trained`. Warn if any do."""
    seen = np.flatnonzero(np.isin(short_hashes(images, n_jobs), trained))
    if len(seen):
        warn(
            f"Also in the training data: {len(seen):,} of {len(images):,} images, such as "
            f"{images[seen[0]]}. The scores are too high; leave them out.",
            ReliabilityWarning,
        )
    return seen
