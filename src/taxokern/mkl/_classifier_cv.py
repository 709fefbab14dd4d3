"""lp-norm MKL that chooses p and C, and gives probabilities."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from taxokern.mkl import _choice
from taxokern.mkl._base import BaseMKL
from taxokern.mkl._held_out import hold_out
from taxokern.mkl._path import DEFAULT_CS, DEFAULT_PS, warn_unless_converged
from taxokern.selection._calibration import fit_temperature
from taxokern.selection._splits import make_folds
from taxokern.selection._targets import encode_targets


class MKLClassifierCV(BaseMKL):
    """`MKLClassifier` with p and C chosen by cross-validation, and calibrated probabilities.

    With multi-label data each concept gets the p and C of its best average precision. Classes
    that compete for a row share one p and C, those of the least held-out log loss.
    `decision_function` gives calibrated log-odds.

    Parameters
    ----------
    ps : sequence of float, default=(1, 1.125, 4/3, 2, inf)
    Cs : sequence of float, default=five values from 0.1 to 10
    cv : int, splitter or iterable of (train, test), default=3
        A number gives shuffled, stratified folds that keep `groups` whole.
    random_state : int, RandomState or None, default=0
        Seeds those folds.
    views, kernel, scale, width, normalize, missing, class_weight, tol, max_iter, n_jobs
        As in `MKLClassifier`.

    Attributes
    ----------
    p_, C_ : ndarray of shape (k,)
        The choice for each binary problem.
    cv_scores_ : ndarray of shape (k, n_ps, n_Cs)
        Held-out average precision, or negative log loss.
    view_importances_ : ndarray of shape (k, M)
        How much the held-out log loss rises without a view, as a share of the class's entropy.
        About 0 for a view that the class does not rely on; NaN if the class was never tested.

    The attributes of `MKLClassifier` are there too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MKLClassifierCV(views={"sepal": [0, 1], "petal": [2, 3]}).fit(X, y)
    >>> model.view_names_[model.view_importances_[2].argmax()]
    'petal'
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    def __init__(
        self,
        ps: Sequence[float] = DEFAULT_PS,
        *,
        Cs: Sequence[float] = DEFAULT_CS,
        cv: Any = 3,
        views: Any = None,
        kernel: Any = "auto",
        scale: Any = "auto",
        width: Any = None,
        normalize: bool = True,
        missing: str = "error",
        class_weight: Any = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.ps = ps
        self.Cs = Cs
        self.cv = cv
        self.views = views
        self.kernel = kernel
        self.scale = scale
        self.width = width
        self.normalize = normalize
        self.missing = missing
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to one label a row, or to an (n, k) matrix of 0, 1 and NaN (unknown).

        Rows with the same value in `groups`, such as one patient's, are held out together.
        """
        targets = encode_targets(y)
        folds = make_folds(self.cv, targets, groups, self.random_state)
        training = self._begin(X, targets, sample_weight, self.ps, self.Cs)
        held_out = hold_out(training, folds, self.n_jobs)
        warn_unless_converged(held_out.gaps, self.tol)

        ps, Cs = training.solver.ps, np.array(self.Cs, dtype=float, ndmin=1)
        self.cv_scores_ = _choice.grid_scores(held_out)
        cells = _choice.best_cells(self.cv_scores_, ps, Cs)
        self.p_ = np.array([ps[i] for i, _ in cells])
        self.C_ = np.array([Cs[j] for _, j in cells])

        scores = held_out.scores_at(cells)
        slopes, offsets = _choice.sigmoids(held_out, scores)
        by_view = held_out.view_scores_at(cells) * slopes[:, None, None]
        self.view_importances_ = _choice.view_importances(
            held_out, scores * slopes + offsets, by_view
        )
        if targets.codes is not None and len(cells) > 1:
            # One temperature for all classes: a sigmoid each would bury the rare ones.
            slopes[:] = fit_temperature(scores, targets.codes[held_out.rows], held_out.costs[:, 0])[
                0
            ]
            offsets[:] = 0

        self._finish(training, cells)
        self.dual_coef_ *= slopes[:, None]
        self.intercept_ = self.intercept_ * slopes + offsets
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n, n_classes). Rows add up to 1, except for multi-label data."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return expit(scores)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(scores, axis=1)
