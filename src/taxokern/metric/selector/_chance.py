"""How large a statistic must be, given what it reaches with shuffled targets."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing

import numpy as np

from taxokern._progress import track
from taxokern._threads import thread_map

# The shares of the error rate that one search may spend on its first find, and on a longer list.
# There are three searches, and shuffling cannot imitate the correlates of true features.
_FIRST, _LATER = 1 / 5, 1 / 4
_KEPT = 200  # the largest statistics of each shuffle


def fewest_shuffles(fdr: float) -> int:
    """Return how many shuffles it takes for any feature to be able to pass."""
    return math.ceil(1 / (_FIRST * fdr) - 1e-9) - 1


class Chance:
    """The largest statistics of the features, in each of several shuffles of the targets."""

    def __init__(self, shuffles: Iterable[np.ndarray], fdr: float) -> None:
        largest = [np.sort(statistics)[-_KEPT:].copy() for statistics in shuffles]
        self._maxima = np.sort([statistics[-1] for statistics in largest])[::-1]
        self._pooled = np.sort(np.concatenate(largest))[::-1]
        self._fdr = fdr

    def bar(self, n_selected: int) -> float:
        """Return the value that each of `n_selected` features must exceed.

        For one feature, this is the exact permutation test of the largest statistic. For more, it
        is the value that so few shuffled features pass that they would be a small share of them.
        """
        n_shuffles = len(self._maxima)
        allowed = max(int(_FIRST * self._fdr * (n_shuffles + 1)), 1)
        bar = self._maxima[allowed - 1]
        if n_selected > 1:
            expected = int(_LATER * self._fdr * n_selected * n_shuffles)
            bar = min(bar, self._pooled[min(expected, len(self._pooled) - 1)])
        return float(bar) * (1 + 1e-4) + 1e-12  # so that rounding cannot break a tie


def chance_until_beaten(
    shuffle: Callable[[np.random.Generator], np.ndarray],
    observed: float,
    description: str,
    fdr: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Chance:
    """Call `shuffle` as few times as `fdr` allows, and stop once it reaches `observed`.

    One such shuffle settles that nothing passes, so a search that finds nothing is quick.
    """
    shuffles, rngs = [], rng.spawn(fewest_shuffles(fdr))
    with closing(thread_map(shuffle, rngs, n_jobs)) as results:
        for statistics in track(results, description, len(rngs)):
            shuffles.append(statistics)
            if statistics.max() >= observed:
                break
    return Chance(shuffles, fdr)
