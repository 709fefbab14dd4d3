"""What every learner offers to the code that predicts with it, scores it and reports on it.

A learner has two private methods: ``_assess(X) -> Assessment`` and ``_summarize() -> Summary``.
Callers use `assess` and `summary_of`, which also adapt any scikit-learn classifier.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern.selection._concepts import ConceptDecider
from taxokern.selection._decider import Decider, Policy
from taxokern.taxonomy import Taxonomy


class Assessment(NamedTuple):
    """A learner's output for n rows, with NaN for what it cannot tell.

    `scores` and `probabilities` have a column for each of `Summary.outputs`.
    """

    scores: np.ndarray
    probabilities: np.ndarray
    novelty_scores: np.ndarray  # (n,), larger for a row that is less like any class

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Assessment":
        """Wrap the result of a `decision_function`, which for two classes is one column."""
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return cls(scores, np.full(scores.shape, np.nan), np.full(len(scores), np.nan))


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fitted learner is, and what it has learned.

    Attributes
    ----------
    method : str
        Its name in a sentence, such as "a tree of metrics".
    classes : ndarray of shape (n_classes,)
    has_scores, has_probabilities : bool
        Without scores, an assessment has 1 for the predicted class and 0 for the others.
    decider : Decider, ConceptDecider or None
        Turns probabilities into answers.
    taxonomy : Taxonomy or None
        The compact tree on the classes.
    background : list
        The labels that were negatives for every class.
    view_weights : DataFrame of shape (n_nodes, n_views), or None
        The relative weights of the views for each class or inner node. Rows sum to 1.
    view_importances : DataFrame or None
        Like `view_weights`: the rise in held-out loss without each view.
    view_families : dict of str to str
        The family of each view, where it is known.
    feature_weights : DataFrame of shape (n_inner_nodes, n_features), or None
        The fraction of a node's distances that each feature makes, if nodes have metrics.
    node_accuracy : callable or None
        As `TreeOfMetrics.node_accuracy`, if each node has a classifier of its own.
    """

    method: str
    classes: np.ndarray
    multilabel: bool = False
    has_scores: bool = True
    has_probabilities: bool = False
    decider: Decider | ConceptDecider | None = None
    taxonomy: Taxonomy | None = None
    background: list[Any] = field(default_factory=list)
    view_weights: pd.DataFrame | None = None
    view_importances: pd.DataFrame | None = None
    view_families: dict[str, str] = field(default_factory=dict)
    feature_weights: pd.DataFrame | None = None
    node_accuracy: Callable[[Any, Any], pd.DataFrame] | None = None

    @property
    def decides(self) -> bool:
        """Whether the learner has `decide`."""
        return self.has_probabilities and self.decider is not None

    @property
    def options(self) -> tuple[str, ...]:
        """The options of `decide` that apply to this learner."""
        if not self.decides:
            return ()
        if self.multilabel:
            return "min_confidence", "target_accuracy"
        return tuple(option.name for option in fields(Policy))

    @property
    def outputs(self) -> list[Any]:
        """The classes and, if a multi-label learner scores them, the other inner nodes."""
        return self.decider.names if isinstance(self.decider, ConceptDecider) else [*self.classes]


def assess(learner: Any, X: Any) -> Assessment:
    """Return the scores, probabilities and novelty scores that a fitted learner gives `X`."""
    if hasattr(learner, "_assess"):
        return learner._assess(X)
    probabilities = learner.predict_proba(X) if hasattr(learner, "predict_proba") else None
    if hasattr(learner, "decision_function"):
        scores = learner.decision_function(X)
    elif (scores := probabilities) is None:
        scores = learner.predict(X)[:, None] == learner.classes_
    result = Assessment.of_scores(scores)
    return result if probabilities is None else result._replace(probabilities=probabilities)


def summary_of(learner: Any) -> Summary:
    """Return the summary of a fitted learner or `Model`. It is built anew on each call."""
    check_is_fitted(learner)
    if hasattr(learner, "_summarize"):
        return learner._summarize()
    has_probabilities = hasattr(learner, "predict_proba")
    return Summary(
        type(learner).__name__,
        learner.classes_,
        has_scores=has_probabilities or hasattr(learner, "decision_function"),
        has_probabilities=has_probabilities,
    )
