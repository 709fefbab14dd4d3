"""The methods that learn from one table of all views: logistic regression, and the metrics."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neighbors import NearestNeighbors

from taxokern._progress import track
from taxokern._threads import stop_if_cancelled, thread_map
from taxokern.evaluation._comparing._methods import LOGISTIC, NEIGHBOURS
from taxokern.evaluation._comparing._splits import Split
from taxokern.features._internal import ViewReducer
from taxokern.metric import LMNN, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.metric._internal import centre_and_scale, default_rank, majority_vote, rescale
from taxokern.model._internal import with_learned
from taxokern.selection._internal import Fold
from taxokern.views import Views

_LOGISTIC_COLUMNS = 2048  # divided among the views
_LOGISTIC_CS = (0.1, 1.0, 10.0, 100.0, 1000.0)  # for rows of unit variance
_KS = (3, 1, 5, 9, 17, 33)  # the first of equals wins


@dataclass
class TableTrial:
    """The work on one split that these methods have in common. Each gives (n_test, k) scores."""

    X: Views
    split: Split
    taxonomy: Any
    missing: str
    random_state: Any
    n_jobs: int | None

    def logistic_regression(self) -> np.ndarray:
        """Multinomial for classes, and one model per label for multi-label data."""
        width = _LOGISTIC_COLUMNS // len(self.X.view_names)
        train, test = self._reduced(max_width=max(width, 128), n_components=max(width, 64))
        targets, tuned = self.split.targets, partial(_tuned_logistic, train, test, self.split.folds)
        with warnings.catch_warnings():  # about defaults of LogisticRegressionCV that are not used
            warnings.simplefilter("ignore", FutureWarning)
            if targets.codes is not None:
                return tuned(targets.codes, len(targets.classes))
            columns = np.nan_to_num(targets.matrix.T, nan=-1).astype(int)
            found = thread_map(lambda codes: tuned(codes, 2)[:, 1], columns, self.n_jobs)
            return np.column_stack(list(track(found, "Logistic regression", len(columns))))

    def euclidean(self) -> np.ndarray:
        return self._vote(*self._tables)

    def lmnn(self) -> np.ndarray:
        return self._vote(*map(self._fitted_lmnn(LMNN).transform, self._tables))

    def multi_metric_lmnn(self) -> np.ndarray:
        model = self._fitted_lmnn(MultiMetricLMNN).set_params(n_neighbors=self._n_neighbours)
        return model.predict(self._tables[1])[:, None] == self.split.targets.classes

    def tree(self, tuned: bool, **parameters: Any) -> np.ndarray:
        kind = partial(TreeOfMetricsCV, cv=self.split.folds or 2) if tuned else TreeOfMetrics
        model = kind(self._tree, random_state=self.random_state, n_jobs=self.n_jobs, **parameters)
        predicted = model.fit(self._tables[0], self._labels).predict(self._tables[1])
        return predicted[:, None] == self.split.targets.classes

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        return self._reduced()

    @property
    def _labels(self) -> np.ndarray:
        return self.split.targets.classes[self.split.targets.class_codes()]

    @cached_property
    def _tree(self) -> Any:
        return with_learned(self.taxonomy, Views({"all": self._tables[0]}), self._labels, [])

    @cached_property
    def _n_neighbours(self) -> int:
        """The k with the best held-out accuracy under the Euclidean metric."""
        table, codes = self._tables[0], self.split.targets.class_codes()
        hits = np.zeros(len(_KS))
        for train, held in self.split.folds:
            votes = codes[train][_nearest(table[train], table[held], max(_KS))]
            hits += [
                np.sum(majority_vote(votes[:, :k], codes.max() + 1) == codes[held]) for k in _KS
            ]
        return _KS[hits.argmax()]

    def _reduced(self, **parameters: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the test rows, reduced and scaled as the former suggest."""
        reducer = ViewReducer(missing=self.missing, **parameters)
        train = reducer.fit_transform(self.X[self.split.train]).to_table()
        test, scaling = (
            reducer.transform(self.X[self.split.test]).to_table(),
            centre_and_scale(train),
        )
        return rescale(train, *scaling), rescale(test, *scaling)

    def _fitted_lmnn(self, kind: Any) -> Any:
        train = self._tables[0]
        model = kind(n_components=default_rank(train.shape[1]), n_jobs=self.n_jobs)
        return model.fit(train, self._labels)

    def _vote(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        codes, n_classes = self.split.targets.class_codes(), len(self.split.targets.classes)
        winners = majority_vote(codes[_nearest(train, test, self._n_neighbours)], n_classes)
        return winners[:, None] == np.arange(n_classes)


_BY_NEIGHBOURS: list[Callable[[TableTrial], np.ndarray]] = [
    TableTrial.euclidean,
    TableTrial.lmnn,
    TableTrial.multi_metric_lmnn,
    partial(TableTrial.tree, tuned=False, sparsity=0, disjoint=0),
    partial(TableTrial.tree, tuned=True, disjoints=[0]),
    partial(TableTrial.tree, tuned=True),
]
TABLE_METHODS = dict(zip(NEIGHBOURS, _BY_NEIGHBOURS, strict=True))
TABLE_METHODS[LOGISTIC] = TableTrial.logistic_regression


def _tuned_logistic(
    train: np.ndarray, test: np.ndarray, folds: list[Fold], codes: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return probabilities at the C of the lowest held-out log loss. A code of -1 is unknown."""
    known, probabilities = np.flatnonzero(codes >= 0), np.zeros((len(test), n_classes))
    train, codes, seen = train[known], codes[known], np.unique(codes[known])
    if len(seen) < 2:
        probabilities[:, seen] = 1
        return probabilities
    # Every fold must train on every class, so a class that it would lack is not held out.
    masks = [np.isin(known, rows) for _, rows in folds]
    masks = [mask for held in masks if (mask := held & np.isin(codes, codes[~held])).any()]

    def log_likelihood(model: Any, X: np.ndarray, y: np.ndarray) -> float:
        stop_if_cancelled()
        return np.log(model.predict_proba(X)[range(len(y)), np.searchsorted(seen, y)] + 1e-12).sum()

    Cs = np.divide(_LOGISTIC_CS, train.shape[1])
    C = np.median(Cs)
    if masks:
        cv = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in masks]
        tuner = LogisticRegressionCV(Cs=Cs, cv=cv, scoring=log_likelihood, max_iter=2000)
        C = np.ravel(tuner.fit(train, codes).C_)[0]
    # Started afresh, so that the result depends on the folds only through C.
    model = LogisticRegression(C=C, max_iter=2000).fit(train, codes)
    probabilities[:, seen] = model.predict_proba(test)
    return probabilities


def _nearest(train: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=min(k, len(train)), algorithm="brute").fit(train)
    return search.kneighbors(queries, return_distance=False)
