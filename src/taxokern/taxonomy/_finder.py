"""Find a node from a name or a path as a user spelled it."""

from collections import defaultdict
from difflib import get_close_matches

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.taxonomy._names import Node, name_key, node_text, parse_node
from taxokern.taxonomy._tree import Tree


class NodeFinder:
    """An index of a tree's names."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.inner = set(tree.parents)
        self.positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(tree.names):
            self.positions[name_key(name)].append(position)

    def find(self, node: Node) -> int | None:
        """Return a node's position, or None. A path may leave out any step except its last."""
        if isinstance(node, str) and name_key(node) not in self.positions:
            node = parse_node(node)
        is_path = isinstance(node, tuple)
        steps = node if is_path else (node,)
        keys = [name_key(step) for step in steps]
        found = self.positions.get(keys[-1], []) if keys else []
        if is_path:
            found = [i for i in found if self._passes_through(i, keys[:-1])]
        if len(found) > 1:
            found = [i for i in found if self.tree.names[i] == steps[-1]] or found
            if not is_path:
                found = [i for i in found if i not in self.inner] or found
            found = [i for i in found if len(self.tree.path(i)) == len(steps)] or found
        if len(found) > 1:
            paths = [node_text(self.tree.path(i)) for i in found]
            raise InputError(
                f"'{node_text(node)}' could be {listed(paths)} in the taxonomy. "
                "Write it with its path, as shown."
            )
        return found[0] if found else None

    def not_found(self, nodes: list[Node]) -> InputError:
        """Return the error for `nodes` that are not in the tree, with the most similar names."""
        hints = []
        for node in nodes[:5]:
            last = node_text(node).rpartition(" > ")[2]
            keys = get_close_matches(name_key(last), self.positions, n=3, cutoff=0.5)
            nearest = [self.tree.names[self.positions[key][0]] for key in keys]
            hints.append(f"'{node_text(node)}'" + (f" (nearest: {listed(nearest)})" * bool(keys)))
        more = f" and {len(nodes) - 5} more" if len(nodes) > 5 else ""
        leaves = [name for i, name in enumerate(self.tree.names) if i not in self.inner]
        return InputError(
            f"Not in the taxonomy: {', '.join(hints)}{more}. Correct the spelling, or extend "
            f"the taxonomy, whose leaves are {listed(leaves, 5)}."
        )

    def _passes_through(self, node: int, keys: list[str]) -> bool:
        pending = list(keys)
        while pending and (node := self.tree.parents[node]) >= 0:
            if name_key(self.tree.names[node]) == pending[-1]:
                pending.pop()
        return not pending
