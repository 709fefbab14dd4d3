"""Cross-validating a grid of p and C, and choosing from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taxokern.mkl.engine._folds import BEYOND, WORTHWHILE, FoldSolutions, best_cells, fold_jobs
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._plan import PILOT_ROWS
from taxokern.mkl.engine._race import Race
from taxokern.mkl.engine._training import Cell, Training, solve_jobs
from taxokern.mkl.solvers._grid import GridSolver
from taxokern.mkl.solvers._linear import LinearSolver
from taxokern.mkl.solvers._newton import NewtonSolver
from taxokern.selection import _internal as selection

_PILOT_PROBLEMS = 64
_PILOT_TOL = 1e-2


@dataclass(frozen=True)
class Search:
    """The result of `search`."""

    training: Training
    folds: list[selection.Fold]
    race: Race | None  # None with landmarks, where a pilot on a sample stands in for it
    extend: bool = False
    largest_C: float = np.inf  # that may be chosen, with landmarks

    @property
    def grid(self) -> FoldSolutions | None:
        return None if self.race is None else self.race.solutions

    @cached_property
    def cv_scores(self) -> np.ndarray:
        """The task's held-out score of each grid point, (k, n_ps, n_Cs). Higher is better."""
        solver = self.training.solver
        if self.race is not None:
            return self.race.cv_scores[:, :, : self.race.n_Cs]
        if not self.folds or solver.shape == (1, 1):
            return np.full((len(self.training.problems.names), *solver.shape), np.nan)
        return self._pilot(self._pilot_solver, *self._pilot_fold)

    def best_cells(self, among: Sequence[int] | None = None) -> list[Cell]:
        """Return each problem's best grid point, of all or of the values of p at `among`."""
        solver = self.training.solver
        if self.race is not None:
            return best_cells(self.race.standings, self.training, among, self.race.running)
        cells = best_cells(self.cv_scores, self.training, among)
        by_C, steps = np.argsort(solver.Cs).tolist(), self._steps_to_larger_C
        last = np.sum(solver.Cs <= self.largest_C) - 1
        return [(i, by_C[min(by_C.index(j) + steps, last)]) for i, j in cells]

    def at(self, cells: Sequence[Cell], max_rows: int) -> CrossValidated:
        """Return the folds' models at `cells`. Landmarks hold out at most `max_rows` in all."""
        if self.grid is not None:
            return CrossValidated(self.training, self.grid.at(cells))
        folds = _first_folds(self.folds, max_rows)
        solutions = self.training.solve(fold_jobs(len(cells), folds, cells), "Calibrating")
        by_fold = FoldSolutions.of(self.training.problems, folds, solutions)
        return CrossValidated(self.training, by_fold)

    def choose(self, max_rows: int) -> tuple[list[Cell], CrossValidated]:
        """Return each problem's best grid point, and the folds' models there.

        Values of C beyond the grid may be appended to that of `training`, so this works only once.
        """
        cells, Cs = self.best_cells(), self.training.solver.Cs
        if self.extend and self.folds and self.race is None:
            chosen = Cs[[j for _, j in cells]] * self._pilot_beyond(cells)
            if len(wider := np.r_[Cs, np.setdiff1d(chosen, Cs)]) > len(Cs):
                self.training.set_Cs(wider)
            cells = [(i, wider.tolist().index(C)) for (i, _), C in zip(cells, chosen, strict=True)]
        return cells, self.at(cells, max_rows)

    def _pilot_beyond(self, cells: Sequence[Cell]) -> np.ndarray:
        """Return a factor on each problem's C. The first fold tests the commonest grid point."""
        (i, j), (train, test) = max(cells, key=cells.count), self.folds[0]
        direction = (j == len(self.training.solver.Cs) - 1) - (j == 0)
        if not direction or (direction > 0 and self.largest_C < np.inf):
            return np.ones(len(cells))
        bound, factors = self._pilot_solver, np.r_[1, BEYOND[:2]] ** direction
        further = replace(bound, ps=bound.ps[[i]], Cs=bound.Cs[i, j] * factors[None])
        scores = self._pilot(further, train, selection.thinned(test, PILOT_ROWS))
        best = _first_best(np.nan_to_num(scores).mean(axis=0))[0]
        return np.array([factors[best] if cell[1] == j else 1 for cell in cells])

    @cached_property
    def _steps_to_larger_C(self) -> int:
        """More rows can bear a larger C. So if the pilot saw a sample, its whole fold decides."""
        solver = self.training.solver
        if self.grid is not None or not self.folds or solver.shape == (1, 1):
            return 0
        (train, test), cells = self.folds[0], best_cells(self.cv_scores, self.training)
        (i, j), by_C = max(cells, key=cells.count), np.argsort(solver.Cs).tolist()
        tried = [j for j in by_C[by_C.index(j) :][:3] if solver.Cs[j] <= self.largest_C]
        if len(tried) < 2 or len(self._pilot_fold[0]) == len(train):
            return 0
        bound = self._pilot_solver
        larger = replace(bound, ps=bound.ps[[i]], Cs=bound.Cs[np.ix_([i], tried)])
        cv_scores = self._pilot(larger, train, selection.thinned(test, PILOT_ROWS))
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
        self, solver: LinearSolver | NewtonSolver, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        """Return `cv_scores` from the largest classes."""
        problems, rows = self.training.problems, np.r_[train, test]
        solver, fold = solver.on(rows), (np.arange(len(train)), np.arange(len(train), len(rows)))
        columns = problems.largest_classes(_PILOT_PROBLEMS)
        sample, jobs = problems.take(rows).take_classes(columns), fold_jobs(len(columns), [fold])
        solutions = solve_jobs(solver, sample, jobs, "Choosing p and C", self.training.n_jobs)
        found = FoldSolutions.of(sample, [fold], solutions).cv_scores(solver.Cs.shape)
        cv_scores = np.full((len(problems.names), *solver.Cs.shape), np.nan)
        if problems.compete:
            cv_scores[:] = found[0]
        else:
            cv_scores[columns] = found
        return cv_scores


def search(
    training: Training,
    folds: list[selection.Fold],
    *,
    drop: bool = False,
    each_p: bool = False,
    extend: bool = False,
    largest_C: float = np.inf,
) -> Search:
    """Cross-validate every problem over the solver's grid. The options are those of `Race`.

    With landmarks even a race would take too long, so the grid is tested on a sample.
    """
    if training.source.landmarks is not None:
        return Search(training, folds, None, extend, largest_C)
    race = Race(training, folds, drop, each_p, extend)
    race.run()
    return Search(training, folds, race)


def _first_best(scores: np.ndarray) -> np.ndarray:
    """Return, for each row, the first position whose score is about as good as the best."""
    return (scores >= scores.max(axis=1, keepdims=True) - WORTHWHILE).argmax(axis=1)


def _first_folds(folds: list[selection.Fold], n_rows: int) -> list[selection.Fold]:
    """Return the first folds, as far as they hold out `n_rows` rows in all."""
    kept = []
    for train, test in folds:
        if n_rows > 0:
            kept.append((train, selection.thinned(test, n_rows)))
        n_rows -= len(test)
    return kept
