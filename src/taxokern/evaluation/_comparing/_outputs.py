"""What a method says about a split's test rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, softmax

from taxokern.selection._internal import BaselineHazard, Targets


class Outputs(NamedTuple):
    """A method's answers for n rows.

    Attributes
    ----------
    scores : ndarray of shape (n, k)
        A column per class, of probabilities if the method has any; or the predicted measurements;
        or one column of risks.
    chosen : ndarray of shape (n, k), optional
        The mask of the predicted classes. By default they are the most probable ones.
    survival : callable, optional
        Gives the (n, t) probabilities of surviving t times.
    """

    scores: np.ndarray
    chosen: np.ndarray | None = None
    survival: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def of_log_odds(cls, targets: Targets, log_odds: np.ndarray) -> "Outputs":
        """Turn the log-odds of each binary problem into probabilities."""
        log_odds = log_odds.astype(np.float64)
        if targets.codes is None:
            return cls(expit(log_odds))
        both = np.c_[-log_odds, log_odds] if log_odds.shape[1] == 1 else log_odds
        return cls(softmax(log_expit(both), axis=1))

    @classmethod
    def of_risks(cls, train: Targets, training_risks: np.ndarray, risks: np.ndarray) -> "Outputs":
        """Give risks their curves, from a Cox model of the training rows on their own risks."""
        assert train.outcomes is not None
        time, event = train.outcomes[:, 0].T
        hazard = BaselineHazard.of(time, event, training_risks.ravel())
        return cls(risks.reshape(-1, 1), survival=partial(hazard.survival, risks.ravel()))


def by_class(scores: np.ndarray, classes: Any, targets: Targets, lowest: float) -> np.ndarray:
    """Put back the classes that the training rows lack, with the `lowest` score."""
    if targets.codes is None:
        return scores[:, -len(targets.classes) :].astype(np.float64)
    placed = np.full((len(scores), len(targets.classes)), lowest, np.float64)
    placed[:, pd.Index(targets.classes).get_indexer(classes)] = scores
    return placed
