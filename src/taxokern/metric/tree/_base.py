"""The base class of the two tree estimators: reading X, fitting, predicting and explaining."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from taxokern._memory import require_memory
from taxokern._messages import check_number, listed, require_choice, warn
from taxokern.exceptions import InputError
from taxokern.features._internal import ViewReducer
from taxokern.metric._inputs import centre_and_scale, encode_classes, rescale
from taxokern.metric._neighbours import nearest, project
from taxokern.metric.solver._solve import default_rank, warn_unless_converged
from taxokern.metric.tree._footprint import tree_memory
from taxokern.metric.tree._learner import NodePenalty, TreeLearner
from taxokern.metric.tree._nodes import NeighbourVote, Node, as_matrix, diagonal, inner_nodes
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, node_text, warn_of_matches, warn_of_merges
from taxokern.views import Views
from taxokern.views._internal import count_columns, default_column_names, views_in_bytes

_MAX_KEPT_VALUES = 10**8  # a tree holds its rows as one dense table
_CHOICES = {
    "metric": ("full", "diagonal", "euclidean"),
    "rule": ("soft", "paper"),
    "optimization": ("sequential", "joint"),
    "missing": ("error", "impute"),
}


@dataclass(eq=False, repr=False)  # so that subclasses inherit the parameters of __init__
class BaseTree(selection.DecidingMixin, ClassifierMixin, BaseEstimator):
    """A metric at every inner node. Subclasses choose the penalties.

    Methods that take a node accept any spelling that `Taxonomy.find` does.
    """

    taxonomy: Taxonomy | None = None
    _: KW_ONLY
    metric: str = "full"
    rank: int | None = None
    rule: str = "soft"
    n_neighbors: int | None = None
    optimization: str = "sequential"
    n_triplets: int = 3000
    n_candidates: int | None = None
    pull: float = 0.02
    ridge: float | None = None
    missing: str = "error"
    tol: float = 1e-3
    max_iter: int = 1000
    max_memory: float | str | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    multilabel_ = False

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the largest product of vote fractions along its path."""
        best = self._class_votes(self._queries(X)).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: self.rule == "soft")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the product of the vote fractions along each class's path, (n, n_classes)."""
        return self._class_votes(self._queries(X))

    def kneighbors(
        self, X: Any, n_neighbors: int = 5, *, node: Hashable = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return distances and indices of the nearest training rows below `node`, in its metric."""
        queries = self._queries(X)
        check_number(n_neighbors, "n_neighbors", Integral, min_val=1)
        position = 0 if node is None else inner_position(self.taxonomy_, node)
        rows, metric = np.sort(self._nodes()[position].rows), self.node_metrics_[position]
        references, k = project(self.X_[rows], metric), min(n_neighbors, len(rows))
        found, distances = nearest(project(queries, metric), references, k, n_jobs=self.n_jobs)
        return np.sqrt(distances), rows[found]

    def node_accuracy(self, X: Any, y: Any) -> pd.DataFrame:
        """Return how often each inner node sends the rows below it to the right child."""
        queries, scores = self._queries(X), []
        tested = inner_nodes(self.taxonomy_.parents, self._nodes_of_labels(queries, y))
        for node, metric, test in zip(self._nodes(), self.node_metrics_, tested, strict=True):
            votes = self._vote().at_node(node, metric, queries[test.rows], self.n_jobs)
            right = votes.argmax(axis=1) == test.codes if node.chooses else np.empty(0)
            scores.append((len(right), right.mean() if len(right) else np.nan))
        return pd.DataFrame(scores, self._index(), ["rows", "accuracy"])

    def node_views(self, X: Any) -> Views:
        """Return one view per learned metric, whose Euclidean distances are those of the metric."""
        queries = self._queries(X)
        blocks = {
            node_text(self.taxonomy_.nodes[node.number]): project(queries, metric)
            for node, metric in zip(self._nodes(), self.node_metrics_, strict=True)
            if node.chooses
        }
        return Views(
            blocks,
            kernels=dict.fromkeys(blocks, "gaussian"),
            scales=dict.fromkeys(blocks, "none"),
        )

    @property
    def metrics_(self) -> Mapping[Hashable, np.ndarray]:
        """Each inner node's matrix M, (d, d), in the units of X or of the reduced `Views`."""
        check_is_fitted(self)
        return _Metrics(self.taxonomy_, self.node_metrics_, self.unit_)

    def selected_features(self, node: Hashable) -> pd.Series:
        """Return the features that `node` uses, each with its fraction of the node's distances.

        The largest comes first, and only weights of exactly 0 are left out. Those need
        ``metric="diagonal"``, because a full metric gives nearly every feature some weight.
        """
        weights = self._feature_weights().iloc[inner_position(self.taxonomy_, node)].rename(None)
        return weights[weights > 0].sort_values(ascending=False, kind="stable")

    def feature_overlap(self) -> pd.DataFrame:
        """Count each node's features, and the number and fraction that an ancestor also uses."""
        used = self._feature_weights().to_numpy() > 0
        position = {node.number: at for at, node in enumerate(self._nodes())}
        above = [used[[position[a] for a in node.ancestors]].any(axis=0) for node in self._nodes()]
        selected, shared = used.sum(axis=1), (used & above).sum(axis=1)
        columns = {"selected": selected, "shared": shared, "overlap": shared / selected.clip(1)}
        return pd.DataFrame(columns, self._index())

    def view_weights(self) -> pd.DataFrame:
        """Return each view's fraction of each node's distances. A table is the one view "all"."""
        weights = self._feature_weights().set_axis(self.feature_views_, axis=1)
        return weights.T.groupby(level=0, sort=False).sum().T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "node_metrics_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _assess(self, X: Any) -> selection.Assessment:
        queries = self._queries(X)
        votes = self._class_votes(queries)
        if self.rule != "soft":
            return selection.Assessment.of_scores(votes)
        novelty_scores = self._vote().novelty_scores(queries, self.n_jobs)
        return selection.Assessment(votes, votes, novelty_scores, np.zeros(len(votes), bool))

    def _summarize(self) -> selection.Summary:
        families = {} if self.reducer_ is None else self.reducer_.families_
        return selection.Summary(
            "a tree of metrics",
            selection.MULTICLASS,
            self.classes_,
            has_scores=self.rule == "soft",
            has_probabilities=self.rule == "soft",
            decider=self.decider_,
            taxonomy=self.taxonomy_,
            view_weights=self.view_weights(),
            view_families={view: families.get(view, view) for view in self.feature_views_},
            feature_weights=self._feature_weights(),
            node_accuracy=self.node_accuracy,
        )

    def _prepare(self, X: Any, y: Any, n_queries: int = 0) -> int:
        """Check the input and the budget, store the rescaled rows, and return a seed."""
        self._check_parameters()
        self.__dict__.pop("node_metrics_", None)
        self.reducer_ = self._reducer_for(X) if isinstance(X, Views) else None
        table = self._as_table(X, reset=True)
        labels, codes = encode_classes(table, y)
        self.taxonomy_, node_of_label = fit_labels(self.taxonomy, labels)
        # A label can have the node of a class without being a class itself.
        leaves = set(self.taxonomy_.leaves)
        is_leaf = np.array([label in leaves for label in labels.tolist()])
        if is_leaf.sum() < 2:
            raise InputError(
                f"The labels {listed(labels.tolist())} lie on one path of the taxonomy, so there "
                "is nothing to tell apart. Add rows of another class."
            )
        warn_of_matches(self.taxonomy, labels)
        warn_of_merges(self.taxonomy_, labels, node_of_label)
        self.classes_, self.class_nodes_ = labels[is_leaf], node_of_label[is_leaf]
        self.y_, self.row_nodes_ = labels[codes], node_of_label[codes]
        self.decider_: selection.Decider = selection.Decider.of(
            self.taxonomy_, self.class_nodes_, self.row_nodes_
        )

        given = views_in_bytes(X) if isinstance(X, Views) else table.nbytes
        step = f"A tree of metrics on {len(table):,} rows of {table.shape[1]:,} columns"
        require_memory(given + tree_memory(self, table.shape, n_queries), step)
        known = np.isfinite(table)
        means = np.sum(table, axis=0, where=known) / known.sum(axis=0).clip(1)
        self.centre_, self.unit_ = centre_and_scale(np.where(known, table, means))
        self.X_ = self._rescale(table)
        return self._seed()

    def _reducer_for(self, X: Views) -> ViewReducer:
        """Return a reducer that leaves a diagonal metric the user's own columns to select from."""
        reducer = ViewReducer(missing=self.missing)
        widths = [count_columns(X.select([view])) for view in X.view_names]
        # The columns of image features have no meaning of their own.
        if self.metric == "diagonal" and not X.fingerprint and max(widths) > reducer.max_width:
            reducer.keep_columns = len(X) * sum(widths) <= _MAX_KEPT_VALUES
            if not reducer.keep_columns:
                warn(
                    f"{len(X):,} rows of {sum(widths):,} columns are too many to select from, so "
                    "wide views are reduced to principal components. To get the columns' own "
                    "names, give fewer rows or columns."
                )
        return reducer

    def _seed(self) -> int:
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
            screen=self.reducer_ is not None and self.reducer_.keep_columns,
        )

    def _fit_metrics(self, penalties: dict[int, NodePenalty], seed: int) -> Self:
        learner = self._learner(self.X_, self.row_nodes_, seed)
        warn_unless_converged(learner.fit(penalties, self.optimization == "joint"), self.max_iter)
        solutions = [learner.solutions[node.number] for node in learner.nodes]
        self.n_iter_ = np.array([max(solution.n_iter, 1) for solution in solutions])
        self.node_metrics_: list[np.ndarray] = [solution.metrics[0] for solution in solutions]
        return self

    def _check_parameters(self) -> None:
        if self.taxonomy is not None and not isinstance(self.taxonomy, Taxonomy):
            raise TypeError("taxonomy must be a Taxonomy or None. Taxonomy.read opens a file.")
        for name, choices in _CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        for name in "rank", "n_neighbors", "n_candidates", "n_triplets", "max_iter":
            if getattr(self, name) is not None or name in ("n_triplets", "max_iter"):
                check_number(getattr(self, name), name, Integral, min_val=1)
        for name in "pull", "ridge", "tol":
            if getattr(self, name) is not None or name != "ridge":
                check_number(getattr(self, name), name, Real, min_val=0)

    def _as_table(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return X as one array. With `reset`, also store each column's name and view."""
        if isinstance(X, Views) != (self.reducer_ is not None):
            wanted = "a table" if self.reducer_ is None else "Views"
            raise InputError(f"This tree was fitted on {wanted}. Give it {wanted} too.")
        if self.reducer_ is None:
            finite = "allow-nan" if self.missing == "impute" else True
            table = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=finite)
            if reset:
                unnamed = default_column_names(table.shape[1])
                self.feature_names_ = list(getattr(self, "feature_names_in_", unnamed))
                self.feature_views_ = ["all"] * table.shape[1]
            return table
        reduced = self.reducer_.fit_transform(X) if reset else self.reducer_.transform(X)
        if reset:
            self.n_features_in_ = count_columns(X)
            pairs = [(view, name) for view in reduced.names for name in reduced.columns[view]]
            self.feature_views_ = [view for view, _ in pairs]
            self.feature_names_ = [": ".join(pair[len(reduced.names) == 1 :]) for pair in pairs]
        return reduced.to_table().astype(np.float64, copy=False)

    def _rescale(self, table: np.ndarray) -> np.ndarray:
        """Centre and scale the rows. A missing value becomes the training mean."""
        if missing := np.isnan(table).sum():
            warn(f"Filled {missing} missing values with training means.")
        return np.nan_to_num(rescale(table, self.centre_, self.unit_), copy=False)

    def _queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._rescale(self._as_table(X, reset=False))

    def _nodes(self) -> list[Node]:
        return inner_nodes(self.taxonomy_.parents, self.row_nodes_)

    def _index(self) -> pd.Index:
        return selection.node_index(self.taxonomy_.internal_nodes, "node")

    def _node_number(self, node: Hashable) -> int | None:
        """Return the number of `node` in the fitted taxonomy, or None if it is not there."""
        try:
            return int(self.taxonomy_.index([node])[0])
        except InputError:
            return None

    def _nodes_of_labels(self, queries: np.ndarray, y: Any) -> np.ndarray:
        """Return the node number of each query's label. A label outside the tree gets the root."""
        labels = np.asarray(y).ravel().tolist()
        if len(labels) != len(queries):
            raise InputError(f"X has {len(queries)} rows, but y has {len(labels)}.")
        numbers = dict(zip(self.y_.tolist(), self.row_nodes_.tolist(), strict=True))
        numbers |= {label: self._node_number(label) or 0 for label in set(labels) - set(numbers)}
        return np.array([numbers[label] for label in labels], int)

    def _vote(self, rows: Any = slice(None)) -> NeighbourVote:
        return NeighbourVote(self.X_[rows], self.rule, self.n_neighbors)

    def _class_votes(self, queries: np.ndarray) -> np.ndarray:
        votes = self._vote().descend(self._nodes(), self.node_metrics_, queries, self.n_jobs)
        return votes[:, self.class_nodes_]

    def _feature_weights(self) -> pd.DataFrame:
        """Return each feature's weight times its variance below each node. Rows sum to 1."""
        check_is_fitted(self)
        variances = np.array([self.X_[node.rows].var(axis=0) for node in self._nodes()])
        parts = variances * [diagonal(metric) for metric in self.node_metrics_]
        parts[[not node.chooses for node in self._nodes()]] = 0  # they learned no metric
        totals = parts.sum(axis=1, keepdims=True)
        fractions = parts / np.where(totals > 0, totals, 1)
        return pd.DataFrame(fractions, self._index(), self.feature_names_)


class _Metrics(Mapping[Hashable, np.ndarray]):
    """Builds each matrix on demand, because those of a wide table do not all fit in memory."""

    def __init__(self, taxonomy: Taxonomy, metrics: list[np.ndarray], scale: float) -> None:
        self._taxonomy, self._metrics, self._scale = taxonomy, metrics, scale

    def __getitem__(self, node: Hashable) -> np.ndarray:
        try:
            return as_matrix(self._metrics[inner_position(self._taxonomy, node)]) / self._scale**2
        except InputError as error:
            raise KeyError(str(error)) from None

    def __contains__(self, node: object) -> bool:
        return node in self._taxonomy.internal_nodes

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._taxonomy.internal_nodes)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        return f"<Metrics of {listed([node_text(node) for node in self])}>"


def inner_position(taxonomy: Taxonomy, node: Hashable) -> int:
    """Return the position of `node` among the inner nodes."""
    inner = taxonomy.internal_nodes
    try:
        return inner.index(taxonomy.find(node))
    except ValueError:
        raise InputError(
            f"{node!r} has no metric. Only inner nodes with training rows under two or more "
            f"children have one: {listed([node_text(name) for name in inner])}.",
            option="node",
        ) from None
