"""Calibrating each binary problem on its own."""

import numpy as np

from taxokern._threads import thread_map
from taxokern.selection.tasks._calibration import fit_sigmoid
from taxokern.selection.tasks._task import HeldOutScores

_LEAST_SLOPE = 1e-3  # scores that predict nothing still keep their order


def fit_sigmoids(held_out: HeldOutScores, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a slope and an offset per problem, which turn its scores into log-odds."""

    def fit(k: int) -> tuple[float, float]:
        positions, *problem = held_out.of_problem(k)
        # With nothing to calibrate on, a row on the margin is taken to be wrong once in n times.
        return (
            fit_sigmoid(*problem) if len(positions) else (np.log(len(held_out.problems.costs)), 0)
        )

    slopes, offsets = np.transpose(list(thread_map(fit, range(held_out.scores.shape[1]), n_jobs)))
    return np.maximum(slopes, _LEAST_SLOPE), offsets.copy()


def log_loss(log_odds: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the weighted mean binary log loss along the last axis."""
    return (np.logaddexp(0, log_odds) - labels * log_odds) @ costs / costs.sum()
