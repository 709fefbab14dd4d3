"""95% intervals that count a group of rows, such as a patient's, as one observation.

A score comes with each row's influence: how fast it changes with the row's weight. The variance
that resampling whole groups would show is then a sum of squares, and nothing need be resampled.
For AUROC this is the method of DeLong and others (1988), and with groups Obuchowski's (1997).
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

_FEWEST_ERRORS = 5  # fewer can be alike by chance, and would then give a narrow interval


class Measured(NamedTuple):
    """A score of n rows, with each row's influence on it and share in it."""

    value: float
    influence: np.ndarray  # (n,), sums to 0
    shares: np.ndarray  # (n,)


Interval = Callable[[Measured, np.ndarray], tuple[float, float]]


class Estimate(NamedTuple):
    """A score and the ends of its 95% interval. What the rows cannot tell is NaN."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, score: Measured, interval: Interval | None, groups: np.ndarray | None) -> Self:
        """`groups` are codes from 0, one for each row."""
        if interval is None or np.isnan(score.value):
            return cls(score.value, np.nan, np.nan)
        groups = np.arange(len(score.shares)) if groups is None else groups
        return cls(score.value, *interval(score, groups))


def as_json(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return each value under its name, and the ends under "intervals". NaN becomes None."""
    values = {name: None if np.isnan(e.value) else e.value for name, e in estimates.items()}
    ends = {name: [*e[1:]] if np.isfinite(e).all() else None for name, e in estimates.items()}
    return {**values, "intervals": ends}


def ratio(above: np.ndarray, below: np.ndarray) -> Measured:
    """Return the ratio of two sums over the rows."""
    if not (total := below.sum()) > 0:
        return Measured(np.nan, np.zeros(len(below)), np.zeros(len(below)))
    value = float(above.sum() / total)
    return Measured(value, (above - value * below) / total, below / total)


def ratio_of_pairs(above: np.ndarray, below: np.ndarray) -> Measured:
    """Return the ratio of two sums over pairs of rows, given each row's sums over its pairs."""
    value, influence, shares = ratio(above, below)
    # Two rows make one independent pair.
    return Measured(value, 2 * influence, np.sqrt(2) * shares)


def mean_of(parts: Iterable[Measured]) -> Measured:
    """Return the mean of those scores of the same rows that are not NaN."""
    count = 0
    totals: list[Any] = [0.0, 0.0, 0.0]
    for part in parts:
        if not np.isnan(part.value):
            count, totals = count + 1, [a + b for a, b in zip(totals, part, strict=True)]
    value, influence, shares = (np.asarray(total) / max(count, 1) for total in totals)
    return Measured(float(value) if count else np.nan, influence, shares)


def fraction_interval(score: Measured, groups: np.ndarray) -> tuple[float, float]:
    """Return Wilson's interval, for as many independent rows as would vary like the score."""
    influence, shares = _by_group(score, groups)
    if len(shares) < 2:
        return np.nan, np.nan
    n_groups = 1 / (shares @ shares)  # of equal size, that would tell as much
    degrees, value = max(n_groups - 1, 1), min(score.value, 1.0)
    variance = influence @ influence * (degrees + 1) / degrees
    # If nothing shows how alike a group's rows are, expect the worst.
    n = value * (1 - value) / variance if variance > 1e-20 else n_groups
    return wilson(value, n, stdtrit(degrees, 0.975))


def proportion_interval(score: Measured, groups: np.ndarray) -> tuple[float, float]:
    """Like `fraction_interval` for a share of rows, whose number bounds what they can tell."""
    shares = score.shares[score.shares > 0]
    low, high = wilson(min(score.value, 1.0), 1 / (shares @ shares))
    if len(np.unique(groups[score.shares > 0])) == len(shares):
        return low, high
    of_groups = fraction_interval(score, groups)
    return float(np.minimum(low, of_groups[0])), float(np.maximum(high, of_groups[1]))


def error_interval(score: Measured, groups: np.ndarray) -> tuple[float, float]:
    """Return an interval for a positive score, which is symmetric in its logarithm."""
    influence, shares = _by_group(score, groups)
    if (n_groups := len(shares)) < _FEWEST_ERRORS:
        return np.nan, np.nan
    if not score.value or not influence.any():
        return score.value, score.value
    squares = (influence / score.value) ** 2
    # A variance that a few large errors make up is itself unsure (Satterthwaite, 1946).
    unevenness = n_groups * (squares @ squares) / squares.sum() ** 2 - 1
    degrees = min(n_groups - 1, 2 * n_groups / max(unevenness, 2))
    margin = stdtrit(degrees, 0.975) * np.sqrt(squares.sum() * n_groups / (n_groups - 1))
    return float(score.value * np.exp(-margin)), float(score.value * np.exp(margin))


def wilson(fraction: float, n: float, z: float = 1.96) -> tuple[float, float]:
    """Return Wilson's interval for a fraction of `n` independent rows."""
    centre = (n * fraction + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(n * fraction * (1 - fraction) + z**2 / 4) / (n + z**2)
    return float(np.clip(centre - margin, 0, fraction)), float(
        np.clip(centre + margin, fraction, 1)
    )


def _by_group(score: Measured, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the influences and the shares of the groups that have a part in the score."""
    influence, shares = np.bincount(groups, score.influence), np.bincount(groups, score.shares)
    counted = (shares > 0) | (influence != 0)
    return influence[counted], shares[counted]
