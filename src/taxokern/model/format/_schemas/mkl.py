"""The stored classes of `taxokern.mkl`."""

from taxokern.mkl import MKLClassifier, MKLClassifierCV
from taxokern.model.format._schema import Schema

_PARAMETERS = """views kernel scale width normalize missing class_weight tol max_iter max_memory
    landmarks random_state n_jobs"""
_ATTRIBUTES = """n_features_in_ feature_names_in_ kernels_ classes_ problem_names_ multilabel_
    view_names_ view_families_ n_landmarks_ dual_gap_ n_iter_ kernel_weights_ intercept_ support_
    dual_coef_ view_means_"""

SCHEMAS = [
    Schema("MKLClassifier", MKLClassifier, f"p C {_PARAMETERS}", attributes=_ATTRIBUTES),
    Schema(
        "MKLClassifierCV",
        MKLClassifierCV,
        parameters=f"ps Cs cv taxonomy background {_PARAMETERS}",
        attributes=f"""{_ATTRIBUTES} cv_scores_ p_ C_ view_importances_ taxonomy_ readout_ blend_
            decider_ suspects_""",
    ),
]
