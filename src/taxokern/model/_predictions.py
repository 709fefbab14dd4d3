"""Labels, scores and probabilities of any number of items, in one pass and bounded memory."""

import warnings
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


def predict_in_batches(model: Model, X: Any) -> Predictions:
    """Predict `Views`, or a list of images of which only a batch's features are held at a time."""
    classes = np.array([str(label) for label in model.classes_])
    errors: dict[int, str] = {}
    scores = np.empty((len(X), len(classes)))
    if isinstance(X, Views):
        scores[:] = _class_scores(model, X)
    else:
        starts = range(0, len(X), _BATCH_IMAGES)
        for start in track(starts, "Predicting batches", len(starts)):
            views, reasons = _views_and_errors(model, X[start : start + _BATCH_IMAGES])
            errors.update({start + row: reason for row, reason in reasons.items()})
            if len(readable := np.flatnonzero(rows_with_features(views))):
                scores[start + readable] = _class_scores(model, views[readable])
    rows = np.setdiff1d(np.arange(len(X)), list(errors))
    scores = scores[rows]

    # `predict` and `predict_proba` would each compute the kernels again. Both follow from the
    # scores, which are log-odds wherever there are probabilities.
    multilabel = model.learner_.multilabel_
    chosen = scores > 0 if multilabel else np.arange(len(classes)) == scores.argmax(1)[:, None]
    probabilities = None
    if hasattr(model, "predict_proba"):
        independent = multilabel or len(classes) == 2
        probabilities = expit(scores) if independent else softmax(scores, axis=1)
    return Predictions(classes, multilabel, rows, scores, chosen, probabilities, errors)


def _class_scores(model: Model, X: Views) -> np.ndarray:
    """A column for each class, even where there are only two."""
    scores = model.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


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
