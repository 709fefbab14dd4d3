"""What the tasks whose outcomes are numbers have in common: regression and survival."""

from dataclasses import replace
from typing import Any

import numpy as np

from taxokern.selection._forecasts import BaselineHazard, Intervals
from taxokern.selection._labels import check_sample_weight
from taxokern.selection._learner import Predictions
from taxokern.selection._losses import Loss
from taxokern.selection._performance import Performance
from taxokern.selection._splits import Fold
from taxokern.selection.scores._named import find_score
from taxokern.selection.scores._scored import Scored
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task


class OutcomeTask(Task):
    """Each target is one problem, with a smooth loss."""

    multilabel = False
    options: tuple[str, ...] = ()

    def residuals(self, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return (n, k) numbers that rise with the scores that the rows should get."""
        raise NotImplementedError

    def fit_forecaster(
        self, held_out: HeldOutScores, readout: Readout
    ) -> Intervals | BaselineHazard:
        """Return what turns predictions into intervals or curves."""
        raise NotImplementedError

    def make_problems(
        self, targets: Targets, row_weights: Any, class_weight: Any, taxonomy: Any, background: Any
    ) -> Problems:
        """`matrix` marks the rows above the mean, for the code that compares two kinds of row."""
        assert targets.outcomes is not None
        weights = check_sample_weight(row_weights, len(targets.matrix))
        residuals = self.residuals(targets.outcomes, weights)
        centre, spread = moments(residuals, weights)
        residuals = (residuals - centre) / spread
        marks = np.where(np.isnan(residuals), np.nan, residuals > 1e-9)
        problems = MULTILABEL.make_problems(
            replace(targets, matrix=marks), weights, None, None, None
        )
        return replace(problems, task=self, outcomes=targets.outcomes, residuals=residuals)

    def make_folds(
        self, targets: Targets, n_folds: int, group_of: np.ndarray, random_state: Any
    ) -> list[Fold]:
        return MULTILABEL.make_folds(targets, n_folds, group_of, random_state)

    def strata(self, targets: Targets, splitter: Any) -> np.ndarray:
        return (targets.matrix[:, 0] == 1).astype(int)

    def cv_scores(self, held_out: HeldOutScores) -> np.ndarray:
        """The fraction of a blind guess's loss that the scores remove."""
        nothing = np.zeros((held_out.scores.shape[1], len(held_out.rows), 0))
        return 1 - self.relative_losses(held_out, nothing)[:, 0]

    def losses(self, held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray]:
        """All targets count alike."""
        totals = np.zeros((2, len(held_out.rows)))
        for k in range(held_out.scores.shape[1]):
            positions, loss, scores = self._tested(held_out, k)
            if (blind := loss(0 * scores).losses).sum() > 0:
                totals[:, positions] += np.array([loss(scores).losses, blind]) / blind.sum()
        return totals[0], totals[1]

    def relative_losses(self, held_out: HeldOutScores, parts: np.ndarray) -> np.ndarray:
        """Return the loss over a blind guess's, (k, 1 + M): whole, then less each of (k, t, M)."""
        found = np.full((len(parts), 1 + parts.shape[2]), np.nan)
        for k, of_problem in enumerate(parts):
            positions, loss, scores = self._tested(held_out, k)
            if (blind := loss(0 * scores).losses.sum()) > 0:
                variants = np.vstack([scores, scores - of_problem[positions].T])
                found[k] = [loss(variant).losses.sum() / blind for variant in variants]
        return found

    def named_scores(
        self, scored: Scored, groups: np.ndarray | None, names: np.ndarray
    ) -> dict[str, Any]:
        """Return the scores with their intervals, as JSON data. `names` are the targets'."""
        raise NotImplementedError

    def held_out_rows(self, held_out: HeldOutScores, readout: Readout) -> Scored:
        """Pair held-out rows, each of which has a score, with their outcomes."""
        raise NotImplementedError

    def performance(
        self, held_out: HeldOutScores, readout: Readout, group_of: np.ndarray
    ) -> Performance | None:
        tested = held_out.take((np.isfinite(held_out.scores) & (held_out.costs > 0)).any(axis=1))
        if not len(rows := tested.rows):
            return None
        scored, groups = self.held_out_rows(tested, readout), group_of[rows]
        n_rows, n_groups = len(np.unique(rows)), len(np.unique(groups))
        scores = self.named_scores(scored, groups, held_out.problems.classes)
        # A row that was held out again counts once.
        once = scored.take(np.unique(rows, return_index=True)[1])
        scores |= self.sizes(once) | {"groups": n_groups if n_groups < n_rows else None}
        return Performance.of_outcomes(rows, scored, scores)

    def sizes(self, scored: Scored) -> dict[str, int]:
        return {"rows": len(scored.truth)}

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        scored, usual = Scored.of(targets, scores), find_score(None, self.name)
        return usual(scored), np.array([usual(scored.column(k)) for k in range(scores.shape[1])])

    def columns(self, predictions: Predictions, lists: bool) -> dict[str, Any]:
        assert predictions.answers is not None
        return {str(name): column.array for name, column in predictions.answers.items()}

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        scored = self.scored(predictions, y)
        scores = self.named_scores(scored, groups, predictions.classes)
        return {"task": self.name, **self.sizes(scored), **scores}

    def _tested(self, held_out: HeldOutScores, k: int) -> tuple[np.ndarray, Loss, np.ndarray]:
        scores, costs = held_out.scores[:, k], held_out.costs[:, k]
        positions = np.flatnonzero(np.isfinite(scores) & (costs > 0))
        labels = self.responses(held_out.problems)[held_out.rows[positions], k]
        return positions, self.loss(labels, costs[positions]), scores[positions].astype(np.float64)


def moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means and deviations of columns with NaN. No deviation is 0."""
    known = weights[:, None] * ~np.isnan(values)
    shares = known / np.where(known.any(axis=0), known.sum(axis=0), 1)
    centre = np.nansum(shares * values, axis=0)
    spread = np.sqrt(np.nansum(shares * (values - centre) ** 2, axis=0))
    return centre, np.where(spread > 1e-14 * np.abs(centre), spread, 1)
