"""The solutions of all problems in all folds, and choosing grid points by their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taxokern.mkl.engine._training import Cell, Job, Training
from taxokern.mkl.solvers._grid import GridSolution
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection import _internal as selection

_TIE = 1e-6
WORTHWHILE = 1e-3  # a smaller gain in the held-out score is the solver's noise
# What the largest C is multiplied by, or the smallest divided by, to look beyond the grid.
BEYOND = 10 ** np.array([0.5, 1, 1.5])

Points = dict[Cell, GridSolution]  # of one problem in one fold, each a grid of one point


@dataclass(frozen=True)
class FoldSolutions:
    problems: selection.Problems
    folds: list[selection.Fold]
    points: list[list[Points]]  # by fold, then by problem

    @classmethod
    def of(
        cls, problems: selection.Problems, folds: list[selection.Fold], grids: list[GridSolution]
    ) -> Self:
        """Wrap the solutions of `fold_jobs`."""
        k, points = len(problems.names), [points_of(grid) for grid in grids]
        return cls(problems, folds, [points[i : i + k] for i in range(0, len(points), k)])

    def of_fold(self, fold: int) -> list[GridSolution]:
        """Return a solution per problem, if the grid has one point."""
        return [points[0, 0] for points in self.points[fold]]

    def take(self, folds: slice) -> Self:
        return replace(self, folds=self.folds[folds], points=self.points[folds])

    def at(self, cells: Sequence[Cell]) -> Self:
        """Return a grid of one point, which is each problem's own."""
        chosen = [
            [{(0, 0): points[cell]} for points, cell in zip(fold, cells, strict=True)]
            for fold in self.points
        ]
        return replace(self, points=chosen)

    def scores(self, cell: Cell = (0, 0)) -> selection.HeldOutScores:
        """Return the held-out scores at one grid point."""
        rows = np.concatenate([np.empty(0, int), *(test for _, test in self.folds)])
        sizes = [len(test) for _, test in self.folds]
        scores = np.full((len(rows), len(self.problems.names)), -np.inf, np.float32)
        for of_fold, fold in zip(np.split(scores, np.cumsum(sizes)), self.points, strict=False):
            for k, points in enumerate(fold):
                if cell in points and len(points[cell].rows):
                    of_fold[:, k] = points[cell].scores[0, 0]
        return selection.HeldOutScores(
            self.problems, rows, np.repeat(np.arange(len(sizes)), sizes), scores
        )

    def cv_scores(self, shape: tuple[int, int], fold_left_out: int | None = None) -> np.ndarray:
        """Return the task's score of each grid point, (k, n_ps, n_Cs); NaN if untested."""
        cv_scores = np.full((len(self.problems.names), *shape), np.nan)
        for i, j in {cell for fold in self.points for points in fold for cell in points}:
            held_out = self.scores((i, j))
            if fold_left_out is not None:
                held_out = held_out.take(held_out.fold_of != fold_left_out)
            if len(held_out.rows):
                cv_scores[:, i, j] = self.problems.task.cv_scores(held_out)
        return cv_scores


def points_of(grid: GridSolution, wanted: np.ndarray | None = None) -> Points:
    """Split a solution into its grid points, or those in the mask `wanted`."""
    cells = np.argwhere(np.ones(grid.gap.shape) if wanted is None else wanted).tolist()
    return {(i, j): grid.at(i, j) for i, j in cells}


def fold_jobs(
    n_problems: int, folds: list[selection.Fold], cells: Sequence[Cell] | None = None
) -> list[Job]:
    """Return every problem in every fold: on the whole grid, or at its own one of `cells`."""
    return [Job(k, cells[k] if cells else None, *fold) for fold in folds for k in range(n_problems)]


def preference(p: float, C: float) -> tuple[float, float]:
    """Return the key that breaks ties: the C nearest 1 comes first, then the p nearest 2."""
    return round(abs(np.log(C)), 9), abs(1 / p - 0.5)


def by_preference(solver: SolverSettings, among: Sequence[int] | None = None) -> list[Cell]:
    """Return the grid points, or those of the values of p at `among`, in the order for ties."""
    ps, Cs = solver.ps, solver.Cs
    cells = ((i, j) for i in among or range(len(ps)) for j in range(len(Cs)))
    return sorted(cells, key=lambda cell: preference(ps[cell[0]], Cs[cell[1]]))


def merits(cv_scores: np.ndarray, problems: selection.Problems) -> np.ndarray:
    """One class's score is noisy, so the mean over all classes counts as much as its own.

    Measurements may differ too much in their noise for that.
    """
    scores = np.nan_to_num(cv_scores)
    return (scores + scores.mean(axis=0)) / 2 if problems.outcomes is None else scores


def best_cells(
    cv_scores: np.ndarray,
    training: Training,
    among: Sequence[int] | None = None,
    allowed: np.ndarray | bool = True,
) -> list[Cell]:
    """Return each problem's grid point of the highest merit, of those in the mask `allowed`."""
    cells = by_preference(training.solver, among)
    ranked = np.where(allowed, merits(cv_scores, training.problems), -np.inf)[
        :, *np.transpose(cells)
    ]
    good = ranked >= ranked.max(axis=1, keepdims=True) - _TIE / 2
    return [cells[first] for first in good.argmax(axis=1)]
