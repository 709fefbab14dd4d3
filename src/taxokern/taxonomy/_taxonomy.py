"""A tree of classes."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import expand_home, warn_of_twins
from taxokern.taxonomy._finder import NodeFinder
from taxokern.taxonomy._names import Node, last_step, name_key, node_text, plain
from taxokern.taxonomy._read import read_taxonomy
from taxokern.taxonomy._scientific import open_group
from taxokern.taxonomy._tree import (
    Graph,
    Synonyms,
    Tree,
    children_of,
    graph_from_edges,
    path_similarity,
    tree_from_graph,
)
from taxokern.taxonomy._write import draw_tree, write_tree


@dataclass(frozen=True, eq=False, repr=False)
class Taxonomy:
    """A tree of classes. Make one with `from_edges`, `from_paths`, `read` or `from_wordnet`.

    A node is identified by its name. Nodes that share a name are identified by their path, a
    tuple, except for a leaf whose name no other leaf has. Methods accept any spelling that `find`
    accepts. Two taxonomies are equal if they have the same edges, in any order.

    Attributes
    ----------
    nodes : list
        All nodes in depth-first order, starting with the root.
    parents : ndarray of int of shape (n_nodes,)
        The index of each node's parent, or -1 for the root.

    Examples
    --------
    >>> tax = Taxonomy.from_paths(["animal > cat", "animal > dog", "car"])
    >>> tax.leaves
    ['cat', 'dog', 'car']
    >>> tax.similarity(["cat", "cat"], ["cat", "dog"]).round(2).tolist()
    [1.0, 0.67]
    """

    nodes: list[Node]
    parents: np.ndarray
    _tree: Tree  # Also holds the single-child nodes that `compact` removed.
    _kept: list[int]  # The positions of `nodes` in `_tree`.
    _graph: Graph | None = None  # All parents, if some node has several.
    _groups: Sequence[int] = ()  # Single-child nodes of `_tree` that stay, as labels name them.
    _synonyms: Synonyms = ()

    @classmethod
    def from_edges(cls, edges: Iterable[Iterable[Node]] | pd.DataFrame) -> "Taxonomy":
        """Build from (parent, child) pairs.

        If there are several roots, one is added above them. A node with several parents keeps
        the one whose path overlaps most with the other classes' paths, with a warning.
        """
        if isinstance(edges, pd.DataFrame):
            named = {"parent", "child"} <= set(edges.columns)
            edges = (edges[["parent", "child"]] if named else edges).itertuples(False, None)
        return cls._from_graph(graph_from_edges(edges))

    @classmethod
    def from_paths(cls, paths: Iterable[Iterable[Node]] | pd.DataFrame) -> "Taxonomy":
        """Build from paths that run from the top down: sequences of names, or ``"a > b > c"``.

        The columns of a DataFrame are ranks, from the top down. Empty steps are skipped.
        """
        if isinstance(paths, str):
            raise TypeError(f"paths must be a list of paths, such as [{paths!r}].")
        if isinstance(paths, pd.DataFrame):
            ranks = list(map(str, paths))
            return cls._from_tree(Tree.from_paths(paths.itertuples(False, None), ranks))
        tree = Tree.from_paths(paths)
        tops = [name.partition("/")[0] for name in map(str, tree.names) if "/" in name]
        if max(tree.parents) == 0 and len(set(tops)) < len(tops):
            warn(
                "The taxonomy is flat, as '/' is part of a name. If it separates steps, "
                "write 'a > b', or give path.split('/')."
            )
        return cls._from_tree(tree)

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], *, ranks: Iterable[str] | None = None
    ) -> "Taxonomy":
        """Read a taxonomy file, in a format that is detected from its content.

        It can hold parent-child pairs, one row per node (as in Darwin Core), ``A > B > C`` lines,
        ``A;B;C`` lineages, an indented outline, a table of ranks, nested JSON or Newick.

        `ranks` names the columns of a table of ranks, from the top down. Without it, their
        order is inferred and reported in a warning.
        """
        path = expand_home(path)
        try:
            shape, known, synonyms = read_taxonomy(path, ranks)
            taxonomy = (
                cls._from_tree(shape) if isinstance(shape, Tree) else cls._from_graph(shape, known)
            )
        except InputError as error:
            if str(error).startswith(str(path)):
                raise
            raise InputError(f"{path}: {error}", option=error.option) from None
        warn_of_twins(path, map(str, taxonomy._tree.names), "nodes")
        return replace(taxonomy, _synonyms=synonyms)

    @classmethod
    def from_wordnet(
        cls,
        names: Iterable[str],
        *,
        senses: Mapping[str, str] | str | os.PathLike[str] | None = None,
        unmatched: Literal["error", "root"] = "error",
    ) -> "Taxonomy":
        """Build a compact tree by looking the class `names` up in WordNet.

        `senses` sets the synsets of some names, as ``{name: synset}`` or the path of such a table.
        A name that WordNet lacks is an error or, with ``unmatched="root"``, a child of the root.
        """
        from taxokern.taxonomy.wordnet._paths import wordnet_paths
        from taxokern.taxonomy.wordnet._senses import choose_senses, read_senses

        overrides = read_senses(senses) if isinstance(senses, str | os.PathLike) else senses
        chosen = choose_senses(names, overrides)
        tree = Tree.from_paths(wordnet_paths(chosen, unmatched))
        if doubtful := [f"{sense.name}: {sense.synset}" for sense in chosen if sense.doubtful]:
            warn(
                f"These senses are doubtful: {listed(doubtful, 20)}. "
                "Set others with senses= or --senses."
            )
        return cls._from_tree(tree, compact=True)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write pairs (``.csv``, ``.tsv``), paths (``.txt``), ``.json`` or Newick (``.nwk``)."""
        tree = self._tree
        # The nodes that `compact` removed are written only if some node needs its full path.
        if self.nodes == [tree.names[i] for i in self._kept]:
            tree = Tree(self.nodes, self.parents.tolist(), [tree.ranks[i] for i in self._kept])
        write_tree(tree, expand_home(path))

    @property
    def root(self) -> Node:
        """The node above all others."""
        return self.nodes[0]

    @property
    def leaves(self) -> list[Node]:
        """The nodes without children."""
        return [node for node, below in zip(self.nodes, self._children, strict=True) if not below]

    @property
    def internal_nodes(self) -> list[Node]:
        """The nodes with children, root first."""
        return [node for node, below in zip(self.nodes, self._children, strict=True) if below]

    def children(self, node: Node) -> list[Node]:
        """Return the nodes directly below `node`."""
        return [self.nodes[i] for i in self._children[self._index(node)]]

    def parent(self, node: Node) -> Node | None:
        """Return the node directly above `node`, or None for the root."""
        at = self._index(node)
        return self.nodes[self.parents[at]] if at else None

    def ancestors(self, node: Node) -> list[Node]:
        """Return the nodes above `node`, from the root down to its parent."""
        at, above = self._index(node), []
        while (at := self.parents[at]) >= 0:
            above.append(self.nodes[at])
        return above[::-1]

    def path(self, node: Node) -> tuple[Node, ...]:
        """Return the names down to `node`, with any that `compact` removed but no added root."""
        return self._tree.path(self._locate([node])[0])

    def rank(self, node: Node) -> str | None:
        """Return the rank of `node`, such as ``"genus"``, or None if the source gave none."""
        return self._tree.ranks[self._locate([node])[0]]

    def find(self, node: Node) -> Node:
        """Return the node with this name, or with a path such as ``"bird > crane"``.

        Case, the Unicode form and ``_`` or ``+`` for a space are ignored, unless two names differ
        only in those. A name that is not in the tree may be a synonym, differ by its author, or
        leave the species open, as ``"Lysandra sp."`` does. For a node that `compact` removed, the
        one that replaced it is returned.
        """
        return self.nodes[self._index(node)]

    def index(self, nodes: Iterable[Node]) -> np.ndarray:
        """Return the position of each of `nodes` in the attribute `nodes`, of shape (n,)."""
        # In depth-first order, the next node that was kept is the end of a removed chain.
        return np.searchsorted(self._kept, self._locate(nodes))

    def similarity(self, a: Any, b: Any) -> Any:
        """Return how many nodes the paths to `a` and `b` share, over the longer path's length.

        It is measured on the compact tree, so single-child nodes never count. Two nodes give a
        float. Lists or arrays of nodes are broadcast, and give an array.
        """
        tree = self.compact()
        first, second = tree._indices(a), tree._indices(b)
        values = path_similarity(tree.parents, *np.broadcast_arrays(first, second))
        return values if values.ndim else float(values)

    def compact(self, labels: Iterable[Node] | None = None) -> "Taxonomy":
        """Return the tree without single-child nodes. Each chain is replaced by its last node.

        With `labels`, only those nodes and their ancestors are kept, and leaves are spelled as the
        labels are. Nodes with several parents choose their parent again, for these classes.
        A label that names an inner node keeps that node, even if it is left with one child.
        """
        if labels is None:
            return self._compact or self
        labels = list(dict.fromkeys(map(plain, labels)))
        tree = self._restrict_to(labels)[0]
        tree._check_distinct(labels)
        return tree

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Taxonomy) and self._parent_of() == other._parent_of()

    def __hash__(self) -> int:
        return hash((self.root, len(self.nodes)))

    def __repr__(self) -> str:
        sizes = f"{len(self.leaves)} leaves, {len(self.internal_nodes)} internal nodes"
        return f"<Taxonomy of {node_text(self.root)!r}: {sizes}>"

    def __str__(self) -> str:
        return draw_tree(self.nodes, self.parents.tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # No caches.

    @classmethod
    def _from_tree(
        cls, tree: Tree, graph: Graph | None = None, compact: bool = False
    ) -> "Taxonomy":
        full = list(range(len(tree.names))), np.array(tree.parents, dtype=np.intp)
        kept, parents = tree.compact() if compact else full
        parents.flags.writeable = False
        return cls(tree.unique_names(kept, parents), parents, tree, kept, graph)

    @classmethod
    def _from_graph(cls, graph: Graph, ranks: Mapping[Node, str] | None = None) -> "Taxonomy":
        tree = tree_from_graph(graph, ranks=ranks)
        if several := [node_text(node) for node, parents in graph.items() if len(parents) > 1]:
            warn(
                f"Some nodes have several parents: {listed(several)}. Each keeps the parent "
                "whose path overlaps most with those of the other classes."
            )
        return cls._from_tree(tree, graph if several else None)

    def _restrict_to(self, labels: list[Node]) -> tuple["Taxonomy", np.ndarray]:
        """Return the compact tree of `labels`, and the index of each label's node."""
        if not labels:
            raise InputError("There are no labels. Give at least one class.")
        if self._graph is not None:
            return self._with_parents_for(labels)._restrict_to(labels)
        positions = self._locate(labels)
        tree, moved = self._tree.subtree(positions)
        inner = set(tree.parents)
        leaves: dict[int, Node] = {}
        placed = list(zip(labels, positions, strict=True))
        for label, at in sorted(placed, key=lambda pair: self._is_open(*pair)):
            if moved[at] not in inner:
                leaves.setdefault(moved[at], label)
        for at, label in leaves.items():
            if name_key(label) == name_key(tree.names[at]):  # False if the label is a path.
                tree.names[at] = label

        # A label stays apart from the one branch below it if it could mean another branch.
        forks, top = self._tree.compact(self._groups)[0], tree.compact()[0][0]
        n_children, groups = Counter(tree.parents), set()
        for label, at in placed:
            fork = forks[bisect_left(forks, at)]
            lost_branches = fork in moved and n_children[moved[fork]] == 1
            has_one_child = moved[at] > top and n_children[moved[at]] == 1
            if has_one_child and (lost_branches or self._is_open(label, at)):
                groups.add(moved[at])
        kept, parents = tree.compact(groups)
        parents.flags.writeable = False
        names = tree.unique_names(kept, parents)
        nodes = [leaves.get(at, name) for at, name in zip(kept, names, strict=True)]
        present = set(map(name_key, tree.names))
        synonyms = [pair for pair in self._synonyms if name_key(last_step(pair[1])) in present]
        compact = Taxonomy(nodes, parents, tree, kept, None, sorted(groups), synonyms)
        return compact, np.searchsorted(kept, [moved[at] for at in positions])

    def _check_distinct(self, labels: list[Node]) -> None:
        """Check that no two of `labels` name one node. Only open names may."""
        label_at: dict[int, Node] = {}
        for label, at in zip(labels, self._locate(labels), strict=True):
            if not self._is_open(label, at) and label_at.setdefault(at, label) is not label:
                raise InputError(
                    f"The labels {listed([label_at[at], label])} are one node of the taxonomy, "
                    f"'{node_text(self._tree.path(at))}'. Spell them alike, or give each a node."
                )

    def _with_parents_for(self, labels: list[Node]) -> "Taxonomy":
        """Return the tree in which nodes with several parents have chosen one for `labels`."""
        assert self._graph is not None
        ranks = dict(zip(self._tree.names, self._tree.ranks, strict=True))
        known = {name: rank for name, rank in ranks.items() if rank}
        found = {label: self._finder.find(label) for label in labels}
        names = [label if at is None else self._tree.names[at] for label, at in found.items()]
        tree = self._from_tree(tree_from_graph(self._graph, names, known))
        return replace(tree, _synonyms=self._synonyms)

    def _is_open(self, label: Node, at: int) -> bool:
        """Return whether a label, such as "Lysandra sp.", stands for some member of its node."""
        return open_group(label) is not None and open_group(self._tree.names[at]) is None

    def _locate(self, nodes: Iterable[Node]) -> list[int]:
        """Return the positions of `nodes` in the full tree."""
        nodes, exact = list(nodes), self._positions
        loose = {n: self._finder.find(plain(n)) for n in dict.fromkeys(nodes) if n not in exact}
        found = {node: at for node, at in loose.items() if at is not None}
        if len(found) < len(loose):
            raise self._finder.not_found([node for node in loose if node not in found])
        return [exact[node] if node in exact else found[node] for node in nodes]

    def _index(self, node: Node) -> int:
        return bisect_left(self._kept, self._locate([node])[0])

    def _indices(self, nodes: Any) -> np.ndarray:
        if isinstance(nodes, str | tuple) or not isinstance(nodes, Iterable):
            return np.array(self._index(nodes))
        if isinstance(nodes, np.ndarray):
            return self.index(nodes.flat).reshape(nodes.shape)
        return self.index(nodes)

    def _parent_of(self) -> dict[Node, Node]:
        parents = [None, *(self.nodes[i] for i in self.parents[1:])]
        return dict(zip(self.nodes, parents, strict=True))

    @cached_property
    def _positions(self) -> dict[Node, int]:
        return dict(zip(self.nodes, self._kept, strict=True))

    @cached_property
    def _children(self) -> list[list[int]]:
        return children_of(self.parents.tolist())

    @cached_property
    def _finder(self) -> NodeFinder:
        return NodeFinder(self._tree, self._synonyms)

    @cached_property
    def _compact(self) -> "Taxonomy | None":
        if sum(len(below) == 1 for below in self._children) == len(self._groups):
            return None
        compact = self._from_tree(self._tree, self._graph, compact=True)
        return replace(compact, _synonyms=self._synonyms)
