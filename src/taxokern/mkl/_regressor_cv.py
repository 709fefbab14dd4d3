"""lp-norm MKL for measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.mkl._outcome_cv import BaseOutcomeMKL
from taxokern.selection import _internal as selection


@dataclass(eq=False, repr=False, kw_only=True)
class MKLRegressorCV(RegressorMixin, BaseOutcomeMKL):
    """Kernel ridge regression on a learned sum of kernels, with prediction intervals.

    Each target gets its own kernel weights, and its own p and C by held-out squared error. With one
    kernel it is `KernelRidge` at ``alpha=1 / C``, with an intercept.

    Parameters
    ----------
    ps : sequence of float, default=(1, 1.125, 4/3, 2, inf)
    Cs : sequence of float, default=five values from 1 to 100
        If an end of the default grid wins, a few values beyond it are tried too.
    cv : int, splitter or iterable of (train, test), default=3
        A number gives shuffled folds that keep `groups` whole.
    tol : float, default=1e-4
        The relative duality gap to reach.
    full_grid, metric, adjust, random_state
        As in `MKLClassifierCV`.
    views, kernel, scale, width, normalize, missing, max_iter, max_memory, landmarks, n_jobs
        As in `MKLClassifier`.

    Attributes
    ----------
    p_, C_ : ndarray of shape (n_targets,)
    cv_scores_ : ndarray of shape (n_targets, n_ps, n_Cs)
        Held-out R².
    view_importances_ : ndarray of shape (n_targets, M)
        How much the held-out R² falls without a view. Nothing is refitted; `view_needs` does that.
    covariate_coef_ : DataFrame of shape (n_targets, n_covariates)
        The change in the prediction per unit of each column in `adjust`.
    dual_coef_, intercept_
        As in `MKLClassifier`, for targets of mean 0 and variance 1.
    view_names_, view_metrics_, kernel_weights_, support_, dual_gap_, n_iter_
        As in `MKLClassifierCV`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> views = {"body": ["bmi", "bp"], "blood": slice("s1", "s6")}
    >>> model = MKLRegressorCV(views=views, adjust=["age", "sex"]).fit(X[:200], y[:200])
    >>> low, high = model.predict_interval(X[200:], coverage=0.9).T
    >>> float(y[200:].between(low, high).mean().round(1))
    0.9
    """

    Cs: Sequence[float] = (1.0, 10**0.5, 10.0, 10**1.5, 100.0)

    _task: ClassVar[selection.OutcomeTask] = selection.REGRESSION

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit to (n,) measurements, or to (n, n_targets) with NaN for an unknown one.

        `groups` and `unlabelled` are as in `MKLClassifierCV.fit`.
        """
        return self._fit(X, y, sample_weight, groups, unlabelled)

    def predict(self, X: Any) -> np.ndarray:
        """Return predictions, (n,) or (n, n_targets) as `y` was."""
        return self._shaped(self._assess(X).scores)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the ends of intervals, (n, 2) or (n, n_targets, 2).

        They are as wide as it took to cover this fraction of the held-out rows, and wider for a row
        that lacks views. The coverage holds on average over rows like the training rows.
        """
        assessment = self._assess(X)
        assert isinstance(self._forecaster, selection.Intervals)
        return self._shaped(
            self._forecaster.interval(assessment.scores, assessment.spread, coverage)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², as the mean over the targets, each on the rows in which it is known."""
        predicted = self._assess(X).scores
        _, truth = self._task.read_truth(y, self._summarize())
        check_consistent_length(truth, predicted)
        weights = selection.check_sample_weight(sample_weight, len(truth))
        scores = [
            r2_score(truth[known, k], predicted[known, k], sample_weight=weights[known])
            for k, known in enumerate(~np.isnan(truth.T))
            if known.any()
        ]
        return float(np.mean(scores))

    def explain(self, X: Any, target: Any = None, *, by: str = "view") -> pd.DataFrame:
        """Return what each view or feature adds to the prediction, as `MKLClassifierCV.explain`.

        `target` is a column of `y`, by default the first.
        """
        scored, names = self._scored(X), self.problem_names_
        if target is not None and target not in names:
            raise InputError(f"{target!r} is not one of the targets, {listed(names)}.")
        picked = np.zeros(scored.outputs.shape)
        picked[:, 0 if target is None else names.index(target)] = 1
        return self._explain(X, scored, picked, by)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, X: Any, y: Any, *args: Any, **options: Any) -> Self:
        self._is_vector = np.asarray(y).ndim == 1
        return super()._fit(X, y, *args, **options)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self._is_vector else values
