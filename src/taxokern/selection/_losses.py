"""The smooth losses: squared error, the squared hinge, and Cox's partial likelihood.

Each is built from n rows' labels and weights, which must be positive, and is called on scores.
"""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from taxokern._compiled import compiled


class LossTerms(NamedTuple):
    """A loss at some scores, by row."""

    losses: np.ndarray
    residuals: np.ndarray  # minus the gradient
    curvatures: np.ndarray  # the diagonal of the Hessian


class Loss(Protocol):
    has_intercept: ClassVar[bool] = True  # whether adding a constant to all scores matters

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None: ...

    def __call__(self, scores: np.ndarray) -> LossTerms: ...

    @property
    def is_learnable(self) -> bool:
        """Whether the rows can teach anything."""


class SquaredError(Loss):
    """``(y - f)^2 / 2``."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.values, self.weights = labels.astype(np.float64), weights.astype(np.float64)

    def __call__(self, scores: np.ndarray) -> LossTerms:
        errors = self.values - scores
        return LossTerms(self.weights * errors**2 / 2, self.weights * errors, self.weights)

    @property
    def is_learnable(self) -> bool:
        return len(self.values) > 0


class SquaredHinge(Loss):
    """``max(0, 1 - y f)^2``, with y = -1 for the label 0."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.signs, self.weights = np.where(labels == 1, 1.0, -1.0), weights.astype(np.float64)

    def __call__(self, scores: np.ndarray) -> LossTerms:
        slack = np.maximum(1 - self.signs * scores, 0)
        curvatures = 2 * self.weights * (slack > 0)
        return LossTerms(self.weights * slack**2, curvatures * self.signs * slack, curvatures)

    @property
    def is_learnable(self) -> bool:
        return len(np.unique(self.signs)) == 2


class CoxLoss(Loss):
    """Minus the log of the partial likelihood, with Efron's rule for ties.

    `labels` is (n, 2): time and event. A constant is taken off, so that a perfect order costs 0.
    """

    has_intercept = False

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.order = np.argsort(labels[:, 0], kind="stable")
        times, self.events = labels[self.order, 0], labels[self.order, 1] > 0
        self.weights = weights[self.order].astype(np.float64)
        self.starts = np.r_[np.unique(times, return_index=True)[1], len(times)]

    def __call__(self, scores: np.ndarray) -> LossTerms:
        scores = np.asarray(scores, np.float64)
        return LossTerms(*_efron(scores, self.order, self.events, self.weights, self.starts))

    @property
    def is_learnable(self) -> bool:
        return bool(self.events.any()) and len(self.events) > 1


@compiled()
def _efron(
    scores: np.ndarray,
    order: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Return the three `LossTerms`. All arguments but `scores` are in the order of time."""
    terms, logs = np.zeros((3, len(order))), scores[order]
    if not len(order):
        return terms
    logs = np.maximum(logs - logs.max(), -300)  # so that the squares below stay finite
    risks = weights * np.exp(logs)
    at_risk = np.cumsum(risks[::-1])[::-1]
    hazard = hazard_squares = 0.0
    for time in range(len(starts) - 1):
        first, last = starts[time], starts[time + 1]
        n_tied, tied_weight, tied_risk = 0, 0.0, 0.0
        for i in range(first, last):
            if events[i]:
                n_tied += 1
                tied_weight += weights[i]
                tied_risk += risks[i]
        # The tied events leave the risk set bit by bit, so they gather less hazard than others.
        own, own_squares, mean_log = hazard, hazard_squares, 0.0
        for gone in range(n_tied):
            left = 1 - gone / n_tied
            total = at_risk[first] - (1 - left) * tied_risk
            step = tied_weight / n_tied / total
            mean_log += np.log(total / (left * tied_weight)) / n_tied
            hazard, hazard_squares = hazard + step, hazard_squares + step / total
            own, own_squares = own + left * step, own_squares + left**2 * step / total
        for i in range(first, last):
            expected = risks[i] * (own if events[i] else hazard)
            squares = risks[i] ** 2 * (own_squares if events[i] else hazard_squares)
            terms[0, order[i]] = events[i] * weights[i] * (mean_log - logs[i])
            terms[1, order[i]] = events[i] * weights[i] - expected
            terms[2, order[i]] = max(expected - squares, 0.0)
    return terms
