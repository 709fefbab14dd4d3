"""Labels, scores and probabilities of any number of items, in one pass and bounded memory."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern._progress import track
from taxokern.features._images import UnreadableImageWarning
from taxokern.model._model import Model, rows_with_features
from taxokern.selection._decider import Policy
from taxokern.selection._deciding import Assessment
from taxokern.taxonomy._names import node_text
from taxokern.views import Views

_BATCH_IMAGES = 512


@dataclass(frozen=True)
class Predictions:
    """A model's output for the n items that could be read.

    Attributes
    ----------
    classes : ndarray of str, shape (k,)
        For multi-label data the concepts, and then the other inner nodes of the taxonomy.
    multilabel : bool
    rows : ndarray of shape (n,)
        The items' positions in the input.
    scores : ndarray of shape (n, k)
        The learner's `decision_function`; without one its probabilities, or else 0 and 1.
    chosen : ndarray of bool, shape (n, k)
        The best leaf of each row or, if `multilabel`, the concepts above their thresholds.
    probabilities : ndarray of shape (n, k), or None if the learner gives none
    errors : dict of int to str
        Why each other item could not be read, by its position.
    answers : DataFrame, or None
        What `decide` gives, if the learner decides and there is one label a row.
    """

    classes: np.ndarray
    multilabel: bool
    rows: np.ndarray
    scores: np.ndarray
    chosen: np.ndarray
    probabilities: np.ndarray | None
    errors: dict[int, str]
    answers: pd.DataFrame | None = None


def predict_in_batches(
    model: Model,
    X: Any,
    policy: Policy | None = None,
    visit: Callable[[np.ndarray, Views], None] | None = None,
) -> Predictions:
    """Predict `Views` or images. `visit` is called with the rows and inputs of each batch."""
    learner: Any = model.learner_
    decides, policy = hasattr(model, "decide"), policy or Policy()
    multilabel = getattr(learner, "multilabel_", False)
    names = learner.decider_.names if decides and multilabel else model.classes_
    classes = np.array([node_text(name) for name in names])

    errors: dict[int, str] = {}
    no_rows = np.empty((0, len(classes)))
    parts = [Assessment(no_rows, no_rows, np.empty(0))]
    for rows, inputs in batches(model, X, errors):
        parts.append(learner._assess(inputs) if decides else _assess_plainly(learner, inputs))
        if visit is not None:
            visit(rows, inputs)
    scores, probabilities, strangeness = map(np.concatenate, zip(*parts, strict=True))
    rows = np.setdiff1d(np.arange(len(X)), list(errors))

    answers = None
    if not decides:
        chosen = scores > 0 if multilabel else np.arange(len(classes)) == scores.argmax(1)[:, None]
    elif multilabel:
        chosen = learner.decider_.decide(probabilities, policy).to_numpy()
    else:
        answers = learner.decider_.decide(probabilities, strangeness, policy)
        chosen = answers["leaf"].to_numpy()[:, None] == model.classes_.astype(object)
        if len(classes) == 2 and hasattr(learner, "decision_function"):
            scores = scores - scores[:, ::-1]  # the log-odds of each against the other
    given = probabilities if hasattr(model, "predict_proba") else None
    return Predictions(classes, multilabel, rows, scores, chosen, given, errors, answers)


def batches(model: Model, X: Any, errors: dict[int, str]) -> Iterator[tuple[np.ndarray, Views]]:
    """Positions in `X` with the learner's inputs, for only a batch of images at a time.

    An image that cannot be read is in no batch. Its reason is added to `errors`.
    """
    if isinstance(X, Views):
        yield np.arange(len(X)), model.inputs(X)
        return
    starts = range(0, len(X), _BATCH_IMAGES)
    for start in track(starts, "Predicting batches", len(starts)):
        views, reasons = _views_and_errors(model, X[start : start + _BATCH_IMAGES])
        errors.update({start + row: reason for row, reason in reasons.items()})
        if len(readable := np.flatnonzero(rows_with_features(views))):
            yield start + readable, model.inputs(views[readable])


def _assess_plainly(learner: Any, inputs: Views) -> Assessment:
    """For a learner without `decide`: a score for each class, and NaN for what it cannot tell."""
    probabilities = np.full((len(inputs), len(learner.classes_)), np.nan)
    if hasattr(learner, "predict_proba"):
        scores = probabilities = learner.predict_proba(inputs)
    if hasattr(learner, "decision_function"):
        scores = learner.decision_function(inputs)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    elif not hasattr(learner, "predict_proba"):
        scores = learner.predict(inputs)[:, None] == learner.classes_
    return Assessment(scores, probabilities, np.full(len(inputs), np.nan))


def _views_and_errors(model: Model, images: list[Any]) -> tuple[Views, dict[int, str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnreadableImageWarning)
        views = model.views(images)
    errors = {}
    for message in (warning.message for warning in caught):
        if isinstance(message, UnreadableImageWarning):
            errors[message.row] = message.reason
        warnings.warn(message, stacklevel=3)
    return views, errors
