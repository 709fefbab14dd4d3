"""Read new data as a saved model recorded, and predict, evaluate or find similar rows."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import count, listed, tallied, warn
from taxokern._progress import track
from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import (
    COVARIATES,
    NO_SEPARATOR,
    Cut,
    options_of,
    read_batches,
    read_new_kernels,
    read_shares,
    spelled_as,
)
from taxokern.evaluation import Evaluation
from taxokern.evaluation._internal import score_model
from taxokern.exceptions import InputError
from taxokern.files._internal import path_text
from taxokern.model import Model, load
from taxokern.model._internal import (
    NeighbourSearch,
    batch_size,
    batches,
    predict_stream,
    takes_kernels,
)
from taxokern.selection._internal import (
    MULTICLASS,
    NAMED_PRIORS,
    Policy,
    Predictions,
    Summary,
    background_of,
    summary_of,
)
from taxokern.taxonomy._internal import node_text
from taxokern.workflows._columns import requested_columns
from taxokern.workflows._handover import Extras, Handover
from taxokern.workflows._images import counting_unreadable, extraction_parameters
from taxokern.workflows._options import DecisionOptions, Options, ReadingOptions
from taxokern.workflows._outputs import check_report, check_table_output
from taxokern.workflows._reading import (
    PER_RUN,
    could_be_single,
    image_paths,
    input_files,
    reading_arguments,
    recorded_reading,
    with_background,
)

_TASK_OF = {"coverage": "regression", "times": "survival"}


def load_model(path: Path, options: Options) -> Model:
    """Return the model in `path`, set to use this run's threads, device and cache."""
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(
            f"{path} holds a {type(model).__name__}, not a whole model. Give a file written by "
            "`taxokern fit`, or save a taxokern.model.Model from Python."
        )
    model.learner_.set_params(n_jobs=options.run.jobs)
    if model.attributes_ is not None:
        model.attributes_.set_params(n_jobs=options.run.jobs)
    if model.features_ is not None:
        model.features_.set_params(**extraction_parameters(options))
    return model


def as_in_training(model: Model, reading: ReadingOptions) -> ReadingOptions:
    """Return `reading`, with the model's recorded value for each option that was not given."""
    names = vars(reading).keys() - {*PER_RUN, *reading.given()}
    metadata = recorded_reading(model.metadata)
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
    cut = Cut.recorded_in(model.metadata)
    return cut.apply(dataset) if cut else dataset


def batches_for_model(model: Model, data: list[str], reading: ReadingOptions) -> Iterator[Dataset]:
    """Read like `read_for_model` without labels, in batches where the format allows it."""
    read_whole = partial(read_for_model, model, data, reading, labelled=False)
    if takes_kernels(model.learner_):
        return iter([read_whole()])
    options = options_of(**_arguments_for(model, reading, labelled=False))
    datasets = read_batches(data, options, batch_size(model), read_whole)
    cut = Cut.recorded_in(model.metadata)
    return map(cut.apply, datasets) if cut else datasets


def _arguments_for(model: Model, reading: ReadingOptions, labelled: bool) -> dict[str, Any]:
    if not (labelled or recorded_reading(model.metadata).get("adjust")):
        reading.refuse("can only bring covariates here, and the model has none", "labels")
    columns: dict[str, list[str]] = {}
    if cut := Cut.recorded_in(model.metadata):
        columns = cut.tables
    elif model.features_ is None and len(model.columns_) == len(model.block_names_):
        columns = {block: model.columns_[block] for block in model.block_names_}
    elif takes_kernels(model.learner_):  # its training rows had no ids
        numbers = [str(row + 1) for row in range(model.learner_.n_features_in_)]
        columns = dict.fromkeys(model.block_names_, numbers)
    elif COVARIATES in model.columns_:  # beside an archive's views, whose columns have no names
        columns = {COVARIATES: model.columns_[COVARIATES]}
    return reading_arguments(as_in_training(model, reading)) | {
        "columns": columns,
        "labelled": labelled,
    }


