"""Find a node from a name or a path as a user spelled it."""

from collections import defaultdict
from collections.abc import Callable
from difflib import get_close_matches
from functools import cached_property

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.taxonomy._names import Node, name_key, node_text, parse_node
from taxokern.taxonomy._scientific import bare_key, is_epithet, lineage_steps, open_group
from taxokern.taxonomy._tree import Synonyms, Tree


class NodeFinder:
    """An index of a tree's names. `synonyms` pairs further names with the nodes that they mean."""

    def __init__(self, tree: Tree, synonyms: Synonyms = ()) -> None:
        self.tree, self.synonyms = tree, synonyms
        self.inner = set(tree.parents)
        self._synonyms_by: dict[Callable[[object], str], dict[str, list[Node]]] = {}
        self.positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(tree.names):
            self.positions[name_key(name)].append(position)

    def find(self, node: Node) -> int | None:
        """Return a node's position, or None. A name as the tree spells it goes before any guess."""
        found = self.spelled(node)
        if not found and isinstance(node, str):
            found = self._guessed(node)
        if len(found) > 1:
            paths = [node_text(self.tree.path(i)) for i in found]
            raise InputError(
                f"'{node_text(node)}' could be {listed(paths)} in the taxonomy. "
                "Write it with its path, as shown."
            )
        return found[0] if found else None

    def spelled(self, node: Node) -> list[int]:
        """Return the nodes with this name or path. A path may leave out any step but its last."""
        if isinstance(node, str) and name_key(node) not in self.positions:
            is_lineage = ";" in node and ">" not in node
            node = tuple(lineage_steps(node)) if is_lineage else parse_node(node)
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
        return found

    def _guessed(self, name: str) -> list[int]:
        """Return the nodes that `name` means as a synonym, without authors, or as an open name."""
        key, group = bare_key(name), open_group(name)
        return (
            self._accepted(name_key(name), name_key)
            or self._bare_positions.get(key)
            or self._accepted(key, bare_key)
            or (self.spelled(group) or self._guessed(group) if group else [])
        )

    def _accepted(self, key: str, key_of: Callable[[object], str]) -> list[int]:
        if key_of not in self._synonyms_by:
            self._synonyms_by[key_of] = index = defaultdict(list)
            for synonym, node in self.synonyms:
                index[key_of(synonym)].append(node)
        return sorted({i for node in self._synonyms_by[key_of][key] for i in self.spelled(node)})

    @cached_property
    def _bare_positions(self) -> dict[str, list[int]]:
        """Index the bare names. An epithet is also listed with its genus, as a binomial."""
        positions = defaultdict(list)
        names = self.tree.names
        keys = list(map(bare_key, names))
        for position, parent in enumerate(self.tree.parents):
            positions[keys[position]].append(position)
            # A table may spell the binomial out below its epithet. Both are then one species.
            if parent >= 0 and keys[parent] == keys[position] and is_epithet(names[parent]):
                positions[keys[parent]] = [i for i in positions[keys[parent]] if i != parent]
            if parent >= 0 and is_epithet(names[position]):
                if name_key(self.tree.ranks[parent]) == "subgenus":
                    parent = self.tree.parents[parent]
                keys[position] = f"{keys[parent]} {keys[position]}"
                positions[keys[position]].append(position)
        return positions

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
