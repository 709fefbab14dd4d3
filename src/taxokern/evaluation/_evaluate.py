"""A fitted model scored on labelled data, with what a page needs to show the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from taxokern._messages import listed, require_choice, warn
from taxokern.exceptions import InputError
from taxokern.features._internal import list_images
from taxokern.model import Model
from taxokern.model._internal import (
    default_names,
    find_trained_on,
    predict_in_batches,
    sketch,
    take_rows,
)
from taxokern.selection._internal import (
    DEFINITIONS,
    Policy,
    Predictions,
    Task,
    group_codes,
    positive_class,
    summary_of,
)
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` found. `taxokern.report.write_report` makes a page of it.

    Attributes
    ----------
    scores : dict
        What ``taxokern evaluate --json`` prints, such as "accuracy", "r2" or "harrell_c", with the
        ends of their 95% "intervals".
    model : Model
    """

    scores: dict[str, Any] = field(repr=False)
    model: Model
    _task: Task = field(repr=False)  # multi-label if either the model or the labels are
    _predictions: Predictions = field(repr=False)
    # Of the rows that were scored. Tables have no images.
    _y: Any = field(repr=False)
    _items: list[str] = field(repr=False)
    _images: list[Any] | None = field(repr=False)
    # The multi-label scores of all rows, if single labels came as a matrix.
    _matrix_scores: dict[str, Any] | None = field(default=None, repr=False)
    # The scored rows that the model was trained on, and each unreadable image with the reason.
    _copies: list[int] = field(default_factory=list, repr=False)
    _skipped: list[tuple[str, str]] = field(default_factory=list, repr=False)
    _groups: np.ndarray | None = field(default=None, repr=False)  # the scored rows' codes


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    positive: Any = None,
    items: Sequence[str] | None = None,
    ap_definition: str = "step",
    n_jobs: int | None = -1,
    **decisions: Any,
) -> Evaluation:
    """Score a fitted model on labelled data. Labels are matched to its classes by name.

    Parameters
    ----------
    model : Model
    X : list of image paths or arrays, or Views
    y : array of shape (n_rows,), or of shape (n_rows, n_labels) with 0, 1 and NaN
        The columns of a DataFrame name the labels. Those of an array are the model's classes.
        For regression or survival, `y` is as in `fit`.
    groups : array-like of shape (n_rows,), optional
        The intervals count the rows of one group, such as a patient's, as one observation.
    positive : class, optional
        Of two classes, the one that sensitivity and F1 are about. By default the second, unless
        that has a name like "control".
    items : list of str, optional
        The rows' names. By default the images' paths, or numbers from 1.
    ap_definition : {"step", "11-point", "envelope"}
        See `taxokern.selection.average_precision`.
    n_jobs : int, default=-1
        Threads that look for training images among `X`.
    **decisions
        Options of `MKLClassifierCV.decide`, such as `prior` or `target_precision`. For
        regression, the `coverage` of the prediction intervals, 0.9 by default.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a taxokern.model.Model; got {type(model).__name__}. "
            "Fit Model(learner) on Views or images."
        )
    check_is_fitted(model)
    require_choice("ap_definition", ap_definition, DEFINITIONS)
    policy = Policy(positive=positive, **decisions)
    needs = {"coverage": "a regression model", "times": "`predict_survival_function`"}
    for name in decisions:
        if name == "times" or name not in summary_of(model).options:
            needed = needs.get(name, "a model that decides on one label per row")
            raise InputError(f"{name} needs {needed}. Leave it out.", option=name)
    if not isinstance(X, Views) and model.features_ is not None:
        X = list_images(X)
    check_consistent_length(X, y, items, groups)
    items = default_names(X) if items is None else items
    return score_model(model, X, y, items, ap_definition, policy, n_jobs, groups=groups)


def score_model(
    model: Model,
    X: Any,
    y: Any,
    items: Sequence[str],
    ap_definition: str,
    policy: Policy,
    n_jobs: int | None,
    matrix: pd.DataFrame | None = None,
    groups: Any = None,
) -> Evaluation:
    """Run `evaluate` on the parts of a `Dataset`, with answers given by `policy`.

    If the single labels `y` were read from `matrix`, it is scored too, and "" is no label.
    """
    summary = summary_of(model)
    task, y = summary.task.read_truth(y, summary)
    if policy.positive is not None:  # checked before the work
        if task.multilabel or task.name != "classification":
            raise InputError("positive needs two classes. Leave it out.", option="positive")
        positive_class(summary.classes, policy.positive)
    labelled = np.ones(len(y), bool) if matrix is None else y != ""
    images, trained_on = None if isinstance(X, Views) else X, None
    sketches = []
    node_counts, classes = [], {str(label): label for label in summary.classes.tolist()}

    def count_node_decisions(rows: np.ndarray, inputs: Views) -> None:
        """A learner with a classifier at each node is judged by those, not by its scores."""
        if policy.has_prior:  # which only the scores follow
            return
        if summary.node_accuracy and summary.full_taxonomy and task is summary.task:
            if not (kept := labelled[rows]).any():
                return
            if not kept.all():
                rows, inputs = rows[kept], inputs[kept]
            labels = np.array([classes.get(name, name) for name in y[rows].tolist()], object)
            table = summary.node_accuracy(inputs, labels)
            node_counts.append(table.assign(right=(table["rows"] * table["accuracy"]).round()))

    def visit(rows: np.ndarray, inputs: Views) -> None:
        count_node_decisions(rows, inputs)
        if images and model._sketches is not None:
            views = inputs if model.attributes_ is None else model.views([images[r] for r in rows])
            sketches.append((rows, sketch(views)))

    predictions = predict_in_batches(model, X, policy, visit)
    if model.image_hashes_ is not None and images:
        trained_on = find_trained_on(model, images, sketches, n_jobs)
    if not labelled[predictions.rows].any():
        raise InputError("No image can be read, so none can be scored.")
    matrix_scores = None
    if matrix is not None:
        ranking, matrix = summary.task.read_truth(take_rows(matrix, predictions.rows), summary)
        matrix_scores = ranking.evaluate(predictions, matrix, ap_definition)
        predictions = _only(predictions, labelled[predictions.rows])
    y = take_rows(y, rows := predictions.rows)
    groups = None if groups is None else group_codes(groups, len(labelled))[rows]
    scores = task.evaluate(predictions, y, ap_definition, groups)
    scores["groups"] = None if groups is None else len(np.unique(groups))
    if unseen := scores.get("unseen_labels"):
        warn(f"The model never saw {listed(unseen)}: counted as errors.")
    if node_counts:
        totals = pd.concat(node_counts).rename(node_text).groupby(level=0, sort=False).sum()
        scores["nodes"] = {
            node: {"rows": n_rows, "accuracy": right / n_rows}
            for node, n_rows, right in totals[["rows", "right"]].itertuples()
            if n_rows
        }
    n_trained_on = None if trained_on is None else len(trained_on)
    scores |= {"skipped": len(predictions.errors), "in_training": n_trained_on}
    names = np.fromiter(map(str, items), object)
    copies = [] if trained_on is None else np.flatnonzero(np.isin(rows, trained_on)).tolist()
    skipped = [(names[row], reason) for row, reason in sorted(predictions.errors.items())]
    images = None if images is None else [images[row] for row in rows]
    return Evaluation(
        scores,
        model,
        task,
        predictions,
        y,
        names[rows].tolist(),
        images,
        matrix_scores,
        copies,
        skipped,
        groups,
    )


def _only(predictions: Predictions, kept: np.ndarray) -> Predictions:
    """Return the predictions for the rows in the mask `kept`."""
    probabilities, answers = predictions.probabilities, predictions.answers
    return replace(
        predictions,
        rows=predictions.rows[kept],
        scores=predictions.scores[kept],
        probabilities=None if probabilities is None else probabilities[kept],
        chosen=predictions.chosen[kept],
        answers=None if answers is None else answers[kept].reset_index(drop=True),
    )
