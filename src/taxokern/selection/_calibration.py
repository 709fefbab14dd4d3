"""From held-out scores to probabilities. A weight of w counts as w copies of a row."""

import numpy as np
from scipy.special import expit, logit

_NEWTON_STEPS = 100
_HALVINGS = 50
# Saturated probabilities have no curvature; the ridge lets Newton's method step back from them.
_RIDGE = 1e-12
# Bounds on the inverse temperature, in units of the typical lead of a row's best score.
_SHARPNESS_RANGE = (1e-3, 1e3)


def fit_sigmoid(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Platt's slope and offset, so that P(y = 1) = expit(slope * score + offset).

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
    share = weight / weight.sum()
    base_rate, centre = share @ target, share @ scores
    centred = scores - centre
    # The loss is convex, so its gradient at slope 0 tells the sign of the best slope.
    if np.ptp(scores) == 0 or np.ptp(positive * 1) == 0 or share @ (centred * target) <= 0:
        return 0.0, float(logit(base_rate))

    spread = np.sqrt(share @ centred**2)
    design = np.stack([centred / spread, np.ones(len(scores))])
    slope, offset = _logistic_newton(design, target, share, np.array([0, logit(base_rate)]))
    slope = max(slope / spread, 0.0)
    return float(slope), float(offset - slope * centre)


def fit_temperature(
    scores: np.ndarray, codes: np.ndarray, weight: np.ndarray
) -> tuple[float, float]:
    """The b > 0 for P = softmax(b * scores), and the mean log loss of that P.

    `scores` has shape (n, k), with -inf for a class that was not learned; `codes` and `weight`
    have shape (n,). Rows of such a class are left out. With no row left the result is (1, 0).
    """
    rows = np.isfinite(scores[np.arange(len(codes)), codes]) & (weight > 0)
    if not rows.any():
        return 1.0, 0.0
    scores, codes, weight = scores[rows].astype(np.float64), codes[rows], weight[rows]
    share = weight / weight.sum()
    scores -= scores.max(axis=1, keepdims=True)
    learned = np.isfinite(scores)
    finite = np.where(learned, scores, 0)
    own = scores[np.arange(len(codes)), codes]
    sums, n_learned = finite.sum(axis=1), learned.sum(axis=1)

    # As in Platt's method, the rivals keep a little of the target, so b stays finite.
    rivals = (sums - own) / np.maximum(n_learned - 1, 1)
    target = share @ (own + (rivals - own) / (weight.sum() + 2))

    lead = -share @ (sums / n_learned)
    sharpness = 1.0
    if lead > 0:
        sharpness = _softmax_newton(finite / lead, learned, target / lead, share) / lead
    losses = np.log(np.exp(sharpness * scores).sum(axis=1)) - sharpness * own
    return float(sharpness), float(share @ losses)


def _logistic_newton(
    design: np.ndarray, target: np.ndarray, share: np.ndarray, coef: np.ndarray
) -> np.ndarray:
    """Minimise the weighted cross-entropy of expit(coef @ design), starting from `coef`."""

    def loss(coef: np.ndarray) -> float:
        margin = coef @ design
        return share @ (np.logaddexp(0, margin) - target * margin)

    current = loss(coef)
    for _ in range(_NEWTON_STEPS):
        probability = expit(coef @ design)
        gradient = design @ (share * (probability - target))
        hessian = (design * (share * probability * (1 - probability))) @ design.T
        step = np.linalg.solve(hessian + _RIDGE * np.eye(len(coef)), gradient)
        if gradient @ step <= 1e-12 * current:
            return coef - step
        for _ in range(_HALVINGS):
            if (trial := loss(coef - step)) < current:
                break
            step /= 2
        else:
            break
        coef, current = coef - step, trial
    return coef


def _softmax_newton(
    scores: np.ndarray, learned: np.ndarray, target: float, share: np.ndarray
) -> float:
    """The bounded b at which the expected score under softmax(b * scores) averages `target`."""
    low, high = _SHARPNESS_RANGE
    sharpness = 3.0
    squares, odds = scores**2, np.empty_like(scores)
    for _ in range(_NEWTON_STEPS):
        np.exp(np.multiply(scores, sharpness, out=odds), out=odds)
        odds *= learned
        totals = odds.sum(axis=1)
        means = np.vecdot(odds, scores) / totals
        gradient = share @ means - target
        curvature = share @ (np.vecdot(odds, squares) / totals - means**2)
        step = gradient / (curvature + _RIDGE)
        low, high = (low, sharpness) if gradient > 0 else (sharpness, high)
        if min(abs(step), high - low) <= 1e-7 * sharpness:
            break
        sharpness = sharpness - step if low < sharpness - step < high else np.sqrt(low * high)
    return sharpness
