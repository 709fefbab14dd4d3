"""Minimising the large-margin objective.

With ``d(x, z) = (x - z)' M (x - z)`` and ``v = diag(M)``, it minimises over positive semidefinite M

    mean over triplets of [pull d(i, j) + max(0, 1 + d(i, j) - d(i, l))]
        + linear'v + quadratic |v|^2 + ridge |M - mean(v) I|^2

by L-BFGS on a hinge that is smoothed less and less. A full or low-rank M is written ``L L'``. A
diagonal one is v itself under ``v >= 0``, which gives exact zeros.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning

from taxokern._messages import warn
from taxokern._threads import stop_if_cancelled
from taxokern.metric.solver._loss import MarginLoss

_SMOOTHINGS = (0.5, 0.1, 0.02, 0.004, 0.0008)
_PATIENCE = 5  # iterations over which progress is judged
_MAX_FULL_RANK, _LOW_RANK = 128, 32


@dataclass(frozen=True)
class Penalty:
    """The weights of the penalty terms. `linear` is one number, or one per feature."""

    linear: float | np.ndarray = 0.0
    quadratic: float = 0.0
    ridge: float = 0.0

    def of_diagonal(self, v: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and the gradient in v of all terms but the ridge's ``|M|^2``."""
        square = self.quadratic * v - self.ridge * v.mean()
        return float((self.linear + square) @ v), self.linear + 2 * square


@dataclass(frozen=True)
class Solution:
    """`metrics` holds factors L, (n_metrics, d, rank), or diagonals v, (n_metrics, d)."""

    metrics: np.ndarray
    loss: float  # the objective without the linear and quadratic terms
    n_iter: int
    converged: bool


def solve(
    loss: MarginLoss, penalty: Penalty, start: np.ndarray, *, tol: float, max_iter: int
) -> Solution:
    """Minimise from `start`, whose shape says what kind of metric is wanted.

    It stops when the objective falls by less than the fraction `tol` over several iterations, and
    smoothing the hinge changes it by less than that.
    """
    if not loss.count:
        return Solution(start, 0.0, 1, True)
    problem = (_Diagonal if start.ndim == 2 else _Factored)(loss, penalty, start)
    x, n_iter = problem.start.ravel(), 0
    for smoothing in _SMOOTHINGS:
        x, steps = _descend(problem, x, smoothing, tol, max_iter - n_iter)
        n_iter += steps
        smoothed, _, excess = problem.evaluate(x, smoothing)
        if excess <= tol * smoothed or n_iter >= max_iter:
            break
    metrics = problem.metrics(x)
    v = metrics if metrics.ndim == 2 else np.sum(metrics**2, axis=2)
    own_loss = smoothed - excess - np.sum((penalty.linear + penalty.quadratic * v) * v)
    return Solution(metrics, float(own_loss), n_iter, n_iter < max_iter)


def default_rank(n_features: int) -> int | None:
    """Return a limit on the rank of a full metric if the table is wide, or else None."""
    return _LOW_RANK if n_features > _MAX_FULL_RANK else None


def euclidean_start(X: np.ndarray, rank: int | None) -> np.ndarray:
    """Return a factor of the Euclidean metric, on the first `rank` principal components if set."""
    n_features = X.shape[1]
    if rank is None or rank >= n_features:
        return np.eye(n_features) / np.sqrt(n_features)
    centred = X - X.mean(axis=0, dtype=np.float64)
    _, axes = _principal_axes(centred)
    return np.pad(axes[:, :rank], ((0, 0), (0, max(rank - axes.shape[1], 0)))) / np.sqrt(rank)


