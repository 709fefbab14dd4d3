"""Cross-validating a grid of p and C, and choosing from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._plan import PILOT_ROWS
from taxokern.mkl.engine._training import Cell, Job, Training, solve_jobs
from taxokern.mkl.solvers._grid import GridSolution, GridSolver
from taxokern.mkl.solvers._linear import LinearSolver
from taxokern.mkl.solvers._newton import NewtonSolver
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection import _internal as selection

_TIE = 1e-6
_PILOT_PROBLEMS = 64
_PILOT_TOL = 1e-2
# What the largest C is multiplied by, or the smallest divided by, to look beyond the grid.
_BEYOND = 10 ** np.array([0.5, 1, 1.5])
_WORTHWHILE = 1e-3  # a smaller gain in the held-out score is the solver's noise


@dataclass(frozen=True)
class FoldSolutions:
    problems: selection.Problems
    folds: list[selection.Fold]
    solutions: list[GridSolution]  # by fold, then by problem

    def of_fold(self, fold: int) -> list[GridSolution]:
        k = len(self.problems.names)
        return self.solutions[fold * k : (fold + 1) * k]

    def at(self, cells: Sequence[Cell]) -> Self:
        """Return a grid of one point, which is each problem's own."""
        pairs = zip(self.solutions, list(cells) * len(self.folds), strict=True)
        return replace(self, solutions=[solution.at(*cell) for solution, cell in pairs])

    def scores(self, cell: Cell = (0, 0)) -> selection.HeldOutScores:
        """Return the held-out scores at one grid point."""
        rows = np.concatenate([np.empty(0, int), *(test for _, test in self.folds)])
        sizes = [len(test) for _, test in self.folds]
        scores = np.full((len(rows), len(self.problems.names)), -np.inf, np.float32)
        for fold, of_fold in enumerate(np.split(scores, np.cumsum(sizes))[:-1]):
            for k, solution in enumerate(self.of_fold(fold)):
                if len(solution.rows):
                    of_fold[:, k] = solution.scores[cell]
        return selection.HeldOutScores(
            self.problems, rows, np.repeat(np.arange(len(sizes)), sizes), scores
        )

    def cv_scores(self, shape: tuple[int, int], fold_left_out: int | None = None) -> np.ndarray:
        """Return the task's score of each grid point, (k, n_ps, n_Cs); NaN if untested."""
        cv_scores = np.full((len(self.problems.names), *shape), np.nan)
        for i, j in np.ndindex(*shape):
            held_out = self.scores((i, j))
            if fold_left_out is not None:
                held_out = held_out.take(held_out.fold_of != fold_left_out)
            if len(held_out.rows):
                cv_scores[:, i, j] = self.problems.task.cv_scores(held_out)
        return cv_scores


def fold_jobs(
    n_problems: int, folds: list[selection.Fold], cells: Sequence[Cell] | None = None
) -> list[Job]:
    """Return every problem in every fold: on the whole grid, or at its own one of `cells`."""
    return [Job(k, cells[k] if cells else None, *fold) for fold in folds for k in range(n_problems)]


