"""What a fitted tree of metrics can say about its nodes."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.metric._neighbours import nearest
from taxokern.metric._nodes import diagonal, inner_nodes, project
from taxokern.metric._tree_base import BaseTree
from taxokern.selection._internal import Summary
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views


class ExplainedTree(BaseTree):
    """Neighbours, accuracy and features by node. A node may be spelled as in `Taxonomy.find`."""

    def kneighbors(
        self, X: Any, n_neighbors: int = 5, *, node: Hashable = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances to the nearest training rows below `node`, in its metric, and their numbers."""
        queries = self._queries(X)
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
        position = 0 if node is None else _position(self.taxonomy_, node)
        rows, metric = np.sort(self._nodes()[position].rows), self.node_metrics_[position]
        found, distances = nearest(
            project(queries, metric),
            project(self.X_[rows], metric),
            min(n_neighbors, len(rows)),
            n_jobs=self.n_jobs,
        )
        return np.sqrt(distances), rows[found]

    def node_accuracy(self, X: Any, y: Any) -> pd.DataFrame:
        """For each inner node, how often it sends the rows below it to the right child."""
        queries = self._queries(X)
        rows, accuracy = [], []
        for node, metric, tested in zip(
            self._nodes(),
            self.node_metrics_,
            inner_nodes(self.taxonomy_.parents, self._row_nodes(queries, y)),
            strict=True,
        ):
            shares = self._voters().vote(node, metric, queries[tested.rows], self.n_jobs)
            right = shares.argmax(axis=1) == tested.codes
            rows.append(len(right))
            accuracy.append(right.mean() if len(right) else np.nan)
        return pd.DataFrame({"rows": rows, "accuracy": accuracy}, self._index())

    def node_views(self, X: Any) -> Views:
        """One view a node, whose Euclidean distances are those of the node's metric."""
        queries, names = self._queries(X), [node_text(node) for node in self._index()]
        return Views(
            {name: project(queries, m) for name, m in zip(names, self.node_metrics_, strict=True)},
            kernels=dict.fromkeys(names, "gaussian"),
            scales=dict.fromkeys(names, "none"),
        )

    @property
    def metrics_(self) -> Mapping[Hashable, np.ndarray]:
        """Each inner node's M, (d, d), in the units of X; of `Views`, after their reduction."""
        check_is_fitted(self)
        return _Metrics(self.taxonomy_, self.node_metrics_, self.unit_)

    def selected_features(self, node: Hashable) -> pd.Series:
        """The features that `node` uses, largest first, with their share of its distances.

        Only a weight of exactly 0 is left out. That takes ``metric="diagonal"``: a full metric
        gives nearly every feature some weight.
        """
        weights = pd.Series(
            self._feature_shares()[_position(self.taxonomy_, node)], self.feature_names_
        )
        return weights[weights > 0].sort_values(ascending=False, kind="stable")

    def feature_overlap(self) -> pd.DataFrame:
        """For each node: its features, how many an ancestor uses too, and that as a share."""
        used = self._feature_shares() > 0
        position = {node.number: at for at, node in enumerate(self._nodes())}
        above = [used[[position[a] for a in node.ancestors]].any(axis=0) for node in self._nodes()]
        selected, shared = used.sum(axis=1), (used & above).sum(axis=1)
        columns = {"selected": selected, "shared": shared, "overlap": shared / selected.clip(1)}
        return pd.DataFrame(columns, self._index())

    def view_weights(self) -> pd.DataFrame:
        """Each node's feature shares added up per view. A table is the one view "all"."""
        shares = pd.DataFrame(self._feature_shares().T, self.feature_views_, self._index())
        return shares.groupby(level=0, sort=False).sum().T

    def _summarize(self) -> Summary:
        families = {} if self.reducer_ is None else self.reducer_.families_
        return Summary(
            "a tree of metrics",
            self.classes_,
            has_scores=self.rule == "soft",
            has_probabilities=self.rule == "soft",
            decider=self.decider_,
            taxonomy=self.taxonomy_,
            view_weights=self.view_weights(),
            view_families={view: families.get(view, view) for view in self.feature_views_},
            feature_weights=pd.DataFrame(
                self._feature_shares(), self._index(), self.feature_names_
            ),
            node_accuracy=self.node_accuracy,
        )

    def _feature_shares(self) -> np.ndarray:
        """(n_nodes, d): a feature's weight times its variance below the node, adding up to 1."""
        check_is_fitted(self)
        spread = np.array([self.X_[node.rows].var(axis=0) for node in self._nodes()])
        parts = spread * [diagonal(metric) for metric in self.node_metrics_]
        totals = parts.sum(axis=1, keepdims=True)
        return parts / np.where(totals > 0, totals, 1)

    def _index(self) -> pd.Index:
        return pd.Index(self.taxonomy_.internal_nodes, name="node", tupleize_cols=False)


class _Metrics(Mapping[Hashable, np.ndarray]):
    """Builds a matrix only when it is asked for: those of a wide table do not fit in memory."""

    def __init__(self, taxonomy: Taxonomy, metrics: list[np.ndarray], unit: float) -> None:
        self._taxonomy, self._metrics, self._unit = taxonomy, metrics, unit

    def __getitem__(self, node: Hashable) -> np.ndarray:
        try:
            metric = self._metrics[_position(self._taxonomy, node)]
        except ValueError as error:
            raise KeyError(str(error)) from None
        return (metric @ metric.T if metric.ndim == 2 else np.diag(metric)) / self._unit**2

    def __contains__(self, node: object) -> bool:
        return node in self._taxonomy.internal_nodes

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._taxonomy.internal_nodes)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        return f"<Metrics of {listed([node_text(node) for node in self])}>"


def _position(taxonomy: Taxonomy, node: Hashable) -> int:
    """Where `node` stands among the inner nodes."""
    inner = taxonomy.internal_nodes
    try:
        return inner.index(taxonomy.find(node))
    except ValueError:
        raise InputError(
            f"{node!r} has no metric. The inner nodes with two or more children that have "
            f"rows are {listed([node_text(name) for name in inner])}."
        ) from None
