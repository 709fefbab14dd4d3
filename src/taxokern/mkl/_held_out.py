"""Out-of-fold predictions for a whole grid of p and C."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from taxokern._messages import listed
from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.mkl._base import Training
from taxokern.mkl._grid import GridSolution
from taxokern.mkl._stack import kernel_scores
from taxokern.selection._splits import Fold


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

    @property
    def labels(self) -> np.ndarray:
        return self.training.problems.matrix[self.rows]

    @property
    def costs(self) -> np.ndarray:
        return self.training.problems.costs[self.rows]

    @property
    def gaps(self) -> np.ndarray:
        return np.array([[solution.gap for solution in fold] for fold in self.solutions])

    def scores_at(self, cells: list[tuple[int, int]]) -> np.ndarray:
        """Each problem's scores at its own grid point, (t, k)."""
        return np.column_stack([self.scores[i, j, :, k] for k, (i, j) in enumerate(cells)])

    def view_scores_at(self, cells: list[tuple[int, int]]) -> np.ndarray:
        """What each view adds to those scores, beyond its mean on training rows: (k, t, M)."""
        stack = self.training.solver.stack
        everything = np.arange(len(stack))
        parts = [np.empty((len(cells), 0, stack.shape[2]), stack.dtype)]
        for (train, test), solutions in zip(self.folds, self.solutions, strict=True):
            coef = np.zeros((len(cells), len(stack)), stack.dtype)
            for k, solution in enumerate(solutions):
                coef[k, solution.rows] = solution.coef[cells[k]]
            scores = kernel_scores(stack, everything, coef)
            scores *= np.array([s.weights[cells[k]] for k, s in enumerate(solutions)])[:, None]
            parts.append(scores[:, test] - scores[:, train].mean(axis=1, keepdims=True))
        return np.concatenate(parts, axis=1)


def hold_out(training: Training, folds: list[Fold], n_jobs: int | None) -> HeldOut:
    """Solve every problem in every fold. Folds share the stack: their test rows cost 0."""
    labels, solver = training.problems.matrix, training.solver
    n_rows, n_problems = labels.shape

    def solve(task: tuple[int, int]) -> GridSolution:
        (train, test), k = folds[task[0]], task[1]
        costs = training.problems.costs[:, k] * np.bincount(train, minlength=n_rows)
        solution = solver.solve(labels[:, k], costs)
        return replace(solution, scores=solution.scores[..., test].astype(np.float32))

    tasks = list(np.ndindex(len(folds), n_problems))
    solving = iter(list(track(thread_map(solve, tasks, n_jobs), "Choosing p and C", len(tasks))))
    solutions = [[next(solving) for _ in range(n_problems)] for _ in folds]

    rows = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
    fold_of = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
    scores = np.full((*solver.Cs.shape, len(rows), n_problems), -np.inf, np.float32)
    skipped = np.zeros(n_problems, bool)
    for fold, k in tasks:
        if len(solutions[fold][k].rows):
            scores[:, :, fold_of == fold, k] = solutions[fold][k].scores
        else:
            skipped[k] = True
    if skipped.any():
        names = [str(training.problems.names[k]) for k in np.flatnonzero(skipped)]
        warnings.warn(
            f"Skipped {listed(names)} in folds whose training rows lack their positives or "
            "negatives. The final model is still fitted on all rows.",
            UserWarning,
            stacklevel=3,
        )
    return HeldOut(training, folds, solutions, rows, fold_of, scores)
