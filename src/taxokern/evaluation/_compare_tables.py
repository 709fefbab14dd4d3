"""The methods that learn from one table of all views: logistic regression, and the metrics."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from taxokern._progress import track
from taxokern._threads import stop_if_cancelled, thread_map
from taxokern.evaluation._compare_splits import Split
from taxokern.evaluation._comparison import (
    KNN,
    LMNN_MANY,
    LMNN_ONE,
    TREE,
    TREE_DISJOINT,
    TREE_SPARSE,
)
from taxokern.features._internal import ViewReducer
from taxokern.metric import LMNN, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.metric._internal import centre_and_scale, default_rank, majority_vote, rescale
from taxokern.model._internal import with_learned
from taxokern.selection._internal import Fold
from taxokern.views import Views

_LOGISTIC_COLUMNS = 2048  # shared out among the views
_LOGISTIC_CS = (0.1, 1.0, 10.0, 100.0, 1000.0)  # for rows of unit variance
_NEIGHBOURS = (3, 1, 5, 9, 17, 33)  # the first of equals wins


def logistic_regression(X: Views, split: Split, missing: str, n_jobs: int | None) -> np.ndarray:
    """Test probabilities (n_test, k): multinomial for classes, and one model a concept."""
    width = _LOGISTIC_COLUMNS // len(X.view_names)
    reducer = ViewReducer(max_width=max(width, 128), n_components=max(width, 64), missing=missing)
    train, test = _tables(X, split, reducer)
    targets = split.targets
    if targets.codes is not None:
        return _tuned_logistic(train, targets.codes, len(targets.classes), split.folds, test)

    def concept(labels: np.ndarray) -> np.ndarray:
        codes = np.nan_to_num(labels, nan=-1).astype(int)
        return _tuned_logistic(train, codes, 2, split.folds, test)[:, 1]

    found = thread_map(concept, targets.matrix.T, n_jobs)
    return np.column_stack(list(track(found, "Logistic regression", len(targets.classes))))


def metric_methods(
    X: Views, split: Split, methods: Collection[str], taxonomy: Any, missing: str, **settings: Any
) -> Iterator[tuple[str, np.ndarray]]:
    """Each method with its test predictions, as positions among the classes."""
    train, test = _tables(X, split, ViewReducer(missing=missing))
    codes, classes = split.targets.codes, split.targets.classes
    assert codes is not None
    labels, k = classes[codes], _neighbour_count(train, codes, split.folds)
    rank = default_rank(train.shape[1])
    lmnn: dict[str, Any] = {"n_components": rank, "n_jobs": settings["n_jobs"]}
    if KNN in methods:
        yield KNN, majority_vote(codes[_nearest(train, test, k)], len(classes))
    if LMNN_ONE in methods:
        project = LMNN(**lmnn).fit(train, labels).transform
        yield (
            LMNN_ONE,
            majority_vote(codes[_nearest(project(train), project(test), k)], len(classes)),
        )
    if LMNN_MANY in methods:
        model = MultiMetricLMNN(**lmnn).fit(train, labels).set_params(n_neighbors=k)
        yield LMNN_MANY, np.searchsorted(classes, model.predict(test))

    taxonomy = with_learned(taxonomy, Views({"all": train}), labels, [])
    tuned: dict[str, Any] = settings | {"cv": split.folds or 2}
    trees = {
        TREE: TreeOfMetrics(taxonomy, sparsity=0, disjoint=0, **settings),
        TREE_SPARSE: TreeOfMetricsCV(taxonomy, disjoints=[0], **tuned),
        TREE_DISJOINT: TreeOfMetricsCV(taxonomy, **tuned),
    }
    for method, tree in trees.items():
        if method in methods:
            yield method, np.searchsorted(classes, tree.fit(train, labels).predict(test))


def _tables(X: Views, split: Split, reducer: ViewReducer) -> tuple[np.ndarray, np.ndarray]:
    """The training and the test rows, reduced and scaled by the former."""
    parts = reducer.fit_transform(X[split.train]), reducer.transform(X[split.test])
    train, test = (np.hstack([part[name] for name in part.names]) for part in parts)
    centre, unit = centre_and_scale(train)
    return rescale(train, centre, unit), rescale(test, centre, unit)


def _tuned_logistic(
    train: np.ndarray, codes: np.ndarray, n_classes: int, folds: list[Fold], test: np.ndarray
) -> np.ndarray:
    """C rises for as long as the held-out log loss falls. A code of -1 is an unknown label."""

    def probabilities(model: LogisticRegression, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        stop_if_cancelled()
        rows, found = rows[codes[rows] >= 0], np.zeros((len(new), n_classes))
        seen = np.unique(codes[rows])
        found[:, seen] = (
            model.fit(train[rows], codes[rows]).predict_proba(new) if len(seen) > 1 else 1
        )
        return found

    models = [LogisticRegression(max_iter=2000, warm_start=True) for _ in range(len(folds) + 1)]
    Cs = np.divide(_LOGISTIC_CS, train.shape[1])
    best, lowest = np.median(Cs), np.inf
    for C in Cs if folds else []:
        loss = 0.0
        for model, (rows, held) in zip(models, folds, strict=False):
            found, known = probabilities(model.set_params(C=C), rows, train[held]), codes[held] >= 0
            loss -= np.log(found[known, codes[held][known]] + 1e-12).sum()
        if loss >= lowest:
            break
        best, lowest = C, loss
    return probabilities(models[-1].set_params(C=best), np.arange(len(train)), test)


def _nearest(train: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=min(k, len(train)), algorithm="brute").fit(train)
    return search.kneighbors(queries, return_distance=False)


def _neighbour_count(table: np.ndarray, codes: np.ndarray, folds: list[Fold]) -> int:
    """The k with the best held-out accuracy under the Euclidean metric."""
    hits = np.zeros(len(_NEIGHBOURS))
    for train, held in folds:
        votes = codes[train][_nearest(table[train], table[held], max(_NEIGHBOURS))]
        hits += [
            np.sum(majority_vote(votes[:, :k], codes.max() + 1) == codes[held]) for k in _NEIGHBOURS
        ]
    return _NEIGHBOURS[hits.argmax()]
