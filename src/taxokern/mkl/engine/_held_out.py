"""What the folds' models show on the rows that they did not see."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import entr

from taxokern._messages import listed, warn
from taxokern._threads import thread_map
from taxokern.exceptions import ReliabilityWarning
from taxokern.mkl.engine._training import Training, dual_coefficients
from taxokern.selection import _internal as selection

if TYPE_CHECKING:
    from taxokern.mkl.engine._search import FoldSolutions


@dataclass(frozen=True)
class CrossValidated:
    """The folds' models at one grid point per problem, and what their held-out rows show."""

    training: Training
    by_fold: "FoldSolutions"

    @cached_property
    def scores(self) -> selection.HeldOutScores:
        return self.by_fold.scores()

    @cached_property
    def sigmoids(self) -> tuple[np.ndarray, np.ndarray]:
        """A slope and an offset per problem, which turn its scores into log-odds."""
        return selection.fit_sigmoids(self.scores, self.training.n_jobs)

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
            return selection.log_loss(log_odds, labels, costs) / (entr(rate) + entr(1 - rate))

        return np.array(list(thread_map(measure, range(len(slopes)), self.training.n_jobs)))
