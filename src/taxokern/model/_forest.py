"""The kernel forest: the metrics of one or more taxonomies as views for MKL."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from taxokern.features._internal import ViewReducer
from taxokern.kernels._internal import make_validators
from taxokern.metric import TreeOfMetrics
from taxokern.metric._internal import Whitening, encode_classes
from taxokern.mkl import MKLClassifierCV
from taxokern.mkl._internal import DEFAULT_CS, DEFAULT_PS, HingeSolver
from taxokern.model._taxonomies import as_list
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views
from taxokern.views._internal import estimator_views


@dataclass(eq=False, repr=False)
class KernelForest(selection.DecidingMixin, ClassifierMixin, BaseEstimator):
    """MKL on the plain views and on a Gaussian kernel for each node's learned metric.

    This follows Hwang, Grauman and Sha (2012). The metrics learn from half of the rows. MKL
    learns from all, but chooses p and C, and calibrates, only on rows that the metrics never saw.

    Parameters
    ----------
    taxonomy : Taxonomy, list of Taxonomy, or None
        Each gets a `TreeOfMetrics`. MKL uses the first, and answers with its nodes. None is a
        flat taxonomy.
    cv : int, default=3
        The number of folds.
    background, ps, Cs, views, class_weight, missing, max_memory, landmarks, random_state, n_jobs
        As in `MKLClassifierCV`. The metrics leave background rows out.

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
    cv: int = 3
    views: Any = None
    class_weight: Any = None
    missing: str = "error"
    max_memory: float | str | None = None
    landmarks: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit to `Views` or a table, and one label per row. Rows of one group stay together."""
        self.__dict__.pop("learner_", None)
        X = self._read(X, reset=True)
        labels, codes = encode_classes(X, y)
        taxonomies = as_list(self.taxonomy) or [None]
        shared = {name: getattr(self, name) for name in ("missing", "random_state", "n_jobs")}
        as_in_mkl = self.get_params(deep=False) | {"taxonomy": taxonomies[0], "views": None}
        learner = MKLClassifierCV(**as_in_mkl)
        HingeSolver.of(self.ps, self.Cs)  # before the slow part

        known = self._known_labels(taxonomies, labels)
        first, folds = selection.split_stages(codes, groups, self.cv, self.random_state)

        reducer = ViewReducer(missing=self.missing, random_state=self.random_state)
        self.sphering_ = Sphering.of(X[first], codes[first], reducer)
        self.trees_ = []
        for taxonomy, mask in zip(taxonomies, known, strict=True):
            rows = first[mask[codes[first]]]
            tree = TreeOfMetrics(taxonomy, **shared)
            self.trees_.append(tree.fit(self.sphering_(X[rows]), labels[codes[rows]]))
        learner.set_params(cv=folds).fit(self._with_node_views(X), labels[codes])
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
        """Return `MKLClassifierCV.suspects`, among the rows that the metrics never saw."""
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
        return self._with_node_views(self._read(X, reset=False))

    def _read(self, X: Any, *, reset: bool) -> Views:
        X = estimator_views(self, X, self.views, reset=reset)
        if reset and self.missing == "error":
            # The learners see some of the rows, and would give a fault the wrong row number.
            for validator in make_validators(X, self.missing).values():
                validator.read(X)
        return X

    def _known_labels(self, taxonomies: list[Any], labels: np.ndarray) -> list[np.ndarray]:
        """Return a mask of the labels for each tree. Only the first learns from inner nodes."""
        background = selection.background_of(self)
        inside = np.array([label not in background for label in labels.tolist()])
        leaves = set(fit_labels(taxonomies[0], labels[inside])[0].leaves)
        is_leaf = np.array([label in leaves for label in labels.tolist()])
        return [inside] + [is_leaf] * (len(taxonomies) - 1)

    def _with_node_views(self, X: Views) -> Views:
        """Return `X` with one more view per metric."""
        parts, table = [X], self.sphering_(X)
        for number, tree in enumerate(self.trees_, 1):
            family = f"metric {number}" if len(self.trees_) > 1 else "metric"
            nodes = tree.node_views(table)
            nodes.families = dict.fromkeys(nodes.names, family)
            parts.append(nodes.rename({node: f"{family}: {node}" for node in nodes.names}))
        return Views.join(parts)


@dataclass(frozen=True)
class Sphering:
    """Reduces the views, and divides by the square root of the covariance within classes.

    A metric is shrunk toward the identity, which is a poor guess where columns are correlated.
    """

    reducer: ViewReducer
    matrix: Whitening | np.ndarray  # an array in files of format 1

    @classmethod
    def of(cls, X: Views, codes: np.ndarray, reducer: ViewReducer) -> "Sphering":
        table = pd.DataFrame(reducer.fit_transform(X).to_table())
        residuals = table - table.groupby(codes).transform("mean")
        return cls(reducer, Whitening.of(residuals.to_numpy()))

    def __call__(self, X: Views) -> np.ndarray:
        table = self.reducer.transform(X).to_table()
        return self.matrix(table) if callable(self.matrix) else table @ self.matrix