def predict_rows(
    model_file: Path,
    data: list[str],
    options: Options,
    scores: bool,
    rank: int | None,
    output: Path | None,
    extras: Extras,
) -> tuple[Generator[pd.DataFrame, None, None], Handover]:
    """Check the options, and return a generator of the tables to write to `output`.

    Each batch is read only when its table is asked for. With `rank` there is a single table.
    The `Handover` is complete once all tables have been taken.
    """
    model = load_model(model_file, options)
    summary = summary_of(model)
    if (task := summary.task.name) != "classification":
        asked: dict[str, Any] = {"--scores": scores, "--rank": rank, "--report": extras.report}
        asked |= {"--sort-into": extras.sort_into}
        asked |= {"--columns ranks": "ranks" in requested_columns(extras.columns)}
        for flag in filter(asked.get, asked):
            message = f"{flag} is for classification, but {model_file} is for {task}. Leave it out."
            raise InputError(message, option=flag)
    if rank:
        options.decisions.refuse("cannot be combined with --rank")
        for flag in ["--scores"] if scores else extras.flags():
            raise InputError(f"{flag} cannot be combined with --rank.", option=flag)
    policy = _policy(summary, model_file, options.decisions)
    if (scores or rank) and not summary.has_scores:
        flag = "--rank" if rank else "--scores"
        raise InputError(
            f"{model_file} picks one class and gives no scores. Leave {flag} out, or fit the "
            "model with --rule soft.",
            option=flag,
        )
    datasets = batches_for_model(model, data, options.reading)
    handover = Handover(extras, model, model_file, policy)  # its folder may hold the other outputs
    check_table_output(output, inputs := [model_file, *data, *options.files()])
    check_report(extras.report, inputs)
    lists = output is not None and output.suffix.lower() == ".jsonl"

    def tables() -> Generator[pd.DataFrame, None, None]:
        with counting_unreadable(), tallied():
            first = handover.start(next(datasets))
            check_table_output(output, paths := image_paths(first))
            parts: Iterable[Dataset] = chain([first], datasets)
            if not paths:  # images come as one dataset, whose batches can be counted
                parts = track(parts, "Predicting batches", None, minor=True)
            stream = predict_stream(model, parts, policy)
            if rank:
                yield _ranking(stream, rank)
                return
            images = iter(paths)
            for items, predictions in stream:
                # An unreadable image keeps its row, with empty cells.
                table = predictions.table(scores, lists).reindex(range(len(items)))
                table.insert(0, "item", items)
                if "status" in table:
                    table["status"] = table["status"].astype(object).fillna("error")
                if paths:
                    table["error"] = [predictions.errors.get(row) for row in table.index]
                yield handover.add(table, predictions, [*islice(images, len(items))], lists)
        handover.finish()

    return tables(), handover


def _ranking(stream: Iterable[tuple[list[str], Predictions]], n: int) -> pd.DataFrame:
    """Return the `n` most probable items per class. Scores break ties."""
    best: list[np.ndarray] = []  # items, scores and any probabilities, each (n, n_classes)
    for items, predictions in stream:
        names = np.array(items, dtype=object)[predictions.rows, None]
        new = [np.broadcast_to(names, predictions.scores.shape), predictions.scores]
        new += [] if predictions.probabilities is None else [predictions.probabilities]
        best = [np.concatenate(pair) for pair in zip(best, new, strict=True)] if best else new
        order = np.lexsort([-values for values in best[1:]], axis=0)[:n]
        best = [np.take_along_axis(values, order, axis=0) for values in best]
    classes, places = np.indices(order.T.shape).reshape(2, -1)
    table = pd.DataFrame({"concept": predictions.classes[classes], "rank": places + 1})
    table["item"] = best[0][places, classes]
    if predictions.probabilities is not None:
        table["probability"] = best[2][places, classes]
    return table


def evaluate_model(
    model_file: Path,
    data: list[str],
    options: Options,
    report: Path | None,
    positive: str | None = None,
) -> Evaluation:
    """Score a saved model on labelled data, after checking that `report` can be written."""
    check_report(report, [model_file, *data, *options.files()])
    model = load_model(model_file, options)
    policy = replace(_policy(summary_of(model), model_file, options.decisions), positive=positive)
    test, jobs = _read_test_data(model, data, options.reading), options.run.jobs
    y, matrix = test.y, None
    task = summary_of(model).task
    if isinstance(y, pd.DataFrame) and task is MULTICLASS and could_be_single(test):
        y, matrix = _single_labels(model, test), y
    with counting_unreadable():
        return score_model(
            model, test.X, y, test.items, test.ap_definition, policy, jobs, matrix, test.groups
        )


