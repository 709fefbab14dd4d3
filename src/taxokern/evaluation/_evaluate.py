"""A fitted model scored on labelled data, with what a page needs to show the rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from taxokern._messages import require_choice
from taxokern.evaluation._hierarchy import TreeScores
from taxokern.evaluation._summary import summarize
from taxokern.exceptions import InputError
from taxokern.features._internal import list_images
from taxokern.model import Model
from taxokern.model._internal import Predictions, count_trained_on, predict_in_batches
from taxokern.selection._internal import DEFINITIONS, Policy, indicator_matrix
from taxokern.views import Views


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` found. `taxokern.report.write_report` makes a page of it.

    Attributes
    ----------
    scores : dict
        What ``taxokern evaluate --json`` prints, such as "accuracy" or "mean_ap", and "classes".
    model : Model
    """

    scores: dict[str, Any] = field(repr=False)
    model: Model
    _predictions: Predictions = field(repr=False)
    # Of the rows that were scored. Tables have no images.
    _y: Any = field(repr=False)
    _items: list[str] = field(repr=False)
    _images: list[Any] | None = field(repr=False)


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    *,
    items: Sequence[str] | None = None,
    ap_definition: str = "step",
    n_jobs: int | None = -1,
) -> Evaluation:
    """Score a fitted model on labelled data. Labels are matched to its classes by name.

    Parameters
    ----------
    model : Model
    X : list of image paths or arrays, or Views
    y : array of shape (n_rows,), or of shape (n_rows, n_concepts) with 0, 1 and NaN
        The columns of a DataFrame name the concepts. Those of an array are the model's classes.
    items : list of str, optional
        The rows' names. By default the images' paths, or numbers from 1.
    ap_definition : {"step", "11-point", "envelope"}
        See `taxokern.selection.average_precision`.
    n_jobs : int, default=-1
        Threads that look for training images among `X`.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a taxokern.model.Model; got {type(model).__name__}. "
            "Fit Model(learner) on Views or images."
        )
    check_is_fitted(model)
    require_choice("ap_definition", ap_definition, DEFINITIONS)
    if not isinstance(X, Views) and model.features_ is not None:
        X = list_images(X)
    check_consistent_length(X, y, items)
    if items is None:
        sources = [None] * len(X) if isinstance(X, Views) else X
        items = [
            str(s if isinstance(s, str | os.PathLike) else i) for i, s in enumerate(sources, 1)
        ]
    return score_model(model, X, _labels(model, y), items, ap_definition, Policy(), n_jobs)


def score_model(
    model: Model,
    X: Any,
    y: Any,
    items: Sequence[str],
    ap_definition: str,
    policy: Policy,
    n_jobs: int | None,
) -> Evaluation:
    """`evaluate` on the parts of a `Dataset`, with answers given by `policy`."""
    images, trained_on = None if isinstance(X, Views) else X, None
    if model.image_hashes_ is not None and images:
        trained_on = count_trained_on(model.image_hashes_, images, n_jobs)
    tree_scores = TreeScores(model, y) if TreeScores.apply_to(model, y) else None
    predictions = predict_in_batches(model, X, policy, tree_scores.visit if tree_scores else None)
    if not len(rows := predictions.rows):
        raise InputError("No image can be read, so none can be scored.")
    scores = summarize(model, predictions, y, ap_definition, policy)
    if tree_scores:
        scores |= tree_scores.summarize(predictions)
    scores |= {"skipped": len(predictions.errors), "in_training": trained_on}
    names = list(map(str, items))
    return Evaluation(
        scores,
        model,
        predictions,
        y[rows] if isinstance(y, np.ndarray) else y.iloc[rows],
        [names[row] for row in rows],
        None if images is None else [images[row] for row in rows],
    )


def _labels(model: Model, y: Any) -> np.ndarray | pd.DataFrame:
    """`y` in one of the two forms that a `Dataset` has."""
    if np.ndim(y) == 1:
        return np.asarray(y)
    matrix = indicator_matrix(y)
    names = y.columns if isinstance(y, pd.DataFrame) else model.classes_
    if len(names) != matrix.shape[1]:
        raise InputError(
            f"y has {matrix.shape[1]} columns, but the model has {len(names)} classes. "
            "Give one label a row, or a DataFrame whose columns name the concepts."
        )
    return pd.DataFrame(matrix, columns=names)