def _principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of squares, largest first, and their axes as columns: at most one per row."""
    if len(centred) < centred.shape[1]:
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        return lengths**2, axes.T
    squares, axes = np.linalg.eigh(centred.T @ centred)
    return np.maximum(squares[::-1], 0), axes[:, ::-1]


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    if not converged:
        problem = f"Metric learning did not converge in max_iter={max_iter} iterations."
        fix = "Raise max_iter or tol, or standardise columns whose scales differ widely."
        warn(f"{problem} {fix}", ConvergenceWarning)


def _descend(
    problem: "_Diagonal | _Factored", x: np.ndarray, smoothing: float, tol: float, max_iter: int
) -> tuple[np.ndarray, int]:
    values: list[float] = []

    def stop_when_slow(intermediate_result: "np.recarray") -> None:
        stop_if_cancelled()
        values.append(intermediate_result.fun)
        if len(values) > _PATIENCE and values[-1 - _PATIENCE] - values[-1] <= tol * values[-1]:
            raise StopIteration

    result = minimize(
        lambda x: problem.evaluate(x, smoothing)[:2],
        x,
        jac=True,
        method="L-BFGS-B",
        bounds=problem.bounds,
        callback=stop_when_slow,
        options={"maxiter": max_iter, "ftol": 1e-9, "gtol": 1e-9, "maxcor": 8},
    )
    return result.x, result.nit


def _sample_rows(loss: MarginLoss) -> np.ndarray:
    """Return a centred sample of the rows, scaled so that sums of squares are variances."""
    rows = np.vstack([pairs.X for pairs in loss.pairs])
    rows = rows[:: 1 + len(rows) // 4000].astype(np.float64)
    return (rows - rows.mean(axis=0)) / np.sqrt(len(rows))


class _Diagonal:
    """The variables are v times each column's variance, which evens out their curvature."""

    def __init__(self, loss: MarginLoss, penalty: Penalty, start: np.ndarray) -> None:
        self.loss, self.penalty = loss, penalty
        variances = np.sum(_sample_rows(loss) ** 2, axis=0)
        self.unit = 1 / np.sqrt(variances**2 + penalty.quadratic + penalty.ridge + 1e-12)
        self.start = start / self.unit
        self.bounds = Bounds(0, np.inf)

    def metrics(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.start.shape) * self.unit

    def evaluate(self, x: np.ndarray, smoothing: float) -> tuple[float, np.ndarray, float]:
        """Return the smoothed objective, its gradient, and how much the smoothing adds."""
        both = list(zip(self.loss.pairs, self.metrics(x), strict=True))
        projected = [pairs.X * np.sqrt(v, dtype=np.float32) for pairs, v in both]
        exact, smoothed, slopes = self.loss.evaluate(projected, smoothing)
        total, gradients = smoothed, []
        for pairs, v in both:
            value, gradient = self.penalty.of_diagonal(v)
            total += value + self.penalty.ridge * (v @ v)
            gradient += 2 * self.penalty.ridge * v
            gradient += np.einsum("ij,ij->j", pairs.X, pairs.laplacian_times(pairs.X, slopes))
            gradients.append(gradient * self.unit)
        return total, np.ravel(gradients), smoothed - exact


class _Factored:
    """The variables are L in roughly whitened coordinates, which evens out their curvature."""

    bounds = None

    def __init__(self, loss: MarginLoss, penalty: Penalty, start: np.ndarray) -> None:
        self.loss, self.penalty = loss, penalty
        variances, self.axes = _principal_axes(_sample_rows(loss))
        floor = 0.05 * variances.mean() + penalty.ridge**0.5 / 4 + 1e-12
        self.rest = floor**-0.5  # the scale of the directions that the rows do not span
        self.scales = (variances + floor)[:, None] ** -0.5
        self.start = self._rescaled(start, -1)

    def _rescaled(self, factors: np.ndarray, power: int = 1) -> np.ndarray:
        along_axes = (self.scales**power - self.rest**power) * (self.axes.T @ factors)
        return self.rest**power * factors + self.axes @ along_axes

    def metrics(self, x: np.ndarray) -> np.ndarray:
        return self._rescaled(x.reshape(self.start.shape))

    def evaluate(self, x: np.ndarray, smoothing: float) -> tuple[float, np.ndarray, float]:
        """Return the smoothed objective, its gradient, and how much the smoothing adds."""
        both = list(zip(self.loss.pairs, self.metrics(x), strict=True))
        projected = [pairs.X @ _padded(factor) for pairs, factor in both]
        exact, smoothed, slopes = self.loss.evaluate(projected, smoothing)
        total, gradients = smoothed, []
        for (pairs, factor), rows in zip(both, projected, strict=True):
            value, slope = self.penalty.of_diagonal(np.einsum("ij,ij->i", factor, factor))
            gram = factor.T @ factor
            total += value + self.penalty.ridge * np.vdot(gram, gram)
            half = slope[:, None] * factor + 2 * self.penalty.ridge * factor @ gram
            half += (pairs.X.T @ pairs.laplacian_times(rows, slopes))[:, : factor.shape[1]]
            gradients.append(self._rescaled(2 * half))
        return total, np.ravel(gradients), smoothed - exact


def _padded(factor: np.ndarray) -> np.ndarray:
    """Add zero columns up to a multiple of 8, so that vectorised loops have no remainder."""
    padded = np.zeros((len(factor), -(-factor.shape[1] // 8) * 8), np.float32)
    padded[:, : factor.shape[1]] = factor
    return padded
