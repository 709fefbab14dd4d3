"""Solving lp-norm MKL on arrays, without an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.mkl.solvers._grid import GridSolution, GridSolver
from taxokern.mkl.solvers._settings import DEFAULT_CS, DEFAULT_PS, SolverSettings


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
        The number of threads, each of which solves one problem at a time. -1 is every core.

    Examples
    --------
    >>> x = np.array([-2.0, -1.0, 1.0, 2.0])
    >>> noise = np.array([1.0, -1.0, -1.0, 1.0])
    >>> K = np.dstack([np.outer(x, x), np.outer(noise, noise)])
    >>> mkl_path(K, x > 0, ps=[1], Cs=[10]).kernel_weights[0, 0, 0]
    array([1., 0.])
    """
    stack, labels = _checked_problem(K, Y)
    grid = SolverSettings.of(ps, Cs, tol, max_iter)
    costs = np.tile(grid.Cs, (len(grid.ps), 1))
    solver = GridSolver(stack, grid.ps, costs, tol=tol, max_iter=max_iter, n_jobs=n_jobs)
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
    grid.warn_unless_converged(path.gap)
    return path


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
