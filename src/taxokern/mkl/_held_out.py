"""Out-of-fold predictions, for a whole grid of p and C or for one point of it a problem."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taxokern._messages import listed
from taxokern.mkl._grid import GridSolution
from taxokern.mkl._training import Cell, Task, Training
from taxokern.selection._internal import Fold


@dataclass(frozen=True)
class HeldOut:
    """Every fold's test rows, one fold after another: t in all. A row may come up twice.

    `scores` is -inf where a fold had no positives or no negatives to learn a problem from.
    """

    training: Training
    folds: list[Fold]
    solutions: list[list[GridSolution]]  # by fold, then by problem
    rows: np.ndarray  # (t,)
    fold_of: np.ndarray  # (t,)
    scores: np.ndarray  # (n_ps, n_Cs, t, k)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.training.problems.matrix[self.rows]

    @cached_property
    def costs(self) -> np.ndarray:
        return self.training.problems.costs[self.rows]

    @property
    def gaps(self) -> np.ndarray:
        return np.array([[solution.gap for solution in fold] for fold in self.solutions])

    def scores_at(self, cells: Sequence[Cell]) -> np.ndarray:
        """Each problem's scores at its own grid point, (t, k)."""
        return np.column_stack([self.scores[i, j, :, k] for k, (i, j) in enumerate(cells)])

    def at(self, cells: Sequence[Cell]) -> "HeldOut":
        """A grid of one point, which is each problem's own."""
        solutions = [
            [solution.at(*cell) for solution, cell in zip(fold, cells, strict=True)]
            for fold in self.solutions
        ]
        return replace(self, solutions=solutions, scores=self.scores_at(cells)[None, None])

    def view_scores(self) -> np.ndarray:
        """What each view adds at one point, beyond its mean on training rows: (k, t, M)."""
        training, parts = self.training, []
        for (train, test), solutions in zip(self.folds, self.solutions, strict=True):
            scores = training.solver.view_scores(training.coefficients(solutions), train, test)
            scores *= np.array([solution.weights[0, 0] for solution in solutions])[:, None]
            parts.append(scores)
        return np.concatenate(parts, axis=1)

    def warn_of_skipped(self) -> None:
        skipped = np.isinf(self.scores[0, 0]).any(axis=0)
        if skipped.any():
            names = [str(self.training.problems.names[k]) for k in np.flatnonzero(skipped)]
            warnings.warn(
                f"Skipped {listed(names)} in folds whose training rows lack their positives or "
                "negatives. The final model is still fitted on all rows.",
                UserWarning,
                stacklevel=3,
            )


def hold_out(training: Training, folds: list[Fold], cells: Sequence[Cell] | None = None) -> HeldOut:
    """Solve every problem in every fold: on the whole grid, or at its own one of `cells`."""
    n_problems = len(training.problems.names)
    places = list(np.ndindex(len(folds), n_problems))
    tasks = [Task(k, cells[k] if cells else None, *folds[fold]) for fold, k in places]
    solved = training.solve(tasks, "Calibrating" if cells else "Choosing p and C")
    solutions = [solved[first : first + n_problems] for first in range(0, len(solved), n_problems)]

    rows = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
    fold_of = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
    grid = (1, 1) if cells else training.solver.Cs.shape
    scores = np.full((*grid, len(rows), n_problems), -np.inf, np.float32)
    for fold, k in places:
        if len(solutions[fold][k].rows):
            scores[:, :, fold_of == fold, k] = solutions[fold][k].scores
    return HeldOut(training, folds, solutions, rows, fold_of, scores)
