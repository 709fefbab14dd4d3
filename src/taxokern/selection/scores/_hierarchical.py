"""Scores of answers and of probabilities in a taxonomy, where a label may be any node."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length

from taxokern._messages import check_number, listed, require_choice
from taxokern.exceptions import InputError
from taxokern.selection._decisions import Decider
from taxokern.selection._labels import background_of
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, path_similarity

# Round numbers, as a user would give them to `min_confidence`.
_THRESHOLDS = np.r_[np.arange(90) / 100, np.arange(900, 1001) / 1000]


def hierarchical_precision(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the fraction of the nodes on the predicted paths that are on the true paths too.

    Nodes are those of the compact form, without the root, and are summed over all rows before
    dividing (Kiritchenko and others, 2006). With no node to count, the score is 0.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
        Leaves or inner nodes, in any spelling that `Taxonomy.find` takes.
    taxonomy : Taxonomy

    Examples
    --------
    >>> taxonomy = Taxonomy.from_paths(["pet > cat", "pet > dog", "car"])
    >>> hierarchical_precision(["cat", "cat"], ["dog", "cat"], taxonomy=taxonomy)
    0.75
    """
    _, predicted, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return shared / max(predicted, 1)


def hierarchical_recall(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the fraction of the nodes on the true paths that are on the predicted paths too.

    The parameters and the counting are those of `hierarchical_precision`.
    """
    true, _, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return shared / max(true, 1)


def hierarchical_f1(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the harmonic mean of `hierarchical_precision` and `hierarchical_recall`."""
    true, predicted, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return 2 * shared / max(true + predicted, 1)


def semantic_similarity(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the mean `Taxonomy.similarity`. See `hierarchical_precision` for the parameters."""
    return float(path_similarity(*_pairs(y_true, y_pred, taxonomy)).mean())


def mistake_height(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the mean height, over the mistakes, of the lowest node above label and answer.

    A node's height is the most steps from it down to a leaf, in the compact form. An answer above
    or below its label is no mistake, and without mistakes the score is 0. Lower is better. The
    parameters are those of `hierarchical_precision`.
    """
    pairs = _pairs(y_true, y_pred, taxonomy)
    heights = np.zeros(len(pairs.parents), int)
    for node in range(len(heights) - 1, 0, -1):
        heights[pairs.parents[node]] = max(heights[pairs.parents[node]], heights[node] + 1)
    forks = pairs.forks()
    forks = forks[(forks != pairs.true) & (forks != pairs.predicted)]
    return float(heights[forks].mean()) if len(forks) else 0.0


def _compact_form(taxonomy: Taxonomy) -> Taxonomy:
    if not isinstance(taxonomy, Taxonomy):
        raise TypeError(
            f"taxonomy must be a Taxonomy, not {type(taxonomy).__name__}. "
            "Make one with Taxonomy.read, or take a fitted model's taxonomy_."
        )
    return taxonomy.compact()


def _as_labels(name: str, labels: Any) -> list[Any]:
    """Return `labels` as a list, since an array would take nodes that are tuples for rows."""
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1 or not len(labels):
        raise InputError(f"{name} must hold one label per row, and at least one row.")
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


class _Pairs(NamedTuple):
    """A compact tree, and each row's two nodes in it."""

    parents: np.ndarray
    true: np.ndarray
    predicted: np.ndarray

    def forks(self) -> np.ndarray:
        """Return the lowest node at or above both, which in depth-first order is the last."""
        above = lineage(self.parents)
        common = above[self.true].multiply(above[self.predicted])
        return np.maximum.reduceat(common.indices, common.indptr[:-1])

    def path_lengths(self) -> list[int]:
        """Count the steps on all true paths, on all predicted paths, and on both."""
        depth = depths(self.parents)
        return [int(depth[nodes].sum()) for nodes in (self.true, self.predicted, self.forks())]


def _pairs(y_true: Any, y_pred: Any, taxonomy: Taxonomy) -> _Pairs:
    tree = _compact_form(taxonomy)
    true, predicted = _as_labels("y_true", y_true), _as_labels("y_pred", y_pred)
    if len(true) != len(predicted):
        raise InputError(f"y_true has {len(true)} rows, but y_pred has {len(predicted)}.")
    return _Pairs(tree.parents, tree.index(true), tree.index(predicted))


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
    tree = _compact_form(taxonomy)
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
    true = _as_labels("y_true", y_true)
    labels = sorted(set(true)) if labels is None else _as_labels("labels", labels)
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
            "The probabilities in row {row} are negative or do not add up to 1. "
            "Use predict_proba of a model with one label per row.",
            row=proper.argmin(),
        )
    return true, probabilities, labels


_OF_ANSWERS = {
    "precision": hierarchical_precision,
    "recall": hierarchical_recall,
    "f1": hierarchical_f1,
    "similarity": semantic_similarity,
    "neg_mistake_height": mistake_height,
}
_NAMES = [*_OF_ANSWERS, "depth_at_accuracy", "neg_calibration_error"]


def hierarchical_scorer(
    name: str = "f1", *, taxonomy: Taxonomy | None = None, **options: Any
) -> Callable[[Any, Any, Any], float]:
    """Return a scorer for scikit-learn's ``scoring=``. Higher is better.

    Background rows are left out.

    Parameters
    ----------
    name : str, default="f1"
        "precision", "recall", "f1", "similarity" or "neg_mistake_height", which score
        ``predict``; "depth_at_accuracy" or "neg_calibration_error", which score ``predict_proba``.
    taxonomy : Taxonomy, optional
        By default the fitted estimator's ``taxonomy_``. Give one to compare estimators whose
        taxonomies differ, or if a fold's training rows may lack a class.
    **options
        Go to the score, such as ``accuracy=0.9``.
    """
    require_choice("name", name, _NAMES)
    return partial(_score, name, taxonomy, options)


def _score(
    name: str, taxonomy: Taxonomy | None, options: dict[str, Any], estimator: Any, X: Any, y: Any
) -> float:
    final, labels = _final_step(estimator), _as_labels("y", y)
    background = background_of(getattr(final, "learner_", final))
    rows = np.flatnonzero([label not in background for label in labels])
    output = estimator.predict(X) if name in _OF_ANSWERS else estimator.predict_proba(X)
    check_consistent_length(labels, output)
    scored = [labels[row] for row in rows], np.asarray(output)[rows]
    if name == "neg_calibration_error":
        return -calibration_error(*scored, labels=estimator.classes_, **options)
    if (taxonomy := taxonomy or getattr(final, "taxonomy_", None)) is None:
        raise InputError(
            f"{type(final).__name__} has no taxonomy_. Give hierarchical_scorer a taxonomy=."
        )
    if name == "depth_at_accuracy":
        return depth_at_accuracy(*scored, taxonomy=taxonomy, labels=estimator.classes_, **options)
    score = _OF_ANSWERS[name](*scored, taxonomy=taxonomy, **options)
    return -score if name.startswith("neg_") else score


def _final_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _final_step(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _final_step(estimator.best_estimator_)
    return estimator
