"""Reading training data, and describing a dataset."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import count, warn
from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import (
    COVARIATES,
    UnlabelledWarning,
    kind_of,
    options_of,
    plan_cut,
    read_training_kernels,
    split_names,
    task_of,
    with_single_labels,
)
from taxokern.views import Views
from taxokern.workflows._options import Options, ReadingOptions

_VIEWS_SHOWN = 8
NEEDS_FEATURES = "needs features, not --precomputed kernels"
# A model's metadata records every reading option but these, which are about one run's files.
PER_RUN = ("labels", "split", "header", "single_label", "ignore_folder", "precomputed")
# These are recorded under one key, as a user's own metadata may well have a "task" or a "time".
_OUTCOME, _OUTCOME_KEY = ("task", "time", "event", "adjust"), "outcome_columns"


def read_data(
    data: list[str], reading: ReadingOptions, labelled: bool = True, folds: str | None = None
) -> tuple[Dataset, dict[str, Any]]:
    """Return the dataset, and the metadata by which a model can read new data in the same way."""
    arguments = reading_arguments(reading)
    metadata = {name: value for name, value in arguments.items() if name not in PER_RUN}
    # The views that --view makes do not exist until the tables are cut.
    later = {entry.partition("=")[0].strip() for entry in reading.view or []}
    arguments |= {"adjust": [n for n in covariates_of(reading) if n not in later], "folds": folds}
    if reading.precomputed:
        reading.refuse(NEEDS_FEATURES, "drop", "transpose", "view", "sets", "adjust")
        dataset, metadata["kernel_ids"] = read_training_kernels(data, options_of(**arguments))
    else:
        if kind_of(data) != "tables":
            reading.refuse("applies only to feature tables", "view", "sets")
        dataset = read_dataset(data, labelled=labelled, **arguments)
    if reading.view or reading.sets:
        assert isinstance(dataset.X, Views)
        cut, notes = plan_cut(dataset.X, reading.view or [], reading.sets or [])
        dataset._notes += notes
        dataset, metadata = cut.apply(dataset), metadata | cut.as_metadata()
    metadata["label_separator"] = reading.label_separator or dataset._label_separator
    if isinstance(dataset.y, pd.DataFrame) and dataset._task == "regression":
        metadata["label_column"] = ",".join(dataset.y.columns)
    metadata["adjust"] = arguments["adjust"]
    if outcome := {name: value for name in _OUTCOME if (value := metadata.pop(name))}:
        metadata[_OUTCOME_KEY] = outcome
    return dataset, metadata


def recorded_reading(metadata: dict[str, Any] | None) -> dict[str, Any]:
    """Return what `read_data` put in a model's metadata, by the name of the option."""
    found = {name: value for name, value in (metadata or {}).items() if name not in _OUTCOME}
    return found | found.get(_OUTCOME_KEY, {})


def task_name(reading: ReadingOptions) -> str:
    """Return "classification", "regression" or "survival"."""
    return task_of(reading.task, reading.time, reading.event)


def covariates_of(reading: ReadingOptions) -> list[str]:
    """Return the names in --adjust, as an estimator's `adjust` takes them."""
    return split_names(reading.adjust or [])


def targets_of(dataset: Dataset) -> Any:
    """Return `y` for a learner. A single measurement is a Series, so its predictions are flat."""
    return (
        dataset.y.squeeze(axis=1)
        if isinstance(dataset.y, pd.DataFrame) and dataset._task == "regression"
        else dataset.y
    )


def named_groups(dataset: Dataset, reading: ReadingOptions) -> pd.Series | None:
    """Return the groups under their column's name, which tells a site from a patient."""
    return (
        None if dataset.groups is None else pd.Series(dataset.groups, name=reading.groups or "id")
    )


def with_labels_for(dataset: Dataset, needed_by: str | None = None) -> Dataset:
    """Return `dataset` with one label per row, if the option `needed_by` needs that.

    Otherwise multi-label data stay so, with a notice if they need not be.
    """
    if dataset._task != "classification":
        return dataset
    if needed_by and isinstance(dataset.y, pd.DataFrame):
        dataset = with_single_labels(dataset, needed_by)
        warn(f"{needed_by} needs one label per row, so labels are read as with --single-label.")
    elif could_be_single(dataset):
        warn(
            "No row has several labels, but their form is multi-label, so each is learned on its "
            "own. To learn one class per row, add --single-label."
        )
    return dataset


