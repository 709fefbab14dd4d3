"""The solutions of every fold, for a whole grid of p and C or for one grid point per problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import entr

from taxokern._messages import listed, warn
from taxokern._threads import thread_map
from taxokern.exceptions import ReliabilityWarning
from taxokern.mkl.engine._training import Cell, Job, Training, dual_coefficients
from taxokern.mkl.solvers._grid import GridSolution
from taxokern.selection._internal import Fold, HeldOutScores, Problems, fit_sigmoids, log_loss


@dataclass(frozen=True)
class FoldSolutions:
    problems: Problems
    folds: list[Fold]
    solutions: list[GridSolution]  # by fold, then by problem

    def of_fold(self, fold: int) -> list[GridSolution]:
        k = len(self.problems.names)
        return self.solutions[fold * k : (fold + 1) * k]

    def at(self, cells: Sequence[Cell]) -> Self:
        """Return a grid of one point, which is each problem's own."""
        pairs = zip(self.solutions, list(cells) * len(self.folds), strict=True)
        return replace(self, solutions=[solution.at(*cell) for solution, cell in pairs])

    def scores(self, cell: Cell = (0, 0)) -> HeldOutScores:
        """Return the held-out scores at one grid point."""
        rows = np.concatenate([np.empty(0, int), *(test for _, test in self.folds)])
        sizes = [len(test) for _, test in self.folds]
        scores = np.full((len(rows), len(self.problems.names)), -np.inf, np.float32)
        for fold, of_fold in enumerate(np.split(scores, np.cumsum(sizes))[:-1]):
            for k, solution in enumerate(self.of_fold(fold)):
                if len(solution.rows):
                    of_fold[:, k] = solution.scores[cell]
        return HeldOutScores(self.problems, rows, np.repeat(np.arange(len(sizes)), sizes), scores)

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


def fold_jobs(n_problems: int, folds: list[Fold], cells: Sequence[Cell] | None = None) -> list[Job]:
    """Return every problem in every fold: on the whole grid, or at its own one of `cells`."""
    return [Job(k, cells[k] if cells else None, *fold) for fold in folds for k in range(n_problems)]


@dataclass(frozen=True)
class CrossValidated:
    """The folds' models at one grid point per problem, and what their held-out rows show."""

    training: Training
    by_fold: FoldSolutions

    @cached_property
    def scores(self) -> HeldOutScores:
        return self.by_fold.scores()

    @cached_property
    def sigmoids(self) -> tuple[np.ndarray, np.ndarray]:
        """A slope and an offset per problem, which turn its scores into log-odds."""
        return fit_sigmoids(self.scores, self.training.n_jobs)

    def explained_entropy(self) -> np.ndarray:
        """Return the fraction of each problem's entropy that its calibrated scores remove, (k,)."""
        nothing = np.zeros((len(self.by_fold.problems.names), len(self.scores.rows), 0))
        return 1 - self._losses(nothing)[:, 0]

    def view_importances(self) -> np.ndarray:
        """Return the rise in log loss when a view's contribution is taken out, (k, M).

        The unit is the problem's entropy: the loss of always predicting its base rate.
        """
        n_rows, n_problems = self.by_fold.problems.matrix.shape
        parts = []
        for fold, (train, test) in enumerate(self.by_fold.folds):
            solutions = self.by_fold.of_fold(fold)
            coef = dual_coefficients(solutions, n_rows)
            parts.append(self.training.bound_solver(train).view_scores(coef, train, test))
            parts[-1] *= np.array([solution.weights[0, 0] for solution in solutions])[:, None]
        if not parts:
            return np.full((n_problems, len(self.training.kernels().views)), np.nan)
        losses = self._losses(np.concatenate(parts, axis=1))
        return losses[:, 1:] - losses[:, :1]

    def warn_of_skipped(self) -> None:
        skipped = np.flatnonzero(np.isinf(self.scores.scores).any(axis=0))
        if len(skipped):
            names = [str(self.by_fold.problems.names[k]) for k in skipped]
            warn(
                f"Skipped {listed(names)} in folds whose training rows lack their positives or "
                "negatives. The final model is still fitted on all rows.",
                ReliabilityWarning,
            )

    def _losses(self, contributions: np.ndarray) -> np.ndarray:
        """Return log loss over entropy, (k, 1 + M): in full, then without each of (k, t, M)."""
        slopes, offsets = self.sigmoids

        def measure(k: int) -> np.ndarray:
            positions, scores, labels, costs = self.scores.of_problem(k)
            if not len(positions):
                return np.full(1 + contributions.shape[2], np.nan)
            full, rate = slopes[k] * scores + offsets[k], np.average(labels, weights=costs)
            log_odds = np.vstack([full, full - slopes[k] * contributions[k, positions].T])
            return log_loss(log_odds, labels, costs) / (entr(rate) + entr(1 - rate))

        return np.array(list(thread_map(measure, range(len(slopes)), self.training.n_jobs)))
