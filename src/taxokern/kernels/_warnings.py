"""Warnings about the training data that do not stop a fit."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import stats

from taxokern._messages import listed, warn
from taxokern.exceptions import ReliabilityWarning

_FALSE_ALARM_RATE = 0.01


def warn_of_constant(names: Sequence[str], constant: np.ndarray) -> None:
    """Warn once of all views that cannot tell any two training rows apart."""
    if constant.any():
        warn(
            f"These views are constant over the training rows, and get weight 0: "
            f"{listed(compress(names, constant))}."
        )


def warn_if_absence_predicts_labels(
    names: Sequence[str], absent: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> None:
    """Warn once of all views whose absence, of shape (n_views, n), is related to a label."""
    counted = weights > 0
    predictive = [
        name
        for name, mask in zip(names, absent[:, counted], strict=True)
        if mask.any() and _predicts_a_label(mask, targets[counted])
    ]
    if predictive:
        warn(
            f"Whether a row lacks {listed(predictive)} predicts its label. The model may learn "
            "that absence, and its scores hold only for data with the same gaps.",
            ReliabilityWarning,
        )


def _predicts_a_label(absent: np.ndarray, targets: np.ndarray) -> bool:
    """Apply Fisher's exact test to each class, with Bonferroni's correction."""
    targets = targets[:, ~np.isnan(targets).all(axis=0)]
    positive, known = targets == 1, ~np.isnan(targets)
    chance = stats.hypergeom(known.sum(axis=0), positive.sum(axis=0), known[absent].sum(axis=0))
    both = positive[absent].sum(axis=0)
    tails = np.minimum(chance.cdf(both), chance.sf(both - 1))
    return bool(np.any(2 * tails * len(tails) < _FALSE_ALARM_RATE))
