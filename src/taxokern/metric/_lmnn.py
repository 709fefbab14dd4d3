"""Large-margin nearest neighbours (Weinberger and Saul, 2009): one metric, or one per class."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from taxokern._messages import check_number
from taxokern._threads import serial_blas
from taxokern.metric._inputs import centre_and_scale, encode_classes, rescale
from taxokern.metric._neighbours import majority_vote, nearest
from taxokern.metric.solver._loss import MarginLoss, Triplets, nearest_targets, rows_by_class
from taxokern.metric.solver._solve import Penalty, euclidean_start, solve, warn_unless_converged

_ROUNDS = 3  # of searching for impostors, each under the metric learned so far


@dataclass(eq=False, repr=False)
class _BaseLMNN(BaseEstimator):
    n_neighbors: int = 3
    _: KW_ONLY
    n_components: int | None = None
    regularization: float = 0.5
    n_impostors: int = 24
    ridge: float = 0.0
    tol: float = 1e-3
    max_iter: int = 1000
    n_jobs: int | None = -1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _learn(self, X: np.ndarray, codes: np.ndarray, metric_of: np.ndarray) -> np.ndarray:
        """Return the components, (n_metrics, n_components, n_features), in the units of X."""
        self._check_parameters(X.shape[1])
        centre, scale = centre_and_scale(X)
        X = rescale(X, centre, scale)
        n_nearest = min(-(-self.n_impostors // 4), len(X) - 1)
        # The solver counts a target once per impostor, where the paper counts it once.
        pull = self.regularization / (1 - self.regularization) / self.n_impostors
        factors = np.tile(euclidean_start(X, self.n_components), (metric_of.max() + 1, 1, 1))
        targets = nearest_targets(X, codes, self.n_neighbors, self.n_jobs)
        random = _random_impostors(codes, self.n_impostors - n_nearest)
        triplets = Triplets(np.arange(len(X)), targets, random)

        self.n_iter_, converged = 0, True
        for _ in range(_ROUNDS):
            found = nearest_by_own_metric(
                X, X, factors, metric_of, n_nearest, (codes, codes), self.n_jobs
            )
            triplets = replace(triplets, impostors=_union(triplets.impostors, found))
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
        return factors.transpose(0, 2, 1) / scale

    def _check_parameters(self, n_features: int) -> None:
        for name in "n_neighbors", "n_impostors", "max_iter":
            check_number(getattr(self, name), name, Integral, min_val=1)
        for name in "ridge", "tol":
            check_number(getattr(self, name), name, Real, min_val=0)
        inside = {"min_val": 0, "max_val": 1, "include_boundaries": "left"}
        check_number(self.regularization, "regularization", Real, **inside)
        if self.n_components is not None:
            check_number(self.n_components, "n_components", Integral, min_val=1, max_val=n_features)


class LMNN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _BaseLMNN):
    """Learn a linear map under which a row's nearest neighbours tend to have its class.

    It pulls each row's *targets* (near rows of its class) closer, and pushes its *impostors*
    (near rows of other classes) away.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of targets per row. Rows of a small class have fewer.
    n_components : int or None
        The number of output columns. None is as many as X has.
    regularization : float, default=0.5
        The weight of the pull on targets. The push on impostors has one minus this.
    n_impostors : int, default=24
        The approximate number of impostors per row. A quarter are its nearest rows of other
        classes, and the rest are random. This limit keeps memory linear in the rows.
    ridge : float, default=0
        Shrinks the metric toward a multiple of the Euclidean one. Try 0.02 if columns share a unit.
    tol : float, default=1e-3
        Stop when the objective falls by less than this fraction in five iterations.
    max_iter : int, default=1000
        The maximum number of iterations for one set of impostors.
    n_jobs : int, default=-1
        The number of threads for neighbour searches. -1 uses every core.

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
        """Learn the map from rows (n, n_features) and one label per row."""
        X = validate_data(self, X, dtype=np.float64)
        _, codes = encode_classes(X, y)
        (self.components_,) = self._learn(X, codes, np.zeros_like(codes))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Map X to (n, n_components), where Euclidean distances are the learned distances."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.components_.T

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return the matrix M of the squared distance ``(x - z)' M (x - z)``."""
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
        """Learn the metrics from rows (n, n_features) and one label per row."""
        X = validate_data(self, X, dtype=np.float64, copy=True)
        self.classes_, self.codes_ = encode_classes(X, y)
        self.components_ = self._learn(X, self.codes_, self.codes_)
        self.X_ = X
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the commonest class among each row's `n_neighbors` nearest training rows."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        k, factors = min(self.n_neighbors, len(self.X_)), self.components_.transpose(0, 2, 1)
        found = nearest_by_own_metric(X, self.X_, factors, self.codes_, k, None, self.n_jobs)
        return self.classes_[majority_vote(self.codes_[found], len(self.classes_))]


def nearest_by_own_metric(
    queries: np.ndarray,
    references: np.ndarray,
    factors: np.ndarray,
    metric_of: np.ndarray,
    k: int,
    labels: tuple[np.ndarray, np.ndarray] | None,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the k nearest references, each measured in its own metric, ``factors[metric_of]``."""
    found, distances = np.empty((len(queries), 0), int), np.empty((len(queries), 0))
    for factor, rows in zip(factors, rows_by_class(metric_of), strict=True):
        excluded = None if labels is None else (labels[0], labels[1][rows])
        near, near_distances = nearest(
            queries @ factor, references[rows] @ factor, k, labels=excluded, n_jobs=n_jobs
        )
        found = np.hstack([found, np.where(near >= 0, rows[near], -1)])
        distances = np.hstack([distances, near_distances])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        found, distances = (np.take_along_axis(both, order, 1) for both in (found, distances))
    return found


def _random_impostors(codes: np.ndarray, count: int) -> np.ndarray:
    """Draw up to `count` rows of other classes for each row, padded with -1.

    Where classes overlap, the nearest impostors are nearer than the targets under any metric, and
    using only those would shrink the metric to 0. Where classes are separate, these add no loss.
    """
    drawn = np.random.RandomState(0).randint(len(codes), size=(len(codes), count))
    return np.where(codes[drawn] != codes[:, None], drawn, -1)


def _union(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Merge two lists of impostors per row. Keeping the old ones stops the rounds from cycling."""
    both = np.sort(np.hstack([old, new]), axis=1)
    both[:, 1:][both[:, 1:] == both[:, :-1]] = -1
    both = np.sort(both, axis=1)
    return both[:, (both >= 0).any(axis=0)]
