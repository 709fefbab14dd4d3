"""The full tree behind a taxonomy. Its nodes are addressed by position."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.taxonomy._names import Node, is_added_root, new_root, parse_node, plain

MAX_NODES = 5_000_000
MAX_DEPTH = 5_000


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
        while (node := self.parents[node]) >= 0:
            if node > 0 or not is_added_root(self.names[0]):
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

    def compact(self) -> tuple[list[int], np.ndarray]:
        """Return the nodes that have no child or several, and their parents among those nodes."""
        n_children = Counter(self.parents)
        kept: list[int] = []
        parents = []
        nearest = {-1: -1}
        for node, parent in enumerate(self.parents):
            if n_children[node] == 1:
                nearest[node] = nearest[parent]
            else:
                nearest[node] = len(kept)
                kept.append(node)
                parents.append(nearest[parent])
        return kept, np.array(parents, dtype=np.intp)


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
