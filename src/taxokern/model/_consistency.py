"""Checks of loaded objects whose indices reach compiled loops or walks up a tree.

Those would read past an array's end, or never stop. Elsewhere NumPy checks its own indices.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from taxokern.exceptions import InputError
from taxokern.features import FeatureSpec
from taxokern.features._internal import ClusteringForest, Codebook, Handcrafted
from taxokern.kernels._internal import Histograms, ViewKernels
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree


def require_consistent(instance: Any) -> None:
    """Raise a ValueError unless the parts of `instance`, each checked already, fit together."""
    is_sound = _CHECKS.get(type(instance))
    if is_sound is not None and not is_sound(instance):
        raise InputError(f"the parts of its {type(instance).__name__} do not fit together")


def _is_array(value: Any, kinds: str, *shape: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.shape == shape


def _within(indices: np.ndarray, low: Any, high: int) -> bool:
    return bool(np.all((low <= indices) & (indices < high)))


def _divides(starts: Any, n_parts: int, n_items: int, *, empty_parts: bool) -> bool:
    """Whether `starts` cuts so many items into so many consecutive parts."""
    return (
        _is_array(starts, "i", n_parts + 1)
        and (starts[0], starts[-1]) == (0, n_items)
        and bool(np.all(starts[1:] >= starts[:-1] if empty_parts else starts[1:] > starts[:-1]))
    )


def _histograms(rows: Histograms) -> bool:
    n_rows, n_values = len(rows.factors), len(rows.values)
    return (
        _is_array(rows.factors, "f", n_rows)
        and _is_array(rows.masses, "f", n_rows)
        and _is_array(rows.values, "iuf", n_values)
        and _is_array(rows.steps, "u", n_values)
        and _divides(rows.starts, n_rows, n_values, empty_parts=True)
        and bool(np.all(rows.steps.cumsum(dtype=rows.steps.dtype) < rows.n_bins))
    )


def _view_kernels(kernels: ViewKernels) -> bool:
    for view in kernels.views_:
        for name, factor in view.factors.items():
            rows: Any = factor.rows
            n_columns, scaling = kernels.intakes_[name].n_columns, factor.column_factors
            shape = (len(rows), rows.n_bins) if isinstance(rows, Histograms) else rows.shape
            if shape != (len(view.shares), n_columns):
                return False
            if scaling is not None and not _is_array(scaling, "f", n_columns):
                return False
    return True


def _codebook(codebook: Codebook) -> bool:
    n_cells, n_words = len(codebook.cells), len(codebook.words)
    _, _, dimensions = codebook.projection.shape
    return (
        n_cells > 0
        and _is_array(codebook.cells, "f", n_cells, dimensions)
        and _is_array(codebook.words, "f", n_words, dimensions)
        and _divides(codebook.starts, n_cells, n_words, empty_parts=False)
    )


def _forest(forest: ClusteringForest) -> bool:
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
        _within(forest.roots, 0, n_nodes)
        and _within(forest.children[inner], np.flatnonzero(inner)[:, None] + 1, n_nodes)
        and _within(forest.leaf_words[~inner], 0, n_nodes)
    )


def _spec(spec: FeatureSpec) -> bool:
    spec.__post_init__()  # raises what it would for a user's spec
    return True


def _handcrafted(extractor: Handcrafted) -> bool:
    def suits(codebook: Any, spec: FeatureSpec) -> bool:
        if isinstance(codebook, ClusteringForest):
            return _within(codebook.entries[codebook.children[:, 0] >= 0], 0, spec._length)
        return isinstance(codebook, Codebook)

    return all(
        isinstance(spec, FeatureSpec)
        and (not spec.n_words or suits(extractor.codebooks[spec.stem], spec))
        for spec in extractor.specs
    )


def _is_tree(parents: np.ndarray, n_nodes: int) -> bool:
    """Whether the root comes first, and every other node after its parent."""
    return (
        _is_array(parents, "i", n_nodes)
        and parents[0] == -1
        and bool(np.all((parents[1:] >= 0) & (parents[1:] < np.arange(1, n_nodes))))
    )


_CHECKS: dict[type, Callable[[Any], bool]] = {
    Histograms: _histograms,
    ViewKernels: _view_kernels,
    Codebook: _codebook,
    ClusteringForest: _forest,
    FeatureSpec: _spec,
    Handcrafted: _handcrafted,
    Tree: lambda tree: _is_tree(np.array(tree.parents), len(tree.names)),
    Taxonomy: lambda taxonomy: _is_tree(taxonomy.parents, len(taxonomy.nodes)),
}
