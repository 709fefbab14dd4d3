"""The only classes that a model file can hold, with the fields that are stored for each."""

from typing import Any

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
from taxokern.mkl import MKLClassifier, MKLClassifierCV, MKLRegressorCV, MKLSurvivalCV
from taxokern.mkl._internal import (
    Covariates,
    ExtraRows,
    FeatureImportances,
    HeldOutViews,
    Novelty,
    Reference,
)
from taxokern.model._forest import KernelForest, Sphering
from taxokern.model._model import Model
from taxokern.model._named import NamedClassifier
from taxokern.model._training_rows import KeptRows, RowLabels
from taxokern.model.format import _checks
from taxokern.model.format._schema import Schema
from taxokern.selection import MultilabelKFold
from taxokern.selection._internal import (
    BaselineHazard,
    Decider,
    HeldOutSample,
    Intervals,
    MultilabelDecider,
    Performance,
    Readout,
    Scored,
    Suspects,
    ViewNeeds,
)
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree

_MKL_PARAMETERS = """views kernel scale width normalize missing tol max_iter
    max_memory landmarks random_state n_jobs"""
_MKL_ATTRIBUTES = """n_features_in_ feature_names_in_ kernels_ problem_names_
    view_names_ view_families_ n_landmarks_ dual_gap_ n_iter_ kernel_weights_
    intercept_ support_ dual_coef_ view_means_"""
_CV_PARAMETERS = f"ps Cs cv full_grid metric adjust {_MKL_PARAMETERS}"
_CV_ATTRIBUTES = f"""{_MKL_ATTRIBUTES} cv_scores_ p_ C_ view_importances_ readout_
    support_columns->_support_columns held_out_views->_held_out_views
    n_folds->_n_folds performance->_performance importances->_importances
    view_needs->_view_needs kept_rows->_kept_rows covariates->_covariates linear->_linear"""
_LMNN_PARAMETERS = "n_neighbors n_components regularization n_impostors ridge tol max_iter n_jobs"
_LMNN_ATTRIBUTES = "n_features_in_ feature_names_in_ n_iter_ components_"
_TREE_PARAMETERS = """taxonomy metric rank rule n_neighbors optimization n_triplets n_candidates
    pull ridge missing tol max_iter max_memory random_state n_jobs"""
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
        check=_checks.check_kept_rows,
    ),
    Schema("KeptRows", KeptRows, "labels extra"),
    Schema("RowLabels", RowLabels, "names matrix"),
    Schema(
        "KernelForest",
        KernelForest,
        parameters="""taxonomy background ps Cs cv views class_weight missing max_memory landmarks
            full_grid random_state n_jobs""",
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
    Schema(
        "MKLClassifier",
        MKLClassifier,
        parameters=f"p C class_weight {_MKL_PARAMETERS}",
        attributes=f"{_MKL_ATTRIBUTES} classes_ multilabel_",
    ),
    Schema(
        "MKLClassifierCV",
        MKLClassifierCV,
        parameters=f"taxonomy background class_weight {_CV_PARAMETERS}",
        attributes=f"""{_CV_ATTRIBUTES} classes_ multilabel_ taxonomy_ blend_ decider_ suspects_
            novelty->_novelty""",
        defaults={
            "n_folds": None,
            "full_grid": True,
            "covariates": None,
            "linear": None,
            "metric": "none",
            "importances": None,
            "view_needs": None,
            "kept_rows": None,
            **dict.fromkeys(["performance", "novelty", "support_columns", "held_out_views"]),
        },
        upgrade=_forget_weighted_prior,
    ),
    Schema(
        "MKLRegressorCV",
        MKLRegressorCV,
        parameters=_CV_PARAMETERS,
        attributes=f"{_CV_ATTRIBUTES} forecaster->_forecaster is_vector->_is_vector",
    ),
    Schema(
        "MKLSurvivalCV",
        MKLSurvivalCV,
        parameters=_CV_PARAMETERS,
        attributes=f"{_CV_ATTRIBUTES} forecaster->_forecaster",
    ),
    Schema("Covariates", Covariates, "adjust validators means"),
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
        """view_scores fold_weights fold_of absent learned baseline labels costs log_priors centres
            linear""",
    ),
    # taxokern.kernels
    Schema(
        "ViewKernels",
        ViewKernels,
        parameters="kernel scale width normalize missing n_jobs",
        attributes="""names_ families_ parts_->view_blocks_ automatic_ intakes_->validators_
            n_kept_ views_ constant_ metrics_""",
        defaults={"metrics_": {}},
        check=_checks.check_view_kernels,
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
        check=_checks.check_histograms,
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
        parameters="fdr task adjust random_state n_jobs",
        attributes="""n_features_in_ feature_names_in_ scores_ task_ view_widths->_view_widths
            view_columns->_view_columns""",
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
    Schema(
        "Handcrafted", Handcrafted, "specs", attributes="codebooks", check=_checks.check_handcrafted
    ),
    Schema("Codebook", Codebook, "projection cells words starts", check=_checks.check_codebook),
    Schema(
        "ClusteringForest",
        ClusteringForest,
        parameters="roots entries thresholds children leaf_words",
        check=_checks.check_forest,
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
        check=_checks.check_sample,
    ),
    Schema("ConceptDecider", MultilabelDecider, "names above thresholds precisions"),
    Schema("Intervals", Intervals, "errors"),
    Schema("BaselineHazard", BaselineHazard, "times log_hazards slope"),
    Schema("Readout", Readout, "weights offsets"),
    Schema("Suspects", Suspects, "names rows labels label_probabilities predicted probabilities"),
    Schema(
        "Performance",
        Performance,
        """n_rows score balanced class_scores class_rows mistaken_for n_sure n_contradicted scores
        sample""",
    ),
    Schema("Scored", Scored, "kind truth scores chosen positive folds survival"),
    Schema("ViewNeeds", ViewNeeds, "names members rises skill limits"),
    Schema("MultilabelKFold", MultilabelKFold, "n_splits shuffle random_state"),
    # taxokern.taxonomy
    Schema(
        "Taxonomy",
        Taxonomy,
        parameters="nodes parents _tree _kept _graph _groups _synonyms",
        transient="_positions _children _finder _compact",
        check=_checks.check_taxonomy,
    ),
    Schema(
        "TaxonomyTree",
        Tree,
        parameters="names parents ranks",
        check=_checks.check_tree,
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
