"""The full tree behind a taxonomy, built from paths or edges. Nodes are addressed by position."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern.exceptions import InputError
from taxokern.taxonomy._names import (
    STEP,
    Node,
    last_step,
    name_key,
    new_root,
    node_text,
    parse_node,
    plain,
)

MAX_NODES = 5_000_000
MAX_DEPTH = 5_000
_MIN_NESTED = 0.8  # Homonyms put a few names under two parents. Unrelated columns put many.
Graph: TypeAlias = dict[Node, list[Node]]  # Each node's parents.
Synonyms: TypeAlias = Sequence[tuple[str, Node]]  # Pairs of a name and the node that it means.


@dataclass(frozen=True)
class Tree:
    """Names, parents and ranks in depth-first order. The root's parent is -1."""

    names: list[Any]
    parents: list[int]
    ranks: list[str | None]

    @classmethod
    def from_parents(
        cls, names: Sequence[Any], parents: Sequence[int], ranks: Sequence[str | None] | None = None
    ) -> "Tree":
        """Build from nodes in any order. If there are several roots, one is added above them."""
        if not names:
            raise InputError("The taxonomy is empty. Give at least one class.")
        check_size(len(names))
        children = children_of(parents)
        roots = [i for i, parent in enumerate(parents) if parent < 0]
        tree = cls([new_root(names)], [-1], [None]) if len(roots) > 1 else cls([], [], [])
        pending = [(root, len(tree.names) - 1, len(tree.names)) for root in reversed(roots)]
        while pending:
            node, parent, depth = pending.pop()
            check_depth(depth)
            pending += [(child, len(tree.names), depth + 1) for child in reversed(children[node])]
            tree.names.append(names[node])
            tree.parents.append(parent)
            tree.ranks.append(ranks[node] if ranks else None)
        return tree

    @classmethod
    def from_paths(
        cls, paths: Iterable[Iterable[Any]], ranks: Sequence[str] | None = None
    ) -> "Tree":
        """Merge paths that run from the top down. `ranks` names their steps. Gaps are skipped."""
        position: dict[tuple[int, Any], int] = {}
        node_ranks = []
        for path in paths:
            steps = parse_node(path) if isinstance(path, str) else path
            at = -1
            for level, name in enumerate([steps] if isinstance(steps, str) else steps):
                if is_blank(name):
                    continue
                step = (at, plain(name))
                if step not in position:
                    position[step] = len(position)
                    node_ranks.append(ranks[level] if ranks else None)
                at = position[step]
            check_size(len(position))
        return cls.from_parents([n for _, n in position], [p for p, _ in position], node_ranks)

    def path(self, node: int) -> tuple[Any, ...]:
        """Return the names from the top down to `node`, without a root that was added."""
        names = [self.names[node]]
        root_was_added = str(self.names[0]).strip("()") == "root"  # As `new_root` names it.
        while (node := self.parents[node]) >= 0:
            if node > 0 or not root_was_added:
                names.append(self.names[node])
        return tuple(reversed(names))

    def unique_names(self, kept: Sequence[int], parents: np.ndarray) -> list[Node]:
        """Return the name of each `kept` node, or its path if the name alone is ambiguous."""
        names = [self.names[i] for i in kept]
        inner = set(parents.tolist())
        uses = Counter(names)
        leaf_uses = Counter(name for i, name in enumerate(names) if i not in inner)
        return [
            name
            if uses[name] == 1 or (i not in inner and leaf_uses[name] == 1)
            else self.path(kept[i])
            for i, name in enumerate(names)
        ]

    def subtree(self, nodes: Iterable[int]) -> tuple["Tree", dict[int, int]]:
        """Return the tree of `nodes` and their ancestors, and a map from old to new positions."""
        wanted = {-1}
        for node in nodes:
            while node not in wanted:
                wanted.add(node)
                node = self.parents[node]
        moved = {old: new for new, old in enumerate(sorted(wanted), start=-1)}
        order = list(moved)[1:]
        names, ranks = [self.names[i] for i in order], [self.ranks[i] for i in order]
        return Tree(names, [moved[self.parents[i]] for i in order], ranks), moved

    def compact(self, keep: Collection[int] = ()) -> tuple[list[int], np.ndarray]:
        """Return the nodes that have no child or several, or are in `keep`, and their parents."""
        n_children = Counter(self.parents)
        kept: list[int] = []
        parents = []
        nearest = {-1: -1}
        for node, parent in enumerate(self.parents):
            if n_children[node] == 1 and node not in keep:
                nearest[node] = nearest[parent]
            else:
                nearest[node] = len(kept)
                kept.append(node)
                parents.append(nearest[parent])
        return kept, np.array(parents, dtype=np.intp)


class Source(NamedTuple):
    """What a taxonomy file holds. `ranks` goes with a graph, as a tree has its own."""

    shape: Tree | Graph
    ranks: Mapping[Node, str] | None = None
    synonyms: Synonyms = ()


def mostly_nested(edges: Collection[tuple[Node, Node]]) -> bool:
    """Return whether most children in the distinct (parent, child) `edges` have one parent."""
    homonyms = len(edges) - len({child for _, child in edges})
    return len(edges) > 0 and homonyms <= max(1, (1 - _MIN_NESTED) * len(edges))


