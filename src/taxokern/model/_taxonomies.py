"""A model's `taxonomy` parameter: a tree, a list of trees, or "learn" to cluster the classes."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from taxokern.exceptions import InputError
from taxokern.features._internal import ViewReducer
from taxokern.selection._internal import encode_targets
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import (
    Tree,
    fit_labels,
    name_key,
    new_root,
    parse_node,
    warn_of_matches,
)
from taxokern.views import Views
from taxokern.views._internal import split_columns

LEARN = "learn"
# A cluster becomes a node only if it merged below this fraction of its parent's height.
_DISTINCT = 2 / 3
_MAX_DEPTH = 6


def as_list(taxonomy: Any) -> list[Any]:
    """Return None, one taxonomy or several, as a list."""
    if taxonomy is None:
        return []
    return list(taxonomy) if isinstance(taxonomy, list | tuple) else [taxonomy]


def check_holds_labels(taxonomy: Any, y: Any, background: list[Any]) -> None:
    """Check that the first tree holds all labels but the background, and the others its leaves."""
    if trees := [tree for tree in as_list(taxonomy) if tree != LEARN]:
        labels = [label for label in encode_targets(y).classes.tolist() if label not in background]
        for tree in trees:
            leaves = fit_labels(tree, labels)[0].leaves
            warn_of_matches(tree, labels)
            labels = leaves


def with_learned(taxonomy: Any, X: Views, y: Any, background: list[Any]) -> Any:
    """Return `taxonomy`, with a tree learned from `X` in place of the word "learn"."""
    if isinstance(taxonomy, list | tuple):
        return [with_learned(tree, X, y, background) for tree in taxonomy]
    if taxonomy != LEARN:
        return taxonomy
    if background and np.ndim(y) == 1:
        inside = np.array([label not in background for label in np.asarray(y).tolist()])
        X, y = X[inside], np.asarray(y)[inside]
    return learn_taxonomy(X, y)


def learn_taxonomy(X: Any, y: Any) -> Taxonomy:
    """Cluster the classes into a shallow tree, by Ward's linkage of their mean features.

    Give it training rows only. Missing values get their column's mean.

    Parameters
    ----------
    X : Views, or a table of shape (n, d)
    y : array-like of shape (n,)

    Returns
    -------
    Taxonomy
        Its leaves are the labels, and an inner node is named after its most typical classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris()
    >>> print(learn_taxonomy(iris.data, iris.target_names[iris.target]))
    root
    ├── setosa
    └── versicolor and virginica
        ├── versicolor
        └── virginica
    """
    targets = encode_targets(y)
    codes = targets.class_codes("Learning a taxonomy")
    views = X if isinstance(X, Views) else split_columns(X, None)
    if len(views) != len(codes):
        raise InputError(f"X has {len(views)} rows, but y has {len(codes)}.")
    centres = _class_centres(ViewReducer(missing="impute").fit_transform(views).to_table(), codes)

    labels = targets.classes.tolist()
    names, parents = [new_root(labels)], [-1]
    taken = set(map(name_key, [*names, *labels]))
    pending = [(hierarchy.to_tree(hierarchy.ward(pdist(centres))), 0, 1)]
    while pending:
        cluster, parent, depth = pending.pop()
        height = _DISTINCT * cluster.dist if depth < _MAX_DEPTH else 0
        for members, part in sorted((sorted(p.pre_order()), p) for p in _cut(cluster, height)):
            if part.is_leaf():
                names.append(labels[part.id])
            else:
                pending.append((part, len(names), depth + 1))
                names.append(_name([labels[i] for i in members], centres[members], taken))
                taken.add(name_key(names[-1]))
            parents.append(parent)
    return Taxonomy._from_tree(Tree.from_parents(names, parents))


def _class_centres(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the class means, with a column scaled down by how much of its spread is noise."""
    sizes = np.bincount(codes)[:, None]
    means = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ table / sizes
    within = np.sum((table - means[codes]) ** 2, axis=0) / max(len(codes) - len(sizes), 1)
    chance, spread = np.mean(within / sizes, axis=0), means.var(axis=0, ddof=1)
    signal = (spread - chance).clip(0) / np.where(spread > 0, spread, 1)
    # Scale only halfway to unit variance within classes, or faint columns would be blown up.
    return (means - means.mean(axis=0)) * signal / np.sqrt(within + (within.mean() or 1))


def _cut(cluster: hierarchy.ClusterNode, height: float) -> list[hierarchy.ClusterNode]:
    """Return the largest parts of `cluster` that merged below `height`."""
    parts, pending = [], [cluster.left, cluster.right]
    while pending:
        part = pending.pop()
        if part.is_leaf() or part.dist < height:
            parts.append(part)
        else:
            pending += [part.left, part.right]
    return parts


def _name(labels: list[Any], centres: np.ndarray, taken: set[str]) -> str:
    """Name a node after its two most central classes: "cat and dog", "cat & dog and 3 more"."""
    distances = np.linalg.norm(centres - centres.mean(axis=0), axis=1)
    typical = [parse_node(str(labels[i])) for i in np.sort(np.argsort(distances)[:2])]
    first, second = (name[-1] if isinstance(name, tuple) else name for name in typical)
    others = len(labels) - 2
    name = f"{first} & {second} and {others} more" if others else f"{first} and {second}"
    while name_key(name) in taken:
        name = f"({name})"
    return name
