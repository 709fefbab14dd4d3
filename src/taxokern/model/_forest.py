"""The kernel forest: the metrics of one or more taxonomies as views for MKL."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from taxokern._memory import holding, memory_budget, require_memory
from taxokern.features._internal import ViewReducer
from taxokern.metric import TreeOfMetrics
from taxokern.metric._internal import (
    NodeMetrics,
    Whitening,
    encode_classes,
    node_view_families,
    tree_memory,
)
from taxokern.mkl import MKLClassifierCV
from taxokern.mkl._internal import DEFAULT_CS, DEFAULT_PS, SolverSettings
from taxokern.model._taxonomies import as_list
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views
from taxokern.views._internal import estimator_views, views_in_bytes


@dataclass(eq=False, repr=False)
class KernelForest(selection.DecidingMixin, ClassifierMixin, BaseEstimator):
    """MKL on the plain views and on a Gaussian kernel for each node's learned metric.

    This follows Hwang, Grauman and Sha (2012). The metrics are learned again in every fold, so
    p and C are chosen, and probabilities calibrated, on rows that the metrics never saw.

    Parameters
    ----------
    taxonomy : Taxonomy, list of Taxonomy, or None
        Each gets a `TreeOfMetrics`. MKL uses the first, and answers with its nodes. None is a
        flat taxonomy.
    background, ps, Cs, cv, full_grid, views, class_weight, missing, max_memory, landmarks
        As in `MKLClassifierCV`. The metrics leave background rows out.
    random_state, n_jobs
        As in `MKLClassifierCV`.

    Attributes
    ----------
    trees_ : list of TreeOfMetrics
        They read the views after these are reduced, and whitened within classes.
    learner_ : MKLClassifierCV
        Its views are the plain ones, then "metric: NODE"; with several taxonomies,
        "metric 1: NODE" and so on.
    classes_, taxonomy_
        Those of `learner_`.
    """

    multilabel_ = False

    taxonomy: Taxonomy | Sequence[Taxonomy] | None = None
    _: KW_ONLY
    background: Any = None
    ps: Sequence[float] = DEFAULT_PS
    Cs: Sequence[float] = DEFAULT_CS
    cv: Any = 3
    views: Any = None
    class_weight: Any = None
    missing: str = "error"
    max_memory: float | str | None = None
    full_grid: bool = False
    landmarks: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit to `Views` or a table, and one label per row. Rows of one group stay together."""
        with memory_budget(self.max_memory):
            return self._fit(X, y, groups)

    def _fit(self, X: Any, y: Any, groups: Any) -> Self:
        self.__dict__.pop("learner_", None)
        X = estimator_views(self, X, self.views, reset=True)
        labels, codes = encode_classes(X, y)
        taxonomies = as_list(self.taxonomy) or [None]
        shared = {name: getattr(self, name) for name in ("missing", "random_state", "n_jobs")}
        as_in_mkl = self.get_params(deep=False) | {"taxonomy": taxonomies[0], "views": None}
        learner = MKLClassifierCV(metric="none", **as_in_mkl)
        SolverSettings.of(self.ps, self.Cs)  # before the slow part

        rows = [np.flatnonzero(known[codes]) for known in self._known_labels(taxonomies, labels)]
        reducer = ViewReducer(missing=self.missing, random_state=self.random_state)
        table = reducer.fit_transform(X, selection.encode_targets(codes).matrix).to_table()
        # The trees' own tables, and the copies and eigenvectors of a whitening.
        copies = (4 + len(taxonomies)) * table.nbytes + 32 * table.shape[1] * min(table.shape)
        require_memory(views_in_bytes(X) + table.nbytes + copies, "Whitening the forest's table")
        whitening = Whitening.within_classes(table, codes)
        self.sphering_ = Sphering(reducer, whitening)
        with holding(views_in_bytes(X) + (1 + len(taxonomies)) * table.nbytes):
            self.trees_ = [
                TreeOfMetrics(taxonomy, **shared).fit(whitening(table[own]), labels[codes[own]])
                for taxonomy, own in zip(taxonomies, rows, strict=True)
            ]
        metrics = NodeMetrics(table, codes, whitening, self.trees_, rows)
        inputs = self._with_node_views(X, table)
        # Each fold learns the metrics again.
        with holding(max(copies, *(tree_memory(tree, table.shape, 0) for tree in self.trees_))):
            learner._fit(inputs, labels[codes], None, groups, more_metrics=metrics)
        self.classes_, self.taxonomy_ = learner.classes_, learner.taxonomy_
        self.decider_, self.learner_ = learner.decider_, learner
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return one of `classes_` per row."""
        inputs = self._inputs(X)
        return self.learner_.predict(inputs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities of shape (n, n_classes)."""
        return self._assess(X).probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        """Return log-odds, (n, n_classes); with two classes, (n,) in favour of ``classes_[1]``."""
        inputs = self._inputs(X)
        return self.learner_.decision_function(inputs)

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Return each view's and metric's contribution, as `MKLClassifierCV.explain` does."""
        inputs = self._inputs(X)
        return self.learner_.explain(inputs, label)

    def view_weights(self) -> pd.DataFrame:
        """Return the relative kernel weights of the views and metrics, with one row per node."""
        check_is_fitted(self)
        return self.learner_.view_weights()

    def suspects(self, top: int = 50) -> pd.DataFrame:
        """Return the training rows whose label looks wrong, as `MKLClassifierCV.suspects` does."""
        check_is_fitted(self)
        return self.learner_.suspects(top)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _assess(self, X: Any) -> selection.Assessment:
        inputs = self._inputs(X)
        return self.learner_._assess(inputs)

    def _summarize(self) -> selection.Summary:
        return replace(self.learner_._summarize(), method="a kernel forest")

    def _inputs(self, X: Any) -> Views:
        check_is_fitted(self)
        self.learner_.n_jobs = self.n_jobs  # it may have been set since the fit
        X = estimator_views(self, X, self.views, reset=False)
        return self._with_node_views(X, self.sphering_.reducer.transform(X).to_table())

    def _known_labels(self, taxonomies: list[Any], labels: np.ndarray) -> list[np.ndarray]:
        """Return a mask of the labels for each tree. Only the first learns from inner nodes."""
        background = selection.background_of(self)
        inside = np.array([label not in background for label in labels.tolist()])
        leaves = set(fit_labels(taxonomies[0], labels[inside])[0].leaves)
        is_leaf = np.array([label in leaves for label in labels.tolist()])
        return [inside] + [is_leaf] * (len(taxonomies) - 1)

    def _with_node_views(self, X: Views, table: np.ndarray) -> Views:
        """Return `X` with one more view per node: the reduced `table`, which its metric maps."""
        families = node_view_families(self.trees_)
        blocks = dict.fromkeys(families, table)
        if isinstance(matrix := self.sphering_.matrix, np.ndarray):
            # The learner in a file of format 1 has no metrics, and expects mapped rows.
            mapped = [tree.node_views(table @ matrix).blocks.values() for tree in self.trees_]
            blocks = dict(zip(families, chain(*mapped), strict=True))
        kernels, scales = dict.fromkeys(blocks, "gaussian"), dict.fromkeys(blocks, "none")
        return Views.join([X, Views(blocks, kernels=kernels, scales=scales, families=families)])


@dataclass(frozen=True)
class Sphering:
    """How the views become the table that the trees read: reduced, then whitened."""

    reducer: ViewReducer
    matrix: Whitening | np.ndarray  # an array in files of format 1
