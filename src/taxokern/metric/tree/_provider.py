"""A tree of metrics as a provider of metrics for kernels, which learns them again in each fold."""

from dataclasses import dataclass

import numpy as np

from taxokern.kernels._internal import Metric
from taxokern.metric._inputs import centre_and_scale, rescale
from taxokern.metric._whitening import Whitening
from taxokern.metric.tree._classifiers import TreeOfMetrics
from taxokern.metric.views._steps import LinearMap
from taxokern.taxonomy._internal import node_text


@dataclass(frozen=True, eq=False)
class NodeMetrics:
    """Whitens a table within classes, and learns each tree's metrics on the result.

    A metric is shrunk toward the identity, which is a poor guess where columns are correlated.

    Attributes
    ----------
    table : ndarray of shape (n, d)
    codes : ndarray of shape (n,), each row's class
    whitening : Whitening, from all rows
    trees : list of TreeOfMetrics
        With full metrics, and fitted on the whitened table.
    tree_rows : list of ndarray, the rows that each tree was fitted on
    """

    table: np.ndarray
    codes: np.ndarray
    whitening: Whitening
    trees: list[TreeOfMetrics]
    tree_rows: list[np.ndarray]

    def __call__(self, train: np.ndarray) -> dict[str, Metric]:
        """Return the metrics that the rows `train` give, keyed as in `node_view_families`."""
        if np.array_equal(train, np.arange(len(self.table))):
            whitening, by_tree = self.whitening, [tree.node_metrics_ for tree in self.trees]
        else:
            whitening = Whitening.within_classes(self.table[train], self.codes[train])
            by_tree = [
                _learn_again(tree, whitening(self.table[rows]), np.isin(rows, train))
                for tree, rows in zip(self.trees, self.tree_rows, strict=True)
            ]
        factors = [
            factor
            for tree, learned in zip(self.trees, by_tree, strict=True)
            for node, factor in zip(tree._nodes(), learned, strict=True)
            if node.chooses
        ]
        names = node_view_families(self.trees)
        return {name: _metric(whitening, f) for name, f in zip(names, factors, strict=True)}


def node_view_families(trees: list[TreeOfMetrics]) -> dict[str, str]:
    """Return the family of each node's view, by the view's name."""
    families = {}
    for number, tree in enumerate(trees, 1):
        family = f"metric {number}" if len(trees) > 1 else "metric"
        for node in tree._nodes():
            if node.chooses:
                families[f"{family}: {node_text(tree.taxonomy_.nodes[node.number])}"] = family
    return families


def _learn_again(tree: TreeOfMetrics, table: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
    """Return a metric for every node of the fitted `tree`, from those of its rows that are seen."""
    if not seen.any():
        return [np.ones(table.shape[1])] * len(tree.node_metrics_)
    X = rescale(table[seen], *centre_and_scale(table[seen]))
    learner = tree._learner(X, tree.row_nodes_[seen], tree._seed())
    learner.fit(tree._penalties(), tree.optimization == "joint")
    return [learner.solutions[node.number].metrics[0] for node in learner.nodes]


def _metric(whitening: Whitening, factor: np.ndarray) -> Metric:
    """Join the two maps into one, so that a node costs its rank and not the whitening's."""
    if factor.ndim == 1:  # The node had no rows to tell apart.
        return Metric("whitening", "gaussian", [whitening])
    joined = LinearMap(np.arange(len(factor)), whitening(factor.T).T)
    return Metric("a node of the tree of metrics", "gaussian", [joined])
