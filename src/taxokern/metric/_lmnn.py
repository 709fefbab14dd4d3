"""Large-margin nearest neighbours (Weinberger and Saul, 2009), with one metric or one a class."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from taxokern._threads import serial_blas
from taxokern.metric._inputs import centre_and_unit, encode_classes, unitless
from taxokern.metric._loss import MarginLoss
from taxokern.metric._neighbours import nearest
from taxokern.metric._solver import Penalty, euclidean_start, solve, warn_unless_converged
from taxokern.metric._triplets import Triplets, nearest_targets, rows_by_class
from taxokern.metric._votes import majority

_ROUNDS = 3  # of finding impostors: under the Euclidean metric, then under the one learned so far


class _BaseLMNN(BaseEstimator):
    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        n_components: int | None = None,
        regularization: float = 0.5,
        n_impostors: int = 24,
        ridge: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = 1000,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.regularization = regularization
        self.n_impostors = n_impostors
        self.ridge = ridge
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _learn(self, X: np.ndarray, codes: np.ndarray, metric_of: np.ndarray) -> np.ndarray:
        """Components (n_metrics, n_components, d), in the units of X."""
        self._check_parameters(X.shape[1])
        centre, unit = centre_and_unit(X)
        X = unitless(X, centre, unit)
        n_nearest = min(-(-self.n_impostors // 4), len(X) - 1)
        # The solver's means weigh a pair once for each impostor; the paper's sums weigh it once.
        pull = self.regularization / (1 - self.regularization) / self.n_impostors
        factors = np.tile(euclidean_start(X, self.n_components), (metric_of.max() + 1, 1, 1))
        targets = nearest_targets(X, codes, self.n_neighbors, self.n_jobs)
        distant = _distant_rivals(codes, self.n_impostors - n_nearest)
        triplets = Triplets(np.arange(len(X)), targets, distant)

        self.n_iter_, converged = 0, True
        for _ in range(_ROUNDS):
            rivals = nearest_by_own_metric(
                X, X, factors, metric_of, n_nearest, (codes, codes), self.n_jobs
            )
            triplets = replace(triplets, impostors=_joined(triplets.impostors, rivals))
            with serial_blas():
                solution = solve(
                    MarginLoss(X, triplets, pull, metric_of),
                    Penalty(ridge=self.ridge),
                    factors,
                    tol=self.tol,
                    max_iter=self.max_iter,
                )
            factors, converged = solution.metrics, solution.converged
            self.n_iter_ += solution.n_iter
        warn_unless_converged(converged, self.max_iter)
        return factors.transpose(0, 2, 1) / unit

    def _check_parameters(self, n_features: int) -> None:
        for name in "n_neighbors", "n_impostors", "max_iter":
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in "ridge", "tol":
            check_scalar(getattr(self, name), name, Real, min_val=0)
        inside = {"min_val": 0, "max_val": 1, "include_boundaries": "left"}
        check_scalar(self.regularization, "regularization", Real, **inside)
        if self.n_components is not None:
            check_scalar(self.n_components, "n_components", Integral, min_val=1, max_val=n_features)


class LMNN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _BaseLMNN):
    """A linear map under which each row's nearest neighbours tend to share its class.

    Parameters
    ----------
    n_neighbors : int, default=3
        The targets of a row: its nearest rows of the same class. A small class has fewer.
    n_components : int or None
        The columns of the output. None keeps them all.
    regularization : float, default=0.5
        The weight of pulling targets in; pushing impostors out has one minus that.
    n_impostors : int, default=24
        About how many rivals of each row are pushed out: a quarter are its nearest, the rest
        come from anywhere. Bounding them keeps memory linear.
    ridge : float, default=0
        Shrinks the metric toward a multiple of the Euclidean one. Try 0.02 if columns share a unit.
    tol : float, default=1e-3
        The relative fall in the objective, over five iterations, at which to stop.
    max_iter : int, default=1000
        The most iterations for one set of impostors.
    n_jobs : int, default=-1
        Threads for neighbour searches; -1 is every core.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LMNN(n_components=2).fit(X, y).transform(X).shape
    (150, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map from rows (n, n_features) and one label a row."""
        X = validate_data(self, X, dtype=np.float64)
        _, codes = encode_classes(X, y)
        (self.components_,) = self._learn(X, codes, np.zeros_like(codes))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Rows whose Euclidean distances are the learned ones, (n, n_components)."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.components_.T

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """The M of the squared distance ``(x - z)' M (x - z)``."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class MultiMetricLMNN(ClassifierMixin, _BaseLMNN):
    """A k-NN classifier that measures the distance to a row in the metric of that row's class.

    The metrics are learned jointly, so their distances are comparable. A tied vote goes to the
    nearest neighbour. The parameters are those of `LMNN`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    components_ : ndarray of shape (n_classes, n_components, n_features)
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> MultiMetricLMNN().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metrics from rows (n, n_features) and one label a row."""
        X = validate_data(self, X, dtype=np.float64, copy=True)
        self.classes_, self.codes_ = encode_classes(X, y)
        self.components_ = self._learn(X, self.codes_, self.codes_)
        self.X_ = X
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The commonest class among each row's `n_neighbors` nearest training rows."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        k, factors = min(self.n_neighbors, len(self.X_)), self.components_.transpose(0, 2, 1)
        found = nearest_by_own_metric(X, self.X_, factors, self.codes_, k, None, self.n_jobs)
        return self.classes_[majority(self.codes_[found], len(self.classes_))]


def nearest_by_own_metric(
    queries: np.ndarray,
    references: np.ndarray,
    factors: np.ndarray,
    metric_of: np.ndarray,
    k: int,
    labels: tuple[np.ndarray, np.ndarray] | None,
    n_jobs: int | None,
) -> np.ndarray:
    """As `nearest`, with each reference measured under ``factors[metric_of]``."""
    found, distances = np.empty((len(queries), 0), int), np.empty((len(queries), 0))
    for factor, rows in zip(factors, rows_by_class(metric_of), strict=True):
        apart = None if labels is None else (labels[0], labels[1][rows])
        near, how_near = nearest(
            queries @ factor, references[rows] @ factor, k, labels=apart, n_jobs=n_jobs
        )
        found = np.hstack([found, np.where(near >= 0, rows[near], -1)])
        distances = np.hstack([distances, how_near])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        found, distances = (np.take_along_axis(both, order, 1) for both in (found, distances))
    return found


def _distant_rivals(codes: np.ndarray, count: int) -> np.ndarray:
    """Rivals from anywhere, to stand for the impostors beyond the nearest.

    Where classes overlap, the nearest rivals are nearer than the targets under any metric, and
    alone they would shrink the metric to nothing. Where classes lie apart, these cost nothing.
    """
    drawn = np.random.RandomState(0).randint(len(codes), size=(len(codes), count))
    return np.where(codes[drawn] != codes[:, None], drawn, -1)


def _joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each row's impostors from both lists, once. Keeping old ones stops the rounds cycling."""
    both = np.sort(np.hstack([old, new]), axis=1)
    both[:, 1:][both[:, 1:] == both[:, :-1]] = -1
    both = np.sort(both, axis=1)
    return both[:, (both >= 0).any(axis=0)]
