"""A dataset as `Views`, for the commands that study all of its rows and write no model."""

from dataclasses import replace
from typing import Any

import numpy as np

from taxokern.cli._console import count
from taxokern.cli._inputs import counting_unreadable, describe_backbones, image_paths, read_kernels
from taxokern.datasets import Dataset, read_dataset
from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.features._internal import Handcrafted, extractors_for
from taxokern.kernels._internal import as_coordinates
from taxokern.model._internal import groups_of_copies, rows_with_features, short_hashes
from taxokern.selection._internal import encode_targets, make_folds
from taxokern.views import Views

_CODEBOOK_IMAGES = 240  # about as many as a codebook reads


def read_all(
    data: list[str], precomputed: bool, settings: dict[str, Any], **reading: Any
) -> Dataset:
    """Read DATA. Precomputed kernels become features that have just those kernels."""
    if not precomputed:
        return read_dataset(data, **reading)
    dataset, _ = read_kernels(data, settings, **reading)
    assert isinstance(dataset.X, Views)
    return replace(dataset, X=as_coordinates(dataset.X))


def as_views(
    dataset: Dataset, features: str, seed: int, run: dict[str, Any]
) -> tuple[Dataset, list[str]]:
    """`dataset` with its images' features, and sentences on what was fitted to get them.

    Unreadable images are dropped, and copies of an image join one group. A codebook that learns
    from labels gets images of its own, which are dropped too.
    """
    if not (images := image_paths(dataset)):
        return dataset, []
    hashes = short_hashes(images, run["n_jobs"])
    hashes = np.where(hashes, hashes, np.arange(len(hashes), dtype=hashes.dtype))  # 0: unreadable
    groups = groups_of_copies(hashes, np.array(dataset.items), dataset.groups)
    dataset = replace(dataset, groups=groups)

    handcrafted = [part for part in extractors_for(features) if isinstance(part, Handcrafted)]
    codebooks = {spec.codebook for part in handcrafted for spec in part.specs if spec.n_words}
    extractor, shared = ImageFeatures(features, random_state=seed, **run), []
    with counting_unreadable():
        if "forest" in codebooks:
            n_parts = max(4, len(images) // _CODEBOOK_IMAGES)
            folds = make_folds(n_parts, encode_targets(dataset.y), groups, seed)
            if not folds:
                raise InputError("Too few images to set some aside for a forest codebook.")
            dataset, aside = map(dataset.take, folds[0])
            extractor.fit(aside.X, aside.y)
            shared.append(
                f"A forest codebook learns from labels, so the codebooks were fitted on "
                f"{count(len(aside), 'image')} that were then left out."
            )
        else:
            extractor.fit(images)
            if codebooks:
                shared.append(
                    "The codebooks were fitted once, on a sample of all images, unlabelled."
                )
        views = extractor.transform(dataset.X)
    shared += [f"{line}. It was not trained here." for line in describe_backbones(extractor)]

    readable = rows_with_features(views)
    if not readable.any():
        raise InputError("None of the images can be read.")
    dataset = replace(dataset, X=views)
    return (dataset if readable.all() else dataset.take(readable)), shared
