"""The user's own estimators, as methods."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from taxokern.evaluation._comparing._outputs import Outputs, by_class
from taxokern.evaluation._comparing._splits import Split, as_y
from taxokern.exceptions import InputError
from taxokern.metric import FeatureSelector
from taxokern.selection._internal import Targets
from taxokern.views import Views


@dataclass
class GivenTrial:
    """Fits the user's estimators to one split."""

    X: Views
    split: Split
    missing: str

    def fit_and_predict(self, estimator: Any) -> Outputs:
        """Fit a clone of the user's estimator, to the features and the covariates."""
        model, targets, X = clone(estimator), self.split.targets, self.X
        on_views = _takes_views(model)
        train, test = (X[self.split.train], X[self.split.test]) if on_views else self._tables
        wants_groups = has_fit_parameter(model, "groups") or "Group" in str(getattr(model, "cv", 0))
        model.fit(train, as_y(targets), **{"groups": self.split.groups} if wants_groups else {})
        if targets.outcomes is None:
            return _of_classifier(model, test, targets)
        predicted = np.asarray(model.predict(test), np.float64).reshape(len(self.split.test), -1)
        if targets.task.name == "regression":
            return Outputs(predicted)
        return Outputs(
            predicted, survival=lambda times: _curves(model, train, test, targets, times)
        )

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        train, test = self.X[self.split.train].to_table(), self.X[self.split.test].to_table()
        if self.missing != "impute":
            return train, test
        imputer = SimpleImputer(keep_empty_features=True).fit(train)
        return imputer.transform(train), imputer.transform(test)


def named_estimators(estimators: Any, targets: Targets, taken: list[str]) -> dict[str, Any]:
    """Check the user's estimators. Those in a list are named after their classes."""
    if estimators is None or isinstance(estimators, Mapping):
        pairs = [(str(name), model) for name, model in (estimators or {}).items()]
    else:
        models = estimators if isinstance(estimators, list | tuple) else [estimators]
        pairs = [(type(model).__name__, model) for model in models]
    names = [*taken, *(name for name, _ in pairs)]
    for name, model in pairs:
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
            fault = f"must be a scikit-learn estimator, such as SVC(); got {model!r}"
        elif names.count(name) > 1:
            fault = 'has the name of another method. Give it its own, as in {"mine": estimator}'
        elif targets.outcomes is not None and is_classifier(model):
            fault = f"is a classifier, but the task is {targets.task.name}"
        elif targets.task.name == "survival" and _is_plain_regressor(model):
            fault = "knows nothing of censoring. Give a survival model, such as scikit-survival's"
        else:
            continue
        raise InputError(f"The estimator {name!r} {fault}.", option="estimators")
    return dict(pairs)


def _is_plain_regressor(model: Any) -> bool:
    """Whether it is scikit-learn's own: scikit-survival tags some models as regressors too."""
    last = model[-1] if isinstance(model, Pipeline) else model
    is_theirs = type(last).__module__.startswith("sklearn.") and not hasattr(last, "estimator")
    return is_theirs and is_regressor(last)


def _takes_views(model: Any) -> bool:
    """Whether the step that first sees the data is one of ours, and needs no table to cut up."""
    if isinstance(model, Pipeline):
        return _takes_views(model[0])
    if hasattr(model, "_assess") or isinstance(model, FeatureSelector):
        return getattr(model, "views", None) is None
    return hasattr(model, "estimator") and hasattr(model, "cv") and _takes_views(model.estimator)


def _of_classifier(model: Any, X: Any, targets: Targets) -> Outputs:
    predicted = np.asarray(model.predict(X))
    if targets.codes is None:
        chosen = predicted.reshape(len(predicted), -1) == 1
    elif not (chosen := predicted.reshape(-1, 1) == targets.classes).any(axis=1).all():
        message = f"{type(model).__name__} predicts values that are not classes. Give a classifier."
        raise InputError(message, option="estimators")
    if hasattr(model, "predict_proba"):
        scores, lowest = model.predict_proba(X), 0.0
        if isinstance(scores, list):  # one array a label, in which a class may be lacking
            scores = np.column_stack([p @ c for p, c in zip(scores, model.classes_, strict=True)])
    elif hasattr(model, "decision_function"):
        scores, lowest = model.decision_function(X), -np.inf
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    else:
        return Outputs(chosen.astype(np.float64), chosen)
    return Outputs(by_class(scores, model.classes_, targets, lowest), chosen)


def _curves(model: Any, train: Any, test: Any, targets: Targets, times: np.ndarray) -> np.ndarray:
    """Return a survival model's own curves, or else those of a Cox model on its risks."""
    if hasattr(model, "_assess"):
        return model.predict_survival_function(test, times).to_numpy()
    if hasattr(model, "predict_survival_function"):  # scikit-survival's step functions
        steps = model.predict_survival_function(test)
        return np.array([np.r_[1, f.y][np.searchsorted(f.x, times, "right")] for f in steps])
    curves: Any = Outputs.of_risks(targets, model.predict(train), model.predict(test)).survival
    return curves(times)
