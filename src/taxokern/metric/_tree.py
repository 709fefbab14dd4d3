"""The tree of metrics at given weights."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, Self

from sklearn.utils import check_scalar

from taxokern.exceptions import InputError
from taxokern.metric._tree_explained import ExplainedTree
from taxokern.metric._tree_learner import Weights
from taxokern.taxonomy import Taxonomy

_DIAGONAL_SPARSITY = 0.1


class TreeOfMetrics(ExplainedTree):
    """A nearest-neighbour classifier with one learned metric at each inner node of a taxonomy.

    Each metric tells that node's children apart, and can be made to use few features, and others
    than its ancestors' (Hwang, Grauman and Sha, 2011). X is a table or `Views`; wide views are
    first reduced, each on its own. A label may be an inner node.

    Parameters
    ----------
    taxonomy : Taxonomy or None
        None is a flat one.
    sparsity : float, dict or None
        The weight of ``trace(M)``, for all nodes or by node. None is 0.1 for diagonal metrics
        and 0 for full ones.
    disjoint : float or dict, default=0.1
        The weight of ``|diag(M) + diag(M of an ancestor)|^2``: for all, by node, or by
        ``(node, ancestor)``. What a dict leaves out is 0.
    metric : {"full", "diagonal", "euclidean"}, default="full"
        Only diagonal metrics drop features exactly. "euclidean" learns nothing: a baseline.
    rank : int or None
        Bounds the rank of full metrics. None is no bound up to 128 columns, and 32 beyond.
    rule : {"soft", "paper"}, default="soft"
        "soft" multiplies vote shares along each path. "paper" descends by majority.
    n_neighbors : int or None
        None is about the square root of the rows below a node for "soft", and
        ``2^(level - 1) + 1`` for "paper".
    optimization : {"sequential", "joint"}, default="sequential"
        "sequential" goes from the root down. "joint" also lets nodes give way to descendants.
    n_triplets : int, default=3000
        Triplets sampled for each child.
    n_candidates : int or None
        Draw targets and impostors from this many nearest rows of each kind, which suits classes
        that lie in several clusters. None draws from all rows.
    pull : float, default=0.02
        The weight of the distance to targets, where the hinge has 1.
    ridge : float or None
        Shrinks a metric toward a multiple of the identity. None is 1 for full metrics and 0 for
        diagonal ones; the paper has 0.
    missing : {"error", "impute"}, default="error"
    tol : float, default=1e-3
        The relative fall in the objective, over five iterations, at which to stop.
    max_iter : int, default=1000
    random_state : int, RandomState or None, default=0
        Seeds the triplets.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The leaves that have rows.
    taxonomy_ : Taxonomy
        The compact form on those leaves.
    metrics_ : mapping of node to ndarray of shape (d, d)
    feature_names_ : list of str, of length d
    y_ : ndarray of shape (n,)
        The training labels, which `kneighbors` numbers.
    n_iter_ : ndarray with one count an inner node

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> taxonomy = Taxonomy.from_edges([("iris", 0), ("iris", "big"), ("big", 1), ("big", 2)])
    >>> tree = TreeOfMetrics(taxonomy, metric="diagonal").fit(X, y)
    >>> tree.selected_features("iris").index.tolist()
    ['petal length (cm)']
    """

    def __init__(
        self,
        taxonomy: Taxonomy | None = None,
        *,
        sparsity: Any = None,
        disjoint: Any = 0.1,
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
        self.sparsity = sparsity
        self.disjoint = disjoint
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

    def fit(self, X: Any, y: Any) -> Self:
        """Learn a metric at every inner node, from one label a row."""
        seed = self._begin(X, y)
        self._finish(self._weights(), seed)
        return self

    def _weights(self) -> dict[int, Weights]:
        sparsity = self.sparsity
        if sparsity is None:
            sparsity = _DIAGONAL_SPARSITY * (self.metric == "diagonal")
        sparsity = self._by_number("sparsity", sparsity, pairs=False)
        disjoint = self._by_number("disjoint", self.disjoint, pairs=True)
        weights = {}
        for node in self._nodes():
            t = node.number
            against = {a: _look_up(disjoint, (t, a), (t,)) for a in node.ancestors}
            weights[t] = Weights(_look_up(sparsity, (t,)), against)
        return weights

    def _by_number(self, name: str, setting: Any, *, pairs: bool) -> Any:
        """A checked setting. The keys of a dict become tuples of the fitted nodes' numbers."""
        if not isinstance(setting, Mapping):
            return check_scalar(setting, name, Real, min_val=0)
        given = self.taxonomy or self.taxonomy_  # One fold may lack some of its nodes.
        fitted = {self.taxonomy_.path(node) for node in self.taxonomy_.internal_nodes}
        exact: dict[Hashable, float] = {}
        inherited: dict[Hashable, float] = {}
        for key, value in setting.items():
            tree = given if _inner_nodes(given, key, pairs) else self.taxonomy_
            if not (nodes := _inner_nodes(tree, key, pairs)):
                also = " or a (node, ancestor) pair" * pairs
                raise InputError(f"{name} names {key!r}, which is not an inner node{also}.")
            numbers = tuple(self._number(node) for node in nodes)
            # A node with one child hands its weight down, unless the child has one of its own.
            weights = exact if fitted.issuperset(map(tree.path, nodes)) else inherited
            weights[numbers] = check_scalar(value, name, Real, min_val=0)
        return inherited | exact


def _inner_nodes(tree: Taxonomy, key: Any, pairs: bool) -> list[Hashable]:
    """The inner node that `key` means, or the node and its ancestor. Empty if it is neither."""
    inner = tree.internal_nodes
    # A tuple that is no node is read as a pair, so that a reversed one does not pass for a path.
    is_pair = pairs and isinstance(key, tuple) and len(key) == 2 and key not in inner
    try:
        nodes = [tree.find(part) for part in (key if is_pair else [key])]
    except ValueError:
        return []
    valid = nodes[0] in inner and set(nodes[1:]) <= set(tree.ancestors(nodes[0]))
    return nodes if valid else []


def _look_up(setting: Any, *keys: Hashable) -> float:
    if not isinstance(setting, Mapping):
        return float(setting)
    return float(next((setting[key] for key in keys if key in setting), 0))
