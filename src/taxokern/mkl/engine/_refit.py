"""Solving the chosen grid points on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taxokern.kernels._internal import Nystrom
from taxokern.mkl.engine._training import (
    Cell,
    Job,
    Training,
    covariate_coefficients,
    dual_coefficients,
)

_NEVER = -1e3  # the score of a class whose rows all have weight 0


@dataclass(frozen=True)
class Expansion:
    """The k problems' scores as weighted sums of kernel values with s training rows."""

    support: np.ndarray  # (s,): the support vectors, or the landmarks
    columns: np.ndarray  # (s,): their positions among the rows that the fitted kernels hold
    views: np.ndarray  # (M,): the positions of the kernels that are used
    dual_coef: np.ndarray  # (k, s), or with landmarks (k, s, M)
    kernel_weights: np.ndarray  # (k, M)
    intercept: np.ndarray  # (k,)
    view_means: np.ndarray  # (k, M): each view's mean contribution on the training rows
    view_centres: np.ndarray  # (k, M): the same before the kernel weights
    gap: np.ndarray  # (k,)
    n_iter: np.ndarray  # (k,)
    linear: np.ndarray  # (k, c): the coefficients of the covariates

    def scores(self, stack: np.ndarray) -> np.ndarray:
        """Return (n, k) scores from a stack of all the fitted kernels with all their rows."""
        used = stack.take(self.columns, axis=1).take(self.views, axis=2)
        return contributions(used, self.dual_coef, self.kernel_weights).sum(axis=2) + self.intercept


def refit(training: Training, *choices: Sequence[Cell]) -> list[Expansion]:
    """Fit on all rows, once per choice of a grid point for each problem.

    What several choices have in common is solved once.
    """
    problems, kernels = training.problems, training.kernels()
    rows = np.arange(len(problems.matrix))
    points = sorted({point for cells in choices for point in enumerate(cells)})
    solved = training.solve([Job(*point, rows, rows[:0]) for point in points], "Fitting")
    training.solver.warn_unless_converged(np.array([solution.gap for solution in solved]))
    by_point, expansions = dict(zip(points, solved, strict=True)), []
    for cells in choices:
        solutions = [by_point[point] for point in enumerate(cells)]
        weights, intercept, gap, n_iter = (
            np.array([getattr(solution, name)[0, 0] for solution in solutions])
            for name in ("weights", "intercept", "gap", "n_iter")
        )
        weights *= kernels.varying
        intercept[problems.excluded] = _NEVER
        coef = dual_coefficients(solutions, len(rows))
        support, coef, mean_kernel = kernels.operator.expansion(coef)
        centres, columns = contributions(mean_kernel[None], coef, np.ones(1))[0], support
        means = centres * weights
        if isinstance(kernels.values, Nystrom):
            columns = np.arange(len(support))
            intercept -= means.sum(axis=1)  # the solver's features were centred
        expansions.append(
            Expansion(
                support,
                columns,
                kernels.views,
                coef,
                weights,
                intercept,
                means,
                centres,
                gap,
                n_iter,
                covariate_coefficients(solutions),
            )
        )
    return expansions


def contributions(stack: np.ndarray, dual_coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return what each view adds to each problem's score, (n, k, M), from a stack (n, s, M)."""
    if dual_coef.ndim == 2:
        return dual_coef @ stack * weights
    by_view = [
        stack[:, :, m].astype(np.float64) @ dual_coef[:, :, m].T.astype(np.float64)
        for m in range(stack.shape[2])
    ]
    return np.stack(by_view, axis=2) * weights


def relative_weights(kernel_weights: np.ndarray) -> np.ndarray:
    """Scale each row of kernel weights to sum to 1, unless it is all zeros."""
    totals = kernel_weights.sum(axis=1, keepdims=True)
    return kernel_weights / np.where(totals > 0, totals, 1)
