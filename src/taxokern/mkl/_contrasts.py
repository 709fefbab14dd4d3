"""What the importances of features are about: some classes, set against their rivals."""

from typing import Any, NamedTuple

import numpy as np

from taxokern.selection import _internal as selection
from taxokern.taxonomy._internal import lineage


class Contrast(NamedTuple):
    """The log-odds of some classes against others, listed under `node`."""

    node: int
    child: int
    ours: np.ndarray
    rivals: np.ndarray  # none for multi-label data

    def sides(self, problems: selection.Problems, rows: np.ndarray) -> np.ndarray:
        """Return whether each of `rows` is of the own classes, and whether of a rival, (2, n)."""
        if len(self.rivals):
            codes = problems.class_codes()[rows]
            return np.array([np.isin(codes, self.ours), np.isin(codes, self.rivals)])
        labels = problems.matrix[rows, self.ours[0]]
        return np.array([labels > 0.5, labels <= 0.5])


def contrasts_of(problems: selection.Problems) -> tuple[list[Any], list[Contrast]]:
    """Return each class against all others, and then each node's children against each other."""
    if problems.codes is None:
        own = np.arange(len(problems.names))
        return list(problems.names), [Contrast(k, -1, own[[k]], own[:0]) for k in range(len(own))]
    tree, classes = problems.tree, np.arange(len(problems.classes))
    contrasts = [
        Contrast(node, -1, classes[[code]], np.delete(classes, code))
        for code, node in enumerate(problems.class_nodes.tolist())
    ]
    if len(tree.nodes) > len(classes) + 1:
        below = lineage(tree.parents)[problems.class_nodes].T.toarray() > 0
        for child in np.argsort(tree.parents, kind="stable")[1:].tolist():
            node = int(tree.parents[child])
            rivals = below[node] & ~below[child]
            if rivals.any():
                contrasts.append(Contrast(node, child, classes[below[child]], classes[rivals]))
    return list(tree.nodes), contrasts
