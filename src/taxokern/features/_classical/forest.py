"""Visual words as leaves of an extremely randomised clustering forest (Moosmann et al. 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.tree import ExtraTreeClassifier

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled
from taxokern.exceptions import InputError

_TREES = 5
_SMALLEST_LEAF = 5


@dataclass
class ClusteringForest:
    """The nodes of all trees, end to end.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
    entries, thresholds : ndarray of shape (n_nodes,)
        A descriptor goes to the second child if that entry of it is above the threshold.
    children : ndarray of shape (n_nodes, 2)
    leaf_words : ndarray of shape (n_nodes,)
        The word of each leaf, and -1 for the other nodes.
    """

    roots: np.ndarray
    entries: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    leaf_words: np.ndarray

    @property
    def n_words(self) -> int:
        return int(self.leaf_words.max()) + 1

    def assign(self, channels: Sequence[np.ndarray]) -> np.ndarray:
        """Return (n_trees, n) words, given one (n, descriptor length) array per channel."""
        points = np.hstack(channels)
        leaves = _descend(points, self.roots, self.entries, self.thresholds, self.children)
        return self.leaf_words[leaves]


def fit_forest(
    channels: Sequence[np.ndarray], labels: np.ndarray, max_words: int, rng: np.random.Generator
) -> ClusteringForest:
    """Grow trees with `max_words` leaves in all, on descriptors labelled like their images."""
    points = np.hstack(channels)
    n_trees = min(_TREES, max_words // 2)
    trees = []
    for index in range(n_trees):
        stop_if_cancelled()
        grower = ExtraTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=(max_words + index) // n_trees,
            min_samples_leaf=_SMALLEST_LEAF,
            random_state=rng.integers(2**31),
        )
        trees.append(grower.fit(points, labels).tree_)
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    is_leaf = children[:, 0] < 0
    children[~is_leaf] += np.repeat(roots, [tree.node_count for tree in trees])[~is_leaf, None]
    return ClusteringForest(
        roots,
        np.concatenate([tree.feature for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        children,
        np.where(is_leaf, is_leaf.cumsum() - 1, -1).astype(np.int32),
    )


def draw_labels(y: Any, n_images: int, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a label code for each of `rows`: one of the image's labels, or -1 if it has none."""
    if y is None:
        raise InputError("A forest codebook needs labels. Pass y, or use codebook='kmeans'.")
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != n_images:
        raise InputError(
            f"y must have a label, or a row of 0 and 1, for each of the {n_images} images; "
            f"got shape {y.shape}."
        )
    if y.size == n_images:
        labels = pd.factorize(y.ravel()[rows])[0]
    else:
        positive = pd.DataFrame(y[rows]).eq(1).to_numpy()
        drawn = np.where(positive, rng.random(positive.shape), -1).argmax(axis=1)
        labels = np.where(positive.any(axis=1), drawn, -1)
    if len(np.unique(labels)) < 2:
        raise InputError(
            "A forest codebook needs images of two or more classes, but those sampled have one. "
            "Add another class, or use codebook='kmeans'."
        )
    return labels


@compiled()
def _descend(
    points: np.ndarray,
    roots: np.ndarray,
    entries: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    leaves = np.empty((len(roots), len(points)), np.int32)
    for i in range(len(points)):
        for tree in range(len(roots)):
            node = roots[tree]
            while children[node, 0] >= 0:
                node = children[node, int(points[i, entries[node]] > thresholds[node])]
            leaves[tree, i] = node
    return leaves
