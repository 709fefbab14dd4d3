"""What `evaluate` reports for one label per row."""

from collections import defaultdict
from contextlib import suppress
from itertools import compress, pairwise
from typing import Any, cast

import numpy as np

from taxokern.exceptions import InputError
from taxokern.selection._labels import find_nodes
from taxokern.selection._learner import Predictions
from taxokern.selection.scores._hierarchical import (
    calibration_error,
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
    mistake_height,
)
from taxokern.selection.scores._intervals import Estimate, as_json, proportion_interval, ratio
from taxokern.selection.scores._named import estimate_all
from taxokern.selection.scores._scored import Scored, positive_class
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import (
    depths,
    fit_labels,
    lineage,
    name_key,
    node_text,
    warn_of_matches,
)

_CLASS_SIZES = (1, 5, 20, 100, np.inf)


class Truth:
    """The labels `y` of the rows of `predictions`, placed in the tree that the model learned.

    A row is known if its label is a class or a node above one. Any other is background or unseen.
    The masks `known`, `unseen`, `background`, `right` (the best class is) and `flagged` (as
    unknown) have one entry per row.
    """

    def __init__(self, predictions: Predictions, y: np.ndarray) -> None:
        summary, self._predictions, self._y = predictions.summary, predictions, y
        self._decider = cast(Any, summary.decider)  # a Decider or None
        if self._decider is None:
            self._tree, self._class_nodes = fit_labels(summary.full_taxonomy, summary.classes)
        else:
            self._tree, self._class_nodes = self._decider.tree, self._decider.class_nodes
        self.background = np.isin(y, [str(label) for label in summary.background])

        node_of = dict(zip(predictions.classes.tolist(), self._class_nodes.tolist(), strict=True))
        self._groups: list[str] = []  # the labels that are inner nodes of the whole tree
        if summary.full_taxonomy is not None:
            others = set(y[~self.background].tolist()) - set(node_of)
            node_of |= self._place(others, summary.full_taxonomy)
        self._nodes = np.array([node_of.get(label, -1) for label in y.tolist()])
        self.known = self._nodes >= 0
        self.unseen = ~self.known & ~self.background
        self._lineage = lineage(self._tree.parents)
        self.right = self._agrees(self._class_nodes[predictions.chosen.argmax(axis=1)])
        self.flagged = np.zeros(len(y), bool)
        if predictions.answers is not None:
            self.flagged = (predictions.answers["status"] == "unknown").to_numpy()

    def scored(self) -> Scored:
        """Return the rows for the named scores. The truth is unknown unless a label is a class."""
        predictions, k = self._predictions, len(self._class_nodes)
        truth = np.where(self._nodes[:, None] == self._class_nodes, np.float32(1), np.float32(0))
        truth[~truth.any(axis=1)] = np.nan
        ranked = (
            predictions.scores if predictions.probabilities is None else predictions.probabilities
        )
        positive = positive_class(predictions.summary.classes, predictions.policy.positive)
        return Scored("multiclass", truth, ranked[:, :k], predictions.chosen[:, :k], positive)

    def scores(self, groups: np.ndarray | None = None) -> dict[str, Any]:
        """Return the scores as JSON data. `groups` are the rows' codes, for the intervals."""
        scored = ~self.background
        labels, codes, rows = np.unique(self._y[scored], return_inverse=True, return_counts=True)
        recalls = np.bincount(codes, weights=self.right[scored]) / rows
        result = {
            "rows": int(scored.sum()),
            "accuracy": _mean(self.right[scored]),
            "balanced_accuracy": _mean(recalls),
            "known_accuracy": _mean(self.right[self.known]),
            "known_balanced_accuracy": _mean(recalls[np.unique(codes[self.known[scored]])]),
            "classes": {
                label: {"rows": int(n), "accuracy": float(recall)}
                for label, n, recall in zip(labels.tolist(), rows, recalls, strict=True)
            },
            "unseen_labels": np.unique(self._y[self.unseen]).tolist(),
            "unseen_rows": int(self.unseen.sum()),
            "background_rows": int(self.background.sum()),
        }
        result |= {k: v for k, v in self._named_scores(groups).items() if k not in result}
        if self._decider is not None:
            result["accuracy_by_class_size"] = self._by_class_size()
        if self._predictions.answers is not None:
            result |= self._of_answers()
        return result

    def _named_scores(self, groups: np.ndarray | None) -> dict[str, Any]:
        """Unlike the others, the two accuracies count a label never seen as a mistake."""
        scored, counted = self.scored(), ~self.background
        estimates = estimate_all(scored, groups)
        _, codes, sizes = np.unique(self._y, return_inverse=True, return_counts=True)
        for name, weights in ("accuracy", counted), ("balanced_accuracy", counted / sizes[codes]):
            measured = ratio(self.right * weights, weights)
            estimates[name] = Estimate.of(measured, proportion_interval, groups)
        if not self._predictions.summary.has_scores:
            del estimates["auroc"]
        positive = (
            None if scored.positive is None else self._predictions.classes.item(scored.positive)
        )
        return as_json(estimates) | {"positive_class": positive}

    def _place(self, labels: set[str], full: Taxonomy) -> dict[str, int]:
        """Return the nodes of labels that are not classes, and note which of them are groups."""
        found, in_full = find_nodes(self._tree, labels), find_nodes(full, labels)
        for label in found.keys() & in_full.keys():
            # A name that the whole tree has is not another spelling of one that the model has.
            if name_key(full.path(label)[-1]) != name_key(self._tree.path(label)[-1]):
                del found[label]
        classes, others = self._predictions.summary.classes, [x for x in found if x in in_full]
        class_nodes, nodes = np.split(fit_labels(full, classes, others)[1], [len(classes)])
        self._groups = list(compress(others, ~np.isin(nodes, class_nodes)))
        return dict(zip(found, self._tree.index(found.values()), strict=True))

    def _agrees(self, nodes: np.ndarray) -> np.ndarray:
        """Return whether each row's label and its entry of `nodes` lie on one path."""
        truth = self._nodes.clip(0)
        return self.known & (self._lineage[np.maximum(truth, nodes), np.minimum(truth, nodes)] > 0)

    def _by_class_size(self) -> dict[str, Any]:
        of_a_class = np.isin(self._nodes, self._class_nodes) & ~np.isin(self._y, self._groups)
        sizes, bands = self._decider.rows_below[self._nodes], {}
        for low, high in pairwise(_CLASS_SIZES):
            if (rows := of_a_class & (low <= sizes) & (sizes < high)).any():
                bands[f"{low}-{high - 1}" if high < np.inf else f"{low}+"] = {
                    "classes": len(np.unique(self._nodes[rows])),
                    "rows": int(rows.sum()),
                    "accuracy": _mean(self.right[rows]),
                }
        return bands

    def _of_answers(self) -> dict[str, Any]:
        predictions = self._predictions
        answers, policy = predictions.answers, predictions.policy
        assert answers is not None
        assert predictions.probabilities is not None
        result: dict[str, Any] = {"calibration_error": None}
        if (rows := np.isin(self._y, predictions.classes)).any():
            result["calibration_error"] = calibration_error(
                self._y[rows], predictions.probabilities[rows], labels=predictions.classes
            )
        if self._decider.novelty_quantiles is not None:
            flagged, scored = self.flagged, ~self.background
            kinds = {"known": self.known, "unseen": self.unseen, "background": self.background}
            result["flagged_unknown"] = {kind: _mean(flagged[of]) for kind, of in kinds.items()}
            result["unknown_share"] = _mean(flagged[scored])
            result["open_set_accuracy"] = _mean(np.where(flagged, self.unseen, self.right)[scored])
        if policy.top > 1:
            leaves = answers.filter(regex=r"^leaf(_\d+)?$")
            hits = [self._agrees(self._tree.index(column)) for _, column in leaves.items()]
            result["top"] = len(hits)
            result["top_accuracy"] = _mean(np.any(hits, axis=0)[~self.background])
        nodes = self._tree.index(answers["label"])
        result["by_depth"] = self._by_depth(nodes)
        if policy.cautious:
            threshold = self._decider.settle(policy).settled.threshold
            result["decisions"] = {
                "rows": int(self.known.sum()),
                "threshold": threshold if np.isfinite(threshold) else None,
                "accuracy": _mean(self._agrees(nodes)[self.known]),
                "mean_depth": _mean(depths(self._tree.parents)[nodes[self.known]]),
                "leaf_share": _mean(np.isin(nodes[self.known], self._class_nodes)),
            }
        return result

    def _by_depth(self, answers: np.ndarray) -> list[dict[str, Any]]:
        """Return how often known rows are answered down to each depth, and how often rightly.

        Depths count the steps of a node's whole path, so that they keep to the ranks. A class also
        stands for the depths below it, so the last depth is that of the classes.
        """
        tree, paths = self._tree, [self._tree.path(node) for node in self._tree.nodes]
        if paths[0][0] != paths[1][0]:  # a root that was added is on no other path
            paths[0] = ()
        ids: dict[tuple[Any, ...], int] = {}
        at_depth = np.full((len(paths), max(map(len, paths))), -1)
        for node, path in enumerate(paths):
            steps = [ids.setdefault(path[: end + 1], len(ids)) for end in range(len(path))]
            at_depth[node, : len(path)] = steps
        for node in self._class_nodes:
            at_depth[node, len(paths[node]) :] = at_depth[node, len(paths[node]) - 1]
        ranks = defaultdict(set)
        for path in ids:
            with suppress(InputError):  # a short path can be the tail of several longer ones
                ranks[len(path)].add(tree.rank(path))

        truth, given = at_depth[self._nodes[self.known]], at_depth[answers[self.known]]
        found: list[dict[str, Any]] = []
        # Above the fork at which the classes part, every answer is right.
        for depth in range(len(paths[0]) + 1, at_depth.shape[1] + 1):
            labels, named = truth[:, depth - 1], given[:, depth - 1]
            labels, named = labels[labels >= 0], named[labels >= 0]
            found.append(
                {
                    "depth": len(found) + 1,
                    "rank": next(iter(ranks[depth])) if len(ranks[depth]) == 1 else None,
                    "rows": len(labels),
                    "coverage": _mean(named >= 0),
                    "precision": _mean((named == labels)[named >= 0]),
                }
            )
        return found


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def taxonomy_scores(predictions: Predictions, y: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """Return semantic similarity, hierarchical scores and accuracy per node, as JSON data.

    The tree is the compact one on the model's classes and the labels. A label outside the taxonomy
    has similarity 0, and is left out of the other scores. Background rows are left out of all.
    `known` is the mask of `Truth`.
    """
    summary, taxonomy = predictions.summary, predictions.summary.full_taxonomy
    if taxonomy is None:
        return {}
    labels = {str(label): label for label in summary.classes.tolist()}
    scored = ~np.isin(y, [str(label) for label in summary.background])
    others = find_nodes(taxonomy, sorted(set(y[scored].tolist()) - set(labels)))
    tree, nodes = fit_labels(taxonomy, labels.values(), others)
    warn_of_matches(taxonomy, others)
    labels |= others
    node_of, class_nodes = dict(zip(labels, nodes, strict=True)), nodes[: len(summary.classes)]
    placed = np.isin(y, list(labels))
    truth = np.array([node_of[name] for name in y[placed].tolist()], int)

    names = np.fromiter(tree.nodes, dtype=object)
    pairs = names[truth], names[class_nodes[predictions.chosen[placed].argmax(axis=1)]]
    similarities = np.zeros(len(y))
    similarities[placed] = tree.similarity(*pairs)
    result: dict[str, Any] = {
        "semantic_similarity": _mean(similarities[scored]),
        "known_semantic_similarity": _mean(similarities[known]),
    }
    for score in hierarchical_precision, hierarchical_recall, hierarchical_f1, mistake_height:
        result[score.__name__] = score(*pairs, taxonomy=tree) if placed.any() else None

    # A node's choice is the child that holds the best-scored class beneath the node.
    scores, result["nodes"] = predictions.scores[placed], {}
    for node in np.flatnonzero(np.bincount(tree.parents[1:]) > 1).tolist():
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
