"""The hierarchical scores in the form that scikit-learn's ``scoring=`` takes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.selection._labels import background_of
from taxokern.selection.scores import _confidence, _hierarchical
from taxokern.taxonomy import Taxonomy

_OF_ANSWERS = {
    "precision": _hierarchical.hierarchical_precision,
    "recall": _hierarchical.hierarchical_recall,
    "f1": _hierarchical.hierarchical_f1,
    "similarity": _hierarchical.semantic_similarity,
    "neg_mistake_height": _hierarchical.mistake_height,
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
    final, labels = _final_step(estimator), _hierarchical.as_labels("y", y)
    background = background_of(getattr(final, "learner_", final))
    rows = np.flatnonzero([label not in background for label in labels])
    output = estimator.predict(X) if name in _OF_ANSWERS else estimator.predict_proba(X)
    check_consistent_length(labels, output)
    scored = [labels[row] for row in rows], np.asarray(output)[rows]
    if name == "neg_calibration_error":
        return -_confidence.calibration_error(*scored, labels=estimator.classes_, **options)
    taxonomy = taxonomy or _taxonomy_of(final)
    if name == "depth_at_accuracy":
        return _confidence.depth_at_accuracy(
            *scored, taxonomy=taxonomy, labels=estimator.classes_, **options
        )
    score = _OF_ANSWERS[name](*scored, taxonomy=taxonomy, **options)
    return -score if name.startswith("neg_") else score


def _final_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _final_step(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _final_step(estimator.best_estimator_)
    return estimator


def _taxonomy_of(estimator: Any) -> Taxonomy:
    if getattr(estimator, "taxonomy_", None) is None:
        raise InputError(
            f"{type(estimator).__name__} has no taxonomy_. Give hierarchical_scorer a taxonomy=."
        )
    return estimator.taxonomy_
