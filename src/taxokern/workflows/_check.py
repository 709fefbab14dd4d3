"""List the labels that look wrong, and the duplicates. This job saves no model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import count, listed, warn
from taxokern.datasets import Dataset
from taxokern.datasets._internal import (
    NoLabelsError,
    UnlabelledWarning,
    kind_of,
    name_and_path,
    options_of,
    read_images,
)
from taxokern.exceptions import InputError
from taxokern.model._internal import (
    near_duplicates,
    outcome_texts,
    rows_with_features,
    with_pairs_joined,
)
from taxokern.selection._internal import (
    TASKS,
    Performance,
    encode_targets,
    first_equal_rows,
    summary_of,
)
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views
from taxokern.workflows import _reading
from taxokern.workflows._fit import make_learner
from taxokern.workflows._images import counting_unreadable, make_extractor
from taxokern.workflows._options import Options, ReadingOptions
from taxokern.workflows._outputs import check_report, check_table_output

_LEAST_ODDS = 2  # of another class against the label. Below that it is a toss-up.


@dataclass(frozen=True)
class Findings:
    """What `check_data` found. `row` and `other` are positions in `items`.

    Attributes
    ----------
    items, labels : ndarray of str of shape (n,)
        A row's labels are joined into one text, which is empty if it has none.
    images : list of Path, or None
    pixel_range : (float, float) or None
    doubtful : DataFrame or None
        The columns of `MKLClassifierCV.suspects`, or None if no label could be judged.
    performance : Performance or None
        That of the models that judged the labels.
    duplicates : DataFrame
        `row`, `other` and `score`.
    """

    items: np.ndarray
    labels: np.ndarray
    images: list[Path] | None
    pixel_range: tuple[float, float] | None
    doubtful: pd.DataFrame | None
    performance: Performance | None
    duplicates: pd.DataFrame

    @property
    def noun(self) -> str:
        return "row" if self.images is None else "image"

    @property
    def conflicts(self) -> np.ndarray:
        """A mask of the `duplicates` whose two rows are labelled differently."""
        first, second = (self.labels[self.duplicates[side]] for side in ("row", "other"))
        return (first != second) & (first != "") & (second != "")

    def table(self) -> pd.DataFrame:
        """Return the columns `kind`, `item`, `other` and `score`: labels, and then duplicates."""
        pairs = self.duplicates
        parts = [pairs.assign(kind="duplicate", other=self.items[pairs["other"]])]
        if (found := self.doubtful) is not None and len(found):
            gap = found["probability"] - found["label_probability"]
            parts.insert(0, found.assign(kind="label", other=found["predicted"], score=gap))
        table = pd.concat(parts, ignore_index=True).round(4)
        return table.assign(item=self.items[table["row"]])[["kind", "item", "other", "score"]]


def check_data(
    data: list[str],
    options: Options,
    output: Path | None,
    report: Path | None,
    on_read: Callable[[Dataset], None],
) -> Findings:
    """Check `data`, once it is sure that the table `output` and the `report` can be written."""
    learner, extractor = make_learner(options), make_extractor(options)
    dataset = _read(data, options.reading)
    inputs = _reading.input_files(data, options, dataset)
    check_table_output(output, inputs)
    check_report(report, inputs)
    on_read(dataset)

    # The unlabelled rows come last. They can be duplicates too.
    parts = [dataset] if dataset._unlabelled is None else [dataset, dataset._unlabelled]
    items = np.array([item for part in parts for item in part.items], object)
    labels = np.array(_label_texts(dataset) + [""] * (len(items) - len(dataset)), object)
    pixel_range = None
    if images := [path for part in parts for path in _reading.image_paths(part)]:
        with counting_unreadable():
            X, pixel_range = extractor.fit_transform(images), extractor.pixel_range_
        if not rows_with_features(X).any():
            raise InputError("None of the images can be read.")
        duplicates = near_duplicates(
            X, images, pixel_range=pixel_range, thorough=True, n_jobs=options.run.jobs
        )
    else:
        tables: list[Any] = [part.X for part in parts]
        duplicates = _repeated_rows(X := Views.concatenate(tables))

    rows = np.flatnonzero(rows_with_features(X)[: len(dataset)])
    labelled = replace(dataset.take(rows), X=X[rows])
    if images:  # The learner itself keeps the repeated rows of a table in one fold.
        among = duplicates[duplicates["row"] < len(dataset)]
        positions = np.searchsorted(rows, among[["row", "other"]].to_numpy())
        labelled.groups = with_pairs_joined(labelled.groups, positions, len(rows))
    doubtful, performance = _judge_labels(learner, labelled, _reading.row_noun(dataset))
    if doubtful is not None:
        doubtful["row"] = rows[doubtful["row"]]
    return Findings(items, labels, images or None, pixel_range, doubtful, performance, duplicates)


def _read(data: list[str], reading: ReadingOptions) -> Dataset:
    """Read the data with its labels, if it has any. Folders such as train/ and test/ are pooled."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnlabelledWarning)  # those rows are not left out here
        try:
            if kind_of(data) == "images" and not set(reading.given()) - {"ignore_folder"}:
                pooled = options_of(**_reading.reading_arguments(reading), pool_splits=True)
                return read_images([name_and_path(source)[1] for source in data], pooled)
            return _reading.read_data(data, reading)[0]
        except InputError as error:
            has_none = isinstance(error, NoLabelsError) or error.option == "label_column"
            if not has_none or reading.labels or reading.label_column or reading.task:
                raise
    return _reading.read_data(data, reading, labelled=False)[0]


