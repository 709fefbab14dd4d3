"""From probabilities to one answer per row, with thresholds learned on held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d

from taxokern._messages import count, listed, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._held_out import HeldOutSample, cautious_rate, effective_rows
from taxokern.selection._labels import background_of, check_sample_weight, find_nodes, node_index
from taxokern.selection._policy import THRESHOLDS, Policy, Settled
from taxokern.selection._priors import TINY, class_shares, reweighted
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, node_text, path_similarity

_QUANTILES = 500
# By the rule of three, a rate of errors is shown only on rows among which 3 would be expected.
_FEWEST_ERRORS = 3


@dataclass
class Decider:
    """Decisions for one label per row: a leaf, a node above it, or "unknown"."""

    tree: Taxonomy
    class_nodes: np.ndarray
    rows_below: np.ndarray  # training rows at or below each node
    accuracies: np.ndarray | None = None  # held out at THRESHOLDS, less a standard error
    novelty_quantiles: np.ndarray | None = None  # over held-out rows of known classes
    class_totals: np.ndarray | None = None  # (k,), the weight of each class in training
    held_out: HeldOutSample | None = None

    @classmethod
    def of(cls, tree: Taxonomy, class_nodes: np.ndarray, row_nodes: np.ndarray) -> "Decider":
        rows_at = np.bincount(row_nodes, minlength=len(tree.nodes))
        rows_below = (rows_at @ lineage(tree.parents)).astype(int)
        return cls(tree, class_nodes, rows_below, class_totals=rows_at[class_nodes])

    def learn(
        self, probabilities: np.ndarray, novelty_scores: np.ndarray, truth: np.ndarray
    ) -> None:
        """Learn from held-out rows of known classes. `truth` holds the positions of their nodes."""
        order = np.argsort(self.class_nodes)
        codes = order[np.searchsorted(self.class_nodes, truth, sorter=order)]
        assert self.class_totals is not None
        row_weights = self.class_totals / self.rows_below[self.class_nodes].clip(1)
        self.held_out = HeldOutSample.of(probabilities, codes, row_weights)
        if not len(truth):
            return
        self.accuracies = self._accuracies(probabilities, codes, np.ones(len(codes)))
        self.learn_novelty(novelty_scores)

    def learn_novelty(self, novelty_scores: np.ndarray) -> None:
        """Learn which scores are usual, from those of held-out rows of known classes."""
        levels = np.linspace(0, 1, min(len(novelty_scores), _QUANTILES))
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

    def settle(self, policy: Policy) -> Policy:
        """Return `policy` with its threshold and prior worked out. Warn if rows are too few."""
        if policy.settled is not None:
            return policy
        shares, factors = self._shares(policy.prior) if policy.has_prior else (None, None)
        threshold = policy.min_confidence or 0.0
        if policy.target is not None:
            threshold = self._threshold_for_target(policy, shares, factors)
        self._warn_of_weak_gate(policy.unknown_rate)
        return replace(policy, settled=Settled(threshold, factors))

    def _shares(self, prior: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes' shares under `prior`, and their ratios to the model's own."""
        if (totals := self.class_totals) is None:
            raise _needs_refit("prior")
        classes = [self.tree.nodes[node] for node in self.class_nodes]
        shares = class_shares(prior, self.tree, classes)
        if not (learned := np.where(totals > 0, shares, 0)).any():
            names = listed(name for name, share in zip(classes, shares, strict=True) if share)
            message = f"The prior allows only {names}, which had no weight in training."
            raise InputError(f"{message} Give another class a share.", option="prior")
        own = totals
        # The shares of training must leave the probabilities as they are, as "training" does.
        as_trained = np.allclose(shares, totals / totals.sum(), rtol=1e-3, atol=0)
        if self.held_out is not None and len(self.held_out.codes) and not as_trained:
            own = self.held_out.own_prior
        return learned, learned / np.where(totals > 0, own, 1)

    def _threshold_for_target(
        self, policy: Policy, shares: np.ndarray | None, factors: np.ndarray | None
    ) -> float:
        """Return the least threshold with which held-out rows, weighted by `shares`, met it."""
        name = "target_precision" if policy.target_accuracy is None else "target_accuracy"
        target, sample = getattr(policy, name), self.held_out
        if self.accuracies is None:
            raise InputError(
                f"A {name.replace('_', ' ')} needs held-out predictions, and this model has none. "
                "Use a minimum confidence, or an estimator that cross-validates, with enough rows.",
                option=name,
            )
        if name == "target_accuracy" and factors is None:  # learned from all held-out rows
            _warn_of_weak_target(target, self._held_out_rows())
            return _least_that_holds(self.accuracies, target)
        if sample is None:
            raise _needs_refit(name)

        shares = sample.class_rows if shares is None else shares
        weights = sample.weights(shares, self.rows_below[self.class_nodes])
        probabilities = sample.probabilities
        if factors is not None:
            probabilities = reweighted(probabilities, factors)
        _warn_of_weak_target(target, effective_rows(weights))
        if name == "target_accuracy":
            return _least_that_holds(self._accuracies(probabilities, sample.codes, weights), target)
        leaves = self._ranked(probabilities, policy.choose)[:, 0]
        right, confidence = leaves == sample.codes, probabilities[np.arange(len(leaves)), leaves]
        for threshold in THRESHOLDS:
            if cautious_rate(right, weights * (confidence >= threshold)) >= target:
                return float(threshold)
        warn(
            f"No threshold gave a precision of {100 * target:g}% on held-out rows, so no answer "
            "is a single class. Lower the target, or label more rows.",
            ReliabilityWarning,
        )
        return np.inf

    def _accuracies(
        self, probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the accuracy at each of THRESHOLDS, less a standard error."""
        fallbacks, rows = self.fallbacks(probabilities), np.arange(len(codes))
        above_truth = lineage(self.tree.parents)[self.class_nodes[codes]]
        # With each node replaced by whether it is right, a choice among them gives the hits.
        right = replace(fallbacks, nodes=above_truth[rows[:, None], fallbacks.nodes].toarray())
        return np.array([cautious_rate(right.trading_depth(t), weights) for t in THRESHOLDS])

    def _held_out_rows(self) -> int:
        if self.held_out is not None:
            return int(self.held_out.class_rows.sum())
        return 0 if self.novelty_quantiles is None else len(self.novelty_quantiles)

    @property
    def _lacks_gate(self) -> bool:
        """Whether the learner flags unknown rows as a rule, but had no rows to learn that from."""
        return self.held_out is not None and self.novelty_quantiles is None

    def _warn_of_weak_gate(self, rate: float) -> None:
        if rate and self._lacks_gate:
            warn(
                "This model could hold out no rows, so its probabilities are not calibrated and "
                "it cannot flag unknown rows: the status is 'unchecked'. Label at least two rows "
                "of each class.",
                ReliabilityWarning,
            )
        elif (n_rows := self._held_out_rows()) and 0 < rate * (n_rows + 1) < 1:
            warn(
                f"Unknown rows are told by only {count(n_rows, 'held-out row')}, and an unknown "
                f"rate of {100 * rate:g}% needs {np.ceil(1 / rate) - 1:,.0f}. Do not rely on the "
                "status, or label more rows.",
                ReliabilityWarning,
            )

    def under_prior(
        self, scores: np.ndarray, probabilities: np.ndarray, policy: Policy
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a learner's scores and probabilities under the prior of `policy`."""
        if (factors := Settled.of(self.settle(policy)).factors) is None:
            return scores, probabilities
        probabilities = reweighted(probabilities, factors)
        return self.calibrated(np.log(probabilities.clip(TINY)))[0], probabilities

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
        self,
        probabilities: np.ndarray,
        novelty_scores: np.ndarray,
        policy: Policy,
        lacks_views: Any = False,
    ) -> pd.DataFrame:
        """Answer from probabilities that are already `under_prior`.

        The threshold for a target was not learned on rows that lack views, so the probability of
        such a row's answer must reach the target itself.
        """
        ranked = self._ranked(probabilities, policy.choose)[:, : policy.top]
        fallbacks = self.fallbacks(probabilities, ranked[:, 0])
        threshold = Settled.of(self.settle(policy)).threshold
        if policy.target_precision is not None:
            is_leaf = np.isin(fallbacks.nodes, self.class_nodes)
            threshold = np.where(is_leaf, threshold, policy.target_precision)
        pick = fallbacks.reaching if policy.target_accuracy is None else fallbacks.trading_depth
        nodes, by_node = pick(threshold), self._by_node(probabilities)
        if policy.target is not None:
            unsure = lacks_views & (by_node[np.arange(len(nodes)), nodes] < policy.target)
            nodes = np.where(unsure, fallbacks.reaching(policy.target), nodes)
        novelty = self.novelty(novelty_scores)
        unknown = novelty > 1 - policy.unknown_rate
        if policy.cautious:
            nodes = np.where(unknown, 0, nodes)
        unchecked = self._lacks_gate | (self.rows_below[nodes] == 0)  # a class known only by name
        of_leaf = np.where(unchecked & bool(policy.unknown_rate), "unchecked", "ok")
        status = np.where(np.isin(nodes, self.class_nodes), of_leaf, "coarse")

        rows, names = np.arange(len(nodes)), np.fromiter(self.tree.nodes, object)
        used, place = np.unique(nodes, return_inverse=True)
        columns = {
            "label": names[nodes],
            "probability": by_node[rows, nodes],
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

    def _ranked(self, probabilities: np.ndarray, choose: str) -> np.ndarray:
        """Return each row's classes, best first."""
        preference = probabilities
        if choose == "similar":
            pairs = np.meshgrid(self.class_nodes, self.class_nodes)
            preference = probabilities @ path_similarity(self.tree.parents, *pairs)
        return np.argsort(-preference, axis=1, kind="stable")

    def _path(self, node: Any) -> str:
        return " > ".join(map(node_text, self.tree.path(node)))


@dataclass(frozen=True)
class Fallbacks:
    """For each row: its best leaf, then the most probable node of each depth, upward."""

    nodes: np.ndarray
    probabilities: np.ndarray
    depths: np.ndarray

    def reaching(self, threshold: float | np.ndarray) -> np.ndarray:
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


def _least_that_holds(accuracies: np.ndarray, target: float) -> float:
    short = np.flatnonzero(accuracies[:-1] < target)
    return float(THRESHOLDS[short[-1] + 1]) if len(short) else 0.0


def _warn_of_weak_target(target: float, n_rows: float) -> None:
    if target < 1 and n_rows < (needed := round(_FEWEST_ERRORS / (1 - target))):
        warn(
            f"A target of {100 * target:g}% needs about {needed:,} held-out rows, and those of "
            f"this model count as {n_rows:,.0f}. Answers may miss it, or be needlessly broad. "
            "Lower the target, or label more rows.",
            ReliabilityWarning,
        )


def _needs_refit(option: str) -> InputError:
    return InputError(
        "This model was saved by an earlier release, without what is needed for this "
        f"{option.replace('_', ' ')}. Fit it again.",
        option=option,
    )
