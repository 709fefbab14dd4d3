"""The tree that a learner works on."""

from collections.abc import Iterable

import numpy as np

from taxokern.taxonomy._names import Node, new_root, plain
from taxokern.taxonomy._taxonomy import Taxonomy
from taxokern.taxonomy._tree import Tree


def fit_labels(taxonomy: Taxonomy | None, classes: Iterable[Node]) -> tuple[Taxonomy, np.ndarray]:
    """The compact tree on the unique labels `classes`, and each label's index in its nodes.

    Leaves are the labels themselves. A label with other labels below it maps to the node that
    stands for it, which is a leaf if only one class lies below. No taxonomy gives a flat tree.
    """
    labels = [plain(label) for label in classes]
    if taxonomy is None:
        n = len(labels)
        flat = Tree([new_root(labels), *labels], [-1] + [0] * n, [None] * (n + 1))
        tree = Taxonomy._of(flat, compact=True)
        return tree, tree.index(labels)
    if not isinstance(taxonomy, Taxonomy):
        raise TypeError(
            f"taxonomy must be a Taxonomy or None, not {type(taxonomy).__name__}. "
            "Make one with Taxonomy.read, from_edges, from_paths or from_wordnet."
        )
    return taxonomy._on_labels(labels)
