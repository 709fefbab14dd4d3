"""The way to call a learner's contract. Any other scikit-learn classifier is adapted here."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from taxokern.selection._labels import background_of
from taxokern.selection._learner import Assessment, Summary
from taxokern.selection.tasks._multiclass import MULTICLASS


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
        MULTICLASS,
        learner.classes_,
        has_scores=has_probabilities or hasattr(learner, "decision_function"),
        has_probabilities=has_probabilities,
        background=background_of(learner),
    )