def _single_labels(model: Model, test: Dataset) -> np.ndarray:
    """Return the one label that each row has in a multi-label form, or "" if it has none."""
    present = pd.DataFrame(with_background(test, background_of(model.learner_)).y) == 1
    labelled = present.any(axis=1)
    if not labelled.all():
        warn(f"The accuracy leaves out {count((~labelled).sum(), 'row')} without a label.")
    return np.where(labelled, present.idxmax(axis=1), "").astype(str)


def _read_test_data(model: Model, data: list[str], reading: ReadingOptions) -> Dataset:
    """Read labelled data, with labels that are split as in training."""
    if (task := summary_of(model).task).name != "classification":
        return read_for_model(model, data, reading)
    multilabel = task.multilabel
    separator = as_in_training(model, reading).label_separator
    if not (separator or multilabel) and {*"".join(map(str, model.classes_))} & {*",;|"}:
        separator = NO_SEPARATOR  # The model's own classes must stay whole.
    test = read_for_model(model, data, replace(reading, label_separator=separator))
    if multilabel and separator and isinstance(test.y, np.ndarray):  # Do not split them again.
        return replace(test, y=pd.get_dummies(test.y, dtype=float))
    return test


def _policy(summary: Summary, model_file: Path, decisions: DecisionOptions) -> Policy:
    """Return the decision policy, checked against the model before any work."""
    options = decisions.given()
    for name in options:
        if (needed := _TASK_OF.get(name, "classification")) != summary.task.name:
            decisions.refuse(f"is for {needed}, but {model_file} is for {summary.task.name}", name)
    if not summary.options:
        decisions.refuse(f"needs probabilities, and {model_file} gives none")
    for name in options:
        if name not in summary.options:
            decisions.refuse(f"needs one label per row, but {model_file} is multi-label", name)
    if decisions.prior is not None and decisions.prior not in NAMED_PRIORS:
        if not (path := Path(decisions.prior).expanduser()).exists():
            raise InputError(
                f"--prior is training, uniform or a table, and there is no file {path}.",
                option="--prior",
            )
        options["prior"] = read_shares(path)
    if decisions.times:
        options["times"] = [_time(text) for text in ",".join(decisions.times).split(",")]
    return summary.settle(Policy(**options))


def _time(text: str) -> float:
    if not 0 <= (time := float(pd.to_numeric(text, errors="coerce"))) < np.inf:
        message = f"--times takes numbers of 0 or more, such as 12,60; got {text!r}."
        raise InputError(message, option="--times")
    return time


def find_similar(
    model_file: Path,
    queries: list[str],
    options: Options,
    n: int,
    at: str | None,
    output: Path | None,
) -> pd.DataFrame:
    """Return the table to write to `output`: each query's `n` nearest rows below `at`."""
    model = load_model(model_file, options)
    search = NeighbourSearch(model, None if at is None else _inner_node(model, at))
    dataset = read_for_model(model, queries, options.reading, labelled=False)
    check_table_output(output, [model_file, *input_files(queries, options, dataset)])

    found, n_read = [], 0
    with counting_unreadable():
        for rows, inputs in batches(model, dataset.X, {}):
            n_read += len(rows)
            found += [
                (dataset.items[row], rank, path_text(model.items_[i]), search.labels.text(i), far)
                for row, nearest in zip(rows, search.nearest(inputs, n), strict=True)
                for rank, (i, far) in enumerate(nearest, 1)
            ]
    if not n_read:
        raise InputError(f"No image of {', '.join(queries)} can be read.")
    return pd.DataFrame(found, columns=["query", "rank", "item", "label", "distance"])


def _inner_node(model: Model, text: str) -> Any:
    if (taxonomy := summary_of(model).taxonomy) is None:
        raise InputError("--at needs a model that was fitted with --taxonomy.", option="--at")
    choices = f"The inner nodes are {listed(map(node_text, taxonomy.internal_nodes), 30)}."
    try:
        node = taxonomy.find(text)
    except InputError as error:
        raise InputError(f"--at: {error} {choices}", option="--at") from None
    if node not in taxonomy.internal_nodes:
        raise InputError(f"--at: {text!r} is a leaf, with no metric. {choices}", option="--at")
    return node
