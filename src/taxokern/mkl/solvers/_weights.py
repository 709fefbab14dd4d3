"""Steps on the kernel weights b, which minimise the SVM's optimum J(b) over ``|b|_p <= 1``.

With ``s_m = coef' K_m coef``, the squared norms below, the gradient of J is ``-s / 2``. For p > 1
the optimum has ``log s = (p - 1) log b + constant``. Steps solve that equation under a linear
model of how log s falls as log b rises: its *response*. A response of 2 is the update of Kloft
et al., which is always safe and often ten times too short.
"""

import numpy as np
from scipy.linalg import solve_triangular

from taxokern._compiled import compiled
from taxokern.mkl.solvers._smo import minimise_quadratic

SAFE_RESPONSE, USUAL_RESPONSE = 2.0, 0.3
_SMALLEST = 1e-12  # keeps logarithms finite, and float32 products clear of slow subnormals


def p_norm(values: np.ndarray, p: float) -> float:
    """Return the p-norm of non-negative values, without overflow at large p."""
    top = float(values.max())
    if top == 0 or p == np.inf:
        return top
    return top * float(np.sum((values / top) ** p)) ** (1 / p)


def conjugate(p: float) -> float:
    """Return the q with 1/p + 1/q = 1."""
    return np.inf if p == 1 else 1 / (1 - 1 / p)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values / (values.max() or 1), _SMALLEST))


def _from_log(log_weights: np.ndarray, p: float) -> np.ndarray:
    weights = np.maximum(np.exp(log_weights - log_weights.max()), _SMALLEST)
    return weights / p_norm(weights, p)


def scalar_step(weights: np.ndarray, norms: np.ndarray, p: float, response: float) -> np.ndarray:
    """Return the next weights if every kernel had the same `response`."""
    return _from_log((_log(norms) + response * _log(weights)) / (p - 1 + response), p)


def secant_response(
    weights: np.ndarray, norms: np.ndarray, old_weights: np.ndarray, old_norms: np.ndarray
) -> float:
    """Estimate the response from two points, mostly from the kernels that weigh most."""
    influence = weights * norms + _SMALLEST
    influence /= influence.sum()
    moved = _log(weights) - _log(old_weights)
    moved -= influence @ moved
    fell = _log(old_norms) - _log(norms)
    response = (influence * moved) @ fell / ((influence * moved) @ moved + _SMALLEST)
    return float(np.clip(response, 0.1, SAFE_RESPONSE))


def objective_hessian(
    kernel: np.ndarray, scores: np.ndarray, free: np.ndarray, tol: float
) -> np.ndarray:
    """Return the Hessian of J from the kernel, its parts' scores, and the rows on the margin."""
    unknown = np.zeros((len(scores), len(scores)))  # damping alone then sets the step
    if len(free) < 2:
        return unknown
    # A low-rank kernel makes the block singular and J kinked. The ridge rounds the kink off, so
    # that steps stay long enough for an SVM solved to `tol` to respond to them.
    rounding = 10 * np.finfo(kernel.dtype).eps * np.sqrt(len(free))
    ridge = max(tol, float(rounding)) * float(np.abs(kernel.diagonal()[free]).max())
    try:
        factor = _cholesky_among(kernel, free, ridge)
    except np.linalg.LinAlgError:
        return unknown
    columns = np.vstack([scores[:, free], np.ones(len(free), scores.dtype)]).T
    whitened = solve_triangular(factor, columns, lower=True, check_finite=False).astype(np.float64)
    scores, ones = whitened[:, :-1], whitened[:, -1]
    scores -= np.outer(ones, ones @ scores / (ones @ ones))  # the intercept absorbs constants
    return scores.T @ scores


@compiled()
def _cholesky_among(kernel: np.ndarray, rows: np.ndarray, ridge: float) -> np.ndarray:
    block = np.empty((len(rows), len(rows)), kernel.dtype)
    for i in range(len(rows)):
        source = kernel[rows[i]]
        for j in range(len(rows)):
            block[i, j] = source[np.uint64(rows[j])]
        block[i, i] += ridge
    return np.linalg.cholesky(block.T)


def newton_step(
    weights: np.ndarray, norms: np.ndarray, hessian: np.ndarray, p: float, damping: float
) -> np.ndarray:
    """Take a damped Newton step. At p = 1 it is a small QP, whose solution has exact zeros."""
    identity = np.eye(len(weights))
    scale = norms.max() or 1.0
    if p == 1:
        model = hessian / scale + damping * identity
        linear = norms / (2 * scale) + model @ weights
        bounds = np.zeros_like(weights), np.ones_like(weights)
        stepped, _ = minimise_quadratic(model, linear, *bounds, weights, 1e-12)
        stepped[stepped < _SMALLEST] = 0  # what rounding leaves of a dropped weight
        return stepped / stepped.sum()
    response = 2 * hessian * weights / np.maximum(norms, _SMALLEST * scale)[:, None]
    system = response + (p - 1 + SAFE_RESPONSE * damping) * identity
    residual = _log(norms) - (p - 1) * _log(weights)
    step, shift = np.linalg.solve(system, np.column_stack([residual, np.ones_like(weights)])).T
    mass = weights**p
    return _from_log(_log(weights) + step - shift * (mass @ step) / (mass @ shift), p)
