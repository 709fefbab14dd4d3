"""What an analyst would try first: the covariates alone, lasso, a random forest and boosting."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning

from taxokern._threads import serial_blas, thread_count
from taxokern.evaluation._comparing._losses import Loss, SurvivalLoss, loss_of
from taxokern.evaluation._comparing._outputs import Outputs
from taxokern.evaluation._comparing._paths import (
    Columns,
    Path,
    boosting_path,
    lasso_path,
    tuned,
    unpenalised,
)
from taxokern.evaluation._comparing._splits import Split
from taxokern.features._internal import ViewReducer
from taxokern.views import Views
from taxokern.views._internal import count_columns

_MOST_CELLS = 20_000_000  # in a larger table, wide views give way to their principal components
_TREES, _MOST_COLUMNS_PER_NODE, _ROWS_PER_TREE = 100, 150, 5000


@dataclass
class BaselineTrial:
    """The work on one split that these methods have in common."""

    X: Views
    covariates: Views | None
    split: Split
    missing: str
    seed: int
    n_jobs: int | None

    def covariates_alone(self) -> Outputs:
        covariates, (loss, *_) = self._covariates, loss_of(self.split.targets)
        return self._outputs(covariates @ unpenalised(covariates[: len(self.split.train)], loss))

    def lasso(self) -> Outputs:
        with warnings.catch_warnings():  # each step of the path starts from the last, and mends it
            warnings.simplefilter("ignore", ConvergenceWarning)
            return self._tuned(lasso_path)

    def boosting(self) -> Outputs:
        return self._tuned(partial(boosting_path, seed=self.seed))

    def forest(self) -> Outputs:
        targets, n = self.split.targets, len(self.split.train)
        table = np.hstack([self._features, self._covariates[:, 1:]], dtype=np.float32)
        settings: dict[str, Any] = {
            "n_estimators": _TREES,
            "max_samples": min(n, _ROWS_PER_TREE),
            "random_state": self.seed,
            "n_jobs": thread_count(self.n_jobs),
        }
        if targets.codes is not None:
            model = RandomForestClassifier(**settings).fit(table[:n], targets.codes)
            probabilities = np.zeros((len(table) - n, len(targets.classes)))
            # Threads add up the trees in any order, and rounding would then break ties.
            probabilities[:, model.classes_] = model.set_params(n_jobs=1).predict_proba(table[n:])
            return Outputs(probabilities)
        loss, *_ = loss_of(targets)
        settings["max_features"] = min(-(-table.shape[1] // 3), _MOST_COLUMNS_PER_NODE)
        if isinstance(loss, SurvivalLoss):
            return self._outputs(_forest_risks(table, loss, settings))
        parts = loss.parts() if np.isnan(loss.truth).any() else [loss]
        scores = np.column_stack([_forest_means(table, part.truth, settings) for part in parts])
        return Outputs(scores[n:]) if targets.outcomes is None else self._outputs(scores)

    def _tuned(self, path: Path) -> Outputs:
        rows, (loss, *_) = Columns(self._features, self._covariates), loss_of(self.split.targets)
        n = len(self.split.train)
        train, test = rows.take(slice(n)), rows.take(slice(n, None))
        with serial_blas():
            scores, held_out = tuned(path, train, loss, self.split.folds, test)
        return self._outputs(np.vstack([held_out, scores]))

    def _outputs(self, scores: np.ndarray) -> Outputs:
        """`scores` are on the scale of the loss, and cover the training and then the test rows."""
        targets, n = self.split.targets, len(self.split.train)
        if targets.outcomes is None:
            return Outputs.of_log_odds(targets, scores[n:])
        loss, centres, units = loss_of(targets)
        if isinstance(loss, SurvivalLoss):
            return Outputs.of_risks(targets, scores[:n], scores[n:])
        return Outputs(scores[n:] * units + centres)

    @cached_property
    def _features(self) -> np.ndarray:
        return self._table(self.X, len(self.X) * count_columns(self.X) <= _MOST_CELLS)

    @cached_property
    def _covariates(self) -> np.ndarray:
        ones = np.ones((len(self.split.train) + len(self.split.test), 1))
        return ones if self.covariates is None else np.c_[ones, self._table(self.covariates, True)]

    def _table(self, X: Views, keep_columns: bool) -> np.ndarray:
        """Return the training and then the test rows, imputed and scaled as the former suggest."""
        reducer = ViewReducer(missing=self.missing, keep_columns=keep_columns)
        train = reducer.fit_transform(X[self.split.train]).to_table()
        table = np.vstack([train, reducer.transform(X[self.split.test]).to_table()])
        return table - train.mean(axis=0)


def _forest_means(table: np.ndarray, truth: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """Learn from the first rows of `table`, where their `truth` is known, and predict all."""
    known = np.flatnonzero(~np.isnan(truth[:, 0]))
    if not len(known):
        return np.zeros((len(table), truth.shape[1]))
    model = RandomForestRegressor(**settings | {"max_samples": min(len(known), _ROWS_PER_TREE)})
    model.fit(table[known], truth[known] if truth.shape[1] > 1 else truth[known, 0])
    return model.set_params(n_jobs=1).predict(table)


def _forest_risks(table: np.ndarray, loss: Loss, settings: dict[str, Any]) -> np.ndarray:
    """Return log hazard ratios: a leaf's observed over its expected events.

    The trees split on the martingale residuals of a Cox model without features, which are the
    scores of the log-rank test.
    """
    n = len(loss.truth)
    events, residuals = loss.truth[:, 1], loss.slopes(np.zeros((n, 1)))[0][:, 0]
    model = RandomForestRegressor(min_samples_leaf=5, **settings).fit(table[:n], residuals)
    leaves, totals = model.apply(table), np.zeros((2, len(table)))
    for own, drawn in zip(leaves.T, model.estimators_samples_, strict=True):
        # A training row is judged by the trees that did not draw it.
        unseen = np.bincount(drawn, minlength=len(table)) == 0
        sizes = np.bincount(own[drawn])
        for total, counts in zip(totals, (events, events - residuals), strict=True):
            total += unseen * np.bincount(own[drawn], counts[drawn])[own] / sizes[own]
    return np.log((totals[0] + 0.5) / (totals[1] + 0.5))[:, None]
