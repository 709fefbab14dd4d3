"""One binary problem over a whole grid of p and C.

The SVM on the plain sum of the kernels tells which rows matter. The grid is solved on those
rows alone, each point starting from its neighbours. One pass over the stack then checks every
point on all rows; rows that break a margin join the working set, and the rest repeats.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from taxokern._threads import thread_map
from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._point import Point, solve_point, solve_svm
from taxokern.mkl.solvers._stack import WorkingSet, kernel_scores, sum_rows

_NEAR_MARGIN = 0.08  # rows outside the margin that are kept, per support vector
_ROUGH_TOL = 0.1  # of an SVM that only selects the working set
_SUBSET_LENIENCY = 5  # a few rows inside the margin widen the gap, but hardly move the scores
_FLOAT32_RANGE = 1e6  # of tol; larger terms of a score are rounded too coarsely
_SAFETY = 0.9  # of tol, so that a gap recomputed in float64 is within it too

Cell = tuple[int, int]  # a position in the grid of p and C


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
        self.diagonals = np.abs(stack.diagonal()).max(axis=1).astype(np.float64)
        self.dtype = self._precision()
        self.total = np.empty(stack.shape[:2], self.dtype)
        ones = np.ones(stack.shape[2], self.dtype)

        def add_up(rows: slice) -> None:
            np.matmul(stack[rows], ones, out=self.total[rows])

        list(thread_map(add_up, [slice(i, i + 64) for i in range(0, len(stack), 64)], self.n_jobs))

    def _precision(self) -> np.dtype:
        """Return float32, unless its rounding of the scores would matter at `tol`."""
        largest_score = max(
            Cs.max() * _weights.p_norm(self.diagonals, _weights.conjugate(p))
            for p, Cs in zip(self.ps, self.Cs, strict=True)
        )
        enough = self.tol >= 5e-4 and largest_score <= _FLOAT32_RANGE * self.tol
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
    ) -> GridSolution:
        """Solve for 0/1 `labels`. C is multiplied by `row_costs`; a cost of 0 holds a row out.

        Grid points outside the mask `wanted` get a gap of 0, no coefficients and NaN scores.
        """
        problem = _Problem(self, labels, row_costs, wanted)
        problem.solve()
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
        The gap is within `tol` on the working set, and within five times `tol` on all rows.
        """
        by_subset = copy(self)
        by_subset.Cs = self.Cs * (n_varying / kept.sum(axis=1)) ** (1 - 1 / self.ps[0])
        problem = _Subsets(by_subset, labels, row_costs)
        problem.solve_from(coef, weights, kept)
        return problem.solution().scores[0]

    def batch_size(self, n_problems: int) -> int:
        return 1

    def solve_batch(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> list[GridSolution]:
        """As `solve`, with one more axis in front of each argument."""
        masks = [None] * len(labels) if wanted is None else wanted
        return list(map(self.solve, labels, row_costs, masks))


class _Problem:
    """The wanted grid points of one problem, each with its scores on all rows."""

    def __init__(
        self,
        solver: GridSolver,
        labels: np.ndarray,
        row_costs: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> None:
        self.solver = solver
        self.signs = np.where(labels == 1, 1.0, -1.0)
        self.row_costs = row_costs
        self.wanted = np.ones(solver.Cs.shape, bool) if wanted is None else wanted
        self.tol = _SAFETY * solver.tol  # on the working set
        self.allowed_gap = (self.tol + solver.tol) / 2  # on all rows
        self.n_kernels = solver.stack.shape[2]
        self.points: dict[Cell, Point] = {}
        self.scores = np.zeros((*solver.Cs.shape, len(labels)))  # less the intercept

    def solve(self) -> None:
        signs = self.signs[self.row_costs > 0]
        if np.all(signs == signs[:1]):  # without positives or negatives, the optimum is a constant
            side, norms = 1.0 if signs.sum() > 0 else -1.0, np.zeros(self.n_kernels)
            for i, j in np.argwhere(self.wanted):
                self.points[i, j] = Point(self._uniform(i), 0 * self.row_costs, norms, side, gap=0)
            return

        ps = self.solver.ps
        by_p = np.argsort(-ps, kind="stable").tolist()
        by_C = np.argsort(self.solver.Cs[0], kind="stable").tolist()
        cells = [(i, j) for i in by_p for j in by_C if self.wanted[i, j]]
        learned = [(i, j) for i, j in cells if ps[i] < np.inf and self.n_kernels > 1]
        coef = np.zeros(len(self.signs))
        # Equal weights are the answer where none are learned, and the start of each column.
        firsts = {j: (i, j) for i, j in reversed(cells)}
        for cell in [(i, j) for j in by_C for i in by_p if (i, j) in cells]:
            if cell not in learned or cell in firsts.values():
                coef = self._solve_uniform(cell, coef, _ROUGH_TOL if cell in learned else self.tol)
        if learned:
            self._solve_learned(learned, list(firsts.values()))

    def _uniform(self, i: int) -> np.ndarray:
        return np.full(self.n_kernels, self.n_kernels ** (-1 / self.solver.ps[i]))

    def _costs(self, cell: Cell) -> np.ndarray:
        return self.solver.Cs[cell] * self.row_costs

    def _solve_uniform(self, cell: Cell, coef: np.ndarray, tol: float) -> np.ndarray:
        """Solve with equal weights. Takes and returns coefficients on the sum of the kernels."""
        total, weights = self.solver.total, self._uniform(cell[0])
        costs = self._costs(cell) * weights[0]
        coef, intercept = solve_svm(total, self.signs, costs, coef, tol)
        scores = self.scores[cell] = sum_rows(total, coef)
        on_sum = Point(np.ones(1), coef, np.array([max(coef @ scores, 0)]), intercept)
        gap = on_sum.relative_gap(1, self.signs, costs, scores)
        unknown = np.zeros(self.n_kernels)
        self.points[cell] = Point(weights, coef / weights[0], unknown, intercept, gap, n_iter=0)
        return coef

    def _solve_learned(self, pending: list[Cell], guides: list[Cell]) -> None:
        """Solve `pending` on the rows near the margins of `guides`, and on more until they hold."""
        supports = np.any([self.points[cell].coef for cell in guides], axis=0)
        others = self._near_margin(guides) & ~supports
        rows = np.concatenate([np.flatnonzero(supports), np.flatnonzero(others)])
        kernels = WorkingSet(self.solver.stack, rows, self.solver.dtype)
        self._sweep(kernels, pending, is_first=True)
        while pending := self._check(pending):
            more = self._near_margin(pending)
            more[kernels.rows] = False
            if not more.any():
                return
            kernels.add(np.flatnonzero(more))
            self._sweep(kernels, pending, is_first=False)

    def _sweep(self, kernels: WorkingSet, cells: list[Cell], is_first: bool) -> None:
        """Solve `cells` on the working set, by falling p and then by rising C."""
        for last, cell in zip([None, *cells], cells, strict=False):
            smaller_C = last if last and last[0] == cell[0] else None
            if smaller_C and self._is_hard_margin(smaller_C):
                self.points[cell] = replace(self.points[smaller_C])
            elif is_first:
                self._solve_cell(kernels, cell, self._warm_start(kernels, cell, smaller_C))
            else:
                self._solve_cell(kernels, cell, self.points[cell])

    def _is_hard_margin(self, cell: Cell) -> bool:
        """Whether no row is at its bound, so that a larger C changes nothing."""
        coef = self.points[cell].coef
        return not np.any((np.abs(coef) >= self._costs(cell)) & (coef != 0))

    def _warm_start(self, kernels: WorkingSet, cell: Cell, smaller_C: Cell | None) -> Point:
        """Return weights and coefficients from the neighbours that are already solved."""
        ps, p = self.solver.ps, self.solver.ps[cell[0]]
        in_column = [known for known in self.points if known[1] == cell[1]]
        near = self.points[min(in_column, key=lambda known: ps[known[0]])]
        if smaller_C:
            weights = self.points[smaller_C].weights
        else:
            norms, coef = near.norms, near.coef[kernels.rows]
            if not norms.any():
                norms = kernels.support_scores(coef) @ coef
            weights = _weights.scalar_step(near.weights, norms, p, _weights.USUAL_RESPONSE)
        return Point(weights, near.coef * near.weights.sum() / weights.sum(), near.norms)

    def _solve_cell(self, kernels: WorkingSet, cell: Cell, start: Point) -> None:
        rows, p, max_iter = kernels.rows, self.solver.ps[cell[0]], self.solver.max_iter
        signs, costs = self.signs[rows], self._costs(cell)[rows]
        start = replace(start, coef=start.coef[rows])
        point = solve_point(kernels, signs, costs, p, start, self.tol, max_iter)
        on_rows, point.coef = point.coef, np.zeros(len(self.signs))
        point.coef[rows] = on_rows
        if cell in self.points:
            point.n_iter += self.points[cell].n_iter
        self.points[cell] = point

    def _check(self, cells: list[Cell]) -> list[Cell]:
        """Score `cells` on all rows, and return those whose gap is too wide there."""
        by_kernel = self._kernel_scores([self.points[cell] for cell in cells])
        for cell, scores in zip(cells, by_kernel, strict=True):
            point, p = self.points[cell], self.solver.ps[cell[0]]
            self.scores[cell] = scores @ point.weights.astype(scores.dtype)
            point.gap = point.relative_gap(p, self.signs, self._costs(cell), self.scores[cell])
        return [cell for cell in cells if self.points[cell].gap > self.allowed_gap]

    def _kernel_scores(self, points: list[Point]) -> list[np.ndarray]:
        """Return each kernel's scores of all rows, (n, M) for each point, from one pass."""
        solver, rows = self.solver, np.arange(len(self.signs))
        terms = max(np.linalg.norm(at.coef) * (at.weights @ solver.diagonals) for at in points)
        dtype = solver.dtype if terms <= _FLOAT32_RANGE * solver.tol else np.float64
        distinct = {id(point.coef): point.coef for point in points}  # hard margins share theirs
        scores = kernel_scores(solver.stack, rows, np.array(list(distinct.values()), dtype))
        return [scores[list(distinct).index(id(point.coef))] for point in points]

    def _near_margin(self, cells: list[Cell]) -> np.ndarray:
        """Return a mask of the rows on or inside any of these margins, and the nearest outside."""
        chosen = np.zeros(len(self.signs), bool)
        for cell in cells:
            point = self.points[cell]
            margins = self.signs * (self.scores[cell] + point.intercept)
            margins[point.coef != 0] = -np.inf
            margins[self.row_costs == 0] = np.inf
            count = min(int(np.sum(margins < 1) * (1 + _NEAR_MARGIN)) + 16, len(margins))
            chosen[np.argpartition(margins, count - 1)[:count]] = True
        return chosen & (self.row_costs > 0)

    def solution(self) -> GridSolution:
        points = [self.points[i, j] for i, j in np.argwhere(self.wanted)]
        rows = np.flatnonzero(np.any([point.coef for point in points], axis=0))

        def on_grid(values: list, *shape: int) -> np.ndarray:
            grid = np.zeros((*self.wanted.shape, *shape))
            grid[self.wanted] = np.reshape(values, (len(points), *shape))
            return grid

        intercept = on_grid([point.intercept for point in points])
        self.scores[self.wanted] += intercept[self.wanted, None]
        self.scores[~self.wanted] = np.nan
        return GridSolution(
            rows=rows,
            coef=on_grid([point.coef[rows] for point in points], len(rows)),
            weights=on_grid([point.weights for point in points], self.n_kernels),
            intercept=intercept,
            gap=on_grid([point.gap for point in points]),
            n_iter=on_grid([max(point.n_iter, 1) for point in points]).astype(int),
            scores=self.scores,
        )


class _Subsets(_Problem):
    """A problem at one p, in which subsets of the kernels take the place of the values of C."""

    def solve_from(self, coef: np.ndarray, weights: np.ndarray, kept: np.ndarray) -> None:
        self.kept, cells = kept, [(0, j) for j in range(len(kept))]
        self.allowed_gap *= _SUBSET_LENIENCY
        (by_kernel,) = self._kernel_scores([Point(weights, coef, 0 * weights)])
        for cell, views in zip(cells, kept, strict=True):
            start = weights * views if weights @ views > 0 else views * 1.0
            start /= _weights.p_norm(start, self.solver.ps[0])
            scale = weights.sum() / start.sum()
            # The refit makes up for most of what the missing kernels gave.
            self.scores[cell] = by_kernel @ (0.7 * weights + 0.3 * scale * start)
            # Support vectors lie near their margins.
            intercept = float(np.median((self.signs - self.scores[cell])[coef != 0]))
            self.points[cell] = Point(start, scale * coef, 0 * start, intercept)
        self._solve_learned(cells, cells)

    def _sweep(self, kernels: WorkingSet, cells: list[Cell], is_first: bool) -> None:
        """Solve each subset from its own last point."""
        for cell in cells:
            start, views = self.points[cell], self.kept[cell[1]]
            start = replace(start, weights=start.weights[views])
            self._solve_cell(kernels.only(views), cell, start)
            point, padded = self.points[cell], np.zeros((2, self.n_kernels))
            padded[:, views] = point.weights, point.norms
            point.weights, point.norms = padded