@dataclass(frozen=True)
class Search:
    """The result of `search`."""

    training: Training
    folds: list[selection.Fold]
    grid: FoldSolutions | None  # None with landmarks, where a pilot on a sample stands in for it

    @cached_property
    def cv_scores(self) -> np.ndarray:
        """The task's held-out score of each grid point, (k, n_ps, n_Cs). Higher is better."""
        solver = self.training.solver
        if self.grid is not None:
            return self.grid.cv_scores(solver.shape)
        if not self.folds or solver.shape == (1, 1):
            return np.full((len(self.training.problems.names), *solver.shape), np.nan)
        train, test = self._pilot_fold
        fold = np.arange(len(train)), len(train) + np.arange(len(test))
        return self._pilot(self._pilot_solver.on(np.r_[train, test]), np.r_[train, test], fold)

    def best_cells(self, among: Sequence[int] | None = None) -> list[Cell]:
        """Return each problem's best grid point, of all or of the values of p at `among`."""
        solver = self.training.solver
        cells, by_C = best_cells(self.cv_scores, solver, among), np.argsort(solver.Cs).tolist()
        last, steps = len(by_C) - 1, self._steps_to_larger_C
        return [(i, by_C[min(by_C.index(j) + steps, last)]) for i, j in cells]

    def at(self, cells: Sequence[Cell], max_rows: int) -> CrossValidated:
        """Return the folds' models at `cells`. Landmarks hold out at most `max_rows` in all."""
        if self.grid is not None:
            return CrossValidated(self.training, self.grid.at(cells))
        folds = _first_folds(self.folds, max_rows)
        solutions = self.training.solve(fold_jobs(len(cells), folds, cells), "Calibrating")
        return CrossValidated(
            self.training, FoldSolutions(self.training.problems, folds, solutions)
        )

    def choose(self, max_rows: int, *, extend: bool) -> tuple[list[Cell], CrossValidated]:
        """Return each problem's best grid point, and the folds' models there.

        With `extend`, a problem whose best C is an end of the grid, which must be in rising order,
        also tries values beyond that end. Those that win are appended to `training`'s grid, so the
        search is then spent.
        """
        cells, Cs = self.best_cells(), self.training.solver.Cs
        if not (extend and self.folds):
            return cells, self.at(cells, max_rows)
        if self.grid is None:
            factors, by_fold = self._pilot_beyond(cells), None
        else:
            factors, by_fold = self._solve_beyond(cells, self.grid.at(cells))
        chosen = Cs[[j for _, j in cells]] * factors
        wider = np.r_[Cs, np.setdiff1d(chosen, Cs)]
        if not np.array_equal(wider, self.training.solver.Cs):
            self.training.set_Cs(wider)
        cells = [(i, wider.tolist().index(C)) for (i, _), C in zip(cells, chosen, strict=True)]
        return cells, CrossValidated(self.training, by_fold) if by_fold else self.at(
            cells, max_rows
        )

    def _directions(self, cells: Sequence[Cell]) -> np.ndarray:
        """Return 1 for a problem whose score still rises at the largest C, -1 at the smallest."""
        last = len(self.training.solver.Cs) - 1
        scores = _with_mean(self.cv_scores)
        directions = np.array([(j == last) - (j == 0) for _, j in cells])
        for k, (i, j) in enumerate(cells):
            directions[k] *= scores[k, i, j] > scores[k, i, j - directions[k]] + _WORTHWHILE
        return directions

    def _solve_beyond(
        self, cells: Sequence[Cell], at_ends: FoldSolutions
    ) -> tuple[np.ndarray, FoldSolutions]:
        """Return the best factor on each problem's C, and the folds' solutions with it."""
        training, directions, n_problems = self.training, self._directions(cells), len(cells)
        moving = np.flatnonzero(directions).tolist()
        if not moving:
            return np.ones(n_problems), at_ends
        factors = np.r_[1, _BEYOND] ** directions[:, None]
        tried = training.solver.values_at(cells)[1][:, None] * factors
        Cs = np.unique(tried)
        training.set_Cs(Cs)
        steps = list(product(range(len(self.folds)), moving, range(1, factors.shape[1])))
        jobs = [
            Job(k, (cells[k][0], int(Cs.searchsorted(tried[k, step]))), *self.folds[fold])
            for fold, k, step in steps
        ]
        by_step = [list(at_ends.solutions) for _ in factors.T]
        converged = np.ones(factors.shape, bool)
        for (fold, k, step), solved in zip(
            steps, training.solve(jobs, "Trying more C"), strict=True
        ):
            by_step[step][fold * n_problems + k] = solved
            converged[k, step] &= solved.gap.max() <= training.solver.tol
        if at_ends.problems.compete:
            converged[:] = converged.all(axis=0)
        scores = np.hstack([replace(at_ends, solutions=s).cv_scores((1, 1))[:, 0] for s in by_step])
        best = np.zeros(n_problems, int)
        best[moving] = _first_best(np.where(converged, _with_mean(scores), -np.inf)[moving])
        solutions = [by_step[step][n] for n, step in enumerate(np.tile(best, len(self.folds)))]
        return factors[np.arange(n_problems), best], replace(at_ends, solutions=solutions)

    def _pilot_beyond(self, cells: Sequence[Cell]) -> np.ndarray:
        """Return a factor on each problem's C. The first fold tests the commonest grid point."""
        (i, j), (train, test) = max(cells, key=cells.count), self.folds[0]
        direction = (j == len(self.training.solver.Cs) - 1) - (j == 0)
        if not direction:
            return np.ones(len(cells))
        bound, factors = self._pilot_solver, np.r_[1, _BEYOND[:2]] ** direction
        further = replace(bound, ps=bound.ps[[i]], Cs=bound.Cs[i, j] * factors[None])
        rows = np.arange(len(self.training.problems.matrix))
        scores = self._pilot(further, rows, (train, selection.thinned(test, PILOT_ROWS)))
        best = _first_best(np.nan_to_num(scores).mean(axis=0))[0]
        return np.array([factors[best] if cell[1] == j else 1 for cell in cells])

    @cached_property
    def _steps_to_larger_C(self) -> int:
        """More rows can bear a larger C. So if the pilot saw a sample, its whole fold decides."""
        solver = self.training.solver
        if self.grid is not None or not self.folds or solver.shape == (1, 1):
            return 0
        (train, test), cells = self.folds[0], best_cells(self.cv_scores, solver)
        (i, j), by_C = max(cells, key=cells.count), np.argsort(solver.Cs).tolist()
        tried = by_C[by_C.index(j) :][:3]
        if len(tried) == 1 or len(self._pilot_fold[0]) == len(train):
            return 0
        bound = self._pilot_solver
        larger = replace(bound, ps=bound.ps[[i]], Cs=bound.Cs[np.ix_([i], tried)])
        rows = np.arange(len(self.training.problems.matrix))
        cv_scores = self._pilot(larger, rows, (train, selection.thinned(test, PILOT_ROWS)))
        return int(np.nansum(cv_scores, axis=0).argmax())

    @property
    def _pilot_fold(self) -> selection.Fold:
        train, test = self.folds[0]
        n_test = min(len(test), PILOT_ROWS // 3)
        return selection.thinned(train, PILOT_ROWS - n_test), selection.thinned(test, n_test)

    @property
    def _pilot_solver(self) -> LinearSolver | NewtonSolver:
        bound = self.training.bound_solver(self.folds[0][0])
        assert not isinstance(bound, GridSolver)
        return replace(bound, tol=max(bound.tol, _PILOT_TOL))

    def _pilot(
        self, solver: LinearSolver | NewtonSolver, rows: np.ndarray, fold: selection.Fold
    ) -> np.ndarray:
        """Return `cv_scores` from the largest classes. `solver` and `fold` know only of `rows`."""
        problems = self.training.problems
        columns = problems.largest_classes(_PILOT_PROBLEMS)
        sample, jobs = problems.take_classes(columns).take(rows), fold_jobs(len(columns), [fold])
        solutions = solve_jobs(solver, sample, jobs, "Choosing p and C", self.training.n_jobs)
        found = FoldSolutions(sample, [fold], solutions).cv_scores(solver.Cs.shape)
        cv_scores = np.full((len(problems.names), *solver.Cs.shape), np.nan)
        if problems.compete:
            cv_scores[:] = found[0]
        else:
            cv_scores[columns] = found
        return cv_scores


def search(training: Training, folds: list[selection.Fold]) -> Search:
    """Cross-validate every problem over the solver's grid.

    On exact kernels the whole grid is solved in every fold. With landmarks that would take too
    long, so the grid is tested on a sample of the first fold.
    """
    if training.source.landmarks is not None:
        return Search(training, folds, None)
    solutions = training.solve(fold_jobs(len(training.problems.names), folds), "Choosing p and C")
    training.solver.warn_unless_converged(np.array([solution.gap for solution in solutions]))
    return Search(training, folds, FoldSolutions(training.problems, folds, solutions))


def preference(p: float, C: float) -> tuple[float, float]:
    """Return the key that breaks ties: the C nearest 1 comes first, then the p nearest 2."""
    return round(abs(np.log(C)), 9), abs(1 / p - 0.5)


def best_cells(
    cv_scores: np.ndarray, solver: SolverSettings, among: Sequence[int] | None = None
) -> list[Cell]:
    """Return each problem's best grid point.

    One problem's score is noisy, so the mean over all problems counts as much as its own.
    """
    ps, Cs = solver.ps, solver.Cs
    cells = sorted(
        ((i, j) for i in among or range(len(ps)) for j in range(len(Cs))),
        key=lambda cell: preference(ps[cell[0]], Cs[cell[1]]),
    )
    ranked = np.nan_to_num(np.column_stack([cv_scores[:, i, j] for i, j in cells]))
    ranked += ranked.mean(axis=0)
    good = ranked >= ranked.max(axis=1, keepdims=True) - _TIE
    return [cells[first] for first in good.argmax(axis=1)]


def _with_mean(cv_scores: np.ndarray) -> np.ndarray:
    """Return each problem's scores averaged with the mean over all problems, as in `best_cells`."""
    scores = np.nan_to_num(cv_scores)
    return (scores + scores.mean(axis=0)) / 2


def _first_best(scores: np.ndarray) -> np.ndarray:
    """Return, for each row, the first position whose score is about as good as the best."""
    return (scores >= scores.max(axis=1, keepdims=True) - _WORTHWHILE).argmax(axis=1)


def _first_folds(folds: list[selection.Fold], n_rows: int) -> list[selection.Fold]:
    """Return the first folds, as far as they hold out `n_rows` rows in all."""
    kept = []
    for train, test in folds:
        if n_rows > 0:
            kept.append((train, selection.thinned(test, n_rows)))
        n_rows -= len(test)
    return kept
