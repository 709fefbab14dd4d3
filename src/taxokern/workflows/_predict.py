"""Apply a saved model to new data: predict, evaluate, or find similar training rows."""

from collections.abc import Generator, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed, tallied
from taxokern.evaluation import Evaluation
from taxokern.evaluation._internal import score_model
from taxokern.exceptions import InputError
from taxokern.metric._internal import BaseTree
from taxokern.model import Model, load
from taxokern.model._internal import batches, predict_stream
from taxokern.selection._internal import Policy, Predictions, Summary, summary_of
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import node_text
from taxokern.workflows._images import counting_unreadable, extraction_parameters
from taxokern.workflows._options import DecisionOptions, ImageOptions, ReadingOptions, RunOptions
from taxokern.workflows._outputs import check_report, check_table_output
from taxokern.workflows._reading import batches_for_model, image_paths, input_files, read_for_model


def load_model(path: Path, images: ImageOptions, run: RunOptions) -> Model:
    """Return the model in `path`, set to use this run's threads, device and cache."""
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(
            f"{path} holds a {type(model).__name__}, not a whole model. Give a file written by "
            "`taxokern fit`, or save a taxokern.model.Model from Python."
        )
    model.learner_.set_params(n_jobs=run.jobs)
    if model.attributes_ is not None:
        model.attributes_.set_params(n_jobs=run.jobs)
    if model.features_ is not None:
        model.features_.set_params(**extraction_parameters(images, run))
    return model


def predict_rows(
    model_file: Path,
    data: list[str],
    reading: ReadingOptions,
    images: ImageOptions,
    decisions: DecisionOptions,
    run: RunOptions,
    scores: bool = False,
    rank: int | None = None,
    output: Path | None = None,
) -> Generator[pd.DataFrame, None, None]:
    """Check the options, and return a generator of the tables to write to `output`.

    Each batch is read only when its table is asked for. With `rank` there is a single table.
    """
    model = load_model(model_file, images, run)
    if rank:
        decisions.refuse("cannot be combined with --rank")
        if scores:
            raise InputError("--scores cannot be combined with --rank.", option="--scores")
    summary = summary_of(model)
    policy = _policy(summary, model_file, decisions)
    if (scores or rank) and not summary.has_scores:
        flag = "--rank" if rank else "--scores"
        raise InputError(
            f"{model_file} picks one class and gives no scores. Leave {flag} out, or fit the "
            "model with --rule soft.",
            option=flag,
        )
    datasets = batches_for_model(model, data, reading)
    check_table_output(output, [model_file, *data, reading.split])
    lists = output is not None and output.suffix.lower() == ".jsonl"

    def tables() -> Generator[pd.DataFrame, None, None]:
        with counting_unreadable(), tallied():
            first = next(datasets)
            check_table_output(output, paths := image_paths(first))
            stream = predict_stream(model, chain([first], datasets), policy)
            if rank:
                yield _ranking(stream, rank)
                return
            for items, predictions in stream:
                # An unreadable image keeps its row, with empty cells.
                table = predictions.table(scores, lists).reindex(range(len(items)))
                table.insert(0, "item", items)
                if "status" in table:
                    table["status"] = table["status"].astype(object).fillna("error")
                if paths:
                    table["error"] = [predictions.errors.get(row) for row in table.index]
                yield table

    return tables()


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
    reading: ReadingOptions,
    images: ImageOptions,
    decisions: DecisionOptions,
    run: RunOptions,
    report: Path | None = None,
) -> Evaluation:
    """Score a saved model on labelled data, after checking that `report` can be written."""
    check_report(report, [model_file, *data, reading.labels])
    model = load_model(model_file, images, run)
    policy = _policy(summary_of(model), model_file, decisions)
    test = read_for_model(model, data, reading)
    with counting_unreadable():
        return score_model(model, test.X, test.y, test.items, test.ap_definition, policy, run.jobs)


def _policy(summary: Summary, model_file: Path, decisions: DecisionOptions) -> Policy:
    """Return the decision policy, checked against the model before any work."""
    policy = Policy(**decisions.given())
    if not (summary.decides and summary.decider):
        decisions.refuse(f"needs probabilities, and {model_file} gives none")
        return policy
    for name in decisions.given():
        if name not in summary.options:
            decisions.refuse(f"needs one label per row, but {model_file} is multi-label", name)
    summary.decider.threshold(policy)  # a target accuracy needs held-out predictions
    return policy


def find_similar(
    model_file: Path,
    queries: list[str],
    reading: ReadingOptions,
    images: ImageOptions,
    run: RunOptions,
    n_neighbors: int,
    at: str | None = None,
    output: Path | None = None,
) -> pd.DataFrame:
    """Return the table to write to `output`: each query's nearest training rows below `at`."""
    model = load_model(model_file, images, run)
    if not isinstance(tree := model.learner_, BaseTree):
        raise InputError(f"{model_file} is not a tree of metrics. Fit a model with --method tom.")
    node = None if at is None else _inner_node(tree.taxonomy_, at)
    dataset = read_for_model(model, queries, reading, labelled=False)
    check_table_output(output, [model_file, *input_files(queries, reading, dataset)])

    found = []
    with counting_unreadable():
        for rows, inputs in batches(model, dataset.X, {}):
            distances, neighbors = tree.kneighbors(inputs, n_neighbors, node=node)
            found += [
                (dataset.items[row], rank, str(model.items_[i]), str(tree.y_[i]), float(distance))
                for row, nearest, how_far in zip(rows, neighbors, distances, strict=True)
                for rank, (i, distance) in enumerate(zip(nearest, how_far, strict=True), 1)
            ]
    if not found:
        raise InputError(f"No image of {', '.join(queries)} can be read.")
    return pd.DataFrame(found, columns=["query", "rank", "item", "label", "distance"])


def _inner_node(taxonomy: Taxonomy, text: str) -> Any:
    choices = f"The inner nodes are {listed(map(node_text, taxonomy.internal_nodes), 30)}."
    try:
        node = taxonomy.find(text)
    except InputError as error:
        raise InputError(f"--at: {error} {choices}", option="--at") from None
    if node not in taxonomy.internal_nodes:
        raise InputError(f"--at: {text!r} is a leaf, with no metric. {choices}", option="--at")
    return node
