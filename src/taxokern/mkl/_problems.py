"""The binary problems that a set of labels poses: one a class, and one an inner node."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.selection._internal import Targets, row_costs
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, lineage


@dataclass(frozen=True)
class Problems:
    """k problems, the classes' first. Two classes and nothing else are one problem."""

    classes: np.ndarray
    names: list[Any]  # (k,)
    matrix: np.ndarray  # (n, k) of 0, 1 and NaN
    costs: np.ndarray  # (n, k) multipliers of C, 0 where the label is unknown
    above: sparse.csr_array  # (k, k): the column is the row's problem, or one above it
    tree: Taxonomy
    class_nodes: np.ndarray
    codes: np.ndarray | None  # each row's class, -1 if it has none; None for multi-label data
    row_nodes: np.ndarray  # the nodes of the rows that are in the tree

    @property
    def multilabel(self) -> bool:
        return self.codes is None


def make_binary_problems(
    targets: Targets,
    sample_weight: Any,
    class_weight: Any,
    taxonomy: Taxonomy | None = None,
    background: Any = None,
) -> Problems:
    """A row labelled with an inner node is unknown below it. A background row is a negative."""
    labels = targets.classes
    outside = _background(targets, background)
    tree, nodes = fit_labels(taxonomy, labels[~outside])
    leaves = set(tree.leaves)
    is_leaf = np.array([label in leaves for label in labels[~outside].tolist()])
    is_class = is_leaf | targets.multilabel
    classes, class_nodes = labels[~outside][is_class], nodes[is_class]
    if len(classes) < 2 and not targets.multilabel:
        raise InputError(
            f"Of the labels {listed(labels.tolist())}, fewer than two are leaves of the taxonomy "
            "outside the background, so there is nothing to tell apart. Add another class."
        )
    inner = np.setdiff1d(np.arange(1, len(tree.nodes)), class_nodes)
    names = [*classes.tolist(), *(tree.nodes[node] for node in inner)]
    own, ancestry = np.r_[class_nodes, inner], lineage(tree.parents)
    above = ancestry[own][:, own]

    if targets.codes is None:
        # Concepts on one chain share a node, but only the upper one contains the lower.
        steps = np.array([len(tree.path(name)) for name in names])
        above = sparse.csr_array(above.multiply(steps <= steps[:, None]))
        above.eliminate_zeros()
        matrix = _closed_upward(targets.matrix, above[: len(classes)])
        named = np.fromiter(names, object, len(names))
        costs = row_costs(Targets(named, matrix, None, True), sample_weight, class_weight)
        return Problems(classes, names, matrix, costs, above, tree, class_nodes, None, inner[:0])

    by_label = np.zeros((len(labels), len(own)), np.float32)
    holds, is_held = ancestry[nodes][:, own].toarray(), ancestry[own][:, nodes].T.toarray()
    by_label[~outside] = np.where(is_held > holds, np.nan, holds)
    code_of, node_of = np.full((2, len(labels)), -1)
    code_of[np.flatnonzero(~outside)[is_class]] = np.arange(len(classes))
    node_of[~outside] = nodes
    if len(own) == 2 and not outside.any():
        by_label, names, above = by_label[:, 1:], names[1:], above[1:, 1:]
    matrix, row_nodes = by_label[targets.codes], node_of[targets.codes]
    costs = np.broadcast_to(row_costs(targets, sample_weight, class_weight)[:, :1], matrix.shape)
    if np.isnan(by_label).any():
        costs = costs * ~np.isnan(matrix)
    codes = code_of[targets.codes]
    return Problems(
        classes, names, matrix, costs, above, tree, class_nodes, codes, row_nodes[row_nodes >= 0]
    )


def _background(targets: Targets, background: Any) -> np.ndarray:
    """Which labels `background`, one label or a list, names."""
    labels = targets.classes.tolist()
    named = [] if background is None else np.atleast_1d(np.array(background, object)).tolist()
    if named and targets.multilabel:
        raise InputError("Multi-label data needs no background: label such rows 0 throughout.")
    if absent := [label for label in named if label not in labels]:
        raise InputError(
            f"No row has the background label {listed(absent)}. The labels are {listed(labels)}."
        )
    return np.array([label in named for label in labels])


def _closed_upward(given: np.ndarray, above: sparse.csr_array) -> np.ndarray:
    """A concept is present if one below it is. An added one is absent if all below it are."""
    matrix = np.where(np.isnan(given) @ above > 0, np.nan, 0.0)
    matrix[:, : given.shape[1]] = given
    matrix[(given == 1) @ above > 0] = 1
    return matrix
