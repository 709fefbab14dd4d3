"""The grid of p and C, and the solver that suits each loss and each form of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from taxokern._messages import warn
from taxokern.exceptions import InputError
from taxokern.kernels._internal import Nystrom
from taxokern.mkl.solvers._grid import GridSolver
from taxokern.mkl.solvers._linear import LinearSolver
from taxokern.mkl.solvers._newton import NewtonSolver
from taxokern.mkl.solvers._operators import operator_of
from taxokern.selection._internal import Problems

DEFAULT_PS = (1.0, 1.125, 4 / 3, 2.0, np.inf)
DEFAULT_CS = (0.1, 10**-0.5, 1.0, 10**0.5, 10.0)


@dataclass(frozen=True)
class SolverSettings:
    """A grid of p and C, and how closely to solve it."""

    ps: np.ndarray
    Cs: np.ndarray
    tol: float
    max_iter: int

    @classmethod
    def of(cls, ps: ArrayLike, Cs: ArrayLike, tol: float = 1e-3, max_iter: int = 200) -> Self:
        """Check the user's settings."""
        p_grid, C_grid = _numbers(ps, "p"), _numbers(Cs, "C")
        if not np.all(p_grid >= 1):
            raise InputError(f"p must be from 1 to inf; got {ps!r}.", option="p")
        if not np.all((C_grid > 0) & np.isfinite(C_grid)):
            raise InputError(f"C must be positive and finite; got {Cs!r}.", option="C")
        if not isinstance(tol, Real) or not 0 < tol < 1:
            raise InputError(f"tol must be between 0 and 1; got {tol!r}.", option="tol")
        if not isinstance(max_iter, Integral) or max_iter < 1:
            raise InputError(
                f"max_iter must be a positive integer; got {max_iter!r}.", option="max_iter"
            )
        return cls(p_grid, C_grid, tol, max_iter)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ps), len(self.Cs)

    def with_grid(self, ps: Sequence[float] | np.ndarray, Cs: Sequence[float] | np.ndarray) -> Self:
        return replace(self, ps=np.array(ps, float), Cs=np.array(Cs, float))

    def values_at(self, cells: Sequence[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the p and the C of each of these grid points."""
        return self.ps[[i for i, _ in cells]], self.Cs[[j for _, j in cells]]

    def bind(
        self,
        kernels: np.ndarray | Nystrom,
        n_varying: int,
        n_jobs: int | None,
        problems: Problems | None = None,
    ) -> GridSolver | LinearSolver | NewtonSolver:
        """Return a solver on a stack or on Nystrom features, of which `n_varying` are not constant.

        C is rescaled so that equal weights give the SVM on the average kernel at the same C. Equal
        weights of unit p-norm add up to M^(1 - 1/p).
        """
        Cs = self.Cs / max(n_varying, 1) ** (1 - 1 / self.ps[:, None])
        if problems is not None and problems.is_smooth:
            nothing = np.empty((len(problems.matrix), 0))
            covariates = nothing if problems.covariates is None else problems.covariates
            settings = self.ps, Cs, self.tol, self.max_iter
            return NewtonSolver(operator_of(kernels), problems.task.loss, covariates, *settings)
        if isinstance(kernels, Nystrom):
            norms = kernels.squared_norms()
            return LinearSolver(kernels, norms, self.ps, Cs, self.tol, self.max_iter)
        return GridSolver(kernels, self.ps, Cs, tol=self.tol, max_iter=self.max_iter, n_jobs=n_jobs)

    def warn_unless_converged(self, gaps: np.ndarray) -> None:
        missed = ~(gaps <= self.tol)
        if missed.any():
            warn(
                f"{missed.sum()} of {missed.size} MKL problems did not converge: the duality gap "
                f"is up to {gaps.max():.2g}, above tol={self.tol:g}. Raise max_iter or tol, lower "
                "C, and check that every kernel is symmetric and positive semidefinite.",
                ConvergenceWarning,
            )


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.atleast_1d(values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf":
        raise InputError(f"Expected one or more numbers for {name}; got {values!r}.", option=name)
    return array.astype(np.float64)
