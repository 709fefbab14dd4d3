"""Scores of a model with one label a row: its best leaves, its answers, and its gate on novelty."""

from itertools import pairwise
from typing import Any

import numpy as np

from taxokern.model import Model
from taxokern.model._internal import Predictions, position
from taxokern.selection import calibration_error
from taxokern.selection._internal import Policy, background_of
from taxokern.taxonomy._internal import depths, fit_labels, lineage

_CLASS_SIZES = (1, 5, 20, 100, np.inf)


class Truth:
    """The labels `y` of the rows of `predictions`, placed in the tree that the model learned.

    A row is known if its label is a class or a node above one. Any other is background or unseen.
    The masks `background` and `right` have one entry a row.
    """

    def __init__(self, model: Model, predictions: Predictions, y: np.ndarray) -> None:
        self._predictions, self._y = predictions, y
        self._decider: Any = getattr(model.learner_, "decider_", None)
        if self._decider is None:
            self._tree, self._class_nodes = fit_labels(model.taxonomy_, model.classes_)
        else:
            self._tree, self._class_nodes = self._decider.tree, self._decider.class_nodes
        self.background = np.isin(y, [str(label) for label in background_of(model.learner_)])

        node_of = dict(zip(predictions.classes.tolist(), self._class_nodes.tolist(), strict=True))
        if model.taxonomy_ is not None:
            others = set(y[~self.background].tolist()) - set(node_of)
            node_of |= {label: position(self._tree, label) for label in others}
        self._nodes = np.array([node_of.get(label, -1) for label in y.tolist()])
        self._known = self._nodes >= 0
        self._unseen = ~self._known & ~self.background
        self._lineage = lineage(self._tree.parents)
        self.right = self._agrees(self._class_nodes[predictions.chosen.argmax(axis=1)])

    def summarize(self, policy: Policy) -> dict[str, Any]:
        """The scores as JSON data."""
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
            summary |= self._of_answers(policy)
        return summary

    def _agrees(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each row's label and its one of `nodes` lie on one path from the root."""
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

    def _of_answers(self, policy: Policy) -> dict[str, Any]:
        predictions, answers = self._predictions, self._predictions.answers
        assert answers is not None
        assert predictions.probabilities is not None
        summary: dict[str, Any] = {"calibration_error": None}
        if (rows := np.isin(self._y, predictions.classes)).any():
            summary["calibration_error"] = float(
                calibration_error(
                    self._y[rows], predictions.probabilities[rows], labels=predictions.classes
                )
            )
        if self._decider.strangeness is not None:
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