def _label_texts(dataset: Dataset) -> list[str]:
    if dataset._task != "classification":
        return outcome_texts(encode_targets(dataset.y, TASKS[dataset._task]))
    if isinstance(y := dataset.y, pd.DataFrame):
        return [", ".join(map(str, y.columns[row])) for row in y.to_numpy() == 1]
    return [""] * len(dataset) if y is None else list(map(str, y.tolist()))


def _repeated_rows(X: Views) -> pd.DataFrame:
    first = first_equal_rows(X)
    rows = np.flatnonzero((first != np.arange(len(X))) & rows_with_features(X))
    return pd.DataFrame({"row": rows, "other": first[rows], "score": 1.0})


def _judge_labels(
    learner: Any, dataset: Dataset, noun: str
) -> tuple[pd.DataFrame | None, Performance | None]:
    """Return the labels that held-out predictions contradict, and how good those are."""
    if dataset.y is None:
        warn("No labels were found, so only duplicates are listed. See --labels, --label-column.")
        return None, None
    if dataset._task != "classification":
        warn(
            "Only duplicates are listed: a measurement or a time that a model does not expect is "
            "seldom a wrong one. `taxokern fit --report` plots the held-out predictions."
        )
        return None, None
    is_multilabel = isinstance(dataset.y, pd.DataFrame)
    if is_multilabel or len(set(dataset.y.tolist())) > 1:
        learner.fit(dataset.X, dataset.y, groups=dataset.groups)
        performance = summary_of(learner).performance
    else:
        performance = None
    if performance is None:
        warn(f"The labels cannot be judged: that takes two classes, and several {noun}s of each.")
        return None, None
    if n_unjudged := len(dataset) - performance.n_rows:
        untested = learner.classes_[performance.class_rows == 0].tolist()
        warn(
            f"The labels of {count(n_unjudged, noun)} are not judged, as they were never held out. "
            + (
                f"There are too few of {listed(map(node_text, untested), 3)}."
                if untested
                else "In a large collection, a larger --memory holds out more."
            )
        )
    found = learner.suspects(max(len(learner.suspects_.rows), 1))
    found = found[found["probability"] >= _LEAST_ODDS * found["label_probability"]]
    names = {column: found[column].map(node_text) for column in ("label", "predicted")}
    return found.assign(**names).reset_index(drop=True), performance
