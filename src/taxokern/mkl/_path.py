"""The lp-norm MKL solver's public face: arrays in, arrays out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.mkl._grid import GridSolution, GridSolver

DEFAULT_PS = (1.0, 1.125, 4 / 3, 2.0, np.inf)
DEFAULT_CS = (0.1, 10**-0.5, 1.0, 10**0.5, 10.0)


@dataclass(frozen=True, kw_only=True)
class MKLPath:
    """Solutions of `mkl_path`. The first three axes are the problem, p and C.

    Attributes
    ----------
    kernel_weights : ndarray of shape (k, n_ps, n_Cs, M)
        Non-negative, with unit p-norm.
    dual_coef : ndarray of shape (k, n_ps, n_Cs, n)
        ``y * alpha``, with y in {-1, 1}.
    intercept : ndarray of shape (k, n_ps, n_Cs)
    gap : ndarray of shape (k, n_ps, n_Cs)
        The relative duality gap, ``(primal - dual) / primal``.
    """

    kernel_weights: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    gap: np.ndarray


def mkl_path(
    K: ArrayLike,
    Y: ArrayLike,
    *,
    ps: Sequence[float] = DEFAULT_PS,
    Cs: Sequence[float] = DEFAULT_CS,
    tol: float = 1e-3,
    max_iter: int = 200,
    n_jobs: int | None = -1,
) -> MKLPath:
    """Solve lp-norm multiple kernel learning for every column of Y, every p and every C.

    With ``s_m = (y * alpha)' K_m (y * alpha)`` and ``q = p / (p - 1)``, it maximises
    ``sum(alpha) - |s|_q / 2`` over ``0 <= alpha <= C`` and ``y' alpha = 0`` (Kloft et al., 2011).
    The score of a row x is ``dual_coef @ K(train, x) @ kernel_weights + intercept``.

    Parameters
    ----------
    K : array of shape (n, n, M)
        Symmetric positive semidefinite kernels, used as given. float32 is fastest.
    Y : array of shape (n, k) or (n,)
        1, 0, or NaN to leave a row out of that column's problem.
    ps : sequence of float
        From 1, which sets some weights to exactly 0, to ``inf``, the SVM on the kernels' sum.
    Cs : sequence of float
    tol : float
        The relative duality gap to reach. A `ConvergenceWarning` says when it is not.
    max_iter : int
        The most weight updates for one grid point on one working set.
    n_jobs : int
        Threads, one problem each. -1 is every core.

    Examples
    --------
    >>> x = np.array([-2.0, -1.0, 1.0, 2.0])
    >>> noise = np.array([1.0, -1.0, -1.0, 1.0])
    >>> K = np.dstack([np.outer(x, x), np.outer(noise, noise)])
    >>> mkl_path(K, x > 0, ps=[1], Cs=[10]).kernel_weights[0, 0, 0]
    array([1., 0.])
    """
    stack, labels = _checked_problem(K, Y)
    p_grid, C_grid = checked_grid(ps, Cs, tol, max_iter)
    costs = np.tile(C_grid, (len(p_grid), 1))
    solver = GridSolver(stack, p_grid, costs, tol=tol, max_iter=max_iter, n_jobs=n_jobs)
    if not np.isfinite(solver.total).all():
        raise InputError("K contains NaN or infinity.")

    shape = (labels.shape[1], *costs.shape)
    path = MKLPath(
        kernel_weights=np.empty((*shape, stack.shape[2])),
        dual_coef=np.zeros((*shape, len(stack))),
        intercept=np.empty(shape),
        gap=np.empty(shape),
    )

    def solve(column: np.ndarray) -> GridSolution:
        return solver.solve(column, 1.0 - np.isnan(column))

    for k, solution in enumerate(track(thread_map(solve, labels.T, n_jobs), "Solving", shape[0])):
        path.kernel_weights[k] = solution.weights
        path.dual_coef[k][..., solution.rows] = solution.coef
        path.intercept[k] = solution.intercept
        path.gap[k] = solution.gap
    warn_unless_converged(path.gap, tol)
    return path


def checked_grid(
    ps: ArrayLike, Cs: ArrayLike, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values of p and C as arrays, once all the solver's settings are known to be sound."""
    p_grid, C_grid = _numbers(ps, "p"), _numbers(Cs, "C")
    if not np.all(p_grid >= 1):
        raise InputError(f"p must be from 1 to inf; got {ps!r}.")
    if not np.all((C_grid > 0) & np.isfinite(C_grid)):
        raise InputError(f"C must be positive and finite; got {Cs!r}.")
    if not isinstance(tol, Real) or not 0 < tol < 1:
        raise InputError(f"tol must be between 0 and 1; got {tol!r}.")
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise InputError(f"max_iter must be a positive integer; got {max_iter!r}.")
    return p_grid, C_grid


def scaled_costs(ps: np.ndarray, Cs: np.ndarray, n_kernels: int) -> np.ndarray:
    """The solver's costs, (n_ps, n_Cs), at which equal weights are the average kernel at C.

    Equal weights of unit p-norm add up to M^(1 - 1/p), for M kernels that are not constant.
    """
    return Cs / max(n_kernels, 1) ** (1 - 1 / ps[:, None])


def warn_unless_converged(gaps: np.ndarray, tol: float) -> None:
    missed = ~(gaps <= tol)
    if missed.any():
        warnings.warn(
            f"{missed.sum()} of {missed.size} MKL problems did not converge: the duality gap is "
            f"up to {gaps.max():.2g}, above tol={tol:g}. Raise max_iter or tol, lower C, and "
            "check that every kernel is symmetric and positive semidefinite.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.atleast_1d(values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf":
        raise InputError(f"Expected one or more numbers for {name}; got {values!r}.")
    return array.astype(np.float64)


def _checked_problem(K: ArrayLike, Y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    stack = np.asarray(K)
    labels = np.asarray(Y, dtype=np.float64)
    labels = labels[:, None] if labels.ndim == 1 else labels
    if labels.ndim != 2 or not np.isin(labels[~np.isnan(labels)], (0, 1)).all():
        raise InputError("Y must have shape (n, k) and hold only 0, 1 and NaN (unknown).")
    n = len(labels)
    if stack.ndim != 3 or stack.shape[:2] != (n, n) or not stack.size:
        raise InputError(
            f"K must have shape (n, n, n_kernels), with n = {n} as in Y; got {stack.shape}."
        )
    dtype = np.float32 if stack.dtype == np.float32 else np.float64
    return np.ascontiguousarray(stack, dtype), labels
