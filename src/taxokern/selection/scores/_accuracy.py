"""Scores for one label per row: of the best leaves, the cautious answers and the unknown flags."""

from itertools import pairwise
from typing import Any, cast

import numpy as np

from taxokern.selection._labels import find_nodes
from taxokern.selection._learner import Predictions
from taxokern.selection.scores._confidence import calibration_error
from taxokern.taxonomy._internal import depths, fit_labels, lineage

_CLASS_SIZES = (1, 5, 20, 100, np.inf)


class Truth:
    """The labels `y` of the rows of `predictions`, placed in the tree that the model learned.

    A row is known if its label is a class or a node above one. Any other is background or unseen.
    The masks `background` and `right` have one entry per row.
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
        if summary.full_taxonomy is not None:
            others = find_nodes(self._tree, set(y[~self.background].tolist()) - set(node_of))
            node_of.update(zip(others, self._tree.index(others.values()), strict=True))
        self._nodes = np.array([node_of.get(label, -1) for label in y.tolist()])
        self._known = self._nodes >= 0
        self._unseen = ~self._known & ~self.background
        self._lineage = lineage(self._tree.parents)
        self.right = self._agrees(self._class_nodes[predictions.chosen.argmax(axis=1)])

    def scores(self) -> dict[str, Any]:
        """Return the scores as JSON data."""
        scored = ~self.background
        labels, codes, rows = np.unique(self._y[scored], return_inverse=True, return_counts=True)
        recalls = np.bincount(codes, weights=self.right[scored]) / rows
        summary = {
            "rows": int(scored.sum()),
            "accuracy": _mean(self.right[scored]),
            "balanced_accuracy": _mean(recalls),
            "classes": {
                label: {"rows": int(n), "accuracy": float(recall)}
                for label, n, recall in zip(labels.tolist(), rows, recalls, strict=True)
            },
            "unseen_labels": np.unique(self._y[self._unseen]).tolist(),
            "unseen_rows": int(self._unseen.sum()),
            "background_rows": int(self.background.sum()),
        }
        if self._decider is not None:
            summary["accuracy_by_class_size"] = self._by_class_size()
        if self._predictions.answers is not None:
            summary |= self._of_answers()
        return summary

    def _agrees(self, nodes: np.ndarray) -> np.ndarray:
        """Return whether each row's label and its entry of `nodes` lie on one path."""
        truth = self._nodes.clip(0)
        return self._known & (self._lineage[np.maximum(truth, nodes), np.minimum(truth, nodes)] > 0)

    def _by_class_size(self) -> dict[str, Any]:
        of_a_class = np.isin(self._nodes, self._class_nodes)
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
        summary: dict[str, Any] = {"calibration_error": None}
        if (rows := np.isin(self._y, predictions.classes)).any():
            summary["calibration_error"] = calibration_error(
                self._y[rows], predictions.probabilities[rows], labels=predictions.classes
            )
        if self._decider.novelty_quantiles is not None:
            flagged = (answers["status"] == "unknown").to_numpy()
            kinds = {"known": self._known, "unseen": self._unseen, "background": self.background}
            summary["flagged_unknown"] = {kind: _mean(flagged[of]) for kind, of in kinds.items()}
        if policy.top > 1:
            leaves = answers.filter(regex=r"^leaf(_\d+)?$")
            hits = [self._agrees(self._tree.index(column)) for _, column in leaves.items()]
            summary["top"] = len(hits)
            summary["top_accuracy"] = _mean(np.any(hits, axis=0)[~self.background])
        if policy.cautious:
            nodes = self._tree.index(answers["label"])
            summary["decisions"] = {
                "rows": int(self._known.sum()),
                "threshold": self._decider.threshold(policy),
                "accuracy": _mean(self._agrees(nodes)[self._known]),
                "mean_depth": _mean(depths(self._tree.parents)[nodes[self._known]]),
                "leaf_share": _mean(np.isin(nodes[self._known], self._class_nodes)),
            }
        return summary


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
