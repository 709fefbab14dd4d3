"""Scores and curves of survival times, of which some are only known to be long enough."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid

from taxokern._compiled import compiled
from taxokern.selection.scores._intervals import Measured, ratio, ratio_of_pairs

_TIED_RISKS = 1e-8  # as in scikit-survival
_WINDOW = (10, 90)  # percentiles of the times; later, the few rows left would weigh too much
_N_TIMES = 100


class KaplanMeier(NamedTuple):
    """The share of rows without the event, just after each of the distinct `times`."""

    times: np.ndarray
    survival: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, censoring: bool = False) -> "KaplanMeier":
        """With `censoring`, estimate how long rows stay in the study. Tied events come first."""
        times, codes, counts = np.unique(time, return_inverse=True, return_counts=True)
        at_risk, events = np.cumsum(counts[::-1])[::-1], np.bincount(codes, event)
        if censoring:
            at_risk, events = at_risk - events, counts - events
        return cls(times, np.cumprod(1 - events / at_risk.clip(min=1)), at_risk, events)

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the estimate at any times."""
        return np.r_[1.0, self.survival][np.searchsorted(self.times, times, "right")]

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return 95% limits at each time, from Greenwood's variance on the log-log scale."""
        left = (self.at_risk - self.events).clip(min=1)
        deviation = np.sqrt(np.cumsum(self.events / (self.at_risk * left)))
        inside = (self.survival > 0) & (self.survival < 1)
        power = np.exp(1.96 * deviation / -np.log(np.where(inside, self.survival, 0.5)))
        return self.survival**power, self.survival ** (1 / power)


def scored_times(time: np.ndarray) -> np.ndarray:
    """Return the times over which the Brier score is integrated. Uno's C stops at the last."""
    first, last = np.percentile(time, _WINDOW)
    times = np.unique(np.linspace(first, last, _N_TIMES))
    return times[times < time.max()]


def concordance(
    time: np.ndarray,
    event: np.ndarray,
    risks: np.ndarray,
    folds: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Measured:
    """Return Harrell's C: how often, of two rows, the one with the first event has the higher risk.

    Equal risks count half. An event comes before a row that is censored at the same time, and two
    events at one time are no pair. Rows pair only within their `folds`, and a pair weighs as its
    first row does.
    """
    weights = event * (1.0 if weights is None else weights)
    places = 2 * np.unique(time, return_inverse=True)[1] + (event == 0)
    folds = np.zeros(len(time)) if folds is None else folds
    right, pairs = np.zeros((2, len(time)))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        place, risk, weight = places[rows], risks[rows].astype(np.float64), weights[rows]
        as_first = weight * _against_later(place, risk, np.ones(len(rows)))
        right[rows], pairs[rows] = as_first + _against_later(-place, -risk, weight)
    return ratio_of_pairs(right, pairs)


def uno_concordance(
    time: np.ndarray, event: np.ndarray, risks: np.ndarray, folds: np.ndarray | None = None
) -> Measured:
    """Return the C of Uno and others (2011), which weighs pairs up for those lost to censoring."""
    counted = time < scored_times(time).max(initial=0)
    staying = KaplanMeier.of(time, event, censoring=True).at(time)
    return concordance(time, event, risks, folds, counted / np.where(counted, staying, 1) ** 2)


def integrated_brier(time: np.ndarray, event: np.ndarray, survival: np.ndarray) -> Measured:
    """Return the mean squared error of (n, t) probabilities of surviving the `scored_times`.

    Rows are weighed up for those lost to censoring (Graf and others, 1999).
    """
    times, staying = scored_times(time), KaplanMeier.of(time, event, censoring=True)
    if len(times) < 2:
        return ratio(np.zeros(len(time)), np.zeros(len(time)))
    of_events = event / staying.at(np.minimum(time, times[-1]))
    errors = np.where(
        time[:, None] <= times,
        survival**2 * of_events[:, None],
        (1 - survival) ** 2 / staying.at(times),
    )
    return ratio(trapezoid(errors, times) / np.ptp(times), np.ones(len(time)))


def _against_later(places: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the weight of the later rows of lower risk, and of all later rows."""
    ranked = np.sort(risks)
    lower = np.searchsorted(ranked, risks - _TIED_RISKS)
    not_higher = np.searchsorted(ranked, risks + _TIED_RISKS, "right")
    ranks = np.searchsorted(ranked, risks)
    return _sweep(np.argsort(-places), places, ranks, lower, not_higher, weights)


@compiled()
def _sweep(
    order: np.ndarray,
    places: np.ndarray,
    ranks: np.ndarray,
    lower: np.ndarray,
    not_higher: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Go from the last row to the first, with the weights passed in a Fenwick tree by rank."""
    n = len(order)
    tree, sums, n_added, total = np.zeros(n + 1), np.zeros((2, n)), 0, 0.0
    for row in order:
        while places[order[n_added]] > places[row]:
            later = order[n_added]
            node = ranks[later] + 1
            while node <= n:
                tree[node] += weights[later]
                node += node & -node
            n_added, total = n_added + 1, total + weights[later]
        for node in (lower[row], not_higher[row]):
            while node:
                sums[0, row] += tree[node] / 2
                node -= node & -node
        sums[1, row] = total
    return sums
