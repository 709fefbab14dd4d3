"""How near a model's mistakes are in its taxonomy, and at which nodes they are made."""

from typing import Any

import numpy as np

from taxokern.selection._labels import find_nodes
from taxokern.selection._learner import Predictions
from taxokern.selection.scores import _hierarchical
from taxokern.taxonomy._internal import fit_labels, node_text

_SCORES = (
    _hierarchical.hierarchical_precision,
    _hierarchical.hierarchical_recall,
    _hierarchical.hierarchical_f1,
    _hierarchical.mistake_height,
)


def taxonomy_scores(predictions: Predictions, y: np.ndarray) -> dict[str, Any]:
    """Return semantic similarity, hierarchical scores and accuracy per node, as JSON data.

    The tree is the compact one on the model's classes and the labels. A label outside the taxonomy
    has similarity 0, and is left out of the other scores. Background rows are left out of all.
    """
    summary, taxonomy = predictions.summary, predictions.summary.full_taxonomy
    if taxonomy is None:
        return {}
    labels = {str(label): label for label in summary.classes.tolist()}
    scored = ~np.isin(y, [str(label) for label in summary.background])
    others = find_nodes(taxonomy, sorted(set(y[scored].tolist()) - set(labels)))
    labels |= {name: name for name in others}
    tree, nodes = fit_labels(taxonomy, labels.values())
    node_of, class_nodes = dict(zip(labels, nodes, strict=True)), nodes[: len(summary.classes)]
    placed = np.isin(y, list(labels))
    truth = np.array([node_of[name] for name in y[placed].tolist()], int)

    names = np.fromiter(tree.nodes, dtype=object)
    pairs = names[truth], names[class_nodes[predictions.chosen[placed].argmax(axis=1)]]
    similarity = float(np.sum(tree.similarity(*pairs)) / scored.sum()) if scored.any() else None
    result: dict[str, Any] = {"semantic_similarity": similarity}
    result |= {f.__name__: f(*pairs, taxonomy=tree) if placed.any() else None for f in _SCORES}

    # A node's choice is the child that holds the best-scored class beneath the node.
    scores, result["nodes"] = predictions.scores[placed], {}
    for node in np.unique(tree.parents[1:]):
        child = _child_towards(tree.parents, node)
        rows, columns = np.flatnonzero(child[truth] >= 0), np.flatnonzero(child[class_nodes] >= 0)
        if len(rows):
            accuracy = 0.0
            if len(columns):
                best = class_nodes[columns[scores[np.ix_(rows, columns)].argmax(axis=1)]]
                accuracy = float(np.mean(child[best] == child[truth[rows]]))
            result["nodes"][node_text(names[node])] = {"rows": len(rows), "accuracy": accuracy}
    return result


def _child_towards(parents: np.ndarray, top: int) -> np.ndarray:
    """Return, for each node, the child of `top` that leads to it; -1 if it is not beneath `top`."""
    child = np.full(len(parents), -1)
    for node in range(top + 1, len(parents)):
        child[node] = node if parents[node] == top else child[parents[node]]
    return child
