"""Testing a grid of p and C on folds, and choosing from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taxokern.mkl.engine._held_out import CrossValidated, FoldSolutions, fold_jobs
from taxokern.mkl.engine._plan import PILOT_ROWS
from taxokern.mkl.engine._training import Cell, Training, solve_jobs
from taxokern.mkl.solvers._hinge import HingeSolver
from taxokern.mkl.solvers._linear import LinearSolver
from taxokern.selection._internal import Fold, thinned

_TIE = 1e-6
_PILOT_PROBLEMS = 64
_PILOT_TOL = 1e-2


@dataclass(frozen=True)
class Search:
    """The result of `search`."""

    training: Training
    folds: list[Fold]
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
        cv_scores = self._pilot(larger, rows, (train, thinned(test, PILOT_ROWS)))
        return int(np.nansum(cv_scores, axis=0).argmax())

    @property
    def _pilot_fold(self) -> Fold:
        train, test = self.folds[0]
        n_test = min(len(test), PILOT_ROWS // 3)
        return thinned(train, PILOT_ROWS - n_test), thinned(test, n_test)

    @property
    def _pilot_solver(self) -> LinearSolver:
        bound = self.training.bound_solver(self.folds[0][0])
        assert isinstance(bound, LinearSolver)
        return replace(bound, tol=max(bound.tol, _PILOT_TOL))

    def _pilot(self, solver: LinearSolver, rows: np.ndarray, fold: Fold) -> np.ndarray:
        """Return `cv_scores` from the largest classes. `solver` and `fold` know only of `rows`."""
        problems = self.training.problems
        counts = (problems.matrix[:, : len(problems.classes)] == 1).sum(axis=0)
        columns = np.sort(np.argsort(-counts, kind="stable")[:_PILOT_PROBLEMS])
        sample, jobs = problems.take_classes(columns).take(rows), fold_jobs(len(columns), [fold])
        solutions = solve_jobs(solver, sample, jobs, "Choosing p and C", self.training.n_jobs)
        found = FoldSolutions(sample, [fold], solutions).cv_scores(solver.Cs.shape)
        cv_scores = np.full((len(problems.names), *solver.Cs.shape), np.nan)
        if problems.compete:
            cv_scores[:] = found[0]
        else:
            cv_scores[columns] = found
        return cv_scores


def search(training: Training, folds: list[Fold]) -> Search:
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
    cv_scores: np.ndarray, solver: HingeSolver, among: Sequence[int] | None = None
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


def _first_folds(folds: list[Fold], n_rows: int) -> list[Fold]:
    """Return the first folds, as far as they hold out `n_rows` rows in all."""
    kept = []
    for train, test in folds:
        if n_rows > 0:
            kept.append((train, thinned(test, n_rows)))
        n_rows -= len(test)
    return kept
