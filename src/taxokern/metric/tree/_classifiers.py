"""The tree of metrics, with penalties that are given, or chosen per node on validation rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from taxokern._memory import memory_budget
from taxokern._messages import check_number
from taxokern.exceptions import InputError
from taxokern.metric.solver._solve import Solution
from taxokern.metric.tree._base import BaseTree
from taxokern.metric.tree._learner import NodePenalty, TreeLearner
from taxokern.metric.tree._nodes import NeighbourVote, Node, inner_nodes
from taxokern.selection._internal import (
    Performance,
    Summary,
    encode_targets,
    group_codes,
    make_folds,
    positive_class,
)
from taxokern.taxonomy import Taxonomy

_DIAGONAL_SPARSITY = 0.1


@dataclass(eq=False, repr=False, kw_only=True)
class TreeOfMetrics(BaseTree):
    """A nearest-neighbour classifier with one learned metric at each inner node of a taxonomy.

    Each metric tells its node's children apart. Penalties make it use few features, and different
    ones from its ancestors (Hwang, Grauman and Sha, 2011). X is a table or `Views`. Wide views are
    first reduced one by one, unless the metric is diagonal. A label may be an inner node.

    Parameters
    ----------
    taxonomy : Taxonomy or None
        None puts all classes directly under the root.
    sparsity : float, dict or None
        The weight of the penalty ``trace(M)``, for all nodes or per node. None is 0.1 for
        diagonal metrics and 0 for full ones.
    disjoint : float or dict, default=0.1
        The weight of the penalty ``|diag(M) + diag(M of an ancestor)|^2``, for all nodes, per
        node, or per ``(node, ancestor)`` pair. Keys that a dict lacks get 0.
    metric : {"full", "diagonal", "euclidean"}, default="full"
        Only diagonal metrics drop features exactly. "euclidean" is an unlearned baseline.
    rank : int or None
        The maximum rank of full metrics. None is unlimited up to 128 columns, and 32 for more.
    rule : {"soft", "paper"}, default="soft"
        "soft" multiplies the vote fractions along each path. "paper" follows the majority.
    n_neighbors : int or None
        None is about the square root of the rows below a node for "soft", and
        ``2^(level - 1) + 1`` for "paper".
    optimization : {"sequential", "joint"}, default="sequential"
        "sequential" goes from the root down. "joint" also lets descendants affect a node.
    n_triplets : int, default=3000
        The number of (row, target, impostor) triplets to sample per child. A target lies under
        the same child as the row, and an impostor under another.
    n_candidates : int or None
        Draw targets and impostors each from this many nearest rows, which suits classes that
        form several clusters. None draws from all rows.
    pull : float, default=0.02
        The weight of the distance to targets, relative to the hinge loss.
    ridge : float or None
        Shrinks a metric toward a multiple of the identity. None is 1 for full metrics and 0 for
        diagonal ones; the paper has 0.
    missing : {"error", "impute"}, default="error"
    tol : float, default=1e-3
        Stop when the objective falls by less than this fraction in five iterations.
    max_iter : int, default=1000
    max_memory : str, int or None
        A fit that would need more, as bytes or "4GB", is refused before it starts.
    random_state : int, RandomState or None, default=0
        The seed for sampling triplets.
    n_jobs : int, default=-1
        The number of threads. -1 uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The leaves that have training rows.
    taxonomy_ : Taxonomy
        The taxonomy cut down to those leaves, as by `Taxonomy.compact`.
    metrics_ : mapping of node to ndarray of shape (d, d)
    feature_names_ : list of str, of length d
    y_ : ndarray of shape (n,)
        The training labels, which the indices from `kneighbors` refer to.
    n_iter_ : ndarray of shape (n_inner_nodes,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> taxonomy = Taxonomy.from_edges([("iris", 0), ("iris", "big"), ("big", 1), ("big", 2)])
    >>> tree = TreeOfMetrics(taxonomy, metric="diagonal").fit(X, y)
    >>> tree.selected_features("iris").index.tolist()
    ['petal length (cm)']
    """

    sparsity: Any = None
    disjoint: Any = 0.1

    def fit(self, X: Any, y: Any) -> Self:
        """Learn a metric at every inner node, from one label per row."""
        with memory_budget(self.max_memory):
            seed = self._prepare(X, y)
        return self._fit_metrics(self._penalties(), seed)

    def _penalties(self) -> dict[int, NodePenalty]:
        sparsity = self.sparsity
        if sparsity is None:
            sparsity = _DIAGONAL_SPARSITY * (self.metric == "diagonal")
        sparsity = self._by_node_numbers("sparsity", sparsity, pairs=False)
        disjoint = self._by_node_numbers("disjoint", self.disjoint, pairs=True)
        penalties = {}
        for node in self._nodes():
            t = node.number
            against = {a: _look_up(disjoint, (t, a), (t,), ()) for a in node.ancestors}
            penalties[t] = NodePenalty(_look_up(sparsity, (t,), ()), against)
        return penalties

    def _by_node_numbers(self, name: str, setting: Any, *, pairs: bool) -> dict[tuple, float]:
        """Check a penalty's weights, and key them by tuples of node numbers; () means all nodes."""
        if not isinstance(setting, Mapping):
            check_number(setting, name, Real, min_val=0)
            return {(): setting}
        given = self.taxonomy or self.taxonomy_  # a fold may lack some of the given nodes
        fitted = {self.taxonomy_.path(node) for node in self.taxonomy_.internal_nodes}
        exact: dict[tuple, float] = {}
        inherited: dict[tuple, float] = {}
        for key, value in setting.items():
            tree = given if _nodes_of_key(given, key, pairs) else self.taxonomy_
            if not (nodes := _nodes_of_key(tree, key, pairs)):
                wanted = "an inner node" + " or a (node, ancestor) pair" * pairs
                raise InputError(f"{name} names {key!r}, which is not {wanted}.", option=name)
            numbers = tuple(self._node_number(node) for node in nodes)
            # A node with one child passes its weight to that child, unless the child has its own.
            weights = exact if fitted.issuperset(map(tree.path, nodes)) else inherited
            check_number(value, name, Real, min_val=0)
            weights[numbers] = value
        return inherited | exact


def _nodes_of_key(tree: Taxonomy, key: Any, pairs: bool) -> list[Hashable]:
    """Return the inner node that `key` names, or the node and its ancestor, or else nothing."""
    inner = tree.internal_nodes
    # A tuple that is not a node is read as a pair, so that a reversed pair is not taken for a path.
    is_pair = pairs and isinstance(key, tuple) and len(key) == 2 and key not in inner
    try:
        nodes = [tree.find(part) for part in (key if is_pair else [key])]
    except InputError:
        return []
    valid = nodes[0] in inner and set(nodes[1:]) <= set(tree.ancestors(nodes[0]))
    return nodes if valid else []


def _look_up(weights: dict[tuple, float], *keys: tuple) -> float:
    return float(next((weights[key] for key in keys if key in weights), 0))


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
missing, tol, max_iter, max_memory, random_state, n_jobs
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
        with memory_budget(self.max_memory):
            seed = self._prepare(X, y, self._count_validation_rows(y, y_val))
        train, queries, truth, group_of = self._split(groups, X_val, y_val)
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
        of_leaf = np.flatnonzero(np.isin(truth, self.class_nodes_))
        metrics = [trial.metrics[0] for trial in chosen]
        probabilities = vote.descend(learner.nodes, metrics, queries[of_leaf], self.n_jobs)
        code_of = np.zeros(len(self.taxonomy_.nodes), int)
        code_of[self.class_nodes_] = range(len(self.classes_))
        self._performance = Performance.of_multiclass(
            of_leaf,
            group_of[of_leaf],
            code_of[truth[of_leaf]],
            probabilities[:, self.class_nodes_],
            positive=positive_class(self.classes_),
        )
        if self.rule == "soft":
            novelty = vote.novelty_scores(queries[of_leaf], self.n_jobs)
            self.decider_.learn(probabilities[:, self.class_nodes_], novelty, truth[of_leaf])
        by_name = dict(zip(self.taxonomy_.internal_nodes, chosen, strict=True))
        self.sparsity_ = {name: trial.pair[0] for name, trial in by_name.items()}
        self.disjoint_ = {name: trial.pair[1] for name, trial in by_name.items()}
        self.validation_accuracy_ = {name: trial.accuracy for name, trial in by_name.items()}
        pairs = zip(learner.nodes, chosen, strict=True)
        return self._fit_metrics({n.number: _penalty(n, *trial.pair) for n, trial in pairs}, seed)

    def _summarize(self) -> Summary:
        return replace(super()._summarize(), performance=self._performance)

    def _count_validation_rows(self, y: Any, y_val: Any) -> int:
        """Return a guess, from before the rows are split."""
        if y_val is not None:
            return np.asarray(y_val).size
        return np.asarray(y).size // max(self.cv if isinstance(self.cv, int) else 2, 2)

    def _split(self, groups: Any, X_val: Any, y_val: Any) -> tuple[np.ndarray, ...]:
        """Return the training rows' indices, and the validation rows with nodes and groups."""
        everything = np.arange(len(self.X_))
        if X_val is not None:
            queries = self._rescale(self._as_table(X_val, reset=False))
            return (
                everything,
                queries,
                self._nodes_of_labels(queries, y_val),
                np.arange(len(queries)),
            )
        folds = make_folds(self.cv, encode_targets(self.y_), groups, self.random_state)
        train, test = folds[0] if folds else (everything, everything[:0])
        return (
            train,
            self.X_[test],
            self.row_nodes_[test],
            group_codes(groups, len(everything))[test],
        )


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
