"""The permutation test: what MKL scores when the features have nothing to do with the outcome.

A row keeps its features, and takes the outcome, the covariates and the folds of another. So the
folds stay as stratified as they were, whoever made them.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale

from taxokern._progress import shown_by, track
from taxokern.evaluation._comparing._score_table import ScoreTable
from taxokern.evaluation._comparing._splits import Split, can_teach, used_rows
from taxokern.evaluation._comparing._trials import Trials
from taxokern.selection._internal import Targets
from taxokern.views import Views

_GROUPS_PER_STRATUM = 8


class Shuffler:
    """Draws, for each of the `used` rows, the row whose outcome it takes. Others keep their own.

    If every group has one outcome, groups swap outcomes whole. Otherwise groups of one size swap,
    and are also shuffled within. With covariates, only groups that are alike in them swap, which
    keeps the features' relation to the covariates.
    """

    def __init__(
        self, targets: Targets, group_of: np.ndarray, covariates: Views | None, used: np.ndarray
    ) -> None:
        self.n_rows = len(group_of)
        self.members = [used[at] for at in pd.Series(used).groupby(group_of[used]).indices.values()]
        truth = targets.matrix if targets.outcomes is None else targets.outcomes
        truth = np.nan_to_num(truth.reshape(self.n_rows, -1), nan=np.inf)
        whole = all((truth[rows] == truth[rows[0]]).all() for rows in self.members)
        sizes = np.array([1 if whole else len(rows) for rows in self.members])
        self.strata = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        if covariates is not None:
            table = SimpleImputer(keep_empty_features=True).fit_transform(covariates.to_table())
            table = scale(table)
            means = np.array([table[rows].mean(axis=0) for rows in self.members])
            self.strata = [groups[at] for groups in self.strata for at in _alike(means[groups])]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        source = np.arange(self.n_rows)
        for groups in self.strata:
            for taker, giver in zip(groups, rng.permutation(groups), strict=True):
                rows = self.members[taker]
                source[rows] = np.resize(rng.permutation(self.members[giver]), len(rows))
        return source


def shuffled_scores(
    trials: Trials, table: ScoreTable, group_of: np.ndarray, n_shuffles: int
) -> list[float]:
    """Return MKL's mean score over the splits, fitted anew on each shuffle of the outcomes."""
    shuffler = Shuffler(table.targets, group_of, trials.covariates, used_rows(table.splits))
    cv, seed = trials.parameters["cv"], trials.parameters["random_state"]
    rng = np.random.default_rng(seed)

    def mean_score(source: np.ndarray) -> float:
        targets, scores = table.targets.take(source), []
        covariates = None if trials.covariates is None else trials.covariates[source]
        for real in table.splits:
            train, test = (
                np.flatnonzero(np.isin(source, rows)) for rows in (real.train, real.test)
            )
            if len(test) and can_teach(targets.take(train)):
                split = Split.of((train, test), targets, group_of, cv, seed)
                outputs = replace(trials, covariates=covariates).estimator_trial(split).as_fit()
                scores.append(table.scorer(targets.take(test), outputs))
        return float(pd.Series(scores, dtype=float).mean())

    means = []
    for _ in track(range(n_shuffles), "Shuffling", n_shuffles):
        # What is noticed about shuffled outcomes says nothing about the real ones.
        with warnings.catch_warnings(action="ignore"), shown_by(lambda items, _: items):
            means.append(mean_score(shuffler.draw(rng)))
    return means


def p_value(observed: float, shuffled: np.ndarray) -> float:
    """The data count as one more shuffle (Phipson and Smyth, 2010). Higher scores are better."""
    n_lower = np.count_nonzero(shuffled < observed - 1e-12)
    return 1 - n_lower / (1 + len(shuffled))


def _alike(points: np.ndarray) -> list[np.ndarray]:
    """Return the positions in each of several small clusters of the points."""
    n_clusters = min(len(points) // _GROUPS_PER_STRATUM, len(np.unique(points, axis=0)))
    with warnings.catch_warnings(action="ignore"):  # of points that only rounding tells apart
        labels = KMeans(max(n_clusters, 1), random_state=0).fit_predict(points)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
