"""The held-out rows that a model keeps, to find thresholds for any target and prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_ROWS, _MOST_CELLS = 10_000, 2**21


@dataclass(frozen=True)
class HeldOutSample:
    """Held-out probabilities, of a bounded size. Common classes are thinned first."""

    probabilities: np.ndarray  # (m, k)
    codes: np.ndarray  # (m,), the true classes
    class_rows: np.ndarray  # (k,), held out before thinning
    own_prior: np.ndarray  # (k,), in proportion to the mean probability of each class

    @classmethod
    def of(cls, probabilities: np.ndarray, codes: np.ndarray, row_weights: np.ndarray) -> Self:
        """Keep some of these rows. `row_weights` holds the weight of one row of each class."""
        # One temperature does not make a class's mean probability equal to its share, so the prior
        # that probabilities carry is measured. One more row of each class, rightly predicted,
        # stands for the classes that could not be held out.
        own_prior = row_weights[codes] @ probabilities + row_weights
        n_classes = probabilities.shape[1]
        class_rows = np.bincount(codes, minlength=n_classes)
        order = np.random.default_rng(0).permutation(len(codes))
        by_class = np.argsort(codes[order], kind="stable")
        turn = np.empty(len(codes), int)
        turn[by_class] = np.arange(len(codes)) - (class_rows.cumsum() - class_rows).repeat(
            class_rows
        )
        most = min(_MOST_ROWS, _MOST_CELLS // n_classes)
        kept = np.sort(order[np.argsort(turn, kind="stable")[:most]])
        return cls(probabilities[kept].astype(np.float32), codes[kept], class_rows, own_prior)

    def weights(self, shares: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
        """Return row weights that give the classes these `shares`.

        A class without a row here, such as one with a single example, is stood in for by the
        classes that are nearest to it in `training_rows`. Leaving it out would flatter the model.
        """
        rows = np.bincount(self.codes, minlength=len(shares))
        totals, tested = np.where(rows > 0, shares, 0.0), np.flatnonzero(rows)
        for k in np.flatnonzero((rows == 0) & (shares > 0)) if len(tested) else ():
            gaps = np.abs(training_rows[tested] - training_rows[k])
            nearest = tested[gaps == gaps.min()]
            totals[nearest] += shares[k] / len(nearest)
        return totals[self.codes] / rows[self.codes]


def effective_rows(weights: np.ndarray) -> float:
    """Return how many rows of equal weight would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def cautious_rate(right: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean of `right` less one standard error, or 0 without rows.

    This is Wilson's bound, which keeps a margin when a few rows are all right.
    """
    if not (n := effective_rows(weights)):
        return 0.0
    rate = min(weights @ right / weights.sum(), 1)
    return float((n * rate + 0.5 - np.sqrt(n * rate * (1 - rate) + 0.25)) / (n + 1))
