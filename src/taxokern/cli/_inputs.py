"""What the commands share in reading models, data and images. Imported only when one runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify
from taxokern.cli._options import NEEDS_FEATURES, refuse
from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import (
    options_of,
    read_batches,
    read_new_kernels,
    read_training_kernels,
    spelled_as,
)
from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.features._internal import Backbone, UnreadableImageWarning
from taxokern.model import Model, load
from taxokern.model._internal import batch_size, takes_kernels
from taxokern.views import Views


def extraction(
    jobs: int, strict: bool, device: str, cache: Path | None, no_cache: bool
) -> dict[str, Any]:
    """The parameters of `ImageFeatures` that belong to this run, not to a model."""
    if no_cache:
        refuse({"--cache": cache}, "contradicts --no-cache")
    on_error = "raise" if strict else "absent"
    return {"n_jobs": jobs, "on_error": on_error, "device": device, "cache": cache or not no_cache}


def describe_backbones(features: ImageFeatures) -> list[str]:
    """A line for each pretrained model among the fitted `features`."""
    backbones = [part for part in features.extractors_ if isinstance(part, Backbone)]
    return [f"Backbone: {part.name}, revision {part.revision}" for part in backbones]


def image_paths(dataset: Dataset) -> list[Path]:
    """The images of `dataset`; none if it is a table."""
    return [] if isinstance(dataset.X, Views) else list(dataset.X)


@contextmanager
def counting_unreadable() -> Iterator[None]:
    """Follow the notices about single unreadable images with their number."""
    show, skipped = warnings.showwarning, []

    def show_and_count(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, UnreadableImageWarning):
            skipped.append(message)
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_and_count
        yield
    if skipped:
        notify(f"Skipped {count(len(skipped), 'unreadable image')}; --strict stops at the first.")


def read_kernels(
    data: list[str], settings: dict[str, Any], **reading: Any
) -> tuple[Dataset, list[str]]:
    """`read_training_kernels`, unless the learner's `settings` or `reading` are for features."""
    given = {"--kernel": settings.get("kernel"), "--scale": settings.get("scale")}
    given |= {"--drop": reading["drop"], "--transpose": reading["transpose"] or None}
    refuse(given, NEEDS_FEATURES)
    return read_training_kernels(data, options_of(**reading))


def load_model(path: Path, settings: dict[str, Any]) -> Model:
    """The model in `path`, with the `extraction` settings of this run."""
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(
            f"{path} holds a {type(model).__name__}, not a whole model. Give a file written by "
            "`taxokern fit`, or save a taxokern.model.Model from Python."
        )
    model.learner_.set_params(n_jobs=settings["n_jobs"])
    if model.attributes_ is not None:
        model.attributes_.set_params(n_jobs=settings["n_jobs"])
    if model.features_ is not None:
        model.features_.set_params(**settings)
    return model


def read_for(model: Model, data: list[str], label_column: str | None, **options: Any) -> Dataset:
    """Read `data` as the model's training data was read."""
    options = _as_in_training(model, data, label_column, options)
    if takes_kernels(model.learner_):
        numbers = [str(row + 1) for row in range(model.learner_.n_features_in_)]
        options["columns"] = options["columns"] or dict.fromkeys(model.block_names_, numbers)
        known = (model.metadata or {}).get("kernel_ids", [])
        options["groups"] = None
        return read_new_kernels(data, options_of(**options), known)
    try:
        dataset = read_dataset(data, **options)
    except ValueError:
        if options["groups"] is None:
            raise
        options["groups"] = None  # new data need not have any
        dataset = read_dataset(data, **options)
    if isinstance(dataset.y, np.ndarray) and (images := image_paths(dataset)):
        dataset.y = spelled_as(model.classes_.tolist(), dataset.y, images)
    return dataset


def batches_for(
    model: Model, data: list[str], label_column: str | None, **options: Any
) -> Iterator[Dataset]:
    """`read_for` without labels, in batches where the data allow it."""
    options["labelled"] = False
    read_whole = partial(read_for, model, data, label_column, **options)
    if takes_kernels(model.learner_):
        return iter([read_whole()])
    reading = options_of(**_as_in_training(model, data, label_column, options))
    return read_batches(data, reading, batch_size(model), read_whole)


def _as_in_training(
    model: Model, data: list[str], label_column: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """`options` for `read_dataset`, completed by those that the model was trained with."""
    metadata = model.metadata or {}
    trained_on = [model.features_.fingerprint_] if model.features_ else metadata.get("codebooks")
    if trained_on and (given := stamps(data)) and given != trained_on:
        raise InputError(
            f"{', '.join(data)} was made with other codebooks than the model's training data. "
            "Make it again with `taxokern features --model FILE`, where FILE is the image model, "
            "or the .codebooks.tk that was written beside the training features."
        )
    has_names = model.features_ is None and len(model.columns_) == len(model.block_names_)
    columns = {view: model.columns_[view] for view in model.block_names_} if has_names else {}
    return options | {
        "label_column": label_column or metadata.get("label_column", "label"),
        "id_column": options.get("id_column") or metadata.get("id_column"),
        "drop": [*(options.get("drop") or []), *(metadata.get("drop") or [])],
        "transpose": options.get("transpose") or metadata.get("transpose", False),
        "columns": columns,
        "groups": metadata.get("groups"),  # named so that the column is not taken for a feature
    }
