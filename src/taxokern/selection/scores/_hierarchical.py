"""Scores of answers in a taxonomy. Labels and answers may be any of its nodes."""

from typing import Any, NamedTuple

import numpy as np

from taxokern.exceptions import InputError
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, path_similarity


def hierarchical_precision(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the fraction of the nodes on the predicted paths that are on the true paths too.

    Nodes are those of the compact form, without the root, and are summed over all rows before
    dividing (Kiritchenko and others, 2006). With no node to count, the score is 0.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
        Leaves or inner nodes, in any spelling that `Taxonomy.find` takes.
    taxonomy : Taxonomy

    Examples
    --------
    >>> taxonomy = Taxonomy.from_paths(["pet > cat", "pet > dog", "car"])
    >>> hierarchical_precision(["cat", "cat"], ["dog", "cat"], taxonomy=taxonomy)
    0.75
    """
    _, predicted, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return shared / max(predicted, 1)


def hierarchical_recall(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the fraction of the nodes on the true paths that are on the predicted paths too.

    The parameters and the counting are those of `hierarchical_precision`.
    """
    true, _, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return shared / max(true, 1)


def hierarchical_f1(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the harmonic mean of `hierarchical_precision` and `hierarchical_recall`."""
    true, predicted, shared = _pairs(y_true, y_pred, taxonomy).path_lengths()
    return 2 * shared / max(true + predicted, 1)


def semantic_similarity(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the mean `Taxonomy.similarity`. See `hierarchical_precision` for the parameters."""
    return float(path_similarity(*_pairs(y_true, y_pred, taxonomy)).mean())


def mistake_height(y_true: Any, y_pred: Any, *, taxonomy: Taxonomy) -> float:
    """Return the mean height, over the mistakes, of the lowest node above label and answer.

    A node's height is the most steps from it down to a leaf, in the compact form. An answer above
    or below its label is no mistake, and without mistakes the score is 0. Lower is better. The
    parameters are those of `hierarchical_precision`.
    """
    pairs = _pairs(y_true, y_pred, taxonomy)
    heights = np.zeros(len(pairs.parents), int)
    for node in range(len(heights) - 1, 0, -1):
        heights[pairs.parents[node]] = max(heights[pairs.parents[node]], heights[node] + 1)
    forks = pairs.forks()
    forks = forks[(forks != pairs.true) & (forks != pairs.predicted)]
    return float(heights[forks].mean()) if len(forks) else 0.0


def compact_form(taxonomy: Taxonomy) -> Taxonomy:
    if not isinstance(taxonomy, Taxonomy):
        raise TypeError(
            f"taxonomy must be a Taxonomy, not {type(taxonomy).__name__}. "
            "Make one with Taxonomy.read, or take a fitted model's taxonomy_."
        )
    return taxonomy.compact()


def as_labels(name: str, labels: Any) -> list[Any]:
    """Return `labels` as a list, since an array would take nodes that are tuples for rows."""
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1 or not len(labels):
        raise InputError(f"{name} must hold one label per row, and at least one row.")
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


class _Pairs(NamedTuple):
    """A compact tree, and each row's two nodes in it."""

    parents: np.ndarray
    true: np.ndarray
    predicted: np.ndarray

    def forks(self) -> np.ndarray:
        """Return the lowest node at or above both, which in depth-first order is the last."""
        above = lineage(self.parents)
        common = above[self.true].multiply(above[self.predicted])
        return np.maximum.reduceat(common.indices, common.indptr[:-1])

    def path_lengths(self) -> list[int]:
        """Count the steps on all true paths, on all predicted paths, and on both."""
        depth = depths(self.parents)
        return [int(depth[nodes].sum()) for nodes in (self.true, self.predicted, self.forks())]


def _pairs(y_true: Any, y_pred: Any, taxonomy: Taxonomy) -> _Pairs:
    tree = compact_form(taxonomy)
    true, predicted = as_labels("y_true", y_true), as_labels("y_pred", y_pred)
    if len(true) != len(predicted):
        raise InputError(f"y_true has {len(true)} rows, but y_pred has {len(predicted)}.")
    return _Pairs(tree.parents, tree.index(true), tree.index(predicted))
