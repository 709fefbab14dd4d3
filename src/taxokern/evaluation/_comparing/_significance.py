"""Intervals and tests for scores on splits that overlap."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    """A mean, its 95% interval, and the two-sided p-value of its being 0."""

    mean: float
    low: float
    high: float
    p_value: float


def corrected_t(values: np.ndarray, test_over_train: float, step: float = 0.0) -> Estimate:
    """The corrected resampled t-test of Nadeau and Bengio (2003), on one value per split.

    Splits share rows, so the variance of the mean is ``(1 / n + test_over_train) * s^2``. Values
    that move in steps, as accuracies do, can agree by luck: s^2 is at least that of their rounding.
    Values that are all 0 are differences of methods that agree, and they get no such margin.
    """
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else np.nan, np.nan, np.nan, np.nan)
    mean, variance = float(values.mean()), max(values.var(ddof=1), values.any() * step**2 / 12)
    error = float(np.sqrt((1 / len(values) + test_over_train) * variance))
    if not error:
        return Estimate(mean, mean, mean, float(mean == 0))
    degrees = len(values) - 1
    margin = float(stats.t.ppf(0.975, degrees)) * error
    p_value = float(2 * stats.t.sf(abs(mean) / error, degrees))
    return Estimate(mean, mean - margin, mean + margin, p_value)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's adjustment, which bounds the chance of any false finding. NaN is skipped."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def wilcoxon(differences: np.ndarray) -> float:
    """The exact two-sided p-value of the signed-rank test. Zeros and NaN are left out.

    With ties, which recalls are full of, SciPy enumerates all signs or approximates.
    """
    known = np.round(differences[~np.isnan(differences)], 12)
    if not len(known):
        return np.nan
    known = known[known != 0]
    ranks = np.rint(2 * stats.rankdata(np.abs(known))).astype(int)  # doubled, as ties give halves
    probabilities = np.zeros(min(ranks[known > 0].sum(), ranks[known < 0].sum()) + 1)
    probabilities[0] = 1
    for rank in ranks:
        probabilities[rank:] += probabilities[:-rank].copy()
        probabilities /= 2
    return min(1.0, 2 * float(probabilities.sum()))
