"""Two ways for neighbours to vote. Both take their classes (n, k), nearest first."""

import numpy as np

_NEAREST_WEIGHT = 20  # about, in units of the farthest neighbour's
_PRIOR = 0.2  # in the same units: no share is ever 0


def majority(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """The commonest class. A tie goes to the tied class with the nearest neighbour."""
    counts = np.take_along_axis(_tally(codes, np.ones(codes.shape), n_classes), codes, axis=1)
    return codes[np.arange(len(codes)), counts.argmax(axis=1)]


def shares(codes: np.ndarray, distances: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's share of the vote, (n, n_classes), from squared `distances`.

    Near neighbours count more, so that a class with fewer than k / 2 rows can win.
    """
    farthest = distances[:, -1:]
    relative = np.divide(distances, farthest, out=np.ones_like(distances), where=farthest > 0)
    votes = _tally(codes, 1 / (relative + 1 / _NEAREST_WEIGHT), n_classes)
    votes = votes + 2 * _PRIOR / n_classes
    return votes / votes.sum(axis=1, keepdims=True)


def _tally(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    places = codes + n_classes * np.arange(len(codes))[:, None]
    totals = np.bincount(places.ravel(), weights.ravel(), len(codes) * n_classes)
    return totals.reshape(-1, n_classes)
