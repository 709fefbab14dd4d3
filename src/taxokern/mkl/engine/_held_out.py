"""What the folds' models show on the rows that they did not see."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from taxokern._messages import listed, warn
from taxokern._threads import thread_map
from taxokern.exceptions import ReliabilityWarning
from taxokern.mkl.engine._folds import FoldSolutions
from taxokern.mkl.engine._training import Training, covariate_coefficients, dual_coefficients
from taxokern.selection import _internal as selection


@dataclass(frozen=True)
class CrossValidated:
    """The folds' models at one grid point per problem, and what their held-out rows show."""

    training: Training
    by_fold: FoldSolutions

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

    @cached_property
    def kernel_weights(self) -> np.ndarray:
        """The kernel weights of the folds' models, (n_folds, k, M)."""
        folds = map(self.by_fold.of_fold, range(len(self.by_fold.folds)))
        return np.array([[solution.weights[0, 0] for solution in fold] for fold in folds])

    def covariate_scores(self) -> np.ndarray | None:
        """Return what the covariates add to the held-out scores, (t, k), if there are any."""
        if (table := self.by_fold.problems.covariates) is None:
            return None
        folds = enumerate(self.by_fold.folds)
        return np.vstack(
            [table[t] @ covariate_coefficients(self.by_fold.of_fold(f)).T for f, (_, t) in folds]
        )

    def view_scores(self, *visitors: Callable[[np.ndarray, np.ndarray], None]) -> list[np.ndarray]:
        """Return, by fold, each view's centred score before its kernel weight, (k, t, M).

        `visitors` get each fold's training and test rows while its kernels are in memory.
        """
        parts = []
        for fold, (train, test) in enumerate(self.by_fold.folds):
            coef = dual_coefficients(self.by_fold.of_fold(fold), len(self.by_fold.problems.matrix))
            parts.append(self.training.kernels(train).operator.view_scores(coef, train, test))
            del coef  # which is as large as the labels
            for visit in visitors:
                visit(train, test)
        return parts

    def view_importances(self, view_scores: list[np.ndarray] | None = None) -> np.ndarray:
        """Return the rise in loss when a view's contribution is taken out, (k, M).

        The unit is the loss of a blind guess, which for a class is its entropy.
        """
        parts = self.view_scores() if view_scores is None else view_scores
        if not parts:
            shape = len(self.by_fold.problems.names), len(self.training.kernels().views)
            return np.full(shape, np.nan)
        contributions = np.concatenate(parts, axis=1)
        for fold, weights in enumerate(self.kernel_weights):
            start = np.searchsorted(self.scores.fold_of, fold)
            contributions[:, start : start + parts[fold].shape[1]] *= weights[:, None]
        losses = self._losses(contributions)
        return losses[:, 1:] - losses[:, :1]

    def warn_of_skipped(self) -> None:
        skipped = np.flatnonzero(np.isinf(self.scores.scores).any(axis=0))
        if len(skipped):
            names = [str(self.by_fold.problems.names[k]) for k in skipped]
            has_classes = self.by_fold.problems.outcomes is None
            lacking = "their positives or negatives" if has_classes else "any value or event"
            warn(
                f"Skipped {listed(names)} in folds whose training rows lack {lacking}. The final "
                "model is still fitted on all rows.",
                ReliabilityWarning,
            )

    def _losses(self, contributions: np.ndarray) -> np.ndarray:
        """Return the loss over a blind guess's, (k, 1 + M): whole, then less each of (k, t, M)."""
        if isinstance(task := self.by_fold.problems.task, selection.OutcomeTask):
            return task.relative_losses(self.scores, contributions)
        slopes, offsets = self.sigmoids

        def measure(k: int) -> np.ndarray:
            positions, scores, labels, costs = self.scores.of_problem(k)
            if not len(positions):
                return np.full(1 + contributions.shape[2], np.nan)
            full, rate = slopes[k] * scores + offsets[k], np.average(labels, weights=costs)
            log_odds = np.vstack([full, full - slopes[k] * contributions[k, positions].T])
            return selection.log_loss(log_odds, labels, costs) / (entr(rate) + entr(1 - rate))

        return np.array(list(thread_map(measure, range(len(slopes)), self.training.n_jobs)))
