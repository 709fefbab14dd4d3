"""Average precision, in the three definitions in use."""

from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.selection._labels import check_sample_weight, indicator_matrix, label_array

DEFINITIONS = ("11-point", "envelope", "step")

# Sums of fractional weights can miss a recall level by rounding; counts are exact either way.
_RECALL_SLACK = 1e-12


def average_precision(
    y_true: Any, scores: Any, *, definition: str = "step", sample_weight: Any = None
) -> Any:
    """Return the average precision of a ranking, for one label or for each of several.

    Rows with equal scores are retrieved together, so their order never matters.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        1, 0, or NaN for a row to leave out of that label's score.
    scores : array-like of the same shape
        Higher means more likely positive.
    definition : {"step", "11-point", "envelope"}
        "step" sums precision times the gain in recall, as scikit-learn does. "11-point" is the
        mean of the best precision at a recall of at least 0, 0.1, ..., 1 (VOC 2007 to 2009).
        "envelope" is the area under that best precision (VOC from 2010).
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float, or ndarray of shape (k,)
        NaN for a label without positives.

    Examples
    --------
    >>> average_precision([1, 0, 0, 1], [4, 3, 2, 1])
    0.75
    """
    require_choice("definition", definition, DEFINITIONS)
    truth = indicator_matrix(y_true)
    scores = np.asarray(scores, dtype=np.float64)
    if scores.shape != truth.shape:
        raise InputError(
            f"scores has shape {scores.shape} and y_true {truth.shape}. Give one score per label."
        )
    weight = check_sample_weight(sample_weight, len(truth))
    if truth.ndim == 1:
        return _one_label(truth, scores, weight, definition)
    columns = zip(truth.T, scores.T, strict=True)
    return np.array([_one_label(*column, weight, definition) for column in columns])


def mean_average_precision(
    y_true: Any, scores: Any, *, definition: str = "step", sample_weight: Any = None
) -> float:
    """Return the mean `average_precision` of the labels that have positives; NaN if none has.

    The parameters are those of `average_precision`.
    """
    each = np.atleast_1d(
        average_precision(y_true, scores, definition=definition, sample_weight=sample_weight)
    )
    return np.nan if np.isnan(each).all() else float(np.nanmean(each))


def mean_ap_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return an estimator's mean "step" average precision, for scikit-learn's ``scoring=``.

    Parameters
    ----------
    estimator : fitted classifier
        Has ``decision_function`` and ``classes_``.
    X : what the estimator takes, with n rows
    y : array-like of shape (n,) or (n, k)
        One label per row, or a matrix of 0, 1 and NaN. A DataFrame's columns are matched to
        ``classes_`` by name if the estimator was fitted with names.
    sample_weight : array-like of shape (n,), optional
    """
    scores = np.asarray(estimator.decision_function(X))
    classes = np.asarray(estimator.classes_)
    truth = label_array(y)
    if truth.ndim == 1 or truth.shape[1] == 1 < len(classes):
        truth = truth.reshape(-1, 1) == classes
        if not truth.any():
            raise InputError("No label in y is among the estimator's classes_. Check their type.")
        if scores.ndim == 1:
            truth = truth[:, 1]
    elif isinstance(y, pd.DataFrame) and classes.tolist() != list(range(len(classes))):
        lacking = [name for name in classes.tolist() if name not in y.columns]
        if lacking:
            raise InputError(f"y lacks the labels {lacking}. Add them, as NaN where unknown.")
        truth = label_array(y[classes.tolist()])
    return mean_average_precision(truth, scores, sample_weight=sample_weight)


def _one_label(truth: np.ndarray, scores: np.ndarray, weight: np.ndarray, definition: str) -> float:
    rows = np.flatnonzero(~np.isnan(truth) & (weight > 0))
    if not truth[rows].any():
        return np.nan
    rows = rows[np.argsort(-scores[rows])]
    ranked, weight = scores[rows], weight[rows]
    if np.isnan(ranked[-1]):
        raise InputError("scores is NaN at row {row}. Labelled rows need a score.", row=rows[-1])

    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    hits = np.cumsum(weight * truth[rows])[last_of_tie]
    precision = hits / np.cumsum(weight)[last_of_tie]
    if definition != "step":
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    if definition == "11-point":
        needed = np.arange(11) / 10 * hits[-1] * (1 - _RECALL_SLACK)
        return float(precision[np.searchsorted(hits, needed)].mean())
    return float((np.diff(hits, prepend=0) * precision).sum() / hits[-1])
