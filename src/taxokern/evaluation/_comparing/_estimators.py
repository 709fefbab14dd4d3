"""The methods that fit an MKL estimator, above all the model that `fit` makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from taxokern._progress import track
from taxokern.evaluation._comparing._outputs import Outputs, by_class
from taxokern.evaluation._comparing._splits import Split, as_y
from taxokern.mkl._internal import MKL_BY_TASK
from taxokern.model._internal import with_learned
from taxokern.selection._internal import assess, summary_of
from taxokern.views import Views


@dataclass
class EstimatorTrial:
    """Fits the task's MKL estimator, with these `parameters`, to one split."""

    X: Views
    covariates: Views | None
    split: Split
    parameters: dict[str, Any]
    taxonomy: Any = None

    def as_fit(self) -> Outputs:
        more = {}
        if self.taxonomy is not None:
            X, y = self.X[self.split.train], as_y(self.split.targets)
            more["taxonomy"] = with_learned(self.taxonomy, X, y, [])
        return self._of_mkl(self._fitted(self.X, **more), self.X)

    def fixed_p(self, p: float) -> Outputs:
        return self._of_mkl(self._fitted(self.X, ps=[p], metric="none"), self.X)

    def single_view(self) -> Outputs:
        """The view with the best cross-validated score on the training rows."""
        names = track(self.X.view_names, "Trying views", len(self.X.view_names))
        views = (self.X.select([name]) for name in names)
        same_folds = {"cv": self.split.folds} if self.split.folds else {}
        fits = ((self._fitted(X, ps=[np.inf], metric="none", **same_folds), X) for X in views)
        return self._of_mkl(*max(fits, key=lambda fit: _merit(fit[0].cv_scores_)))

    def _whole(self, X: Views) -> Views:
        return X if self.covariates is None else Views.join([X, self.covariates])

    def _fitted(self, X: Views, **changes: Any) -> Any:
        split, parameters = self.split, self.parameters | changes
        for name in "kernel", "scale", "metric":
            if isinstance(by_view := parameters[name], Mapping):  # all are checked on the whole X
                lost = {*self.X.names, *self.X.view_names} - {*X.names, *X.view_names}
                parameters[name] = {view: own for view, own in by_view.items() if view not in lost}
        if self.covariates is not None:
            parameters["adjust"] = self.covariates.view_names
        model = MKL_BY_TASK[split.targets.task.name](**parameters)
        return model._fit_to_predict(self._whole(X)[split.train], as_y(split.targets), split.groups)

    def _of_mkl(self, model: Any, X: Views) -> Outputs:
        test, targets = self._whole(X)[self.split.test], self.split.targets
        if targets.outcomes is None:
            return Outputs(by_class(model.predict_proba(test), model.classes_, targets, 0))
        scores = assess(model, test).scores.astype(np.float64)
        if targets.task.name == "regression":
            return Outputs(scores)
        hazard: Any = summary_of(model).forecaster
        return Outputs(scores, survival=lambda times: hazard.survival(scores[:, 0], times))


def _merit(cv_scores: np.ndarray) -> float:
    best = np.nan_to_num(cv_scores, nan=-np.inf, neginf=-np.inf).max(axis=(1, 2))
    return float(best[np.isfinite(best)].mean()) if np.isfinite(best).any() else -np.inf
