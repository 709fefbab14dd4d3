"""The tree of metrics, with each node's weights chosen on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from sklearn.utils import check_scalar

from taxokern.exceptions import InputError
from taxokern.metric._nodes import Node, Voters, inner_nodes
from taxokern.metric._solver import Solution
from taxokern.metric._tree_explained import ExplainedTree
from taxokern.metric._tree_learner import TreeLearner, Weights
from taxokern.selection._internal import encode_targets, make_folds
from taxokern.taxonomy import Taxonomy


class TreeOfMetricsCV(ExplainedTree):
    """`TreeOfMetrics` that picks `sparsity` and `disjoint` for each node, from the root down.

    A node takes the pair with the best validation accuracy under the paper's rule, or the least
    squared error of its shares under the soft one. Ties go to the larger weights; with diagonal
    metrics, so does anything within one standard error. The tree is then fitted on all of X.

    Parameters
    ----------
    taxonomy : Taxonomy or None
    sparsities : sequence of float, default=(0, 0.03, 0.1)
    disjoints : sequence of float, default=(0, 0.1, 1)
    cv : int, splitter or iterable of (train, test), default=4
        Its first split gives the validation rows, unless `fit` is handed some.
    metric, rank, rule, n_neighbors, optimization, n_triplets, n_candidates, pull, ridge, \
missing, tol, max_iter, random_state, n_jobs
        As in `TreeOfMetrics`.

    Attributes
    ----------
    sparsity_, disjoint_ : dict of node to float
    validation_accuracy_ : dict of node to float
        That of the chosen weights, so a little optimistic. NaN without validation rows.

    The attributes of `TreeOfMetrics` are there too.
    """

    def __init__(
        self,
        taxonomy: Taxonomy | None = None,
        *,
        sparsities: Sequence[float] = (0.0, 0.03, 0.1),
        disjoints: Sequence[float] = (0.0, 0.1, 1.0),
        cv: Any = 4,
        metric: str = "full",
        rank: int | None = None,
        rule: str = "soft",
        n_neighbors: int | None = None,
        optimization: str = "sequential",
        n_triplets: int = 3000,
        n_candidates: int | None = None,
        pull: float = 0.02,
        ridge: float | None = None,
        missing: str = "error",
        tol: float = 1e-3,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.taxonomy = taxonomy
        self.sparsities = sparsities
        self.disjoints = disjoints
        self.cv = cv
        self.metric = metric
        self.rank = rank
        self.rule = rule
        self.n_neighbors = n_neighbors
        self.optimization = optimization
        self.n_triplets = n_triplets
        self.n_candidates = n_candidates
        self.pull = pull
        self.ridge = ridge
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Choose the weights on `X_val` and `y_val`, or on a split of X that keeps `groups`."""
        if (X_val is None) != (y_val is None):
            raise InputError("Give both X_val and y_val, or neither.")
        sparsities = _candidates(self.sparsities, "sparsities")
        disjoints = _candidates(self.disjoints, "disjoints")
        seed = self._begin(X, y)
        train, queries, truth = self._split(groups, X_val, y_val)
        learner = self._learner(self.X_[train], self.row_nodes_[train], seed)
        voters = self._voters(train)
        validation = {node.number: node for node in inner_nodes(self.taxonomy_.parents, truth)}

        def choose(node: Node) -> Solution:
            grid = product(sparsities, disjoints if node.ancestors else [0.0])
            held_out = validation[node.number]
            trials = [
                (pair, *_trial(learner, voters, node, pair, queries[held_out.rows], held_out.codes))
                for pair in grid
            ]
            leeway = 1.0 if self.metric == "diagonal" else 0.0
            pair, solution, _, accuracy = trials[_first_good([t[2] for t in trials], leeway)]
            return _Chosen(**vars(solution), choice=(*pair, accuracy))

        learner.sequential(choose, "Choosing weights")
        chosen = {t: cast(_Chosen, solution).choice for t, solution in learner.solutions.items()}
        if self.rule == "soft":
            of_leaf = np.isin(truth, self.class_nodes_)
            metrics = [learner.solutions[node.number].metrics[0] for node in learner.nodes]
            shares = voters.descend(learner.nodes, metrics, queries[of_leaf], self.n_jobs)
            strangeness = voters.strangeness(queries[of_leaf], self.n_jobs)
            self.decider_.learn(shares[:, self.class_nodes_], strangeness, truth[of_leaf])
        self.sparsity_, self.disjoint_, self.validation_accuracy_ = (
            {self.taxonomy_.nodes[t]: chosen[t][field] for t in sorted(chosen)}
            for field in range(3)
        )
        weights = {node.number: _weights(node, *chosen[node.number][:2]) for node in learner.nodes}
        self._finish(weights, seed)
        return self

    def _split(
        self, groups: Any, X_val: Any, y_val: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows to learn from, the validation rows, and the numbers of the latter's nodes."""
        everything = np.arange(len(self.X_))
        if X_val is not None:
            queries = self._unitless(self._table(X_val, reset=False))
            return everything, queries, self._row_nodes(queries, y_val)
        folds = make_folds(self.cv, encode_targets(self.y_), groups, self.random_state)
        train, test = folds[0] if folds else (everything, everything[:0])
        return train, self.X_[test], self.row_nodes_[test]


@dataclass(frozen=True)
class _Chosen(Solution):
    choice: tuple[float, float, float]  # sparsity, disjoint, and their validation accuracy


def _candidates(values: Sequence[float], name: str) -> list[float]:
    """Largest first, as the first of equals wins."""
    if np.ndim(values) != 1 or not len(values):
        raise InputError(f"{name} must be a list of one or more numbers; got {values!r}.")
    return sorted({float(check_scalar(v, name, Real, min_val=0)) for v in values}, reverse=True)


def _weights(node: Node, sparsity: float, disjoint: float) -> Weights:
    return Weights(sparsity, dict.fromkeys(node.ancestors, disjoint))


def _first_good(errors: list[np.ndarray], leeway: float) -> int:
    """The first candidate within `leeway` standard errors of the best, row against row."""
    excess = np.array(errors) - min(errors, key=np.sum)
    allowed = leeway * excess.std(axis=1) / np.sqrt(excess.shape[1])
    return int(np.argmax(excess.mean(axis=1) <= allowed + 1e-12))


def _trial(
    learner: TreeLearner,
    voters: Voters,
    node: Node,
    pair: tuple[float, float],
    queries: np.ndarray,
    truth: np.ndarray,
) -> tuple[Solution, np.ndarray, float]:
    """The metric for one pair of weights, each row's squared error, and its accuracy."""
    solution = learner.learn(node, _weights(node, *pair))
    if not len(truth) or not len(node.rows):
        return solution, np.array([sum(pair)]), np.nan  # without evidence, the smallest weights
    shares = voters.vote(node, solution.metrics[0], queries)
    error = np.sum(shares**2, axis=1) - 2 * shares[np.arange(len(truth)), truth]
    return solution, error, float(np.mean(shares.argmax(axis=1) == truth))
