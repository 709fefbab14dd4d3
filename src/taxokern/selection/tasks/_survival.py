"""A time per row, at which an event happened or follow-up ended."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import count, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._forecasts import BaselineHazard
from taxokern.selection._labels import as_numbers
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._losses import CoxLoss
from taxokern.selection._policy import Policy
from taxokern.selection.scores._censored import KaplanMeier, scored_times
from taxokern.selection.scores._intervals import as_json
from taxokern.selection.scores._named import SCORES, estimate_all
from taxokern.selection.scores._scored import Scored
from taxokern.selection.tasks._outcomes import OutcomeTask
from taxokern.selection.tasks._task import HeldOutScores, Readout, Targets, Task

_FEW_EVENTS = 10


class Survival(OutcomeTask):
    name = "survival"
    loss = CoxLoss
    loss_name = "Cox loss"
    options = ("times",)
    score_name = "Harrell's C"

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        if (columns := _columns(y)) is None:
            raise InputError(
                "y must be a DataFrame with the columns `time` and `event`, or scikit-survival's "
                "structured array."
            )
        time, event = (
            as_numbers(np.asarray(y[column]), role)
            for column, role in zip(columns, ("The time", "The event"), strict=True)
        )
        for name, found, right, rule in (
            ("time", time, np.isfinite(time) & (time >= 0), "a number of 0 or more"),
            ("event", event, np.isin(event, (0, 1)), "1 if it happened, or 0 if it is censored"),
        ):
            if not right.all():
                row = int(right.argmin())
                message = f"The {name} is {found[row]:g} at row {{row}}. It must be {rule}."
                raise InputError(message, row=row)
        outcomes = np.column_stack([time, event])[:, None]
        return Targets(self, np.array(["risk"], object), event[:, None], None, outcomes=outcomes)

    def residuals(self, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Martingale residuals: the event, less the hazard that any row gathers in that time."""
        rows, residuals = weights > 0, np.zeros(len(weights))
        loss = CoxLoss(outcomes[rows, 0], weights[rows])
        if not loss.is_learnable:
            raise InputError(
                "There is nothing to learn from: every row is censored (event 0), or there is only "
                "1 sample. The event is 1 if it happened."
            )
        residuals[rows] = loss(residuals[rows]).residuals / weights[rows]
        return residuals[:, None]

    def responses(self, problems: Targets) -> np.ndarray:
        assert problems.outcomes is not None
        return problems.outcomes

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        return Readout(sparse.eye_array(1).tocsr(), np.zeros(1)), 0.0

    def fit_forecaster(self, held_out: HeldOutScores, readout: Readout) -> BaselineHazard:
        """If no held-out row has an event, all rows get one curve."""
        outcomes, weights = self.responses(held_out.problems)[:, 0], held_out.problems.costs[:, 0]
        tested = np.isfinite(held_out.scores[:, 0]) & (held_out.costs[:, 0] > 0)
        rows, risks = held_out.rows[tested], held_out.scores[tested, 0]
        if not outcomes[rows, 1].any():
            rows = np.flatnonzero(weights)
            risks = np.zeros(len(rows))
        return BaselineHazard.of(outcomes[rows, 0], outcomes[rows, 1], risks, weights[rows])

    def held_out_rows(self, held_out: HeldOutScores, readout: Readout) -> Scored:
        risks = held_out.scores.astype(np.float64)
        curves = partial(self.fit_forecaster(held_out, readout).survival, risks)
        return Scored.of(held_out.problems.take(held_out.rows), risks, held_out.fold_of, curves)

    def sizes(self, scored: Scored) -> dict[str, int]:
        return super().sizes(scored) | {"events": int(scored.truth[:, 1].sum())}

    def named_scores(
        self, scored: Scored, groups: np.ndarray | None, names: np.ndarray
    ) -> dict[str, Any]:
        """The Brier score is also given for the Kaplan-Meier curve of all the rows."""
        time, event = scored.truth.T
        times, curve = scored_times(time).tolist() or [None], KaplanMeier.of(time, event)
        blind = SCORES["ibs"](replace(scored, survival=lambda times: curve.at(times)[None]))
        return as_json(estimate_all(scored, groups)) | {
            "ibs_without_model": None if np.isnan(blind) else blind,
            "first_time": times[0],
            "last_time": times[-1],
        }

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, pd.DataFrame | None]:
        hazard, risks = summary.forecaster, assessment.scores[:, 0]
        assert isinstance(hazard, BaselineHazard)
        times = np.array(list(dict.fromkeys(policy.times)), float)
        if (late := times[times > hazard.times[-1]]).size:
            raise InputError(
                f"The model's follow-up ends at time {hazard.times[-1]:g}, so it cannot tell "
                f"survival at {late[0]:g}. Give earlier times, in the unit of the training data.",
                option="times",
            )
        columns = {"risk": risks, "median_time": hazard.median(risks)}
        chances = zip(times, hazard.survival(risks, times).T, strict=True)
        columns |= {f"survival:{time:.15g}": chance for time, chance in chances}
        return np.ones((len(risks), 1), bool), pd.DataFrame(columns)

    def read_truth(self, y: Any, summary: Summary) -> tuple[Task, np.ndarray]:
        return self, self.responses(self.encode(y, np.empty(0)))[:, 0]

    def scored(self, predictions: Predictions, y: Any) -> Scored:
        hazard = predictions.summary.forecaster
        assert isinstance(hazard, BaselineHazard)
        return Scored(
            self.name, y, predictions.scores, survival=partial(hazard.survival, predictions.scores)
        )

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        hazard = predictions.summary.forecaster
        assert isinstance(hazard, BaselineHazard)
        if (last := scored_times(y[:, 0]).max(initial=0)) > hazard.times[-1]:
            warn(
                f"The Brier score would need survival curves up to time {last:g}, but the model's "
                f"follow-up ends at {hazard.times[-1]:g}. Check that the times have the same unit."
            )
        return super().evaluate(predictions, y, ap_definition, groups)


SURVIVAL = Survival()


def warn_of_few_events(targets: Targets) -> None:
    """What survival times can tell depends on the number of events, however many rows there are."""
    if targets.task is SURVIVAL and 0 < (n_events := int(targets.matrix.sum())) < _FEW_EVENTS:
        warn(
            f"There {'is' if n_events == 1 else 'are'} only {count(n_events, 'event')} in "
            f"{len(targets.matrix):,} rows. With so few, the scores, the importances and the "
            "choice of settings are largely chance.",
            ReliabilityWarning,
        )


def holds_survival(y: Any) -> bool:
    """Whether `y` has times and events, rather than 0/1 labels that happen to have those names."""
    if _columns(y) is None:
        return False
    return not (isinstance(y, pd.DataFrame) and y["time"].dropna().isin((0, 1)).all())


def _columns(y: Any) -> tuple[str, str] | None:
    """Return the names of the time and the event, if `y` has both.

    scikit-survival's array has any two names. The event comes first, and is boolean.
    """
    names = y.columns if isinstance(y, pd.DataFrame) else getattr(y, "dtype", np.dtype(int))
    names = list(names if isinstance(names, pd.Index) else getattr(names, "names", None) or [])
    if names.count("time") == names.count("event") == 1:
        return "time", "event"
    if isinstance(y, np.ndarray) and len(names) == 2 and y.dtype[0].kind == "b":
        return names[1], names[0]
    return None
