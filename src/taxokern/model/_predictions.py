"""Labels, scores and probabilities of any number of items, in one pass and bounded memory."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from taxokern._progress import track
from taxokern.features._images import UnreadableImageWarning
from taxokern.model._model import Model, rows_with_features
from taxokern.views import Views

_BATCH_IMAGES = 512


@dataclass(frozen=True)
class Predictions:
    """A model's output for the n items that could be read.

    Attributes
    ----------
    classes : ndarray of str, shape (k,)
    multilabel : bool
    rows : ndarray of shape (n,)
        The items' positions in the input.
    scores : ndarray of shape (n, k)
        The learner's `decision_function`; without one its probabilities, or else 0 and 1.
    chosen : ndarray of bool, shape (n, k)
        The predicted classes: exactly one a row, unless `multilabel`.
    probabilities : ndarray of shape (n, k), or None if the learner gives none
    errors : dict of int to str
        Why each other item could not be read, by its position.
    """

    classes: np.ndarray
    multilabel: bool
    rows: np.ndarray
    scores: np.ndarray
    chosen: np.ndarray
    probabilities: np.ndarray | None
    errors: dict[int, str]


def predict_in_batches(
    model: Model, X: Any, visit: Callable[[np.ndarray, Views], None] | None = None
) -> Predictions:
    """Predict `Views` or images. `visit` is called with the rows and inputs of each batch."""
    classes = np.array([str(label) for label in model.classes_])
    errors: dict[int, str] = {}
    scores = np.empty((len(X), len(classes)))
    for rows, inputs in batches(model, X, errors):
        scores[rows] = _class_scores(model.learner_, inputs)
        if visit is not None:
            visit(rows, inputs)
    rows = np.setdiff1d(np.arange(len(X)), list(errors))
    scores = scores[rows]

    # `predict` and `predict_proba` would each do the work again. Both follow from the scores:
    # a `decision_function` gives log-odds wherever there are probabilities.
    multilabel = getattr(model.learner_, "multilabel_", False)
    chosen = scores > 0 if multilabel else np.arange(len(classes)) == scores.argmax(1)[:, None]
    if not hasattr(model, "predict_proba"):
        probabilities = None
    elif not hasattr(model, "decision_function"):
        probabilities = scores
    else:
        independent = multilabel or len(classes) == 2
        probabilities = expit(scores) if independent else softmax(scores, axis=1)
    return Predictions(classes, multilabel, rows, scores, chosen, probabilities, errors)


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


def _class_scores(learner: Any, inputs: Views) -> np.ndarray:
    """A column for each class, even where there are only two."""
    if hasattr(learner, "decision_function"):
        scores = learner.decision_function(inputs)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if hasattr(learner, "predict_proba"):
        return learner.predict_proba(inputs)
    return learner.predict(inputs)[:, None] == learner.classes_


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
