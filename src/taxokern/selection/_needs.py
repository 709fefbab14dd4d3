"""What a learner loses on held-out rows when it is fitted again without a view or a family."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_NEGLIGIBLE = 0.02
# A real refit chooses p and C again, so even a view of weight 0 moves the loss a little.
_LEAST_MARGIN = 0.005


@dataclass(frozen=True)
class ViewNeeds:
    """The rises in held-out loss, in units of the loss of a blind guess.

    Attributes
    ----------
    names : list of str
        The M views, then the families that hold several of them but not all.
    members : ndarray of shape (n_names, M)
        Whether a view is left out with each name.
    rises : ndarray of shape (n_names, 3)
        The rise and the ends of its 95% interval. NaN if it was not measured.
    skill : float
        The fraction of a blind guess's loss that all views together remove.
    limits : list of str
        How the measurement was cut down to save time, in words.
    """

    names: list[str]
    members: np.ndarray
    rises: np.ndarray
    skill: float
    limits: list[str]

    def frame(self, importances: np.ndarray) -> pd.DataFrame:
        """Return a line per name, the most needed first. `importances` is (n_classes, M)."""
        used = self.members @ pd.DataFrame(importances).mean().to_numpy()
        table = pd.DataFrame(
            self.rises, pd.Index(self.names, name="name"), ["needed", "low", "high"]
        )
        table.insert(0, "kind", np.where(self.members.sum(axis=1) > 1, "family", "view"))
        table["used"] = used
        table["verdict"] = list(map(_verdict, table["low"], table["high"], used))
        return table.sort_values(["needed", "used"], ascending=False)


def rise_in_loss(
    rises: np.ndarray, blind: np.ndarray, groups: np.ndarray, tested_per_trained: float
) -> tuple[float, float, float]:
    """Return ``sum(rises) / sum(blind)`` over held-out rows, and the ends of its 95% interval.

    The rows of a group count as one observation. Other training rows would give other models, so
    the variance is raised as by Nadeau and Bengio (2003).
    """
    n_groups = len(np.unique(groups[blind > 0]))
    if n_groups < 2:
        return np.nan, np.nan, np.nan
    rise = rises.sum() / blind.sum()
    by_group = np.bincount(groups, rises - rise * blind) / blind.sum()
    variance = by_group @ by_group * n_groups / (n_groups - 1) * (1 + tested_per_trained)
    margin = np.hypot(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance), _LEAST_MARGIN)
    return rise, max(rise - margin, -1), min(rise + margin, 1)


def _verdict(low: float, high: float, used: float) -> str:
    if np.isnan(high):
        return "not measured"
    if high <= _NEGLIGIBLE:
        return "others can stand in" if used > _NEGLIGIBLE else "adds little"
    if low > 0:
        return "needed"
    return "others may stand in" if used > high else "unclear"
