"""Scores of probabilities: accuracy against depth in a taxonomy, and calibration."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import check_number, listed
from taxokern.exceptions import InputError
from taxokern.selection.decisions._multiclass import Decider
from taxokern.selection.scores._hierarchical import as_labels, compact_form
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage

# Round numbers, as a user would give them to `min_confidence`.
_THRESHOLDS = np.r_[np.arange(90) / 100, np.arange(900, 1001) / 1000]


def accuracy_depth_curve(
    y_true: Any, probabilities: Any, *, taxonomy: Taxonomy, labels: Any = None
) -> pd.DataFrame:
    """Return the accuracy and depth of ``decide(min_confidence=...)``, at thresholds from 0 to 1.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        Leaves or inner nodes.
    probabilities : array-like of shape (n, n_classes)
        From ``predict_proba``. For two classes, (n,) is the second one's.
    taxonomy : Taxonomy
    labels : array-like of shape (n_classes,), optional
        The class of each column: the model's ``classes_``. By default the sorted `y_true`.

    Returns
    -------
    DataFrame
        One row per `threshold`. `accuracy` is the fraction of answers at or above their label,
        `depth` their mean steps from the root in the compact form, and `leaf_share` the fraction
        that name a class. No row is flagged as unknown.
    """
    tree = compact_form(taxonomy)
    true, probabilities, labels = _checked(y_true, probabilities, labels)
    truth, class_nodes = tree.index(true), tree.index(labels)
    fallbacks = Decider.of(tree, class_nodes, truth).fallbacks(probabilities)
    above_truth, depth = lineage(tree.parents)[truth], depths(tree.parents)
    is_class, rows = np.isin(np.arange(len(depth)), class_nodes), np.arange(len(truth))
    points = [
        (threshold, above_truth[rows, nodes].mean(), depth[nodes].mean(), is_class[nodes].mean())
        for threshold, nodes in zip(_THRESHOLDS, map(fallbacks.reaching, _THRESHOLDS), strict=True)
    ]
    return pd.DataFrame(points, columns=["threshold", "accuracy", "depth", "leaf_share"])


def depth_at_accuracy(
    y_true: Any,
    probabilities: Any,
    *,
    taxonomy: Taxonomy,
    labels: Any = None,
    accuracy: float = 0.95,
) -> float:
    """Return the greatest depth on `accuracy_depth_curve` with this `accuracy`, or else 0."""
    check_number(accuracy, "accuracy", Real, min_val=0, max_val=1)
    curve = accuracy_depth_curve(y_true, probabilities, taxonomy=taxonomy, labels=labels)
    return float(max(curve["depth"][curve["accuracy"] >= accuracy], default=0))


def calibration_error(
    y_true: Any, probabilities: Any, *, labels: Any = None, n_bins: int = 15
) -> float:
    """Return the expected calibration error of the most probable class. Lower is better.

    Rows fall into `n_bins` equally wide bins by their top probability. The error is the gap
    between a bin's mean probability and its accuracy, averaged over rows. The other parameters
    are those of `accuracy_depth_curve`. A row whose label is not in `labels` counts as wrong.

    Examples
    --------
    >>> calibration_error(["a", "b"], [[0.75, 0.25], [0.75, 0.25]])
    0.25
    """
    check_number(n_bins, "n_bins", Integral, min_val=1)
    true, probabilities, labels = _checked(y_true, probabilities, labels)
    column_of = {label: column for column, label in enumerate(labels)}
    columns = np.array([column_of.get(label, -1) for label in true])
    if (columns < 0).all():
        raise InputError(f"No label in y_true is among {listed(labels)}. Check their type.")
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == columns
    bins = np.digitize(confidence, np.arange(1, n_bins) / n_bins, right=True)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(true))


def _checked(y_true: Any, probabilities: Any, labels: Any) -> tuple[list, np.ndarray, list]:
    true = as_labels("y_true", y_true)
    labels = sorted(set(true)) if labels is None else as_labels("labels", labels)
    probabilities = np.asarray(probabilities, dtype=np.float64)
    if probabilities.ndim == 1:  # as make_scorer hands over two classes
        probabilities = np.column_stack([1 - probabilities, probabilities])
    if probabilities.shape != (len(true), len(labels)):
        raise InputError(
            f"probabilities has shape {probabilities.shape}, but there are {len(true)} rows and "
            f"{len(labels)} labels. Name its columns with labels=model.classes_."
        )
    # The slack lets probabilities pass that were rounded for a file.
    proper = (probabilities >= 0).all(axis=1) & (np.abs(probabilities.sum(axis=1) - 1) < 0.05)
    if not proper.all():
        raise InputError(
            "Row {row} of probabilities is negative or does not add up to 1. "
            "Use predict_proba of a model with one label per row.",
            row=proper.argmin(),
        )
    return true, probabilities, labels
