"""The loss of each task, for the baselines. A model gives (n, k) scores on the loss's own scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from taxokern.selection._internal import CoxLoss, Targets


@dataclass(frozen=True)
class Loss:
    """Half the squared error. `truth` is (n, k), and its NaN count for nothing."""

    truth: np.ndarray

    @property
    def n_outputs(self) -> int:
        return self.truth.shape[1]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows])

    def parts(self) -> list[Self]:
        """Return a loss for each output."""
        return [replace(self, truth=column[:, None]) for column in self.truth.T]

    def value(self, scores: np.ndarray) -> float:
        return float(np.nansum((self.truth - scores) ** 2) / 2)

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, k) residuals, which are minus the gradient, and the curvatures."""
        return np.nan_to_num(self.truth - scores), 1.0 - np.isnan(self.truth)


class LogisticLoss(Loss):
    """Each class or label against the rest. Scores are log-odds."""

    def value(self, scores: np.ndarray) -> float:
        return float(np.nansum(np.logaddexp(0, scores) - self.truth * scores))

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = expit(scores)
        return np.nan_to_num(self.truth - chance), chance * (1 - chance) * ~np.isnan(self.truth)


class SurvivalLoss(Loss):
    """Cox's. The two columns of `truth` are the time and the event."""

    @property
    def n_outputs(self) -> int:
        return 1

    def parts(self) -> list[Self]:
        return [self]

    def value(self, scores: np.ndarray) -> float:
        return float(self._cox(scores[:, 0]).losses.sum())

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, residuals, curvatures = self._cox(scores[:, 0])
        return residuals[:, None], curvatures[:, None]

    @cached_property
    def _cox(self) -> CoxLoss:
        return CoxLoss(self.truth, np.ones(len(self.truth)))


def loss_of(targets: Targets) -> tuple[Loss, np.ndarray | float, np.ndarray | float]:
    """Return the loss, and the centres and units in which it sees measurements."""
    if (outcomes := targets.outcomes) is None:
        return LogisticLoss(targets.matrix.astype(np.float64)), 0.0, 1.0
    if outcomes.ndim == 3:
        return SurvivalLoss(outcomes[:, 0]), 0.0, 1.0
    centres, spreads = np.nanmean(outcomes, axis=0), np.nanstd(outcomes, axis=0)
    units = np.where(spreads > 0, spreads, 1)
    return Loss((outcomes - centres) / units), centres, units
