"""One binary problem over a whole grid of p and C.

The SVM on the plain sum of the kernels tells which rows matter. The grid is solved on those
rows alone, each point starting from its neighbours. One pass over the stack then checks every
point on all rows; rows that break a margin join the working set, and the rest repeats.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from taxokern._threads import thread_map
from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._point import Point, solve_point, solve_svm
from taxokern.mkl.solvers._smo import times_sparse
from taxokern.mkl.solvers._stack import WorkingSet, kernel_scores

_NEAR_MARGIN = 0.15  # rows outside the margin that are kept, per support vector
_SAFETY = 0.9  # of tol, so that a gap recomputed in float64 is within it too


@dataclass
class GridSolution:
    """Arrays whose first two axes are p and C."""

    rows: np.ndarray  # the rows that `coef` covers
    coef: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    gap: np.ndarray
    n_iter: np.ndarray
    scores: np.ndarray  # on all rows of the stack, also those that were held out
    linear: np.ndarray | None = None  # the coefficients of the covariates

    def at(self, i: int, j: int) -> "GridSolution":
        """Return a copy of the grid point (i, j)."""
        grids = {n: value for n, value in vars(self).items() if n != "rows" and value is not None}
        return replace(self, **{name: value[[[i]], [[j]]] for name, value in grids.items()})


@dataclass(eq=False)
class GridSolver:
    """Solves binary problems that have one stack (n, n, M), `ps`, and `Cs` (len(ps), n_Cs)."""

    stack: np.ndarray
    ps: np.ndarray
    Cs: np.ndarray
    tol: float
    max_iter: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        stack = self.stack
        self.dtype = self._precision()
        self.total = np.empty(stack.shape[:2], self.dtype)
        ones = np.ones(stack.shape[2], self.dtype)

        def add_up(rows: slice) -> None:
            np.matmul(stack[rows], ones, out=self.total[rows])

        list(thread_map(add_up, [slice(i, i + 64) for i in range(0, len(stack), 64)], self.n_jobs))

    def _precision(self) -> np.dtype:
        """Return float32, unless its rounding of the scores would matter at `tol`."""
        diagonals = np.abs(self.stack.diagonal()).max(axis=1).astype(np.float64)
        largest_score = max(
            Cs.max() * _weights.p_norm(diagonals, _weights.conjugate(p))
            for p, Cs in zip(self.ps, self.Cs, strict=True)
        )
        enough = self.tol >= 5e-4 and largest_score <= 1e6 * self.tol
        return self.stack.dtype if enough else np.dtype(np.float64)

    def at(self, i: int, j: int) -> "GridSolver":
        """Return a solver for the single grid point (i, j)."""
        narrowed = copy(self)
        narrowed.ps, narrowed.Cs = self.ps[i : i + 1], self.Cs[i : i + 1, j : j + 1]
        return narrowed

    def solve(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        wanted: np.ndarray | None = None,
        start: GridSolution | None = None,
    ) -> GridSolution:
        """Solve for 0/1 `labels`. C is multiplied by `row_costs`; a cost of 0 holds a row out.

        Grid points outside the mask `wanted` get a gap of 0, no coefficients and NaN scores.
        `start` solves the problem at one similar grid point, perhaps on other rows or kernels.
        """
        problem = _Problem(self, np.where(labels == 1, 1.0, -1.0), row_costs, wanted)
        if len(np.unique(problem.signs[row_costs > 0])) < 2:
            problem.solve_one_sided()
        else:
            problem.solve(start)
        return problem.solution()

    def loosened(self, tol: float) -> "GridSolver":
        """Return a solver that stops at `tol`, unless its own is wider."""
        loose = copy(self)
        loose.tol = max(self.tol, tol)
        return loose

    def solve_subsets(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        coef: np.ndarray,
        weights: np.ndarray,
        kept: np.ndarray,
        n_varying: int,
    ) -> np.ndarray:
        """Solve the only grid point on each subset of the kernels, and return (S, n) scores.

        `kept` is an (S, M) mask. `coef` and `weights` are the solution on all `n_varying` kernels.
        """
        by_subset = copy(self)
        by_subset.Cs = self.Cs * (n_varying / kept.sum(axis=1)) ** (1 - 1 / self.ps[0])
        problem = _Subsets(by_subset, np.where(labels == 1, 1.0, -1.0), row_costs)
        problem.solve_from(coef, weights, kept)
        return problem.solution().scores[0]

    def batch_size(self, n_problems: int) -> int:
        return 1

    def solve_batch(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        wanted: np.ndarray | None = None,
        starts: Sequence[GridSolution | None] | None = None,
    ) -> list[GridSolution]:
        """As `solve`, with one more axis in front of each argument."""
        unset = [None] * len(labels)
        masks = unset if wanted is None else wanted
        return list(map(self.solve, labels, row_costs, masks, starts or unset))


class _Problem:
    def __init__(
        self,
        solver: GridSolver,
        signs: np.ndarray,
        row_costs: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> None:
        self.solver = solver
        self.wanted = np.ones(solver.Cs.shape, bool) if wanted is None else wanted
        self.signs = signs
        self.row_costs = row_costs
        self.tol = _SAFETY * solver.tol
        self.n_kernels = solver.stack.shape[2]
        self.points: dict[tuple[int, int], Point] = {}
        self.scores = np.zeros((*solver.Cs.shape, len(signs)), solver.dtype)

    def _uniform(self, i: int) -> np.ndarray:
        return np.full(self.n_kernels, self.n_kernels ** (-1 / self.solver.ps[i]))

    def _costs(self, cell: tuple[int, int]) -> np.ndarray:
        return self.solver.Cs[cell] * self.row_costs

    def solve_one_sided(self) -> None:
        """Without positives or without negatives, the optimum is a constant."""
        side = 1.0 if self.signs @ self.row_costs > 0 else -1.0
        for i, j in np.ndindex(*self.solver.Cs.shape):
            coef, norms = np.zeros(len(self.signs)), np.zeros(self.n_kernels)
            self.points[i, j] = Point(self._uniform(i), coef, norms, side, gap=0.0)

    def solve(self, start: GridSolution | None) -> None:
        ps = self.solver.ps
        by_p = np.argsort(-ps, kind="stable").tolist()
        by_C = [j for j in np.argsort(self.solver.Cs[0], kind="stable") if self.wanted[:, j].any()]
        learned = [i for i in by_p if ps[i] < np.inf and self.n_kernels > 1]
        known = np.zeros(len(self.signs))
        if start is not None and len(start.rows):
            known[start.rows] = start.coef[0, 0] * start.weights.sum() / self.n_kernels
        for i in {by_p[0]} | (set(by_p) - set(learned)):
            self._solve_uniform(i, [j for j in by_C if i == by_p[0] or self.wanted[i, j]], known)

        rows = self._near_margin([(by_p[0], j) for j in by_C])
        pending = [(i, j) for i in learned for j in by_C if self.wanted[i, j]]
        larger_p = {j: self.points[by_p[0], j] for j in by_C}
        first_pass = True
        while pending:
            kernels = WorkingSet(self.solver.stack, rows, self.solver.dtype)
            for last, (i, j) in zip([None, *pending], pending, strict=False):
                # Only a neighbour solved on these very rows can be taken over.
                before = self.points[last] if last and last[0] == i else None
                if last and before is not None and self._is_hard_margin(last):
                    self.points[i, j] = larger_p[j] = replace(before)
                    continue
                if first_pass:
                    first = self._warm_start(i, larger_p[j], before)
                else:
                    first = self.points[i, j].weights, self.points[i, j].coef
                self.points[i, j] = larger_p[j] = self._solve_cell(kernels, rows, (i, j), *first)
            del kernels
            pending = self._check(pending, rows)
            grown = np.union1d(rows, self._near_margin(pending))
            if len(grown) == len(rows):
                return
            rows, first_pass = grown, False

    def _solve_uniform(self, i: int, by_C: list[int], coef: np.ndarray) -> None:
        """Solve with equal weights: the answer at p = infinity, and a start for any other p."""
        total, weights = self.solver.total, self._uniform(i)
        for j in by_C:
            costs = self._costs((i, j)) * weights[0]
            coef, intercept = solve_svm(total, self.signs, costs, coef, self.tol)
            scores = self.scores[i, j] = times_sparse(total, coef)
            norm = np.array([max(coef @ scores, 0)])
            gap = Point(np.ones(1), coef, norm, intercept).relative_gap(
                1, self.signs, costs, scores
            )
            unknown = np.ones(self.n_kernels)
            self.points[i, j] = Point(weights, coef / weights[0], unknown, intercept, gap)

    def _is_hard_margin(self, cell: tuple[int, int]) -> bool:
        """Whether no row is at its bound, so that a larger C changes nothing."""
        coef = self.points[cell].coef
        return not np.any((np.abs(coef) >= self._costs(cell)) & (coef != 0))

    def _warm_start(
        self, i: int, larger_p: Point, smaller_C: Point | None
    ) -> tuple[np.ndarray, np.ndarray]:
        p = self.solver.ps[i]
        if smaller_C is not None:
            weights = smaller_C.weights
        else:
            weights = _weights.scalar_step(larger_p.weights, larger_p.norms, p, 0.5)
        return weights, larger_p.coef * larger_p.weights.sum() / weights.sum()

    def _solve_cell(
        self,
        kernels: WorkingSet,
        rows: np.ndarray,
        cell: tuple[int, int],
        weights: np.ndarray,
        coef: np.ndarray,
    ) -> Point:
        p, costs = self.solver.ps[cell[0]], self._costs(cell)[rows]
        point = solve_point(
            kernels, self.signs[rows], costs, p, weights, coef[rows], self.tol, self.solver.max_iter
        )
        on_rows, point.coef = point.coef, np.zeros(len(self.signs))
        point.coef[rows] = on_rows
        if cell in self.points:
            point.n_iter += self.points[cell].n_iter
        return point

    def _check(self, cells: list[tuple[int, int]], rows: np.ndarray) -> list[tuple[int, int]]:
        """Score `cells` on all rows, and return those whose gap is too wide there."""
        dtype = self.solver.dtype
        coef = np.array([self.points[cell].coef[rows] for cell in cells], dtype)
        for cell, scores in zip(cells, kernel_scores(self.solver.stack, rows, coef), strict=True):
            point, p = self.points[cell], self.solver.ps[cell[0]]
            self.scores[cell] = scores @ point.weights.astype(dtype)
            point.gap = point.relative_gap(p, self.signs, self._costs(cell), self.scores[cell])
        allowed = (self.tol + self.solver.tol) / 2
        return [cell for cell in cells if self.points[cell].gap > allowed]

    def _near_margin(self, cells: list[tuple[int, int]]) -> np.ndarray:
        """Return the rows on or inside any of these margins, and the nearest rows outside."""
        chosen = np.zeros(len(self.signs), bool)
        for cell in cells:
            point = self.points[cell]
            margins = self.signs * (self.scores[cell] + point.intercept)
            margins[point.coef != 0] = -np.inf
            margins[self.row_costs == 0] = np.inf
            count = int(np.sum(margins < 1) * (1 + _NEAR_MARGIN)) + 16
            chosen[np.argsort(margins)[:count]] = True
        return np.flatnonzero(chosen & (self.row_costs > 0))

    def solution(self) -> GridSolution:
        for i, j in np.argwhere(~self.wanted):
            coef, norms = np.zeros(len(self.signs)), np.zeros(self.n_kernels)
            self.points[i, j] = Point(self._uniform(i), coef, norms, gap=0.0, n_iter=0)
        self.scores[~self.wanted] = np.nan

        def gathered(field: str) -> np.ndarray:
            values = np.array([getattr(self.points[cell], field) for cell in sorted(self.points)])
            return values.reshape(self.solver.Cs.shape + values.shape[1:])

        coef, intercept = gathered("coef"), gathered("intercept")
        rows = np.flatnonzero(coef.any(axis=(0, 1)))
        scores = self.scores + intercept[..., None]
        return GridSolution(
            rows=rows,
            coef=coef[..., rows],
            weights=gathered("weights"),
            intercept=intercept,
            gap=gathered("gap"),
            n_iter=gathered("n_iter"),
            scores=scores,
        )


class _Subsets(_Problem):
    """A problem at one p, in which subsets of the kernels take the place of the values of C."""

    def solve_from(self, coef: np.ndarray, weights: np.ndarray, kept: np.ndarray) -> None:
        solver, p, pending = self.solver, self.solver.ps[0], [(0, j) for j in range(len(kept))]
        for cell, views in zip(pending, kept, strict=True):
            start = weights * views if weights @ views > 0 else views * 1.0
            start /= _weights.p_norm(start, p)
            self.points[cell] = Point(start, coef * weights.sum() / start.sum(), 0 * start)
        support = np.flatnonzero(coef)
        self._check(pending, support)
        for cell, point in self.points.items():  # support vectors lie near their margins
            point.intercept = float(np.median((self.signs - self.scores[cell])[support]))
        rows = self._near_margin(pending)
        while pending:
            kernels = WorkingSet(solver.stack, rows, solver.dtype)
            for cell in pending:
                point, views = self.points[cell], kept[cell[1]]
                start = point.weights[views], point.coef
                point = self._solve_cell(kernels.only(views), rows, cell, *start)
                padded = np.zeros((2, self.n_kernels))
                padded[:, views] = point.weights, point.norms
                self.points[cell] = replace(point, weights=padded[0], norms=padded[1])
            del kernels
            pending = self._check(pending, rows)
            grown = np.union1d(rows, self._near_margin(pending))
            if len(grown) == len(rows):
                return
            rows = grown
