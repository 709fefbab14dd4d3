"""Find the features that restate a measured outcome, as a time in days does one in months."""

import re

import numpy as np
import pandas as pd

from taxokern.datasets.labels._cells import MIN_ROWS

# Above the first correlation, a feature is the outcome in other units, up to rounding. Above the
# second, of ranks, it may be a function of it, or only a very good feature.
_SAME, _SUSPECT = 0.9999, 0.99
_TRIAL_ROWS, _MIN_AGREEMENT = 256, 0.9
# What clinical tables call survival times and events.
FOLLOW_UP = re.compile(
    r"(?i)(.*[ _.])?(survival|vital[ _.]?status|death|dead|deceased|censor\w*|follow[ _.-]?up)"
    r"([ _.].*)?|(os|dss|dfs|dfi|pfs|pfi|rfs|efs)([ _.](time|status|event|days|months|years))?"
)


def find_twins(block: np.ndarray, outcome: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the columns that are `outcome` in other units, and those that rank the rows alike."""
    same, suspect = [], []
    for j in _candidates(block, outcome):
        pair = pd.DataFrame({"feature": block[:, j], "outcome": outcome}).dropna()
        if len(pair) < MIN_ROWS:
            continue
        if abs(pair.corr().to_numpy()[0, 1]) > _SAME:
            same.append(j)
        elif abs(pair.rank().corr().to_numpy()[0, 1]) > _SUSPECT:
            suspect.append(j)
    return same, suspect


def _candidates(block: np.ndarray, outcome: np.ndarray) -> list[int]:
    """Return the columns that nearly always move one way between rows of unlike outcomes."""
    order = np.argsort(outcome)[: np.count_nonzero(~np.isnan(outcome))]
    sample = block[order[:: max(len(order) // _TRIAL_ROWS, 1)]]
    lag = max(len(sample) // 4, 1)
    ups, downs = (sample[lag:] > sample[:-lag]).sum(0), (sample[lag:] < sample[:-lag]).sum(0)
    return np.flatnonzero(np.maximum(ups, downs) > _MIN_AGREEMENT * (ups + downs)).tolist()
