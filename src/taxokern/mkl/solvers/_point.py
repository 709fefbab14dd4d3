"""lp-norm MKL at one p and C, on a working set.

It alternates between an SVM on the weighted kernel and a step on the weights, until

    primal = b's / 2 + sum(cost * max(0, 1 - y f))      dual = sum(alpha) - |s|_q / 2

are within a relative `tol` of each other.
"""

from dataclasses import dataclass, replace

import numpy as np

from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._smo import minimise_quadratic
from taxokern.mkl.solvers._stack import WorkingSet, sum_rows

_SECANT_STEPS = 6  # these are cheap and nearly always enough; Newton steps follow
_NEAR_OPTIMUM = 0.1  # a gap; at wider ones, a kink can make the slopes misleading


@dataclass
class Point:
    """A solution: kernel weights b, ``coef = y * alpha``, and the squared norms s."""

    weights: np.ndarray
    coef: np.ndarray
    norms: np.ndarray
    intercept: float = 0.0
    gap: float = np.inf
    n_iter: int = 1

    def relative_gap(
        self, p: float, signs: np.ndarray, costs: np.ndarray, scores: np.ndarray
    ) -> float:
        """Return (primal - dual) / primal, from `scores` without the intercept."""
        hinge = np.maximum(1 - signs * (scores + self.intercept), 0)
        primal = self.weights @ self.norms / 2 + costs @ hinge
        dual = np.abs(self.coef).sum() - _weights.p_norm(self.norms, _weights.conjugate(p)) / 2
        return float((primal - dual) / primal) if primal else np.inf  # 0 before any norm is known


def solve_svm(
    kernel: np.ndarray, signs: np.ndarray, costs: np.ndarray, start: np.ndarray, tol: float
) -> tuple[np.ndarray, float]:
    """Return the coefficients and intercept of an SVM whose own relative gap is about ``tol / 4``.

    It aims just beyond the margin, so that rows left a little short pay no hinge loss. That makes
    the accuracy needed independent of C, and within reach of float32.
    """
    lower, upper = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    start = np.clip(start, lower, upper)
    sides = start.sum(where=start > 0), -start.sum(where=start < 0)
    if sides[0] != sides[1]:
        start[start > 0 if sides[0] > sides[1] else start < 0] *= min(sides) / max(sides)
    slack = tol / 8
    return minimise_quadratic(kernel, (1 + slack) * signs, lower, upper, start, 0.8 * slack)


def solve_point(
    kernels: WorkingSet,
    signs: np.ndarray,
    costs: np.ndarray,
    p: float,
    start: Point,
    tol: float,
    max_iter: int,
) -> Point:
    """Return the first point within `tol`, or else the one with the smallest gap."""
    weights, coef = start.weights, start.coef
    visited: list[Point] = []
    lowest, damping, svm_tol = np.inf, 1e-3, tol
    stepped_from: Point | None = None
    for count in range(max_iter):
        kernel = kernels.combined(weights)
        coef, intercept = solve_svm(kernel, signs, costs, coef, svm_tol)
        scores = kernels.support_scores(coef)
        point = Point(weights, coef, np.maximum(scores @ coef, 0), intercept, n_iter=count + 1)
        point.gap = point.relative_gap(p, signs, costs, sum_rows(kernel, coef))
        # At p = 1 a dense start can be within tol, yet only a Newton step gives zeros.
        if point.gap <= tol and (count or p > 1 or not weights.all()):
            return point
        narrowest = min((earlier.gap for earlier in visited), default=np.inf)
        visited.append(point)

        if p > 1 and count < _SECANT_STEPS:
            response = _weights.USUAL_RESPONSE
            if count:
                last = visited[-2]
                response = _weights.secant_response(weights, point.norms, last.weights, last.norms)
            weights = _weights.scalar_step(weights, point.norms, p, response)
            continue

        rounding = 100 * float(np.finfo(kernel.dtype).eps)
        if point.gap > 0.8 * narrowest:  # the SVM's own error may be what stops the descent
            svm_tol = max(svm_tol / 2, tol / 1000, rounding)
            if stepped_from and narrowest < _NEAR_OPTIMUM:
                between = _overshot_minimum(stepped_from, point, p)
                if between is not None:
                    weights, stepped_from = between, None
                    continue
        objective = np.abs(coef).sum() - weights @ point.norms / 2
        if objective <= lowest * (1 + max(tol / 10, rounding)):
            lowest, anchor, damping = min(objective, lowest), point, max(damping / 3, 1e-9)
            free = np.flatnonzero((coef != 0) & (np.abs(coef) < costs))
            hessian = _weights.objective_hessian(kernel, scores, free, tol)
        else:
            damping = max(10 * damping, 1e-2)
        weights = _weights.newton_step(anchor.weights, anchor.norms, hessian, p, damping)
        stepped_from = anchor
    return replace(min(visited, key=lambda point: point.gap), n_iter=max_iter)


def _overshot_minimum(start: Point, end: Point, p: float) -> np.ndarray | None:
    """Return the weights at which the slope along this step changes sign, if it does.

    Newton steps can jump back and forth across a narrow valley, between almost equal objectives.
    """
    step = end.weights - start.weights
    before, after = start.norms @ step, end.norms @ step
    if not before > 0 > after:
        return None
    weights = start.weights + before / (before - after) * step
    return weights / _weights.p_norm(weights, p)
