"""Labels, scores and probabilities of any number of items, in one pass."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern._progress import track
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.features._internal import UnreadableImageWarning
from taxokern.model._model import Model, rows_with_features
from taxokern.selection._internal import Assessment, Policy, assess, summary_of
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views

_BATCH_IMAGES, _BATCH_ROWS, _FEWEST_ROWS = 512, 4096, 16
_BATCH_FEATURES, _BATCH_SCORES = 2**21, 2**19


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

    def table(self, scores: bool = False, lists: bool = False) -> pd.DataFrame:
        """Return the columns that `taxokern predict` writes, indexed by `rows`.

        `scores` adds a column per class. With `lists`, a row's several labels stay a list.
        """
        if self.answers is not None:
            frame = self.answers.astype({"training_rows": "Int64"})  # whole beside empty cells
            for name in frame.filter(regex=r"^(label|leaf|leaf_\d+)$"):
                frame[name] = frame[name].map(node_text)
            columns = {str(name): column.array for name, column in frame.items()}
        else:
            columns = {"label": self._picked(self.classes, "{}", lists)}
            if self.probabilities is not None:
                columns["probability"] = self._picked(self.probabilities, "{:.4f}", lists)
        if scores:
            columns |= {f"score:{n}": s for n, s in zip(self.classes, self.scores.T, strict=True)}
        return pd.DataFrame(columns, index=self.rows)

    def _picked(self, values: np.ndarray, cell: str, lists: bool) -> Any:
        values = np.broadcast_to(values, self.chosen.shape)
        if not self.multilabel:
            return values[self.chosen]
        picked = [row[mask].tolist() for row, mask in zip(values, self.chosen, strict=True)]
        return picked if lists else [";".join(map(cell.format, row)) for row in picked]


def batch_size(model: Model) -> int:
    """How many items to take at once, so that neither their features nor their scores are many."""
    most = _BATCH_IMAGES
    if model.features_ is None:
        most = min(_BATCH_ROWS, max(_FEWEST_ROWS, _BATCH_FEATURES // model.n_features_in_))
    n_scores = len(getattr(model.learner_, "problem_names_", model.classes_))
    return min(most, max(_FEWEST_ROWS, _BATCH_SCORES // n_scores))


def predict_stream(
    model: Model, datasets: Iterable[Dataset], policy: Policy
) -> Iterator[tuple[list[str], Predictions]]:
    """The items of each batch with their predictions. Nothing is kept or read ahead."""
    done = 0
    for dataset in datasets:
        for part in _slices(model, dataset.X):
            try:
                predictions = predict_in_batches(model, dataset.X[part], policy)
            except ValueError as error:
                raise _counted_from(done + part.start, error) from None
            yield dataset.items[part], predictions
        done += len(dataset)


def _counted_from(start: int, error: ValueError) -> ValueError:
    """`error` with the row that it names counted in the whole input, not in the batch."""
    text = re.sub(r"(?<= in row )\d+", lambda row: str(start + int(row[0])), str(error))
    return error if text == str(error) else InputError(text)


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
    learner: Any = model.learner_
    summary, policy = summary_of(model), policy or Policy()
    decides, multilabel = summary.decides, summary.multilabel
    classes = np.array([node_text(name) for name in summary.outputs])

    errors: dict[int, str] = {}
    no_rows = np.empty((0, len(classes)))
    parts = [Assessment(no_rows, no_rows, np.empty(0))]
    for rows, inputs in batches(model, X, errors):
        parts.append(assess(learner, inputs))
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
    given = probabilities if summary.has_probabilities else None
    return Predictions(classes, multilabel, rows, scores, chosen, given, errors, answers)


def batches(model: Model, X: Any, errors: dict[int, str]) -> Iterator[tuple[np.ndarray, Views]]:
    """Positions in `X` with the learner's inputs, for only a batch of images at a time.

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
