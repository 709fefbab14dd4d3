"""The stored classes of `taxokern.metric`."""

from taxokern.metric import LMNN, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.model.format._schema import Schema

_LMNN_PARAMETERS = "n_neighbors n_components regularization n_impostors ridge tol max_iter n_jobs"
_LMNN_ATTRIBUTES = "n_features_in_ feature_names_in_ n_iter_ components_"
_TREE_PARAMETERS = """taxonomy metric rank rule n_neighbors optimization n_triplets n_candidates
    pull ridge missing tol max_iter random_state n_jobs"""
_TREE_ATTRIBUTES = """n_features_in_ feature_names_in_ reducer_ feature_names_ feature_views_
    taxonomy_ classes_ class_nodes_ y_ row_nodes_ decider_ centre_ unit_ X_ n_iter_ node_metrics_"""

SCHEMAS = [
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
        attributes=f"{_TREE_ATTRIBUTES} sparsity_ disjoint_ validation_accuracy_",
    ),
]
