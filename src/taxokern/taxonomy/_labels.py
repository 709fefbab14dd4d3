"""Place a data set's labels in a taxonomy, and say where that took a guess."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from taxokern._messages import listed, warn
from taxokern.taxonomy._names import Node, new_root, node_text, plain
from taxokern.taxonomy._taxonomy import Taxonomy
from taxokern.taxonomy._tree import Tree

_MAX_SHOWN = 8


def fit_labels(
    taxonomy: Taxonomy | None, classes: Iterable[Node], others: Iterable[Node] = ()
) -> tuple[Taxonomy, np.ndarray]:
    """Return the compact tree that a learner uses for `classes`, and each one's index in its nodes.

    The leaves are the labels themselves. A label with other labels below it maps to an inner
    node, or to a leaf if the taxonomy has no other leaf below it. Without a taxonomy, the tree is
    flat. `others` are placed after the classes, and may be other spellings of them.
    """
    labels = [plain(label) for label in classes]
    if taxonomy is None:
        n = len(labels)
        flat = Tree([new_root(labels), *labels], [-1] + [0] * n, [None] * (n + 1))
        tree = Taxonomy._from_tree(flat, compact=True)
        return tree, tree.index(labels)
    if not isinstance(taxonomy, Taxonomy):
        raise TypeError(
            f"taxonomy must be a Taxonomy or None, not {type(taxonomy).__name__}. "
            "Make one with Taxonomy.read, from_edges, from_paths or from_wordnet."
        )
    tree, nodes = taxonomy._restrict_to([*labels, *map(plain, others)])
    tree._check_distinct(labels)
    return tree, nodes


def warn_of_matches(taxonomy: Taxonomy | None, labels: Iterable[Node]) -> None:
    """Warn of the labels that match a node only as synonyms, bare names or open names."""
    if taxonomy is None:
        return
    groups, respelled = list[str](), list[str]()
    for label in map(plain, labels):
        if label in taxonomy._positions or taxonomy._finder.spelled(label):
            continue
        if (at := taxonomy._finder.find(label)) is not None:
            pair = f"'{label}' as '{taxonomy._tree.names[at]}'"
            (groups if taxonomy._is_open(label, at) else respelled).append(pair)
    for pairs, kind in (groups, "that leave the species open"), (respelled, "by another name"):
        if pairs:
            more = f" and {len(pairs) - _MAX_SHOWN} more" if len(pairs) > _MAX_SHOWN else ""
            warn(
                f"Found labels {kind} in the taxonomy: {', '.join(pairs[:_MAX_SHOWN])}{more}. "
                "To place a label elsewhere, add it to the taxonomy as it is spelled."
            )


def warn_of_merges(tree: Taxonomy, labels: Iterable[Node], nodes: np.ndarray) -> None:
    """Warn of the labels that `fit_labels` gave one class, where a row has only one label."""
    labels_at, leaves = defaultdict(list), set(tree.leaves)
    for label, at in zip(labels, nodes.tolist(), strict=True):
        labels_at[tree.nodes[at]].append(plain(label))
    for leaf, same in labels_at.items():
        if leaf in leaves and len(same) > 1:
            warn(
                f"The labels {listed(same)} are one class, '{node_text(leaf)}', as the taxonomy "
                "does not tell them apart. To keep them apart, add the missing leaves to it."
            )
