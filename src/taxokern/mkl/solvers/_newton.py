"""lp-norm MKL with a smooth loss L, and linear terms Z that have no penalty.

    minimise  a' K a / 2 + C L(K a + Z w),    K = sum_m b_m K_m,    |b|_p <= 1

Newton steps on a and w alternate with Newton steps on b. The residuals g = -C grad L are a point of
the dual problem once Z'g = 0. With s_m = g' K_m g, the duality gap there is

    (g - a)' K (g - a) / 2 + (|s|_q - b's) / 2

to which is added what a Newton step on w could still gain. `tol` bounds it, relative to the primal.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from taxokern._threads import stop_if_cancelled
from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._grid import GridSolution
from taxokern.mkl.solvers._operators import Among, Combined, Operator
from taxokern.selection._internal import Loss

_INNER_TOL = 0.1  # of tol, as the step on b needs residuals that have settled
_INNER_STEPS, _HALVINGS = 100, 20
_FLATTEST = 1e-6  # the least curvature of a row, as a fraction of its cost
_NEGLIGIBLE = 1e-6  # a primal this small, as a fraction of the costs, is a perfect fit


@dataclass(frozen=True)
class NewtonSolver:
    """Has the methods of `GridSolver`. `covariates` is (n, c), and may have no columns."""

    kernels: Operator
    loss: type[Loss]
    covariates: np.ndarray
    ps: np.ndarray
    Cs: np.ndarray
    tol: float
    max_iter: int

    def on(self, rows: np.ndarray) -> Self:
        """Return a solver for a copy of these rows."""
        return replace(self, kernels=self.kernels.on(rows), covariates=self.covariates[rows])

    def at(self, i: int, j: int) -> Self:
        """Return a solver for the single grid point (i, j)."""
        return replace(self, ps=self.ps[i : i + 1], Cs=self.Cs[i : i + 1, j : j + 1])

    def loosened(self, tol: float) -> Self:
        """Return a solver that stops at `tol`, unless its own is wider."""
        return replace(self, tol=max(self.tol, tol))

    def batch_size(self, n_problems: int) -> int:
        return 1

    def solve_batch(
        self, labels: np.ndarray, row_costs: np.ndarray, wanted: Any = None
    ) -> list[GridSolution]:
        """As `GridSolver.solve_batch`."""
        masks = [True] * len(labels) if wanted is None else wanted
        return list(map(self.solve, labels, row_costs, masks))

    def solve(self, labels: np.ndarray, row_costs: np.ndarray, wanted: Any = True) -> GridSolution:
        """Solve the grid. Each point starts from that of the next smaller C, or larger p."""
        problem, points = _Problem(self, labels, row_costs), {}
        everything = np.ones(self.kernels.n_kernels, bool)
        first, wanted = problem.start(), np.broadcast_to(wanted, self.Cs.shape)
        by_C: dict[int, _Point] = {}
        for i in np.argsort(-self.ps, kind="stable").tolist():
            point = first
            for turn, j in enumerate(j for j in np.argsort(self.Cs[i]).tolist() if wanted[i, j]):
                if len(everything) > 1 or j not in by_C:  # with one kernel, every p is the same
                    by_C[j] = problem.solve(self.ps[i], self.Cs[i, j], point, everything)
                points[i, j] = point = by_C[j]
                first = first if turn else point
        grid = [points.get((i, j), problem.start()) for i, j in np.ndindex(*self.Cs.shape)]
        return problem.solution(grid, self.Cs.shape)

    def solve_subsets(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        coef: np.ndarray,
        weights: np.ndarray,
        kept: np.ndarray,
        n_varying: int,
    ) -> np.ndarray:
        """As `GridSolver.solve_subsets`."""
        problem, p = _Problem(self, labels, row_costs), self.ps[0]
        start = replace(problem.start(), weights=weights)
        Cs = self.Cs[0, 0] * (n_varying / np.maximum(kept.sum(axis=1), 1)) ** (1 - 1 / p)
        points = [problem.solve(p, C, start, views) for C, views in zip(Cs, kept, strict=True)]
        return problem.solution(points, (len(kept),)).scores


@dataclass(frozen=True)
class _Point:
    weights: np.ndarray  # b
    coef: np.ndarray  # a
    linear: np.ndarray  # w, on the columns of `_Problem.design`
    gap: float = 0.0
    n_iter: int = 0


class _Problem:
    def __init__(self, solver: NewtonSolver, labels: np.ndarray, row_costs: np.ndarray) -> None:
        self.solver, self.rows = solver, np.flatnonzero(row_costs)
        self.costs = row_costs[self.rows].astype(np.float64)
        self.loss = solver.loss(labels[self.rows], self.costs)
        # With nothing to learn, classes score as those of the other solvers do.
        self.constant = 0.0 if labels.ndim > 1 else 1.0 if (labels[self.rows] == 1).any() else -1.0
        self.table = np.column_stack([np.ones(len(labels)), solver.covariates])
        self.kernels: Among | None = None
        self.basis = np.zeros((self.table.shape[1], 0))
        if self.loss.is_learnable:
            self.kernels = solver.kernels.among(self.rows)
            self.basis = _orthonormalising(self.table[self.rows])
        self.design = (self.table[self.rows] @ self.basis).T  # Z', without redundant columns

    def start(self) -> _Point:
        weights = np.ones(self.solver.kernels.n_kernels)
        return _Point(weights, np.zeros(len(self.rows)), np.zeros(len(self.design)))

    def solve(self, p: float, C: float, start: _Point, kept: np.ndarray) -> _Point:
        """Solve on the kernels in the mask `kept`."""
        weights = kept * (start.weights if p < np.inf and start.weights @ kept > 0 else 1.0)
        weights /= _weights.p_norm(weights, p) or 1
        scaled = start.coef * start.weights.sum() / (weights.sum() or np.inf)
        point = best = replace(start, weights=weights, coef=scaled, gap=np.inf)
        if self.kernels is None:
            return replace(point, gap=0.0)
        tol, lowest, damping = self.solver.tol, np.inf, 1e-3
        inner_tol = _INNER_TOL * tol
        for count in range(self.solver.max_iter):
            try:
                fit = _Fit(self, self.kernels.combined(point.weights), C, point)
                fit.converge(inner_tol)
            except np.linalg.LinAlgError:  # it ends as a point that has not converged
                break
            products = self.kernels.products(fit.residuals)[kept]
            norms, own = np.maximum(products @ fit.residuals, 0), point.weights[kept]
            unused = _weights.p_norm(np.r_[norms, 0], _weights.conjugate(p)) - own @ norms
            gap = (fit.gap + unused / 2) / fit.primal
            point = _Point(point.weights, fit.coef, fit.linear, gap, count + 1)
            # At p = 1 a dense start can be within tol, yet only a Newton step gives zeros.
            is_fixed = p == np.inf or len(own) < 2
            if is_fixed or (gap <= tol and (count or p > 1 or not own.all())):
                return point
            has_stalled, best = gap > best.gap / 2, min(best, point, key=lambda point: point.gap)
            is_lower = fit.primal <= lowest * (1 + 1e-12)
            damping = max(damping / 3, 1e-9) if is_lower else max(10 * damping, 1e-2)
            # The residuals' own error may be what stops the descent, by spoiling the slopes.
            if is_rough := has_stalled and inner_tol > max(tol**2, 1e-14):
                inner_tol /= 30
            if is_lower or is_rough:
                lowest, anchor, model = (
                    fit.primal,
                    point,
                    (own, norms, fit.system.hessian(products)),
                )
            weights = np.zeros(len(kept))
            weights[kept] = _weights.newton_step(*model, p, damping)
            point = replace(anchor, weights=weights)
        return replace(best, n_iter=self.solver.max_iter)

    def solution(self, points: list[_Point], shape: tuple[int, ...]) -> GridSolution:
        def gathered(name: str) -> np.ndarray:
            return np.array([getattr(point, name) for point in points])

        weights, coef, linear = map(gathered, ("weights", "coef", "linear"))
        linear, rows = linear @ self.basis.T, self.rows
        if self.kernels is None:
            linear[:, 0], rows, coef = self.constant, rows[:0], coef[:, :0]
        scores = self.solver.kernels.scores(rows, coef, weights) + linear @ self.table.T
        if len(rows) and not self.loss.has_intercept:  # so that the folds' scores can be pooled
            means = np.average(scores[:, rows], axis=1, weights=self.costs)
            scores, linear[:, 0] = scores - means[:, None], linear[:, 0] - means
        grids = coef, weights, linear[:, 0], gathered("gap"), gathered("n_iter"), scores
        return GridSolution(
            rows, *(grid.reshape(shape + grid.shape[1:]) for grid in (*grids, linear[:, 1:]))
        )


class _System:
    """The Newton system for a and w, with only the diagonal D of the loss's Hessian.

    That is exact for the squares. For Cox's loss it leaves out a part of small rank.
    """

    def __init__(self, kernel: Combined, design: np.ndarray, curvatures: np.ndarray) -> None:
        self.design, self.curvatures, self.roots = design, curvatures, np.sqrt(curvatures)
        self.inverse = kernel.inverse(self.roots)
        self.solved_design = self.solve(design)
        self.covariance = np.linalg.inv(self.solved_design @ design.T)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the inverse of K + 1 / D."""
        return self.inverse(vectors * self.roots) * self.roots

    def step(self, coef: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the changes of a and of w. They make Z'a = 0."""
        free = self.solve(((residuals - coef) / self.curvatures)[None])[0]
        linear = self.covariance @ (self.design @ (coef + free))
        return free - linear @ self.solved_design, linear

    def hessian(self, products: np.ndarray) -> np.ndarray:
        """Return the Hessian of the optimum by the kernel weights."""
        absorbed = products @ self.solved_design.T
        hessian = self.solve(products) @ products.T - absorbed @ self.covariance @ absorbed.T
        return (hessian + hessian.T) / 2


class _Step(NamedTuple):
    change: list[np.ndarray]
    gradient: tuple[np.ndarray, np.ndarray]  # a and g before it
    slope: float  # along the system's own direction


class _Fit:
    """The coefficients for one sum of kernels."""

    def __init__(self, problem: _Problem, kernel: Combined, C: float, start: _Point) -> None:
        self.problem, self.kernel, self.C, self.gap = problem, kernel, C, np.inf
        self._move(start.coef, start.linear, kernel.times(start.coef[None])[0])

    def converge(self, tol: float) -> None:
        """Take steps until the relative gap is within `tol`.

        A system serves for as long as the slopes keep shrinking, and its steps are made conjugate.
        """
        design, last = self.problem.design, None
        for _ in range(_INNER_STEPS):
            stop_if_cancelled()
            if last is None:
                least = _FLATTEST * self.C * self.problem.costs
                self.system = _System(self.kernel, design, np.maximum(self.curvatures, least))
            coef, linear = self.system.step(self.coef, self.residuals)
            change = [coef, linear, self.kernel.times(coef[None])[0]]
            slope, gradient = self._slope(change), (self.coef, self.residuals)
            if last is not None:
                turn = max((slope - self._slope(change, last.gradient)) / last.slope, 0)
                change = [own + turn * old for own, old in zip(change, last.change, strict=True)]
            has_fallen = self._descend(change)

            excess, imbalance = self.residuals - self.coef, design @ self.residuals
            self.gap = max(self.kernel.times(excess[None])[0] @ excess, 0) / 2
            self.gap += imbalance @ self.system.covariance @ imbalance / 2
            if self.gap <= tol * self.primal or (last is None and not has_fallen):
                return
            is_quick = has_fallen and slope < 0 and (last is None or slope > last.slope)
            last = _Step(change, gradient, slope) if is_quick else None

    def _slope(self, change: list[np.ndarray], at: Any = None) -> float:
        """Return the derivative along a change of a, w and K a: here, or `at` other a and g."""
        coef, residuals = at or (self.coef, self.residuals)
        return (coef - residuals) @ change[2] - change[1] @ (self.problem.design @ residuals)

    def _descend(self, change: list[np.ndarray]) -> bool:
        """Move to about the lowest point along `change`. Return whether that was a descent."""
        start, primal, first = (
            (self.coef, self.linear, self.image),
            self.primal,
            self._slope(change),
        )

        def move(length: float) -> float:
            self._move(*(a + length * b for a, b in zip(start, change, strict=True)))
            return length

        length = move(1)
        if abs(slope := self._slope(change)) > 0.1 * -first > 0 and slope > first:
            length = move(min(max(first / (first - slope), 0.05), 4))
        for _ in range(_HALVINGS):
            if self.primal <= primal * (1 + 1e-13):
                return first < 0
            length = move(length / 2)
        self._move(*start)
        return False

    def _move(self, coef: np.ndarray, linear: np.ndarray, image: np.ndarray) -> None:
        self.coef, self.linear, self.image = coef, linear, image  # the image is K a
        terms = self.problem.loss(image + linear @ self.problem.design)
        self.residuals, self.curvatures = self.C * terms.residuals, self.C * terms.curvatures
        loss = max(terms.losses.sum(), 0) + _NEGLIGIBLE * len(coef)
        self.primal = max(coef @ image, 0) / 2 + self.C * loss


def _orthonormalising(table: np.ndarray) -> np.ndarray:
    """Return the map that makes the columns orthonormal, and drops those that others determine."""
    sizes = np.abs(table).max(axis=0)
    factors = 1 / np.where(sizes > 0, sizes, np.inf)
    _, values, axes = np.linalg.svd(table * factors, full_matrices=False)
    kept = values > 1e-6 * values[0]
    return factors[:, None] * axes[kept].T / values[kept]