def could_be_single(dataset: Dataset) -> bool:
    """Return whether the labels have a multi-label form, though no row has several."""
    y = dataset.y
    if not isinstance(y, pd.DataFrame) or dataset._task != "classification":
        return False
    per_row = (y == 1).sum(axis=1)
    return per_row.max() == 1 and (y.shape[1] > 1 or per_row.all())


def with_background(dataset: Dataset, background: Sequence[str]) -> Dataset:
    """Give the rows that lack every label the `background` label, if no row has it yet."""
    y = dataset.y
    if not isinstance(y, pd.DataFrame) or len(background) != 1:
        return dataset
    name, empty = background[0], (y == 0).all(axis=1)
    if not empty.any() or (name in y and y[name].any()):
        return dataset
    warn(
        f"No row is labelled {name!r}, so a row without any label is read as that background "
        f"({count(empty.sum(), 'row')}). To leave such rows out, add --single-label."
    )
    return replace(dataset, y=y.assign(**{name: empty.astype(float)}))


@contextmanager
def noting_unlabelled(*, used: bool, usable: bool) -> Iterator[None]:
    """Drop the notices of rows without a label if those are `used`, or else say how to use them."""
    show = warnings.showwarning

    def show_with_advice(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, UnlabelledWarning) and usable:
            if used:
                return
            message = UnlabelledWarning(f"{message} To learn from them, add --use-unlabelled.")
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_with_advice
        yield


def reading_arguments(reading: ReadingOptions) -> dict[str, Any]:
    """Return the arguments of `read_dataset`."""
    arguments = asdict(reading) | {"label_column": reading.label_column or "label"}
    arguments["task"] = reading.task and str(reading.task)
    del arguments["precomputed"], arguments["view"], arguments["sets"]
    return arguments


def describe_reading(dataset: Dataset) -> list[str]:
    """Return sentences on where the ids and labels came from, and on the views and groups."""
    lines = list(dataset._notes)
    if dataset.class_paths is not None:
        lines.append("Labels: the names of the images' folders.")
    if isinstance(X := dataset.X, Views):
        sizes = []
        views = [view for view in X.names if view != COVARIATES]
        for view in views[:_VIEWS_SHOWN]:
            n_rows = len(X) - int(np.sum(X.absent.get(view, 0)))
            sizes.append(f"{view} ({count(n_rows, 'row')}, {count(X[view].shape[1], 'column')})")
        more = f" and {len(views) - len(sizes)} more" if len(views) > len(sizes) else ""
        lines.append(f"Views: {', '.join(sizes)}{more}.")
    if dataset.groups is not None:
        lines.append(f"Groups: {len({*dataset.groups.tolist()}):,}, each kept in one fold.")
    return lines


def describe_outcomes(dataset: Dataset) -> str:
    """Return the number of rows, and a summary of their measurements or survival times."""
    y, rows = dataset.y, count(len(dataset), row_noun(dataset))
    assert isinstance(y, pd.DataFrame)

    def spread(values: pd.Series) -> str:
        return f"from {values.min():.5g} to {values.max():.5g}, median {values.median():.5g}"

    if dataset._task == "survival":
        events = int(y["event"].sum())
        counts = f"{count(events, 'event')}, {len(y) - events:,} censored"
        return f"{rows}, {counts}\n  Times: {spread(y['time'])}"
    lines = [f"{rows}, {count(y.shape[1], 'target')}"]
    for name, values in y.items():
        gaps = f"; unknown in {count(n, 'row')}" if (n := values.isna().sum()) else ""
        lines.append(f"  {name}: {spread(values)}{gaps}")
    return "\n".join(lines)


def input_files(data: list[str], options: Options, dataset: Dataset) -> list[Any]:
    """Return the files that were read for `dataset`, which no output may replace."""
    unlabelled = [] if dataset._unlabelled is None else image_paths(dataset._unlabelled)
    return [*data, *options.files(), *image_paths(dataset), *unlabelled]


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
