"""From the leaves' probabilities to an answer: a leaf, a node above it, or "unknown"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, node_text, path_similarity

# Finer toward 1, where a small step changes many answers.
THRESHOLDS = np.r_[np.linspace(0, 0.8, 81), 1 - np.geomspace(0.2, 1e-4, 200)[1:], 1]
_QUANTILES = 500


@dataclass(frozen=True)
class Policy:
    """The options of `decide`, which documents them."""

    choose: str = "probable"
    min_confidence: float | None = None
    target_accuracy: float | None = None
    unknown_rate: float = 0.05
    top: int = 1

    def __post_init__(self) -> None:
        require_choice("choose", self.choose, ("probable", "similar"))
        if self.min_confidence is not None and self.target_accuracy is not None:
            raise InputError("Give a minimum confidence or a target accuracy, not both.")
        for name in "min_confidence", "target_accuracy", "unknown_rate":
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise InputError(f"{name} is a fraction from 0 to 1, such as 0.95; got {value!r}.")
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a positive integer; got {self.top!r}.")

    @property
    def cautious(self) -> bool:
        return self.min_confidence is not None or self.target_accuracy is not None


@dataclass
class Decider:
    """What deciding needs to know about the classes, and what held-out rows have shown."""

    tree: Taxonomy
    class_nodes: np.ndarray
    rows_below: np.ndarray  # training rows at or below each node
    accuracies: np.ndarray | None = None  # held out at THRESHOLDS, less a standard error
    strangeness: np.ndarray | None = None  # quantiles over held-out rows of known classes

    @classmethod
    def of(cls, tree: Taxonomy, class_nodes: np.ndarray, row_nodes: np.ndarray) -> "Decider":
        rows_at = np.bincount(row_nodes, minlength=len(tree.nodes))
        return cls(tree, class_nodes, (rows_at @ lineage(tree.parents)).astype(int))

    def learn(self, probabilities: np.ndarray, strangeness: np.ndarray, truth: np.ndarray) -> None:
        """Take in held-out rows of known classes, with `truth` as the numbers of their nodes."""
        if not len(truth):
            return
        ladder, above_truth = self.ladder(probabilities), lineage(self.tree.parents)[truth]
        rows = np.arange(len(truth))
        right = np.array([above_truth[rows, ladder.traded(t)].mean() for t in THRESHOLDS])
        self.accuracies = right - np.sqrt(right * (1 - right) / len(truth))
        levels = np.linspace(0, 1, min(len(truth), _QUANTILES))
        self.strangeness = np.quantile(strangeness, levels)

    def node_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """(n, n_nodes). A node's is the sum of its leaves'."""
        summed = probabilities @ lineage(self.tree.parents)[self.class_nodes]
        summed[:, 0] = 1
        return summed.clip(max=1)

    def ladder(self, probabilities: np.ndarray, leaves: np.ndarray | None = None) -> "Ladder":
        """The answers that rows can fall back on. `leaves` is their first choice of class."""
        leaves = probabilities.argmax(axis=1) if leaves is None else leaves
        by_node, depth = self.node_probabilities(probabilities), depths(self.tree.parents)
        rungs = [self.class_nodes[leaves]]
        for level in range(depth.max(), -1, -1):
            nodes = np.flatnonzero(depth == level)
            rungs.append(nodes[by_node[:, nodes].argmax(axis=1)])
        nodes = np.column_stack(rungs)
        return Ladder(nodes, np.take_along_axis(by_node, nodes, axis=1), depth[nodes])

    def threshold(self, policy: Policy) -> float:
        """For a target: the least confidence from which held-out accuracy stays at or above it."""
        if policy.target_accuracy is None:
            return policy.min_confidence or 0.0
        if self.accuracies is None:
            raise InputError(
                "A target accuracy needs held-out predictions, and this model has none. Use a "
                "minimum confidence, or an estimator that cross-validates, with enough rows."
            )
        short = np.flatnonzero(self.accuracies[:-1] < policy.target_accuracy)
        return float(THRESHOLDS[short[-1] + 1]) if len(short) else 0.0

    def novelty(self, strangeness: np.ndarray) -> np.ndarray:
        """About the share of held-out known rows that look less strange; it rises on past them."""
        known = self.strangeness
        if known is None:
            return np.full(len(strangeness), np.nan)
        step = 1 / (len(known) + 1)
        # Mirrored, so that a tie, as among rows that have copies, takes its lowest level.
        within = np.interp(-strangeness, -known[::-1], np.linspace(1 - step, step, len(known)))
        beyond = (strangeness - strangeness.clip(known[0], known[-1])) / (known.std() or 1)
        return within + step * beyond / (1 + np.abs(beyond))

    def decide(
        self, probabilities: np.ndarray, strangeness: np.ndarray, policy: Policy
    ) -> pd.DataFrame:
        merit = probabilities
        if policy.choose == "similar":
            pairs = np.meshgrid(self.class_nodes, self.class_nodes)
            merit = probabilities @ path_similarity(self.tree.parents, *pairs)
        ranked = np.argsort(-merit, axis=1, kind="stable")[:, : policy.top]
        ladder = self.ladder(probabilities, ranked[:, 0])
        climb = ladder.at if policy.target_accuracy is None else ladder.traded
        nodes = climb(self.threshold(policy))
        novelty = self.novelty(strangeness)
        unknown = novelty > 1 - policy.unknown_rate
        if policy.cautious:
            nodes = np.where(unknown, 0, nodes)
        status = np.where(np.isin(nodes, self.class_nodes), "ok", "coarse")

        rows, names = np.arange(len(nodes)), _objects(self.tree.nodes)
        used, place = np.unique(nodes, return_inverse=True)
        columns = {
            "label": names[nodes],
            "probability": self.node_probabilities(probabilities)[rows, nodes],
            "status": np.where(unknown, "unknown", status),
            "novelty": novelty,
            "rank": _objects([self.tree.rank(node) for node in names[used]])[place],
            "path": _objects([self._path(node) for node in names[used]])[place],
            "training_rows": self.rows_below[nodes],
        }
        for number, leaves in enumerate(ranked.T, 1):
            name = "leaf" if number == 1 else f"leaf_{number}"
            columns[name] = names[self.class_nodes[leaves]]
            columns[f"{name}_probability"] = probabilities[rows, leaves]
        return pd.DataFrame(columns).infer_objects()

    def _path(self, node: Any) -> str:
        return " > ".join(map(node_text, self.tree.path(node)))


@dataclass(frozen=True)
class Ladder:
    """For each row, (n, rungs): its best leaf, then the likeliest node of each depth, upward."""

    nodes: np.ndarray
    probabilities: np.ndarray
    depths: np.ndarray

    def at(self, threshold: float) -> np.ndarray:
        """The first of them to reach `threshold`. The root always does."""
        rung = (self.probabilities >= threshold).argmax(axis=1)
        return self.nodes[np.arange(len(rung)), rung]

    def traded(self, threshold: float) -> np.ndarray:
        """The best of them if each step down may cost `1 - threshold` in probability.

        That spends the errors that a target allows where they buy the most depth. In a flat tree
        it is the same as `at`. The leaf stands unless a shallower node beats it. Only then does a
        likelier node of its own depth compete.
        """
        leaf_depth = self.depths[:, :1]
        worth = self.probabilities + (1 - threshold) * np.minimum(self.depths, leaf_depth)
        beaten = ((worth > worth[:, :1]) & (self.depths < leaf_depth)).any(axis=1)
        return self.nodes[np.arange(len(worth)), np.where(beaten, worth.argmax(axis=1), 0)]


def _objects(values: list[Any]) -> np.ndarray:
    """A flat array, even if the values are tuples."""
    return np.fromiter(values, object, len(values))
