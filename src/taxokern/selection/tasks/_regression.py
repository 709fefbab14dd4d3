"""One or several measurements per row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.selection._forecasts import Intervals
from taxokern.selection._labels import as_numbers
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._losses import SquaredError
from taxokern.selection._policy import Policy
from taxokern.selection.tasks._outcomes import OutcomeTask, moments
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task

_LARGEST = 1e150  # the squares of larger values would overflow


class Regression(OutcomeTask):
    name = "regression"
    loss = SquaredError
    score_name = "R²"

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        """With several targets, NaN is an unknown value."""
        outcomes = as_numbers(values, "y").reshape(len(values), -1)
        names: Any = range(outcomes.shape[1])
        if isinstance(y, pd.DataFrame):
            if y.columns.has_duplicates:
                raise InputError(f"y repeats a column of {listed(y.columns)}. Name each once.")
            names = y.columns
        elif outcomes.shape[1] == 1:
            names = ["target" if getattr(y, "name", None) is None else y.name]
        unknown = np.isnan(outcomes)
        if (wrong := unknown.all(axis=1) | (np.abs(outcomes) > _LARGEST).any(axis=1)).any():
            raise InputError(
                f"y is NaN, infinity or too large in {wrong.sum()} of {len(wrong)} rows, first at "
                "row {row}. Give those rows a value, or leave them out.",
                row=int(wrong.argmax()),
            )
        classes = np.fromiter(names, object)
        if (few := (~unknown).sum(axis=0) < 2).any():
            raise InputError(f"y has at most 1 sample of {listed(classes[few])}. Add more rows.")
        above = np.where(unknown, np.nan, outcomes > np.nanmean(outcomes, axis=0))
        return Targets(self, classes, above, None, outcomes=outcomes)

    def residuals(self, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return outcomes

    def responses(self, problems: Problems) -> np.ndarray:
        """The solver sees standardised targets, whose scores lose nothing in float32."""
        assert problems.residuals is not None
        return problems.residuals

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        """Only the standardising is undone."""
        problems = held_out.problems
        assert problems.outcomes is not None
        centre, spread = moments(problems.outcomes, problems.costs.max(axis=1).astype(np.float64))
        return Readout(sparse.diags_array(spread).tocsr(), centre), 0.0

    def fit_forecaster(self, held_out: HeldOutScores, readout: Readout) -> Intervals:
        assert held_out.problems.outcomes is not None
        errors = held_out.problems.outcomes[held_out.rows] - readout.of_held_out(held_out.scores)
        return Intervals.of(np.where(held_out.costs > 0, errors, np.nan))

    def performance(self, held_out: HeldOutScores, readout: Readout, group_of: np.ndarray) -> Any:
        return None

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, pd.DataFrame | None]:
        return np.ones(assessment.scores.shape, bool), None

    def columns(self, predictions: Predictions, lists: bool) -> dict[str, Any]:
        return dict(zip(predictions.classes, predictions.scores.T, strict=True))

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        raise NotImplementedError

    def read_truth(self, y: Any, summary: Summary) -> tuple[Task, Any]:
        raise NotImplementedError

    def evaluate(self, predictions: Predictions, y: Any, ap_definition: str) -> dict[str, Any]:
        raise NotImplementedError


REGRESSION = Regression()
