"""From held-out scores to probabilities. A weight of w counts as w copies of a row."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

from taxokern._threads import thread_map
from taxokern.selection.tasks._task import HeldOutScores

_LEAST_SLOPE = 1e-3  # scores that predict nothing still keep their order
# Saturated probabilities have no curvature; the ridge lets the solver step back from them.
_RIDGE = 1e-12
# Bounds on the inverse temperature, in units of the typical lead of a row's best score.
_SHARPNESS_RANGE = (1e-3, 1e3)


def fit_sigmoids(held_out: HeldOutScores, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a slope and an offset per problem, which turn its scores into log-odds."""

    def fit(k: int) -> tuple[float, float]:
        positions, *problem = held_out.of_problem(k)
        if len(positions):
            return fit_sigmoid(*problem)
        # With nothing to calibrate on, a row on the margin is taken to be wrong once in n times.
        return np.log(len(held_out.problems.costs)), 0

    slopes, offsets = np.transpose(list(thread_map(fit, range(held_out.scores.shape[1]), n_jobs)))
    return np.maximum(slopes, _LEAST_SLOPE), offsets.copy()


def log_loss(log_odds: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the weighted mean binary log loss along the last axis."""
    return (np.logaddexp(0, log_odds) - labels * log_odds) @ costs / costs.sum()


def sigmoid_losses(held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray]:
    """Return `Task.losses` for problems that each have a sigmoid. All problems count alike."""
    totals = np.zeros((2, len(held_out.rows)))
    for k in range(held_out.scores.shape[1]):
        positions, scores, labels, costs = held_out.of_problem(k)
        if len(positions):
            slope, offset = fit_sigmoid(scores, labels, costs)
            guess = np.full(len(scores), logit(np.average(labels, weights=costs.astype(float))))
            log_odds = np.array([slope * scores + offset, guess])
            losses = (np.logaddexp(0, log_odds) - labels * log_odds) * costs
            totals[:, positions] += losses / losses[1].sum()
    return totals[0], totals[1]


def fit_sigmoid(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return Platt's slope and offset, so that P(y = 1) = expit(slope * score + offset).

    All arguments have shape (n,). Rows with an unknown label or a score that is not finite are
    left out. Scores that are constant or rank the wrong way get slope 0 and the base rate.
    """
    rows = np.isfinite(scores) & ~np.isnan(y) & (weight > 0)
    if not rows.any():
        return 0.0, 0.0
    scores, weight = scores[rows].astype(np.float64), weight[rows].astype(np.float64)
    positive = y[rows] == 1
    # Targets short of 0 and 1 keep the slope finite on separable scores.
    target = np.where(
        positive, 1 - 1 / (weight[positive].sum() + 2), 1 / (weight[~positive].sum() + 2)
    )
    row_weights = weight / weight.sum()
    base_rate, centre = row_weights @ target, row_weights @ scores
    centred = scores - centre
    # The loss is convex, so its gradient at slope 0 tells the sign of the best slope.
    if np.ptp(scores) == 0 or np.ptp(positive * 1) == 0 or row_weights @ (centred * target) <= 0:
        return 0.0, float(logit(base_rate))

    spread = np.sqrt(row_weights @ centred**2)
    design = np.stack([centred / spread, np.ones(len(scores))])
    slope, offset = _fit_logistic(design, target, row_weights, np.array([0, logit(base_rate)]))
    slope = max(slope / spread, 0.0)
    return float(slope), float(offset - slope * centre)


def fit_temperature(
    scores: np.ndarray, codes: np.ndarray, weight: np.ndarray
) -> tuple[float, float]:
    """Return the b > 0 for P = softmax(b * scores), and the mean log loss of that P.

    `scores` has shape (n, k), with -inf for a class that was not learned; `codes` and `weight`
    have shape (n,). Rows of such a class are left out. With no row left the result is (1, 0).
    """
    rows = np.isfinite(scores[np.arange(len(codes)), codes]) & (weight > 0)
    if not rows.any():
        return 1.0, 0.0
    scores, codes, weight = scores[rows].astype(np.float64), codes[rows], weight[rows]
    row_weights = weight / weight.sum()
    scores -= scores.max(axis=1, keepdims=True)
    learned = np.isfinite(scores)
    finite, odds = np.where(learned, scores, 0), np.empty_like(scores)
    own = scores[np.arange(len(codes)), codes]
    sums, n_learned = finite.sum(axis=1), learned.sum(axis=1)

    # As in Platt's method, the other classes keep a little of the target, so b stays finite.
    others = (sums - own) / np.maximum(n_learned - 1, 1)
    target = row_weights @ (own + (others - own) / (weight.sum() + 2))

    @cache
    def excess(sharpness: float) -> float:
        """Compare the expected score with the target, on a log scale that is nearly linear."""
        np.exp(np.multiply(scores, sharpness, out=odds), out=odds)
        expected = row_weights @ (np.vecdot(odds, finite) / odds.sum(axis=1))
        return -np.log(max(expected / target, np.finfo(float).tiny))

    lead = -row_weights @ (sums / n_learned)
    sharpness = _clipped_root(excess, *np.divide(_SHARPNESS_RANGE, lead)) if lead > 0 else 1.0
    losses = np.log(np.exp(sharpness * scores).sum(axis=1)) - sharpness * own
    return float(sharpness), float(row_weights @ losses)


def _fit_logistic(
    design: np.ndarray, target: np.ndarray, row_weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the coef that minimises the weighted cross-entropy of expit(coef @ design)."""

    def loss(coef: np.ndarray) -> float:
        margin = coef @ design
        return row_weights @ (np.logaddexp(0, margin) - target * margin)

    def gradient(coef: np.ndarray) -> np.ndarray:
        return design @ (row_weights * (expit(coef @ design) - target))

    def hessian(coef: np.ndarray) -> np.ndarray:
        p = expit(coef @ design)
        return (design * (row_weights * p * (1 - p))) @ design.T + _RIDGE * np.eye(2)

    # Minimising is safe from any start, but only the gradient resolves the last digits.
    options = {"gtol": 1e-6 * loss(start), "initial_trust_radius": 10}
    near = optimize.minimize(loss, start, (), "dogleg", gradient, hessian, options=options)
    return optimize.root(gradient, near.x, method="lm", jac=hessian, tol=1e-10).x


def _clipped_root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Return where a rising function is 0, or the bound that is nearest to that."""
    if rising(low) >= 0:
        return low
    if rising(high) <= 0:
        return high
    return optimize.brentq(rising, low, high, xtol=1e-9 * low, rtol=1e-9)
