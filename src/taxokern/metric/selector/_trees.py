"""Effects of any shape, and interactions of several columns, found by iterated forests.

A few small forests make a shortlist, each drawing its columns by the gains of the one before. A
last forest, which gives all on the list the same odds, measures their gains. Shuffles repeat all
of this, so they allow for the luck of being shortlisted.
"""

import numpy as np
from scipy.stats import rankdata

from taxokern._threads import stop_if_cancelled
from taxokern.metric.selector._chance import chance_until_beaten
from taxokern.metric.selector._samples import Sample
from taxokern.metric.views._forest import few_targets, grow_tree

_ROUNDS, _SHORTLIST = 6, 40
_FAVOURITES = 15  # get equal odds, or the best column would crowd out its partners
_EXPLORED = 0.3  # the odds that every column has, relative to the mean


def forest_scores(
    sample: Sample, residuals: np.ndarray, fdr: float, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Return each column's gain on the `residuals`, over the bar that it must pass."""
    columns = np.empty(sample.X.shape[::-1], np.float32)
    for j, column in enumerate(sample.X.T):  # random cuts divide ranks evenly
        columns[j] = rankdata(column)

    def shuffle(rng: np.random.Generator) -> np.ndarray:
        shuffled = sample.shuffled(residuals, rng)
        return _gains(columns, shuffled, shuffled, rng)

    # The additive effects that the residuals lack lead the trees to the columns that interact.
    gains = _gains(columns, sample.targets, residuals, rng)
    chance = chance_until_beaten(shuffle, gains.max(), "Testing forests", fdr, rng, n_jobs)
    bar, best = chance.bar(1), np.argsort(-gains)[:_SHORTLIST]
    if gains.max() > bar:
        bars = np.array([chance.bar(sample.count(best[: k + 1])) for k in range(len(best))])
        bar = bars[gains[best] > bars][-1]
    return gains / max(bar, 1.0)


def _gains(
    columns: np.ndarray, guide: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the gains on `targets` of the (d, n) `columns` that are shortlisted for `guide`."""
    odds = np.ones(len(columns))
    if len(columns) > _SHORTLIST:
        for _ in range(_ROUNDS):
            gains = _forest(columns, guide, odds, rng, n_trees=12, n_candidates=16, floor=2.0)
            odds = np.minimum(gains, np.sort(gains)[-_FAVOURITES])
            odds += _EXPLORED * odds.mean() or 1
        odds = np.zeros(len(columns))
        odds[np.argsort(-gains)[:_SHORTLIST]] = 1
    return _forest(columns, targets, odds, rng, n_trees=48, n_candidates=4, floor=5.0)


def _forest(
    columns: np.ndarray,
    targets: np.ndarray,
    odds: np.ndarray,
    rng: np.random.Generator,
    *,
    n_trees: int,
    n_candidates: int,
    floor: float,
) -> np.ndarray:
    """Return each column's gains beyond `floor`, where a split by chance gains about 1."""
    d, n = columns.shape
    weights, gains, odds = np.ones(n, np.float32), np.zeros(d), odds.cumsum() / odds.sum()
    leaf = max(n // 250, 3)
    for _ in range(n_trees):
        stop_if_cancelled()
        mixed = few_targets(targets, rng)
        mixed = np.ascontiguousarray(mixed / (mixed.std() or 1), np.float32)
        ignored, seed = floor + 1.5 * (mixed.shape[1] - 1), rng.integers(2**31)
        grow_tree(columns, mixed, weights, odds, n_candidates, leaf, ignored, seed, gains)
    return gains
