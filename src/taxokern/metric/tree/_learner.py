"""Learning a metric for every inner node (Hwang, Grauman and Sha, 2011).

Node t minimises the large-margin loss over its children, plus ``sparsity_t trace(M_t)``, plus
``disjoint_ta |v_t + v_a|^2`` for each ancestor a, where v is a metric's diagonal.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from taxokern._cluster import cluster_map
from taxokern._progress import track
from taxokern.metric.solver._loss import MarginLoss, rows_by_class, sample_triplets
from taxokern.metric.solver._solve import Penalty, Solution, euclidean_start, solve
from taxokern.metric.tree._nodes import Node, diagonal

_MAX_SWEEPS = 50
SCREENED_ABOVE = 1000
# Screening keeps the columns that pass at a false discovery rate, within these bounds.
_SCREENING_RATE, _MIN_COLUMNS, _MAX_COLUMNS = 0.2, 16, 256


@dataclass(frozen=True)
class NodePenalty:
    """The weights of one node's penalties. `disjoint` is keyed by the other node's number."""

    sparsity: float
    disjoint: dict[int, float]


@dataclass
class TreeLearner:
    """Learns the metrics, and keeps each node's latest one so that others avoid its features."""

    X: np.ndarray
    nodes: list[Node]
    metric: str
    rank: int | None
    pull: float
    ridge: float
    n_triplets: int
    n_candidates: int | None
    tol: float
    max_iter: int
    seed: int
    n_jobs: int | None
    screen: bool = False
    solutions: dict[int, Solution] = field(default_factory=dict)

    def top_down(self, learn: Callable[[Node], Solution], description: str) -> None:
        """Call `learn` on each node after its ancestors. Nodes of one depth run in parallel."""

        def by_depth() -> Iterator[None]:
            for depth in range(max(len(node.ancestors) for node in self.nodes) + 1):
                layer = [node for node in self.nodes if len(node.ancestors) == depth]
                solutions = cluster_map(learn, layer, self.n_jobs)
                for node, solution in zip(layer, solutions, strict=True):
                    self.solutions[node.number] = solution
                    yield

        list(track(by_depth(), description, len(self.nodes)))

    def fit(self, penalties: dict[int, NodePenalty], joint: bool) -> bool:
        """Learn every metric, and return whether that converged.

        The joint problem is convex and its coupling is smooth, so sweeps over the nodes, each
        with its descendants' terms too, reach its optimum.
        """
        self.top_down(lambda node: self.learn(node, penalties[node.number]), "Learning metrics")
        converged = not joint
        if joint:
            both_ways = {t: deepcopy(own) for t, own in penalties.items()}
            for t, own in penalties.items():
                for ancestor, weight in own.disjoint.items():
                    both_ways[ancestor].disjoint[t] = weight
            objective = self.joint_objective(penalties)
            for _ in range(_MAX_SWEEPS):
                self.top_down(lambda node: self.learn(node, both_ways[node.number]), "Refining")
                last, objective = objective, self.joint_objective(penalties)
                if converged := last - objective <= self.tol * objective:
                    break
        return converged and all(solution.converged for solution in self.solutions.values())

    def joint_objective(self, penalties: dict[int, NodePenalty]) -> float:
        total = 0.0
        for t, own in penalties.items():
            v = self._diagonal(t)
            total += self.solutions[t].loss + own.sparsity * v.sum()
            total += sum(w * np.sum((v + self._diagonal(a)) ** 2) for a, w in own.disjoint.items())
        return total

    def learn(self, node: Node, own: NodePenalty) -> Solution:
        """Learn one node's metric, with the others fixed. A constant column gets weight 0."""
        n_features = self.X.shape[1]
        if self.metric == "euclidean" or len(np.unique(node.codes)) < 2:
            return Solution(np.ones((1, n_features)), 0.0, 1, True)
        X = self.X[node.rows]
        varying = np.flatnonzero(np.ptp(X, axis=0))
        if not len(varying):
            return Solution(np.zeros((1, n_features)), 0.0, 1, True)
        if self.screen and len(varying) > SCREENED_ABOVE:
            varying = varying[_screened(X[:, varying], node.codes)]
        X = X[:, varying]

        linear = np.full(n_features, float(own.sparsity))
        for other, weight in own.disjoint.items():
            linear += 2 * weight * self._diagonal(other)
        penalty = Penalty(linear[varying], sum(own.disjoint.values()), self.ridge)
        rng = np.random.default_rng([self.seed, node.number])
        triplets = sample_triplets(X, node.codes, self.n_triplets, self.n_candidates, rng)
        if self.metric == "diagonal":
            start = np.full(len(varying), 1 / len(varying))
        else:
            start = euclidean_start(X, self.rank)
        loss = MarginLoss(X, triplets, self.pull)
        solution = solve(loss, penalty, start[None], tol=self.tol, max_iter=self.max_iter)

        metrics = np.zeros((1, n_features, *start.shape[1:]))
        metrics[:, varying] = solution.metrics
        return replace(solution, metrics=metrics)

    def _diagonal(self, number: int) -> np.ndarray:
        return diagonal(self.solutions[number].metrics[0])


def _screened(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the positions of the columns whose means differ most between the classes.

    Among thousands of columns, the solver is slow, and finds noise that fits the triplets.
    """
    centred, classes = X - X.mean(axis=0, dtype=np.float64), rows_by_class(codes)
    between = sum(centred[rows].sum(axis=0) ** 2 / len(rows) for rows in classes)
    explained = between / np.einsum("ij,ij->j", centred, centred)
    # The F test of an analysis of variance, in a form that allows constant classes.
    p_values = stats.beta.sf(explained, (len(classes) - 1) / 2, max(len(X) - len(classes), 1) / 2)
    n_passed = np.count_nonzero(stats.false_discovery_control(p_values) <= _SCREENING_RATE)
    best = np.argsort(-explained, kind="stable")
    return np.sort(best[: np.clip(n_passed, _MIN_COLUMNS, _MAX_COLUMNS)])
