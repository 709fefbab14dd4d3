"""The tree of metrics, with each node's penalties chosen on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from taxokern._messages import check_number
from taxokern.exceptions import InputError
from taxokern.metric.solver._solve import Solution
from taxokern.metric.tree._base import BaseTree
from taxokern.metric.tree._learner import NodePenalty, TreeLearner
from taxokern.metric.tree._nodes import NeighbourVote, Node, inner_nodes
from taxokern.selection._internal import encode_targets, make_folds


@dataclass(eq=False, repr=False, kw_only=True)
class TreeOfMetricsCV(BaseTree):
    """`TreeOfMetrics` that chooses `sparsity` and `disjoint` for each node, from the root down.

    Under the paper's rule, a node takes the pair with the best validation accuracy. Under the soft
    rule, it takes the one with the lowest Brier score. Ties go to the stronger penalties, and for
    diagonal metrics so do scores within one standard error. The tree is then fitted on all of X.

    Parameters
    ----------
    taxonomy : Taxonomy or None
    sparsities : sequence of float, default=(0, 0.03, 0.1)
    disjoints : sequence of float, default=(0, 0.1, 1)
    cv : int, splitter or iterable of (train, test), default=4
        Its first split gives the validation rows, unless `fit` is given `X_val`.
    metric, rank, rule, n_neighbors, optimization, n_triplets, n_candidates, pull, ridge, \
missing, tol, max_iter, random_state, n_jobs
        As in `TreeOfMetrics`.

    Attributes
    ----------
    sparsity_, disjoint_ : dict of node to float
    validation_accuracy_ : dict of node to float
        Measured on the rows that chose the penalties, so a little optimistic. NaN without any.

    It also has the attributes of `TreeOfMetrics`.
    """

    sparsities: Sequence[float] = (0.0, 0.03, 0.1)
    disjoints: Sequence[float] = (0.0, 0.1, 1.0)
    cv: Any = 4

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Choose the penalties on `X_val` and `y_val`, or on a split that keeps `groups` whole."""
        if (X_val is None) != (y_val is None):
            raise InputError("Give both X_val and y_val, or neither.")
        sparsities = _largest_first(self.sparsities, "sparsities")
        disjoints = _largest_first(self.disjoints, "disjoints")
        seed = self._prepare(X, y)
        train, queries, truth = self._split(groups, X_val, y_val)
        learner = self._learner(self.X_[train], self.row_nodes_[train], seed)
        vote = self._vote(train)
        validation = {node.number: node for node in inner_nodes(self.taxonomy_.parents, truth)}

        def choose(node: Node) -> _Trial:
            held_out = validation[node.number]
            trials = [
                _run_trial(learner, vote, node, pair, queries[held_out.rows], held_out.codes)
                for pair in product(sparsities, disjoints if node.ancestors else [0.0])
            ]
            return _first_near_best(trials, n_standard_errors=float(self.metric == "diagonal"))

        learner.top_down(choose, "Choosing penalties")
        chosen = [cast(_Trial, learner.solutions[node.number]) for node in learner.nodes]
        if self.rule == "soft":
            of_leaf = np.isin(truth, self.class_nodes_)
            metrics = [trial.metrics[0] for trial in chosen]
            probabilities = vote.descend(learner.nodes, metrics, queries[of_leaf], self.n_jobs)
            novelty = vote.novelty_scores(queries[of_leaf], self.n_jobs)
            self.decider_.learn(probabilities[:, self.class_nodes_], novelty, truth[of_leaf])
        by_name = dict(zip(self.taxonomy_.internal_nodes, chosen, strict=True))
        self.sparsity_ = {name: trial.pair[0] for name, trial in by_name.items()}
        self.disjoint_ = {name: trial.pair[1] for name, trial in by_name.items()}
        self.validation_accuracy_ = {name: trial.accuracy for name, trial in by_name.items()}
        pairs = zip(learner.nodes, chosen, strict=True)
        return self._fit_metrics({n.number: _penalty(n, *trial.pair) for n, trial in pairs}, seed)

    def _split(
        self, groups: Any, X_val: Any, y_val: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the indices of the training rows, and the validation rows with their nodes."""
        everything = np.arange(len(self.X_))
        if X_val is not None:
            queries = self._rescale(self._as_table(X_val, reset=False))
            return everything, queries, self._nodes_of_labels(queries, y_val)
        folds = make_folds(self.cv, encode_targets(self.y_), groups, self.random_state)
        train, test = folds[0] if folds else (everything, everything[:0])
        return train, self.X_[test], self.row_nodes_[test]


@dataclass(frozen=True)
class _Trial(Solution):
    """A node's metric for one pair of penalties, with its validation scores."""

    pair: tuple[float, float]  # sparsity and disjoint
    errors: np.ndarray  # each row's squared error, less a constant
    accuracy: float


def _largest_first(values: Sequence[float], name: str) -> list[float]:
    """Check and sort the candidate weights. The first of equally good ones wins."""
    if np.ndim(values) != 1 or not len(values):
        message = f"{name} must be a list of one or more numbers; got {values!r}."
        raise InputError(message, option=name)
    for value in values:
        check_number(value, name, Real, min_val=0)
    return sorted(set(map(float, values)), reverse=True)


def _penalty(node: Node, sparsity: float, disjoint: float) -> NodePenalty:
    return NodePenalty(sparsity, dict.fromkeys(node.ancestors, disjoint))


def _first_near_best(trials: list[_Trial], n_standard_errors: float) -> _Trial:
    """Return the first trial whose error is this close to the lowest, paired by row."""
    errors = [trial.errors for trial in trials]
    excess = np.array(errors) - min(errors, key=np.sum)
    allowed = n_standard_errors * excess.std(axis=1) / np.sqrt(excess.shape[1])
    return trials[np.argmax(excess.mean(axis=1) <= allowed + 1e-12)]


def _run_trial(
    learner: TreeLearner,
    vote: NeighbourVote,
    node: Node,
    pair: tuple[float, float],
    queries: np.ndarray,
    truth: np.ndarray,
) -> _Trial:
    solution = learner.learn(node, _penalty(node, *pair))
    errors, accuracy = np.array([sum(pair)]), np.nan  # without rows, the weakest penalties win
    if len(truth) and len(node.rows):
        votes = vote.at_node(node, solution.metrics[0], queries)
        errors = np.sum(votes**2, axis=1) - 2 * votes[np.arange(len(truth)), truth]
        accuracy = float(np.mean(votes.argmax(axis=1) == truth))
    return _Trial(**vars(solution), pair=pair, errors=errors, accuracy=accuracy)
