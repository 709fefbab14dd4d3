"""Labels, scores and probabilities of any number of items, in one pass."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from taxokern._progress import track
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.features._internal import UnreadableImageWarning
from taxokern.model._model import Model, rows_with_features
from taxokern.selection._internal import Assessment, Policy, Predictions, assess, summary_of
from taxokern.views import Views

_BATCH_IMAGES, _BATCH_ROWS, _FEWEST_ROWS = 512, 4096, 16
_BATCH_FEATURES, _BATCH_SCORES = 2**21, 2**19


def batch_size(model: Model) -> int:
    """Return how many items to take at once, so that their features and scores stay small."""
    most = _BATCH_IMAGES
    if model.features_ is None:
        most = min(_BATCH_ROWS, max(_FEWEST_ROWS, _BATCH_FEATURES // model.n_features_in_))
    summary = summary_of(model.learner_)
    weights = summary.view_weights  # one row per class or node that is scored
    n_scores = max(len(summary.classes), 0 if weights is None else len(weights))
    return min(most, max(_FEWEST_ROWS, _BATCH_SCORES // n_scores))


def predict_stream(
    model: Model, datasets: Iterable[Dataset], policy: Policy
) -> Iterator[tuple[list[str], Predictions]]:
    """Yield the items of each batch with their predictions. Nothing is kept or read ahead."""
    done, policy = 0, summary_of(model).settle(policy)
    for dataset in datasets:
        for part in _slices(model, dataset.X):
            try:
                predictions = predict_in_batches(model, dataset.X[part], policy)
            except InputError as error:
                if error.row is not None:  # count it in the whole input, not in the batch
                    error.row += done + part.start
                raise
            yield dataset.items[part], predictions
        done += len(dataset)


def _slices(model: Model, X: Any) -> Iterable[slice]:
    size = batch_size(model)
    parts = [slice(start, start + size) for start in range(0, len(X) or 1, size)]
    slow = len(parts) > 1 and not isinstance(X, Views)
    return track(parts, "Predicting batches", len(parts)) if slow else parts


def predict_in_batches(
    model: Model,
    X: Any,
    policy: Policy | None = None,
    visit: Callable[[np.ndarray, Views], None] | None = None,
) -> Predictions:
    """Predict `Views` or images. `visit` is called with the rows and inputs of each batch."""
    summary = summary_of(model)
    policy = summary.settle(policy or Policy())
    errors: dict[int, str] = {}
    parts = [Assessment.of_scores(np.empty((0, len(summary.classes) + len(summary.scored_nodes))))]
    for rows, inputs in batches(model, X, errors):
        parts.append(assess(model.learner_, inputs))
        if visit is not None:
            visit(rows, inputs)
    fields = (field for field in zip(*parts, strict=True) if field[-1] is not None)
    found = Assessment(*map(np.concatenate, fields))
    if summary.decides and summary.decider:
        shifted = summary.decider.under_prior(found.scores, found.probabilities, policy)
        found = found._replace(scores=shifted[0], probabilities=shifted[1])
    rows = np.setdiff1d(np.arange(len(X)), list(errors))
    probabilities = found.probabilities if summary.has_probabilities else None
    chosen, answers = summary.task.answer(found, summary, policy)
    return Predictions(summary, policy, rows, found.scores, probabilities, chosen, answers, errors)


def batches(model: Model, X: Any, errors: dict[int, str]) -> Iterator[tuple[np.ndarray, Views]]:
    """Yield positions in `X` with the learner's inputs. Images are read one batch at a time.

    An image that cannot be read is in no batch. Its reason is added to `errors`.
    """
    if isinstance(X, Views):
        yield np.arange(len(X)), model.inputs(X)
        return
    for part in _slices(model, X):
        views, reasons = _views_and_errors(model, X[part])
        errors.update({part.start + row: reason for row, reason in reasons.items()})
        if len(readable := np.flatnonzero(rows_with_features(views))):
            yield part.start + readable, model.inputs(views[readable])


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