def check_size(n_nodes: int) -> None:
    if n_nodes > MAX_NODES:
        raise InputError(
            f"The taxonomy has more than {MAX_NODES:,} nodes. Keep the part that has your classes."
        )


def check_depth(steps: int) -> None:
    if steps > MAX_DEPTH:
        raise InputError(
            f"The taxonomy is more than {MAX_DEPTH:,} steps deep. Merge some of its levels."
        )


def children_of(parents: Sequence[int]) -> list[list[int]]:
    """Return the positions of each node's children."""
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    return children


def is_blank(name: object) -> bool:
    """Return whether `name` is an empty cell."""
    return not name.strip() if isinstance(name, str) else pd.isna(name) is True


def graph_from_edges(edges: Iterable[Iterable[Node]]) -> Graph:
    """Return each node's parents, in the order given. A blank parent marks a root."""
    graph: Graph = {}
    for edge in edges:
        pair = [] if isinstance(edge, str) else [plain(node) for node in edge]
        if len(pair) != 2:
            raise InputError(
                f"{edge!r} is not a (parent, child) pair. For whole paths, use from_paths."
            )
        ends = [node for node in pair if not is_blank(node)]
        for node in ends:
            graph.setdefault(node, [])
        if len(ends) == 2:
            graph[ends[1]].append(ends[0])
        check_size(len(graph))
    for node, parents in graph.items():
        parents[:] = dict.fromkeys(parents)
        if parents == [node]:  # As NCBI and many databases mark the root.
            parents.clear()
    return graph


def tree_from_graph(
    graph: Graph, labels: Iterable[Node] | None = None, ranks: Mapping[Node, str] | None = None
) -> Tree:
    """Give each node the parent whose path overlaps most with the other classes' paths.

    The classes are the nodes that `labels` name, or else the leaves.
    """
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"The taxonomy has a cycle: {STEP.join(map(node_text, error.args[1]))}. "
            "Remove one of these links."
        ) from None
    inner = {parent for parents in graph.values() for parent in parents}
    classes = leaves = [node for node in graph if node not in inner]
    if labels is not None:
        keys = {name_key(node_text(label).rpartition(STEP)[2]) for label in labels}
        classes = [node for node in graph if name_key(last_step(node)) in keys]
    chosen = _choose_parents(graph, order, classes)

    # A node that lost all its children to other parents is not a class, and is dropped.
    position = {node: i for i, node in enumerate(graph)}
    parents = [position[chosen[node]] if node in chosen else -1 for node in graph]
    full = Tree(list(graph), parents, [ranks.get(node) if ranks else None for node in graph])
    used, _ = full.subtree(position[node] for node in leaves + classes)
    return Tree.from_parents([last_step(node) for node in used.names], used.parents, used.ranks)


def _choose_parents(graph: Graph, order: list[Node], classes: list[Node]) -> dict[Node, Node]:
    if all(len(parents) < 2 for parents in graph.values()):
        return {node: parents[0] for node, parents in graph.items() if parents}
    depths: dict[Node, int] = {}  # Checked first, as counting below takes n_classes * depth steps.
    for node in order:
        depths[node] = max((depths[parent] + 1 for parent in graph[node]), default=0)
        check_depth(depths[node])
    below: Counter[Node] = Counter()  # The number of classes at or below each node.
    for node in classes:
        seen, pending = {node}, [node]
        while pending:
            new = set(graph[pending.pop()]) - seen
            seen |= new
            pending += new
        below.update(seen)

    chosen: dict[Node, Node] = {}
    length: dict[Node, int] = {}
    overlap: dict[Node, int] = {}  # The sum of `below` over the node's path.
    for node in order:
        length[node], overlap[node] = 1, below[node]
        if graph[node]:
            # The node's own classes lie below every candidate path, and so do not count.
            scores = [(overlap[p] - length[p] * below[node], length[p]) for p in graph[node]]
            parent = chosen[node] = graph[node][scores.index(max(scores))]
            length[node] += length[parent]
            overlap[node] += overlap[parent]
    return chosen


def lineage(parents: np.ndarray) -> sparse.csr_array:
    """Return an (n_nodes, n_nodes) matrix whose rows mark each node and its ancestors."""
    nodes = above = np.arange(len(parents))
    pairs = []
    while len(nodes):
        pairs.append(np.stack([nodes, above]))
        nodes, above = nodes[above > 0], parents[above[above > 0]]
    rows, columns = np.hstack(pairs)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(parents),) * 2)


def depths(parents: np.ndarray) -> np.ndarray:
    """Return each node's number of steps from the root."""
    steps = [0]
    for parent in parents[1:].tolist():
        steps.append(steps[parent] + 1)
    return np.array(steps)


def path_similarity(parents: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return how many nodes the paths to `a` and `b` share, over the longer path's length."""
    length = depths(parents) + 1
    longer = np.maximum(length[a], length[b])
    # Parents come before their children, so the later of two nodes is never the other's ancestor.
    while (differ := a != b).any():
        a, b = np.minimum(a, b), np.where(differ, parents[np.maximum(a, b)], b)
    return np.asarray(length[a] / longer)
