"""Checks that the parts of an object that was loaded from a model file fit together.

A schema needs a check if its indices reach a compiled loop or a walk up a tree, which would read
past the end of an array or never stop. Elsewhere NumPy checks its own indices.
"""

from typing import Any

import numpy as np

from taxokern.features import FeatureSpec
from taxokern.features._internal import ClusteringForest, Codebook, Handcrafted
from taxokern.kernels._internal import Histograms, ViewKernels
from taxokern.model._model import Model
from taxokern.model._training_rows import InnerMKL
from taxokern.selection._internal import HeldOutSample
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree


def check_sample(sample: HeldOutSample) -> bool:
    n_rows, n_classes = len(sample.codes), len(sample.class_rows)
    return (
        _is_array(sample.probabilities, "f", n_rows, n_classes)
        and _is_array(sample.codes, "i", n_rows)
        and _is_array(sample.own_prior, "f", n_classes)
        and bool(np.all((sample.codes >= 0) & (sample.codes < n_classes)))
    )


def check_histograms(rows: Histograms) -> bool:
    n_rows, n_values = len(rows.factors), len(rows.values)
    return (
        _is_array(rows.factors, "f", n_rows)
        and _is_array(rows.masses, "f", n_rows)
        and _is_array(rows.values, "iuf", n_values)
        and _is_array(rows.steps, "u", n_values)
        and _is_partition(rows.starts, n_rows, n_values, empty_parts=True)
        and bool(np.all(rows.steps.cumsum(dtype=rows.steps.dtype) < rows.n_bins))
    )


def check_view_kernels(kernels: ViewKernels) -> bool:
    for view in kernels.views_:
        for name, factor in view.factors.items():
            rows: Any = factor.rows
            if name in kernels.metrics_ and not isinstance(rows, Histograms):
                continue  # A metric changes the number of columns, and no compiled loop reads them.
            n_columns, scaling = kernels.validators_[name].n_outputs, factor.column_factors
            shape = (len(rows), rows.n_bins) if isinstance(rows, Histograms) else rows.shape
            if shape != (len(view.row_weights), n_columns):
                return False
            if scaling is not None and not _is_array(scaling, "f", n_columns):
                return False
    return True


def check_kept_rows(model: Model) -> bool:
    if model._kept_rows is None or (extra := model._kept_rows.extra) is None:
        return True
    mkl = InnerMKL.of(model.learner_, len(model.items_))
    return mkl is not None and all(
        extra.blocks[name].shape == (len(extra.rows), validator.n_outputs)
        for name, validator in mkl.learner.kernels_.validators_.items()
    )


def check_codebook(codebook: Codebook) -> bool:
    n_cells, n_words = len(codebook.cells), len(codebook.words)
    _, _, dimensions = codebook.projection.shape
    return (
        n_cells > 0
        and _is_array(codebook.cells, "f", n_cells, dimensions)
        and _is_array(codebook.words, "f", n_words, dimensions)
        and _is_partition(codebook.starts, n_cells, n_words, empty_parts=False)
    )


def check_forest(forest: ClusteringForest) -> bool:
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


def check_handcrafted(extractor: Handcrafted) -> bool:
    def suits(codebook: Any, spec: FeatureSpec) -> bool:
        if isinstance(codebook, ClusteringForest):
            return _is_within(codebook.entries[codebook.children[:, 0] >= 0], 0, spec._length)
        return isinstance(codebook, Codebook)

    return all(
        isinstance(spec, FeatureSpec)
        and (not spec.n_words or suits(extractor.codebooks[spec.stem], spec))
        for spec in extractor.specs
    )


def check_taxonomy(taxonomy: Taxonomy) -> bool:
    return _is_tree(taxonomy.parents, len(taxonomy.nodes))


def check_tree(tree: Tree) -> bool:
    return _is_tree(np.array(tree.parents), len(tree.names))


def _is_tree(parents: np.ndarray, n_nodes: int) -> bool:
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
