"""The stored classes of `taxokern.features`."""

from typing import Any

import numpy as np

from taxokern.features import AttributeFeatures, FeatureSpec, ImageFeatures
from taxokern.features._internal import (
    Backbone,
    ClusteringForest,
    Codebook,
    Handcrafted,
    Projection,
    ViewReducer,
)
from taxokern.model.format._checks import is_array, is_partition, is_within
from taxokern.model.format._schema import Schema


def _check_codebook(codebook: Codebook) -> bool:
    n_cells, n_words = len(codebook.cells), len(codebook.words)
    _, _, dimensions = codebook.projection.shape
    return (
        n_cells > 0
        and is_array(codebook.cells, "f", n_cells, dimensions)
        and is_array(codebook.words, "f", n_words, dimensions)
        and is_partition(codebook.starts, n_cells, n_words, empty_parts=False)
    )


def _check_forest(forest: ClusteringForest) -> bool:
    n_nodes = len(forest.children)
    if not (
        is_array(forest.roots, "i", len(forest.roots))
        and is_array(forest.children, "i", n_nodes, 2)
        and is_array(forest.entries, "i", n_nodes)
        and is_array(forest.thresholds, "f", n_nodes)
        and is_array(forest.leaf_words, "i", n_nodes)
    ):
        return False
    inner = forest.children[:, 0] >= 0
    return (
        is_within(forest.roots, 0, n_nodes)
        and is_within(forest.children[inner], np.flatnonzero(inner)[:, None] + 1, n_nodes)
        and is_within(forest.leaf_words[~inner], 0, n_nodes)
    )


def _check_handcrafted(extractor: Handcrafted) -> bool:
    def suits(codebook: Any, spec: FeatureSpec) -> bool:
        if isinstance(codebook, ClusteringForest):
            return is_within(codebook.entries[codebook.children[:, 0] >= 0], 0, spec._length)
        return isinstance(codebook, Codebook)

    return all(
        isinstance(spec, FeatureSpec)
        and (not spec.n_words or suits(extractor.codebooks[spec.stem], spec))
        for spec in extractor.specs
    )


SCHEMAS = [
    Schema(
        "ImageFeatures",
        ImageFeatures,
        parameters="features device cache on_error random_state n_jobs",
        attributes="extractors_ fingerprint_",
        fixed={"cache": True, "device": "cpu"},
    ),
    Schema(
        "FeatureSpec",
        FeatureSpec,
        parameters="family colours tilings product words codebook dimensions exact seed name",
    ),
    Schema("Handcrafted", Handcrafted, "specs", attributes="codebooks", check=_check_handcrafted),
    Schema("Codebook", Codebook, "projection cells words starts", check=_check_codebook),
    Schema(
        "ClusteringForest",
        ClusteringForest,
        parameters="roots entries thresholds children leaf_words",
        check=_check_forest,
    ),
    Schema(
        "Backbone", Backbone, "name family", attributes="is_folder revision preprocessing widths"
    ),
    Schema(
        "AttributeFeatures",
        AttributeFeatures,
        parameters="table C cv missing random_state n_jobs",
        attributes="""n_features_in_ feature_names_in_ attributes_ reducer_ C_ coef_ intercept_
            correlations_""",
    ),
    Schema(
        "ViewReducer",
        ViewReducer,
        parameters="max_width n_components missing random_state",
        attributes="parts_->view_blocks_ families_ histograms_ intakes_->validators_ projections_",
    ),
    Schema("Projection", Projection, "row_scales columns factors components centre"),
]
