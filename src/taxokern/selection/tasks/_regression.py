"""One or several measurements per row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.selection._forecasts import Intervals
from taxokern.selection._labels import as_numbers, label_array
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._losses import SquaredError
from taxokern.selection._policy import Policy
from taxokern.selection.scores._intervals import (
    Estimate,
    as_json,
    mean_of,
    proportion_interval,
    ratio,
)
from taxokern.selection.scores._named import estimate_all
from taxokern.selection.scores._scored import Scored
from taxokern.selection.tasks._outcomes import OutcomeTask, moments
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task
from taxokern.taxonomy._internal import node_text

_LARGEST = 1e150  # the squares of larger values would overflow


class Regression(OutcomeTask):
    name = "regression"
    loss = SquaredError
    loss_name = "squared error"
    options = ("coverage",)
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
        _check_values(outcomes)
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

    def held_out_rows(self, held_out: HeldOutScores, readout: Readout) -> Scored:
        assert held_out.problems.outcomes is not None
        tested = np.isfinite(held_out.scores) & (held_out.costs > 0)
        truth = np.where(tested, held_out.problems.outcomes[held_out.rows], np.nan)
        return Scored(self.name, truth, np.where(tested, readout.of_held_out(held_out.scores), 0))

    def named_scores(
        self, scored: Scored, groups: np.ndarray | None, names: np.ndarray
    ) -> dict[str, Any]:
        """The means over the targets, and each target's own scores."""
        targets = {
            node_text(name): {
                "rows": int(np.count_nonzero(~np.isnan(scored.truth[:, k]))),
                **as_json(estimate_all(scored.column(k), groups)),
            }
            for k, name in enumerate(names)
        }
        return as_json(estimate_all(scored, groups)) | {"targets": targets}

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, pd.DataFrame | None]:
        """Each target has three columns: the prediction, and the ends of its interval."""
        assert isinstance(summary.forecaster, Intervals)
        scores, names = assessment.scores, summary.classes
        ends = summary.forecaster.interval(scores, assessment.spread, policy.coverage)
        suffixes = [f":{node_text(name)}" for name in names] if len(names) > 1 else [""]
        columns = [part + suffix for suffix in suffixes for part in ("prediction", "low", "high")]
        values = np.dstack([scores, ends]).reshape(len(scores), len(columns))
        return np.ones(scores.shape, bool), pd.DataFrame(values, columns=columns)

    def read_truth(self, y: Any, summary: Summary) -> tuple[Task, np.ndarray]:
        """Several targets are matched by name if `y` has names, and else by position."""
        names = list(map(node_text, summary.classes))
        if isinstance(y, pd.DataFrame) and (len(names) > 1 or y.shape[1] > 1):
            y = y.rename(columns=node_text)
            if not set(names) & set(y.columns) or y.columns.has_duplicates:
                raise InputError(
                    f"The model predicts {listed(names)}, but y has the columns "
                    f"{listed(y.columns)}. Name each target once."
                )
            if lacking := [name for name in names if name not in y]:
                warn(f"y has no column {listed(lacking)}: left out of the scores.")
            y = y.reindex(columns=names)
        values = label_array(y)
        truth = as_numbers(values, "y").reshape(len(values), -1)
        if truth.shape[1] != len(names):
            raise InputError(
                f"y has {truth.shape[1]} columns, but the model predicts {listed(names)}."
            )
        _check_values(truth)
        return self, truth

    def scored(self, predictions: Predictions, y: Any) -> Scored:
        return Scored(self.name, y, predictions.scores)

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Also count how often the prediction intervals hold the true value."""
        assert predictions.answers is not None
        scores = super().evaluate(predictions, y, ap_definition, groups)
        ends = predictions.answers.to_numpy().reshape(*y.shape, 3)
        inside = (ends[..., 1] <= y) & (y <= ends[..., 2])
        each = list(map(ratio, inside.T, ~np.isnan(y.T)))
        for found, part in zip(
            [scores, *scores["targets"].values()], [mean_of(each), *each], strict=True
        ):
            coverage = as_json({"coverage": Estimate.of(part, proportion_interval, groups)})
            found |= coverage | {"intervals": found["intervals"] | coverage["intervals"]}
        return scores | {"nominal_coverage": predictions.policy.coverage}


REGRESSION = Regression()


def _check_values(outcomes: np.ndarray) -> None:
    if (wrong := np.isnan(outcomes).all(axis=1) | (np.abs(outcomes) > _LARGEST).any(axis=1)).any():
        raise InputError(
            f"y is NaN, infinity or too large in {wrong.sum()} of {len(wrong)} rows, first at "
            "row {row}. Give those rows a value, or leave them out.",
            row=int(wrong.argmax()),
        )
