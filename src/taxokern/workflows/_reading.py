"""Reading training data, and reading new data in the way that a model recorded."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import (
    options_of,
    read_batches,
    read_new_kernels,
    read_training_kernels,
    spelled_as,
)
from taxokern.exceptions import InputError
from taxokern.model import Model
from taxokern.model._internal import batch_size, takes_kernels
from taxokern.views import Views
from taxokern.workflows._options import ReadingOptions

NEEDS_FEATURES = "needs features, not --precomputed kernels"
# A model's metadata records every reading option but these, which are about one run's files.
_PER_RUN = ("labels", "split", "precomputed")


def read_data(
    data: list[str], reading: ReadingOptions, labelled: bool = True
) -> tuple[Dataset, dict[str, Any]]:
    """Return the dataset, and the metadata by which a model can read new data in the same way."""
    arguments = _arguments(reading)
    metadata = {name: value for name, value in arguments.items() if name not in _PER_RUN}
    if not reading.precomputed:
        return read_dataset(data, labelled=labelled, **arguments), metadata
    reading.refuse(NEEDS_FEATURES, "drop", "transpose")
    dataset, ids = read_training_kernels(data, options_of(**arguments))
    return dataset, metadata | {"kernel_ids": ids}


def as_in_training(model: Model, reading: ReadingOptions) -> ReadingOptions:
    """Return `reading`, with the model's recorded value for each option that was not given."""
    names = vars(reading).keys() - {*_PER_RUN, *reading.given()}
    metadata = model.metadata or {}
    recorded = {name: metadata[name] for name in names if name in metadata}
    recorded["drop"] = [*(reading.drop or []), *(metadata.get("drop") or [])]
    return replace(reading, **recorded)


def read_for_model(
    model: Model, data: list[str], reading: ReadingOptions, labelled: bool = True
) -> Dataset:
    """Read new data as the model's training data were read."""
    arguments = _arguments_for(model, reading, labelled)
    without_groups: dict[str, Any] = arguments | {"groups": None}
    if takes_kernels(model.learner_):
        training_ids = (model.metadata or {}).get("kernel_ids", [])
        return read_new_kernels(data, options_of(**without_groups), training_ids)
    try:
        dataset = read_dataset(data, **arguments)  # the column of groups is not a feature
    except InputError:
        if arguments["groups"] is None:
            raise
        dataset = read_dataset(data, **without_groups)  # but new data need not have it
    if isinstance(dataset.y, np.ndarray) and (images := image_paths(dataset)):
        dataset = replace(dataset, y=spelled_as(model.classes_.tolist(), dataset.y, images))
    return dataset


def batches_for_model(model: Model, data: list[str], reading: ReadingOptions) -> Iterator[Dataset]:
    """Read like `read_for_model` without labels, in batches where the format allows it."""
    read_whole = partial(read_for_model, model, data, reading, labelled=False)
    if takes_kernels(model.learner_):
        return iter([read_whole()])
    options = options_of(**_arguments_for(model, reading, labelled=False))
    return read_batches(data, options, batch_size(model), read_whole)


def _arguments(reading: ReadingOptions) -> dict[str, Any]:
    arguments = asdict(reading) | {"label_column": reading.label_column or "label"}
    del arguments["precomputed"]
    return arguments


def _arguments_for(model: Model, reading: ReadingOptions, labelled: bool) -> dict[str, Any]:
    columns: dict[str, list[str]] = {}
    if model.features_ is None and len(model.columns_) == len(model.block_names_):
        columns = {block: model.columns_[block] for block in model.block_names_}
    elif takes_kernels(model.learner_):  # its training rows had no ids
        numbers = [str(row + 1) for row in range(model.learner_.n_features_in_)]
        columns = dict.fromkeys(model.block_names_, numbers)
    return _arguments(as_in_training(model, reading)) | {"columns": columns, "labelled": labelled}


def input_files(data: list[str], reading: ReadingOptions, dataset: Dataset) -> list[Any]:
    """Return the files that were read for `dataset`, which no output may replace."""
    return [*data, reading.labels, reading.split, *image_paths(dataset)]


def image_paths(dataset: Dataset) -> list[Path]:
    """Return the images of `dataset`, or an empty list if it holds features."""
    return [] if isinstance(dataset.X, Views) else list(dataset.X)


def row_noun(dataset: Dataset) -> str:
    """Return what messages call the rows of `dataset`."""
    return "row" if isinstance(dataset.X, Views) else "image"


def class_sizes(dataset: Dataset) -> pd.Series:
    """Return the number of rows per class, indexed by class."""
    if isinstance(dataset.y, pd.DataFrame):
        return (dataset.y == 1).sum()
    return pd.Series(dataset.y).value_counts().sort_index()


def classes_of(dataset: Dataset) -> np.ndarray:
    """Return the classes of labelled data."""
    return np.array(class_sizes(dataset).index.tolist())
