"""The only classes that a model file can hold, and checks that their loaded parts fit together.

A schema needs a check if its indices reach a compiled loop or a walk up a tree, which would read
past the end of an array or never stop. Elsewhere NumPy checks its own indices.
"""

from typing import Any

import numpy as np
from sklearn import model_selection as splitters

from taxokern.features import AttributeFeatures, FeatureSpec, ImageFeatures
from taxokern.features._internal import (
    Backbone,
    ClusteringForest,
    Codebook,
    Handcrafted,
    Projection,
    ViewReducer,
)
from taxokern.kernels._internal import (
    BlockKernel,
    BlockValidator,
    Bounds,
    Histograms,
    Metric,
    PrecomputedKernels,
    ViewKernel,
    ViewKernels,
)
from taxokern.metric import LMNN, FeatureSelector, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.metric._internal import LinearMap, ScaleRows, Standardize, Whitening
from taxokern.mkl import MKLClassifier, MKLClassifierCV
from taxokern.mkl._internal import ExtraRows, FeatureImportances, HeldOutViews, Novelty, Reference
from taxokern.model._forest import KernelForest, Sphering
from taxokern.model._model import Model
from taxokern.model._named import NamedClassifier
from taxokern.model._training_rows import InnerMKL, KeptRows, RowLabels
from taxokern.model.format._schema import Schema
from taxokern.selection import MultilabelKFold
from taxokern.selection._internal import (
    Decider,
    HeldOutSample,
    MultilabelDecider,
    Performance,
    Readout,
    Suspects,
    ViewNeeds,
)
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree

_MKL_PARAMETERS = """views kernel scale width normalize missing class_weight tol max_iter
    max_memory landmarks random_state n_jobs"""
_MKL_ATTRIBUTES = """n_features_in_ feature_names_in_ kernels_ classes_ problem_names_
    multilabel_ view_names_ view_families_ n_landmarks_ dual_gap_ n_iter_ kernel_weights_
    intercept_ support_ dual_coef_ view_means_"""
_LMNN_PARAMETERS = "n_neighbors n_components regularization n_impostors ridge tol max_iter n_jobs"
_LMNN_ATTRIBUTES = "n_features_in_ feature_names_in_ n_iter_ components_"
_TREE_PARAMETERS = """taxonomy metric rank rule n_neighbors optimization n_triplets n_candidates
    pull ridge missing tol max_iter random_state n_jobs"""
_TREE_ATTRIBUTES = """n_features_in_ feature_names_in_ reducer_ feature_names_ feature_views_
    taxonomy_ classes_ class_nodes_ y_ row_nodes_ decider_ centre_ unit_ X_ n_iter_ node_metrics_"""
_K_FOLD = "n_splits shuffle random_state"
_SHUFFLE = "n_splits test_size train_size random_state"
_TIME = "n_splits max_train_size test_size gap"


def _count_classes(decider: dict[str, Any]) -> None:
    """The first release stored no prior. Without weights, it is the rows of each class."""
    decider.setdefault("class_totals", decider["rows_below"][decider["class_nodes"]])


def _forget_weighted_prior(learner: dict[str, Any]) -> None:
    """With class weights, the counts of `_count_classes` are not the prior."""
    decider, weighted = learner.get("decider_"), learner.get("class_weight") is not None
    if weighted and isinstance(decider, Decider) and decider.held_out is None:
        decider.class_totals = None


def _check_sample(sample: HeldOutSample) -> bool:
    n_rows, n_classes = len(sample.codes), len(sample.class_rows)
    return (
        _is_array(sample.probabilities, "f", n_rows, n_classes)
        and _is_array(sample.codes, "i", n_rows)
        and _is_array(sample.own_prior, "f", n_classes)
        and bool(np.all((sample.codes >= 0) & (sample.codes < n_classes)))
    )


def _check_histograms(rows: Histograms) -> bool:
    n_rows, n_values = len(rows.factors), len(rows.values)
    return (
        _is_array(rows.factors, "f", n_rows)
        and _is_array(rows.masses, "f", n_rows)
        and _is_array(rows.values, "iuf", n_values)
        and _is_array(rows.steps, "u", n_values)
        and _is_partition(rows.starts, n_rows, n_values, empty_parts=True)
        and bool(np.all(rows.steps.cumsum(dtype=rows.steps.dtype) < rows.n_bins))
    )


def _check_view_kernels(kernels: ViewKernels) -> bool:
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


def _check_kept_rows(model: Model) -> bool:
    if model._kept_rows is None or (extra := model._kept_rows.extra) is None:
        return True
    mkl = InnerMKL.of(model.learner_, len(model.items_))
    return mkl is not None and all(
        extra.blocks[name].shape == (len(extra.rows), validator.n_outputs)
        for name, validator in mkl.learner.kernels_.validators_.items()
    )


