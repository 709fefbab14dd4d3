"""From a prediction to an interval, and from a risk to a survival curve.

Both are learned on held-out rows, as a model is too sure of the rows that it was fitted on.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import optimize

from taxokern._messages import check_number, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._losses import CoxLoss
from taxokern.selection._splits import thinned

_MOST_ERRORS = 10_000
_STEEPEST = 20  # a slope on risks of unit variance, for rows that are in perfect order


@dataclass(frozen=True)
class Intervals:
    """Prediction intervals from the quantiles of held-out errors, as in conformal prediction."""

    errors: list[np.ndarray]  # by target: absolute, in rising order

    @classmethod
    def of(cls, errors: np.ndarray) -> Self:
        """Keep a sample of (t, k) errors, of which NaN or infinite ones were not measured."""
        known = (np.abs(column[np.isfinite(column)]) for column in errors.T)
        return cls([np.sort(thinned(column, _MOST_ERRORS)) for column in known])

    def interval(self, scores: np.ndarray, spread: Any, coverage: float = 0.9) -> np.ndarray:
        """Return (n, k, 2) ends. `spread` is `Assessment.spread`."""
        check_number(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        widths = np.full(len(self.errors), np.inf)
        for k, errors in enumerate(self.errors):
            if (rank := int(np.ceil(coverage * (len(errors) + 1) - 1e-9))) <= len(errors):
                widths[k] = errors[max(rank, 1) - 1]
        if np.isinf(widths).any():
            warn(
                f"{min(map(len, self.errors))} held-out rows are too few for a coverage of "
                f"{coverage:g}, so the intervals are infinite. Ask for less, or fit on more rows.",
                ReliabilityWarning,
            )
        if spread is not None:
            typical = np.array([np.sqrt(e @ e / max(len(e), 1)) or 1 for e in self.errors])
            widths = widths * np.where(np.isnan(spread), 1, spread / typical)
        return np.stack([scores - widths, scores + widths], axis=2)


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's estimate: a row survives `times` with ``exp(-hazards * exp(slope * risk))``."""

    times: np.ndarray  # of the events, in rising order, and then the end of follow-up
    log_hazards: np.ndarray  # cumulative
    slope: float

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, risks: np.ndarray, weights: Any = 1) -> Self:
        """Fit the slope, and then the hazards."""
        weights = np.broadcast_to(weights, len(time)).astype(np.float64)
        slope = _risk_slope(CoxLoss(np.column_stack([time, event]), weights), risks)
        times, at = np.unique(time, return_inverse=True)
        logs = slope * risks.astype(np.float64)
        at_risk = np.bincount(at, weights * np.exp(logs - logs.max()))[::-1].cumsum()[::-1]
        events = np.bincount(at, weights * event)
        kept = (events > 0) | (times == times[-1])
        with np.errstate(divide="ignore"):
            log_hazards = np.log(np.cumsum(events / at_risk)) - logs.max()
        return cls(times[kept], log_hazards[kept], slope)

    def survival(self, risks: np.ndarray, times: Any) -> np.ndarray:
        """Return the (n, t) chances of no event up to `times`. They are NaN beyond follow-up."""
        times = np.atleast_1d(times)
        if times.ndim != 1 or times.dtype.kind not in "iuf" or not np.all(times >= 0):
            raise InputError(f"times must be numbers of 0 or more; got {times}.", option="times")
        logs = np.r_[-np.inf, self.log_hazards][np.searchsorted(self.times, times, side="right")]
        logs[times > self.times[-1]] = np.nan
        return np.exp(-np.exp(np.minimum(logs + self.slope * np.reshape(risks, (-1, 1)), 700)))

    def median(self, risks: np.ndarray) -> np.ndarray:
        """Return when each row's curve reaches one half, or NaN if it does not in follow-up."""
        needed = np.log(np.log(2)) - self.slope * np.ravel(risks)
        return np.r_[self.times, np.nan][np.searchsorted(self.log_hazards, needed)]


def _risk_slope(loss: CoxLoss, risks: np.ndarray) -> float:
    """Return the multiple of `risks`, 0 or more, that makes `loss` least."""
    risks = np.asarray(risks, np.float64)

    def descent(slope: float) -> float:
        return float(loss(slope * risks).residuals @ risks)

    if not len(risks) or not (spread := risks.std()) or descent(0) <= 0:
        return 0.0
    most = _STEEPEST / spread
    return most if descent(most) >= 0 else optimize.brentq(descent, 0, most, rtol=1e-6)
