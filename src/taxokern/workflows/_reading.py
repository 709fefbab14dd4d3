"""Reading training data, and describing a dataset."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import (
    options_of,
    read_training_kernels,
)
from taxokern.views import Views
from taxokern.workflows._options import Options, ReadingOptions

NEEDS_FEATURES = "needs features, not --precomputed kernels"
# A model's metadata records every reading option but these, which are about one run's files.
PER_RUN = ("labels", "split", "ignore_folder", "precomputed")


def read_data(
    data: list[str], reading: ReadingOptions, labelled: bool = True
) -> tuple[Dataset, dict[str, Any]]:
    """Return the dataset, and the metadata by which a model can read new data in the same way."""
    arguments = reading_arguments(reading)
    metadata = {name: value for name, value in arguments.items() if name not in PER_RUN}
    if not reading.precomputed:
        return read_dataset(data, labelled=labelled, **arguments), metadata
    reading.refuse(NEEDS_FEATURES, "drop", "transpose")
    dataset, ids = read_training_kernels(data, options_of(**arguments))
    return dataset, metadata | {"kernel_ids": ids}


def reading_arguments(reading: ReadingOptions) -> dict[str, Any]:
    """Return the arguments of `read_dataset`."""
    arguments = asdict(reading) | {"label_column": reading.label_column or "label"}
    del arguments["precomputed"]
    return arguments


def input_files(data: list[str], options: Options, dataset: Dataset) -> list[Any]:
    """Return the files that were read for `dataset`, which no output may replace."""
    return [*data, *options.files(), *image_paths(dataset)]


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
