"""What the jobs share in turning images into features."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from taxokern._messages import count, require_choice, warn
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.features._internal import (
    PRECISIONS,
    UnreadableImageWarning,
    check_pixel_range,
    extractors_for,
)
from taxokern.model._internal import rows_with_features
from taxokern.views import Views
from taxokern.workflows._options import Options


def extraction_parameters(options: Options) -> dict[str, Any]:
    """Return the parameters of `ImageFeatures` that belong to this run, not to a model."""
    images = options.images
    return {
        "n_jobs": options.run.jobs,
        "on_error": "raise" if images.strict else "absent",
        "device": images.device,
        "cache": images.cache or not images.no_cache,
    }


def make_extractor(options: Options) -> ImageFeatures:
    """Return an unfitted `ImageFeatures`. Wrong options fail now, before data are read."""
    extractors_for(features := options.images.features)
    require_choice("--precision", options.images.precision, PRECISIONS)
    text = options.images.pixel_range
    try:
        pixel_range = check_pixel_range(text if text == "auto" else ["0", *text.split(",", 1)][-2:])
    except InputError:
        message = f"--pixel-range takes WHITE or BLACK,WHITE, such as 0,4095; got {text!r}."
        raise InputError(message, option="--pixel-range") from None
    return ImageFeatures(
        features,
        pixel_range=pixel_range or "auto",
        precision=options.images.precision,
        random_state=options.run.seed,
        **extraction_parameters(options),
    )


def with_features(dataset: Dataset, views: Views) -> Dataset:
    """Return `dataset` with `views` in place of its images, leaving out the unreadable ones."""
    readable = rows_with_features(views)
    if not readable.any():
        raise InputError("None of the images can be read.")
    dataset = replace(dataset, X=views)
    return dataset if readable.all() else dataset.take(readable)


def describe_backbones(extractor: ImageFeatures | None) -> list[str]:
    """Return a line for each pretrained network of a fitted `extractor`."""
    parts = [] if extractor is None else extractor.extractors_
    return [part.pretrained for part in parts if part.pretrained]


def learns_from_labels(extractor: ImageFeatures | None) -> bool:
    """Return whether a fitted `extractor` has a codebook that saw the labels."""
    parts = [] if extractor is None else extractor.extractors_
    return any(part.learns_from == "labels" for part in parts)


@contextmanager
def counting_unreadable() -> Iterator[None]:
    """Count the warnings about unreadable images, and give their number in a last warning."""
    show, skipped = warnings.showwarning, []

    def show_and_count(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, UnreadableImageWarning):
            skipped.append(message)
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_and_count
        # Pillow's remarks on damaged EXIF data name no file, and the photo is used all the same.
        warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
        yield
    if skipped:
        warn(f"Skipped {count(len(skipped), 'unreadable image')}; --strict stops at the first.")
