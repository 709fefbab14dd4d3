"""What the two tree estimators share: their inputs, their fitting and their predictions."""

import warnings
from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from taxokern._messages import listed, require_choice
from taxokern.exceptions import InputError
from taxokern.features._internal import ViewReducer
from taxokern.metric._inputs import centre_and_unit, encode_classes, unitless
from taxokern.metric._nodes import Node, Voters, inner_nodes
from taxokern.metric._solver import default_rank, warn_unless_converged
from taxokern.metric._tree_learner import TreeLearner, Weights
from taxokern.selection._internal import Assessment, Decider, DecidingMixin
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views

_CHOICES = {
    "metric": ("full", "diagonal", "euclidean"),
    "rule": ("soft", "paper"),
    "optimization": ("sequential", "joint"),
    "missing": ("error", "impute"),
}


class BaseTree(DecidingMixin, ClassifierMixin, BaseEstimator):
    """A metric at every inner node. Subclasses decide where its two weights come from."""

    taxonomy: Taxonomy | None
    metric: str
    rank: int | None
    rule: str
    n_neighbors: int | None
    optimization: str
    n_triplets: int
    n_candidates: int | None
    pull: float
    ridge: float | None
    missing: str
    tol: float
    max_iter: int
    random_state: Any
    n_jobs: int | None

    decider_: Decider
    multilabel_ = False

    def predict(self, X: Any) -> np.ndarray:
        """The leaf with the largest product of shares along its path."""
        best = self._leaf_shares(self._queries(X)).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: self.rule == "soft")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The product of the vote shares along each leaf's path, (n, n_classes)."""
        return self._leaf_shares(self._queries(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "node_metrics_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _begin(self, X: Any, y: Any) -> int:
        """Check the input, store it without units, and return a seed for the triplets."""
        self._check_parameters()
        self.__dict__.pop("node_metrics_", None)
        self.reducer_ = ViewReducer(missing=self.missing) if isinstance(X, Views) else None
        table = self._table(X, reset=True)
        labels, codes = encode_classes(table, y)
        self.taxonomy_, node_of_label = fit_labels(self.taxonomy, labels)
        # A label above a single class shares that class's node, but is no class itself.
        leaves = set(self.taxonomy_.leaves)
        is_leaf = np.array([label in leaves for label in labels.tolist()])
        if is_leaf.sum() < 2:
            raise InputError(
                f"The labels {listed(labels.tolist())} lie on one path of the taxonomy, so there "
                "is nothing to tell apart. Add rows of another class."
            )
        self.classes_, self.class_nodes_ = labels[is_leaf], node_of_label[is_leaf]
        self.y_, self.row_nodes_ = labels[codes], node_of_label[codes]

        self.decider_ = Decider.of(self.taxonomy_, self.class_nodes_, self.row_nodes_)

        known = np.isfinite(table)
        means = np.sum(table, axis=0, where=known) / known.sum(axis=0).clip(1)
        self.centre_, self.unit_ = centre_and_unit(np.where(known, table, means))
        self.X_ = self._unitless(table)
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _learner(self, X: np.ndarray, row_nodes: np.ndarray, seed: int) -> TreeLearner:
        return TreeLearner(
            X,
            inner_nodes(self.taxonomy_.parents, row_nodes),
            metric=self.metric,
            rank=self.rank or default_rank(X.shape[1]),
            pull=self.pull,
            ridge=float(self.metric == "full") if self.ridge is None else self.ridge,
            n_triplets=self.n_triplets,
            n_candidates=self.n_candidates,
            tol=self.tol,
            max_iter=self.max_iter,
            seed=seed,
            n_jobs=self.n_jobs,
        )

    def _finish(self, weights: dict[int, Weights], seed: int) -> None:
        learner = self._learner(self.X_, self.row_nodes_, seed)
        warn_unless_converged(learner.fit(weights, self.optimization == "joint"), self.max_iter)
        solutions = [learner.solutions[node.number] for node in learner.nodes]
        self.n_iter_ = np.array([max(solution.n_iter, 1) for solution in solutions])
        self.node_metrics_ = [solution.metrics[0] for solution in solutions]

    def _check_parameters(self) -> None:
        if self.taxonomy is not None and not isinstance(self.taxonomy, Taxonomy):
            raise TypeError("taxonomy must be a Taxonomy or None. Taxonomy.read opens a file.")
        for name, choices in _CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        for name in "rank", "n_neighbors", "n_candidates", "n_triplets", "max_iter":
            if getattr(self, name) is not None or name in ("n_triplets", "max_iter"):
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in "pull", "ridge", "tol":
            if getattr(self, name) is not None or name != "ridge":
                check_scalar(getattr(self, name), name, Real, min_val=0)

    def _table(self, X: Any, *, reset: bool) -> np.ndarray:
        """X as one array. Fitting also notes each column's name and view."""
        if isinstance(X, Views) != (self.reducer_ is not None):
            wanted = "a table" if self.reducer_ is None else "Views"
            raise InputError(f"This tree was fitted on {wanted}. Give it {wanted} too.")
        if self.reducer_ is None:
            finite = "allow-nan" if self.missing == "impute" else True
            table = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=finite)
            if reset:
                unnamed = [f"x{column}" for column in range(table.shape[1])]
                self.feature_names_ = list(getattr(self, "feature_names_in_", unnamed))
                self.feature_views_ = ["all"] * table.shape[1]
            return table
        reduced = self.reducer_.fit_transform(X) if reset else self.reducer_.transform(X)
        if reset:
            self.n_features_in_ = X.shape[1]
            pairs = [(view, name) for view in reduced.names for name in reduced.columns[view]]
            self.feature_views_ = [view for view, _ in pairs]
            self.feature_names_ = [": ".join(pair[len(reduced.names) == 1 :]) for pair in pairs]
        return np.hstack([reduced[view] for view in reduced.names], dtype=np.float64)

    def _unitless(self, table: np.ndarray) -> np.ndarray:
        """A missing value becomes the training mean."""
        if missing := np.isnan(table).sum():
            warnings.warn(f"Filled {missing} missing values with training means.", stacklevel=2)
        return np.nan_to_num(unitless(table, self.centre_, self.unit_), copy=False)

    def _queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._unitless(self._table(X, reset=False))

    def _nodes(self) -> list[Node]:
        return inner_nodes(self.taxonomy_.parents, self.row_nodes_)

    def _row_nodes(self, queries: np.ndarray, y: Any) -> np.ndarray:
        """The nodes of other labelled rows. A label outside the tree gets the root."""
        labels = np.asarray(y).ravel().tolist()
        if len(labels) != len(queries):
            raise InputError(f"X has {len(queries)} rows, but y has {len(labels)}.")
        numbers = dict(zip(self.y_.tolist(), self.row_nodes_.tolist(), strict=True))
        numbers |= {label: self._number(label) or 0 for label in set(labels) - set(numbers)}
        return np.array([numbers[label] for label in labels], int)

    def _voters(self, rows: Any = slice(None)) -> Voters:
        return Voters(self.X_[rows], self.rule, self.n_neighbors)

    def _assess(self, X: Any) -> Assessment:
        queries = self._queries(X)
        shares = self._leaf_shares(queries)
        if self.rule != "soft":
            return Assessment.of_scores(shares)
        return Assessment(shares, shares, self._voters().strangeness(queries, self.n_jobs))

    def _leaf_shares(self, queries: np.ndarray) -> np.ndarray:
        shares = self._voters().descend(self._nodes(), self.node_metrics_, queries, self.n_jobs)
        return shares[:, self.class_nodes_]

    def _number(self, node: Hashable) -> int | None:
        """Where any spelling of `node` stands in the fitted taxonomy. None if it is not there."""
        try:
            return int(self.taxonomy_.index([node])[0])
        except ValueError:
            return None
