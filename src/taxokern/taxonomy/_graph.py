"""Build a tree from parent-child pairs, choosing one parent where a node has several."""

from collections import Counter
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from taxokern.exceptions import InputError
from taxokern.taxonomy._names import STEP, Node, name_key, node_text, plain
from taxokern.taxonomy._tree import Tree, check_depth, check_size, is_blank

Graph: TypeAlias = dict[Node, list[Node]]  # Each node's parents.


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
        classes = [node for node in graph if name_key(_name(node)) in keys]
    chosen = _choose_parents(graph, order, classes)

    # A node that lost all its children to other parents is not a class, and is dropped.
    position = {node: i for i, node in enumerate(graph)}
    parents = [position[chosen[node]] if node in chosen else -1 for node in graph]
    full = Tree(list(graph), parents, [ranks.get(node) if ranks else None for node in graph])
    used, _ = full.subtree(position[node] for node in leaves + classes)
    return Tree.from_parents([_name(node) for node in used.names], used.parents, used.ranks)


def _name(node: Node) -> Node:
    return node[-1] if isinstance(node, tuple) else node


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
