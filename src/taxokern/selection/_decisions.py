"""From probabilities to answers, with thresholds learned on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.selection._labels import background_of, check_sample_weight, find_nodes, node_index
from taxokern.selection.scores._average_precision import mean_ap_scorer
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
                message = f"{name} is a fraction from 0 to 1, such as 0.95; got {value!r}."
                raise InputError(message, option=name)
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a positive integer; got {self.top!r}.", option="top")

    @property
    def cautious(self) -> bool:
        """Whether an answer may stop above the leaves."""
        return self.min_confidence is not None or self.target_accuracy is not None


@dataclass
class Decider:
    """Decisions for one label per row: a leaf, a node above it, or "unknown"."""

    tree: Taxonomy
    class_nodes: np.ndarray
    rows_below: np.ndarray  # training rows at or below each node
    accuracies: np.ndarray | None = None  # held out at THRESHOLDS, less a standard error
    novelty_quantiles: np.ndarray | None = None  # over held-out rows of known classes

    @classmethod
    def of(cls, tree: Taxonomy, class_nodes: np.ndarray, row_nodes: np.ndarray) -> "Decider":
        rows_at = np.bincount(row_nodes, minlength=len(tree.nodes))
        return cls(tree, class_nodes, (rows_at @ lineage(tree.parents)).astype(int))

    def learn(
        self, probabilities: np.ndarray, novelty_scores: np.ndarray, truth: np.ndarray
    ) -> None:
        """Learn from held-out rows of known classes. `truth` holds the positions of their nodes."""
        if not len(truth):
            return
        fallbacks, above_truth = self.fallbacks(probabilities), lineage(self.tree.parents)[truth]
        rows = np.arange(len(truth))
        right = np.array([above_truth[rows, fallbacks.trading_depth(t)].mean() for t in THRESHOLDS])
        self.accuracies = right - np.sqrt(right * (1 - right) / len(truth))
        levels = np.linspace(0, 1, min(len(truth), _QUANTILES))
        self.novelty_quantiles = np.quantile(novelty_scores, levels)

    def calibrated(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and probabilities. Of two classes, each is scored against the other."""
        scores = log_odds - log_odds[:, ::-1] if len(self.class_nodes) == 2 else log_odds
        return scores, softmax(log_odds, axis=1)

    def coefficients(self, log_odds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the (n, k) factors by which `log_odds` sum to each row's `chosen` score."""
        picked = np.eye(len(self.class_nodes))[chosen]
        return 2 * picked - 1 if len(self.class_nodes) == 2 else picked

    def score(self, learner: Any, X: Any, y: Any, sample_weight: Any) -> float:
        """Return the accuracy that `DecidingMixin.score` describes."""
        labels, answers = column_or_1d(y).tolist(), learner.predict(X)
        others, background = set(labels) - set(learner.classes_.tolist()), background_of(learner)
        nodes = {} if learner.taxonomy is None else find_nodes(self.tree, others)
        if not nodes and others.isdisjoint(background):
            return accuracy_score(y, answers, sample_weight=sample_weight)
        check_consistent_length(answers, labels)
        paths = {answer: {answer, *self.tree.ancestors(answer)} for answer in set(answers.tolist())}
        right = [nodes.get(a, a) in paths[b] for a, b in zip(labels, answers.tolist(), strict=True)]
        weights = check_sample_weight(sample_weight, len(labels))
        weights *= [label not in background for label in labels]
        return float(np.average(right, weights=weights)) if weights.any() else np.nan

    def node_table(self, probabilities: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self._by_node(probabilities), columns=node_index(self.tree.nodes))

    def _by_node(self, probabilities: np.ndarray) -> np.ndarray:
        """Return (n, n_nodes) probabilities. That of a node is the sum over its leaves."""
        summed = probabilities @ lineage(self.tree.parents)[self.class_nodes]
        summed[:, 0] = 1
        return summed.clip(max=1)

    def fallbacks(self, probabilities: np.ndarray, leaves: np.ndarray | None = None) -> "Fallbacks":
        """Return the answers that rows can fall back on. `leaves` is their first choice."""
        leaves = probabilities.argmax(axis=1) if leaves is None else leaves
        by_node, depth = self._by_node(probabilities), depths(self.tree.parents)
        candidates = [self.class_nodes[leaves]]
        for level in range(depth.max(), -1, -1):
            nodes = np.flatnonzero(depth == level)
            candidates.append(nodes[by_node[:, nodes].argmax(axis=1)])
        nodes = np.column_stack(candidates)
        return Fallbacks(nodes, np.take_along_axis(by_node, nodes, axis=1), depth[nodes])

    def threshold(self, policy: Policy) -> float:
        """Return the minimum confidence, or the least from which held-out rows met the target."""
        if policy.target_accuracy is None:
            return policy.min_confidence or 0.0
        if self.accuracies is None:
            raise InputError(
                "A target accuracy needs held-out predictions, and this model has none. Use a "
                "minimum confidence, or an estimator that cross-validates, with enough rows.",
                option="target_accuracy",
            )
        short = np.flatnonzero(self.accuracies[:-1] < policy.target_accuracy)
        return float(THRESHOLDS[short[-1] + 1]) if len(short) else 0.0

    def novelty(self, novelty_scores: np.ndarray) -> np.ndarray:
        """Return about the fraction of held-out rows with a lower score, still rising past all."""
        known = self.novelty_quantiles
        if known is None:
            return np.full(len(novelty_scores), np.nan)
        step = 1 / (len(known) + 1)
        # Mirrored, so that a tie, as among rows that have copies, takes its lowest level.
        within = np.interp(-novelty_scores, -known[::-1], np.linspace(1 - step, step, len(known)))
        beyond = (novelty_scores - novelty_scores.clip(known[0], known[-1])) / (known.std() or 1)
        return within + step * beyond / (1 + np.abs(beyond))

    def decide(
        self, probabilities: np.ndarray, novelty_scores: np.ndarray, policy: Policy
    ) -> pd.DataFrame:
        preference = probabilities
        if policy.choose == "similar":
            pairs = np.meshgrid(self.class_nodes, self.class_nodes)
            preference = probabilities @ path_similarity(self.tree.parents, *pairs)
        ranked = np.argsort(-preference, axis=1, kind="stable")[:, : policy.top]
        fallbacks = self.fallbacks(probabilities, ranked[:, 0])
        pick = fallbacks.reaching if policy.target_accuracy is None else fallbacks.trading_depth
        nodes = pick(self.threshold(policy))
        novelty = self.novelty(novelty_scores)
        unknown = novelty > 1 - policy.unknown_rate
        if policy.cautious:
            nodes = np.where(unknown, 0, nodes)
        status = np.where(np.isin(nodes, self.class_nodes), "ok", "coarse")

        rows, names = np.arange(len(nodes)), np.fromiter(self.tree.nodes, object)
        used, place = np.unique(nodes, return_inverse=True)
        columns = {
            "label": names[nodes],
            "probability": self._by_node(probabilities)[rows, nodes],
            "status": np.where(unknown, "unknown", status),
            "novelty": novelty,
            "rank": np.fromiter(map(self.tree.rank, names[used]), object)[place],
            "path": np.fromiter(map(self._path, names[used]), object)[place],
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
class Fallbacks:
    """For each row: its best leaf, then the most probable node of each depth, upward."""

    nodes: np.ndarray
    probabilities: np.ndarray
    depths: np.ndarray

    def reaching(self, threshold: float) -> np.ndarray:
        """Return the first node to reach `threshold`. The root always does."""
        first = (self.probabilities >= threshold).argmax(axis=1)
        return self.nodes[np.arange(len(first)), first]

    def trading_depth(self, threshold: float) -> np.ndarray:
        """Return the best node if each step down may cost `1 - threshold` in probability.

        That allows errors where they gain the most depth. In a flat tree it is the same as
        `reaching`. The leaf stands unless a shallower node beats it. Only then does a more
        probable node of its own depth compete.
        """
        leaf_depth = self.depths[:, :1]
        utility = self.probabilities + (1 - threshold) * np.minimum(self.depths, leaf_depth)
        beaten = ((utility > utility[:, :1]) & (self.depths < leaf_depth)).any(axis=1)
        return self.nodes[np.arange(len(utility)), np.where(beaten, utility.argmax(axis=1), 0)]


@dataclass
class MultilabelDecider:
    """Decisions for multi-label data, where each label is present or not."""

    names: list[Any]
    above: sparse.csr_array  # (k, k), 1 where the column is the row's label or one above it
    thresholds: np.ndarray  # (k,), each of the best held-out F1
    precisions: np.ndarray  # (k, len(THRESHOLDS)), held out; NaN where no row passes

    @classmethod
    def learned(
        cls, names: list[Any], above: sparse.csr_array, probabilities: np.ndarray, truth: np.ndarray
    ) -> "MultilabelDecider":
        """Learn from (t, k) held-out values. NaN in either leaves a row out of that label."""
        thresholds = np.full(len(names), 0.5)
        precisions = np.full((len(names), len(THRESHOLDS)), np.nan)
        for k in range(len(names)):
            known = ~np.isnan(truth[:, k] + probabilities[:, k])
            order = np.argsort(-probabilities[known, k], kind="stable")
            ranked, hits = probabilities[known, k][order], truth[known, k][order].cumsum()
            if not hits.any():
                continue
            best = np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1]))
            thresholds[k] = ranked[best : best + 2].mean()
            passing = np.searchsorted(-ranked, -THRESHOLDS, side="right")
            np.divide(hits[passing - 1], passing, out=precisions[k], where=passing > 0)
        return cls(names, above, thresholds, precisions)

    def threshold(self, policy: Policy) -> np.ndarray:
        """Return each label's threshold: for a target, the least with that held-out precision."""
        if policy.min_confidence is not None:
            return np.full(len(self.names), policy.min_confidence)
        if policy.target_accuracy is None:
            return self.thresholds
        enough = self.precisions >= policy.target_accuracy
        return np.where(enough.any(axis=1), THRESHOLDS[enough.argmax(axis=1)], np.inf)

    def calibrated(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and probabilities, in which no label is below one that it contains."""
        scores = raise_ancestors(log_odds, self.above)
        return scores, expit(scores)

    def coefficients(self, log_odds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the (n, k) factors by which `log_odds` sum to each row's `chosen` score."""
        identity = np.eye(len(self.names))
        contained = identity[chosen] @ self.above.T > 0
        return identity[np.where(contained, log_odds, -np.inf).argmax(axis=1)]

    def score(self, learner: Any, X: Any, y: Any, sample_weight: Any) -> float:
        return mean_ap_scorer(learner, X, y, sample_weight)

    def node_table(self, probabilities: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(probabilities, columns=node_index(self.names))

    def decide(
        self, probabilities: np.ndarray, novelty_scores: np.ndarray, policy: Policy
    ) -> pd.DataFrame:
        if policy.choose != "probable" or policy.top != 1:
            raise InputError("choose and top apply to one label per row, not to multi-label data.")
        return self.node_table((probabilities >= self.threshold(policy)) @ self.above > 0)


def raise_ancestors(scores: np.ndarray, above: sparse.csr_array) -> np.ndarray:
    """Give each label the highest of the (n, k) scores at or below it."""
    if above.nnz == above.shape[0]:
        return scores
    below = above.tocsc()
    return np.maximum.reduceat(scores[:, below.indices], below.indptr[:-1], axis=1)