def _check_codebook(codebook: Codebook) -> bool:
    n_cells, n_words = len(codebook.cells), len(codebook.words)
    _, _, dimensions = codebook.projection.shape
    return (
        n_cells > 0
        and _is_array(codebook.cells, "f", n_cells, dimensions)
        and _is_array(codebook.words, "f", n_words, dimensions)
        and _is_partition(codebook.starts, n_cells, n_words, empty_parts=False)
    )


def _check_forest(forest: ClusteringForest) -> bool:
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


def _check_handcrafted(extractor: Handcrafted) -> bool:
    def suits(codebook: Any, spec: FeatureSpec) -> bool:
        if isinstance(codebook, ClusteringForest):
            return _is_within(codebook.entries[codebook.children[:, 0] >= 0], 0, spec._length)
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


SCHEMAS = [
    # taxokern.model
    Schema(
        "Model",
        Model,
        parameters="learner features attributes taxonomy metadata",
        attributes="""n_features_in_ learner_ features_ attributes_ taxonomy_ items_ rows_ folder_
            image_hashes_ block_names_ columns_ fingerprint->_fingerprint record->_record
            kept_rows->_kept_rows
            sketches->_sketches""",
        defaults={"fingerprint": None, "record": None, "sketches": None, "kept_rows": None},
        check=_check_kept_rows,
    ),
    Schema("KeptRows", KeptRows, "labels extra"),
    Schema("RowLabels", RowLabels, "names matrix"),
    Schema(
        "KernelForest",
        KernelForest,
        parameters="""taxonomy background ps Cs cv views class_weight missing max_memory landmarks
            random_state n_jobs""",
        attributes="""n_features_in_ feature_names_in_ sphering_ trees_ classes_ taxonomy_ decider_
            learner_""",
        upgrade=_forget_weighted_prior,
    ),
    Schema("Sphering", Sphering, "reducer matrix"),
    Schema(
        "NamedClassifier",
        NamedClassifier,
        parameters="names learner taxonomy n_jobs",
        attributes="""classes_ taxonomy_ named_ learned_ embeddings_ learner_ name_weight_
            sharpness_ totals->_totals ceilings->_ceilings decider_ suspects_
            performance->_performance untaught->_untaught""",
        defaults={"untaught": []},
    ),
    # taxokern.mkl
    Schema("MKLClassifier", MKLClassifier, f"p C {_MKL_PARAMETERS}", attributes=_MKL_ATTRIBUTES),
    Schema(
        "MKLClassifierCV",
        MKLClassifierCV,
        parameters=f"ps Cs cv taxonomy background metric {_MKL_PARAMETERS}",
        attributes=f"""{_MKL_ATTRIBUTES} cv_scores_ p_ C_ view_importances_ taxonomy_ readout_
            n_folds->_n_folds
            blend_ decider_ suspects_ performance->_performance novelty_ support_columns_
            importances->_importances
            view_needs->_view_needs
            kept_rows->_kept_rows
            held_out_views_""",
        defaults={
            "n_folds": None,
            "metric": "none",
            "importances": None,
            "view_needs": None,
            "kept_rows": None,
            **dict.fromkeys(["performance", "novelty_", "support_columns_", "held_out_views_"]),
        },
        upgrade=_forget_weighted_prior,
    ),
    Schema("ExtraRows", ExtraRows, "rows blocks absent"),
    Schema("FeatureImportances", FeatureImportances, "lines nodes means"),
    Schema("Novelty", Novelty, "reference wildness_limit centres factors sample"),
    Schema(
        "Reference",
        Reference,
        "columns known view_weights coef ceilings view_blocks moments linear",
    ),
    Schema(
        "HeldOutViews",
        HeldOutViews,
        "view_scores fold_weights fold_of absent learned baseline labels costs log_priors centres",
    ),
    # taxokern.kernels
    Schema(
        "ViewKernels",
        ViewKernels,
        parameters="kernel scale width normalize missing n_jobs",
        attributes="""names_ families_ parts_->view_blocks_ automatic_ intakes_->validators_
            n_kept_ views_ constant_ metrics_""",
        defaults={"metrics_": {}},
        check=_check_view_kernels,
    ),
    Schema("ViewKernel", ViewKernel, "factors shares->row_weights absent multiplier columns means"),
    Schema(
        "BlockKernel",
        BlockKernel,
        "kernel scale width magnitude column_factors centre rows relative_width",
    ),
    Schema("Metric", Metric, "name kernel steps relative_width"),
    Schema(
        "Histograms",
        Histograms,
        parameters="n_bins starts steps values factors masses",
        check=_check_histograms,
    ),
    Schema(
        "Intake",
        BlockValidator,
        "name n_columns columns impute means bounds indicated indicator_values",
    ),
    Schema("Bounds", Bounds, "of_values of_codes"),
    Schema(
        "PrecomputedKernels",
        PrecomputedKernels,
        parameters="normalize",
        attributes="ids_ names_ families_ n_train_ kept_ constant_ spreads_ multipliers_ offsets_",
    ),
    # taxokern.metric
    Schema("ScaleRows", ScaleRows, "norm root"),
    Schema("Standardize", Standardize, "columns centre factors limit"),
    Schema("LinearMap", LinearMap, "columns weights"),
    Schema("Whitening", Whitening, "basis variances remainder ridge"),
    Schema(
        "FeatureSelector",
        FeatureSelector,
        parameters="fdr random_state n_jobs",
        attributes="n_features_in_ feature_names_in_ scores_ view_widths_ view_columns_",
    ),
    Schema("LMNN", LMNN, _LMNN_PARAMETERS, attributes=_LMNN_ATTRIBUTES),
    Schema(
        "MultiMetricLMNN",
        MultiMetricLMNN,
        parameters=_LMNN_PARAMETERS,
        attributes=f"{_LMNN_ATTRIBUTES} classes_ codes_ X_",
    ),
    Schema(
        "TreeOfMetrics",
        TreeOfMetrics,
        parameters=f"sparsity disjoint {_TREE_PARAMETERS}",
        attributes=_TREE_ATTRIBUTES,
    ),
    Schema(
        "TreeOfMetricsCV",
        TreeOfMetricsCV,
        parameters=f"sparsities disjoints cv {_TREE_PARAMETERS}",
        attributes=f"""{_TREE_ATTRIBUTES} sparsity_ disjoint_ validation_accuracy_
            performance->_performance""",
        defaults={"performance": None},
    ),
    # taxokern.features
    Schema(
        "ImageFeatures",
        ImageFeatures,
        parameters="features pixel_range precision device cache on_error random_state n_jobs",
        attributes="extractors_ pixel_range_ fingerprint_",
        defaults={"pixel_range_": None, "precision": "float32"},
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
        "Backbone",
        Backbone,
        "name family",
        attributes="is_folder revision preprocessing widths precision",
        defaults={"precision": "float32"},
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
        parameters="max_width n_components keep_columns missing random_state",
        attributes="parts_->view_blocks_ families_ histograms_ intakes_->validators_ projections_",
        defaults={"keep_columns": False},
    ),
    Schema("Projection", Projection, "row_scales columns factors components centre"),
    # taxokern.selection
    Schema(
        "Decider",
        Decider,
        parameters="""tree class_nodes rows_below accuracies strangeness->novelty_quantiles
            class_totals held_out""",
        upgrade=_count_classes,
    ),
    Schema(
        "HeldOutSample",
        HeldOutSample,
        "probabilities codes class_rows own_prior",
        check=_check_sample,
    ),
    Schema("ConceptDecider", MultilabelDecider, "names above thresholds precisions"),
    Schema("Readout", Readout, "weights offsets"),
    Schema("Suspects", Suspects, "names rows labels label_probabilities predicted probabilities"),
    Schema(
        "Performance",
        Performance,
        "n_rows score balanced class_scores class_rows mistaken_for n_sure n_contradicted",
    ),
    Schema("ViewNeeds", ViewNeeds, "names members rises skill limits"),
    Schema("MultilabelKFold", MultilabelKFold, "n_splits shuffle random_state"),
    # taxokern.taxonomy
    Schema(
        "Taxonomy",
        Taxonomy,
        parameters="nodes parents _tree _kept _graph _groups _synonyms",
        transient="_positions _children _finder _compact",
        check=lambda taxonomy: _is_tree(taxonomy.parents, len(taxonomy.nodes)),
    ),
    Schema(
        "TaxonomyTree",
        Tree,
        parameters="names parents ranks",
        check=lambda tree: _is_tree(np.array(tree.parents), len(tree.names)),
    ),
    # The scikit-learn splitters that can be stored as an estimator's `cv`
    Schema("KFold", splitters.KFold, _K_FOLD),
    Schema("GroupKFold", splitters.GroupKFold, _K_FOLD),
    Schema("StratifiedKFold", splitters.StratifiedKFold, _K_FOLD),
    Schema("StratifiedGroupKFold", splitters.StratifiedGroupKFold, _K_FOLD),
    Schema("ShuffleSplit", splitters.ShuffleSplit, _SHUFFLE),
    Schema("GroupShuffleSplit", splitters.GroupShuffleSplit, _SHUFFLE),
    Schema("StratifiedShuffleSplit", splitters.StratifiedShuffleSplit, _SHUFFLE),
    Schema("LeaveOneOut", splitters.LeaveOneOut),
    Schema("LeaveOneGroupOut", splitters.LeaveOneGroupOut),
    Schema("PredefinedSplit", splitters.PredefinedSplit, "test_fold", transient="unique_folds"),
    Schema("TimeSeriesSplit", splitters.TimeSeriesSplit, _TIME, transient="shuffle random_state"),
]
