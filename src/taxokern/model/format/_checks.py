"""Checks that the parts of a loaded object fit together.

A schema needs a check if its indices reach a compiled loop or a walk up a tree, which would read
past the end of an array or never stop. Elsewhere NumPy checks its own indices.
"""

from typing import Any

import numpy as np

from taxokern.features import FeatureSpec
from taxokern.features._internal import ClusteringForest, Codebook, Handcrafted
from taxokern.kernels._internal import Histograms, ViewKernels


def is_histograms(rows: Histograms) -> bool:
    n_rows, n_values = len(rows.factors), len(rows.values)
    return (
        _is_array(rows.factors, "f", n_rows)
        and _is_array(rows.masses, "f", n_rows)
        and _is_array(rows.values, "iuf", n_values)
        and _is_array(rows.steps, "u", n_values)
        and _is_partition(rows.starts, n_rows, n_values, empty_parts=True)
        and bool(np.all(rows.steps.cumsum(dtype=rows.steps.dtype) < rows.n_bins))
    )


def is_view_kernels(kernels: ViewKernels) -> bool:
    for view in kernels.views_:
        for name, factor in view.factors.items():
            rows: Any = factor.rows
            n_columns, scaling = kernels.validators_[name].n_columns, factor.column_factors
            shape = (len(rows), rows.n_bins) if isinstance(rows, Histograms) else rows.shape
            if shape != (len(view.row_weights), n_columns):
                return False
            if scaling is not None and not _is_array(scaling, "f", n_columns):
                return False
    return True


def is_codebook(codebook: Codebook) -> bool:
    n_cells, n_words = len(codebook.cells), len(codebook.words)
    _, _, dimensions = codebook.projection.shape
    return (
        n_cells > 0
        and _is_array(codebook.cells, "f", n_cells, dimensions)
        and _is_array(codebook.words, "f", n_words, dimensions)
        and _is_partition(codebook.starts, n_cells, n_words, empty_parts=False)
    )


def is_forest(forest: ClusteringForest) -> bool:
    n_nodes = len(forest.children)
    if not (
        _is_array(forest.roots, "i", len(forest.roots))
        and _is_array(forest.children, "i", n_nodes, 2)
        and _is_array(forest.entries, "i", n_nodes)
        and _is_array(forest.thresholds, "f", n_nodes)
        and _is_array(forest.leaf_words, "i", n_nodes)
    ):
        return False
    inner = forest.children[:, 0] >= 0
    return (
        _is_within(forest.roots, 0, n_nodes)
        and _is_within(forest.children[inner], np.flatnonzero(inner)[:, None] + 1, n_nodes)
        and _is_within(forest.leaf_words[~inner], 0, n_nodes)
    )


def is_handcrafted(extractor: Handcrafted) -> bool:
    def suits(codebook: Any, spec: FeatureSpec) -> bool:
        if isinstance(codebook, ClusteringForest):
            return _is_within(codebook.entries[codebook.children[:, 0] >= 0], 0, spec._length)
        return isinstance(codebook, Codebook)

    return all(
        isinstance(spec, FeatureSpec)
        and (not spec.n_words or suits(extractor.codebooks[spec.stem], spec))
        for spec in extractor.specs
    )


def is_tree(parents: np.ndarray, n_nodes: int) -> bool:
    """Whether the root comes first, and every other node after its parent."""
    return (
        _is_array(parents, "i", n_nodes)
        and parents[0] == -1
        and bool(np.all((parents[1:] >= 0) & (parents[1:] < np.arange(1, n_nodes))))
    )


def _is_array(value: Any, kinds: str, *shape: int) -> bool:
    """Whether `value` is an array of this shape, with one of these `dtype.kind` codes."""
    return isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.shape == shape


def _is_within(indices: np.ndarray, low: Any, high: int) -> bool:
    return bool(np.all((low <= indices) & (indices < high)))


def _is_partition(starts: Any, n_parts: int, n_items: int, *, empty_parts: bool) -> bool:
    """Whether `starts` cuts `n_items` items into `n_parts` consecutive parts."""
    return (
        _is_array(starts, "i", n_parts + 1)
        and (starts[0], starts[-1]) == (0, n_items)
        and bool(np.all(starts[1:] >= starts[:-1] if empty_parts else starts[1:] > starts[:-1]))
    )
