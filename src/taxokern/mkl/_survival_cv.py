"""lp-norm MKL for survival times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from taxokern.mkl._outcome_cv import BaseOutcomeMKL
from taxokern.selection import _internal as selection


@dataclass(eq=False, repr=False, kw_only=True)
class MKLSurvivalCV(BaseOutcomeMKL):
    """Cox's proportional hazards on a learned sum of kernels, with survival curves.

    Ties follow Efron's rule. p and C are chosen by the held-out partial likelihood. With one linear
    kernel and ``normalize=False`` it is Cox's model with a ridge penalty of ``alpha=1 / C``.

    Parameters
    ----------
    ps : sequence of float, default=(1, 1.125, 4/3, 2, inf)
    Cs : sequence of float, default=five values from 0.032 to 3.2
    cv, full_grid, tol, metric, adjust, random_state
        As in `MKLRegressorCV`.
    views, kernel, scale, width, normalize, missing, max_iter, max_memory, landmarks, n_jobs
        As in `MKLClassifier`.

    Attributes
    ----------
    cv_scores_ : ndarray of shape (1, n_ps, n_Cs)
        The fraction of a blind guess's loss that the held-out risks remove.
    covariate_coef_ : DataFrame of shape (1, n_covariates)
        The log hazard ratio per unit of each column in `adjust`.

    The other attributes of `MKLRegressorCV` are there too, for the one target "risk".

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    >>> time = rng.exponential(np.exp(-2 * X["b"]))
    >>> y = pd.DataFrame({"time": time.clip(max=5), "event": time < 5})
    >>> model = MKLSurvivalCV().fit(X, y)
    >>> model.feature_importances()["feature"][0]
    'b'
    >>> model.predict_survival_function(X[:2], times=[1, 2, 4]).shape
    (2, 3)
    """

    Cs: Sequence[float] = (10**-1.5, 0.1, 10**-0.5, 1.0, 10**0.5)

    _task: ClassVar[selection.OutcomeTask] = selection.SURVIVAL

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit to a DataFrame `y` with `time` and `event`, or to scikit-survival's array.

        An event is 1 if it happened at that time, and 0 if follow-up ended without it. `groups` and
        `unlabelled` are as in `MKLClassifierCV.fit`.
        """
        return self._fit(X, y, sample_weight, groups, unlabelled)

    def predict(self, X: Any) -> np.ndarray:
        """Return (n,) risks: log hazard ratios against the mean training row. Higher is sooner."""
        return self._assess(X).scores[:, 0]

    def predict_survival_function(self, X: Any, times: Any = None) -> pd.DataFrame:
        """Return each row's chance of no event up to each of `times`, which name the columns.

        The default is the times of the training rows' events. Beyond their follow-up the chance is
        NaN. The curves are calibrated on held-out rows.
        """
        risks, hazard = self.predict(X), self._forecaster
        assert isinstance(hazard, selection.BaselineHazard)
        times = hazard.times if times is None else np.atleast_1d(times)
        return pd.DataFrame(hazard.survival(risks, times), columns=pd.Index(times, name="time"))

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's C: the fraction of comparable pairs that the risks order rightly."""
        targets = selection.encode_targets(y, self._task)
        return self._task.score(targets, self._assess(X).scores)[0]

    def explain(self, X: Any, *, by: str = "view") -> pd.DataFrame:
        """Return what each view or feature adds to the risk, as `MKLClassifierCV.explain`."""
        scored = self._scored(X)
        return self._explain(X, scored, np.ones(scored.outputs.shape), by)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
