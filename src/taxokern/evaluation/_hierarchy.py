"""How near a model's mistakes are in its taxonomy, and at which nodes they are made."""

from collections import Counter
from typing import Any

import numpy as np

from taxokern.model import Model
from taxokern.model._internal import Predictions, position
from taxokern.selection import (
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
    mistake_height,
)
from taxokern.selection._internal import background_of
from taxokern.taxonomy._internal import fit_labels, node_text
from taxokern.views import Views

_SCORES = {
    "hierarchical_precision": hierarchical_precision,
    "hierarchical_recall": hierarchical_recall,
    "hierarchical_f1": hierarchical_f1,
    "mistake_height": mistake_height,
}


class TreeScores:
    """Semantic similarity, hierarchical scores and per-node accuracy against the labels `y`.

    Give `visit` to `predict_in_batches`, and its result to `summarize`. The tree is the compact
    one on the model's classes and the labels. A label outside the taxonomy has similarity 0,
    and is left out of the other scores. Background rows are left out of all.
    """

    def __init__(self, model: Model, y: Any) -> None:
        assert model.taxonomy_ is not None
        self._learner, self._y = model.learner_, y.astype(str)
        self._classes = {str(label): label for label in model.classes_.tolist()}
        self._scored = ~np.isin(self._y, [str(label) for label in background_of(self._learner)])
        others = sorted(set(self._y[self._scored].tolist()) - set(self._classes))
        held = [name for name in others if position(model.taxonomy_, name) >= 0]
        labels = self._classes | {name: name for name in held}
        self._tree, nodes = fit_labels(model.taxonomy_, labels.values())
        node_of = dict(zip(labels, nodes, strict=True))
        self._class_nodes = nodes[: len(self._classes)]
        self._truth = np.array([node_of.get(name, -1) for name in self._y.tolist()])
        self._rows: Counter[Any] = Counter()
        self._right: Counter[Any] = Counter()

    @staticmethod
    def apply_to(model: Model, y: Any) -> bool:
        """Whether there is a taxonomy, and one label a row on both sides."""
        multilabel = getattr(model.learner_, "multilabel_", False) or y.ndim == 2
        return model.taxonomy_ is not None and not multilabel

    def visit(self, rows: np.ndarray, inputs: Views) -> None:
        """Count the decisions of a learner that has a classifier of its own at each node."""
        if hasattr(self._learner, "node_accuracy"):
            labels = [self._classes.get(name, name) for name in self._y[rows].tolist()]
            table = self._learner.node_accuracy(inputs, np.array(labels, dtype=object))
            for node, n_rows, accuracy in table[["rows", "accuracy"]].itertuples():
                self._rows[node] += int(n_rows)
                self._right[node] += round(n_rows * accuracy) if n_rows else 0

    def summarize(self, predictions: Predictions) -> dict[str, Any]:
        """The scores as JSON data."""
        truth = self._truth[predictions.rows]
        placed = truth >= 0
        predicted = self._class_nodes[predictions.chosen.argmax(axis=1)]
        nodes = np.fromiter(self._tree.nodes, dtype=object)
        pairs = nodes[truth[placed]], nodes[predicted[placed]]
        n_scored = self._scored[predictions.rows].sum()
        similarity = np.sum(self._tree.similarity(*pairs)) / n_scored if n_scored else np.nan
        scores = {"semantic_similarity": similarity} | {
            name: score(*pairs, taxonomy=self._tree) if placed.any() else np.nan
            for name, score in _SCORES.items()
        }
        if not hasattr(self._learner, "node_accuracy"):
            self._count_by_scores(truth[placed], predictions.scores[placed])
        return {
            **{name: None if np.isnan(value) else float(value) for name, value in scores.items()},
            "nodes": {
                node_text(node): {"rows": n_rows, "accuracy": self._right[node] / n_rows}
                for node, n_rows in self._rows.items()
                if n_rows
            },
        }

    def _count_by_scores(self, truth: np.ndarray, scores: np.ndarray) -> None:
        """A node's choice is the child that holds the best-scored class beneath the node."""
        parents = self._tree.parents
        for node in self._tree.internal_nodes:
            child = _child_towards(parents, self._tree.nodes.index(node))
            rows = np.flatnonzero(child[truth] >= 0)
            columns = np.flatnonzero(child[self._class_nodes] >= 0)
            self._rows[node] = len(rows)
            if len(columns):
                best = self._class_nodes[columns[scores[np.ix_(rows, columns)].argmax(axis=1)]]
                self._right[node] = int((child[best] == child[truth[rows]]).sum())


def _child_towards(parents: np.ndarray, top: int) -> np.ndarray:
    """For each node, the child of `top` that leads to it; -1 if it is not beneath `top`."""
    child = np.full(len(parents), -1)
    for node in range(top + 1, len(parents)):
        child[node] = node if parents[node] == top else child[parents[node]]
    return child
