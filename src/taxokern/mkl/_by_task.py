"""The cross-validated estimator of each task."""

from typing import Any

from taxokern.mkl._classifier_cv import MKLClassifierCV
from taxokern.mkl._regressor_cv import MKLRegressorCV
from taxokern.mkl._survival_cv import MKLSurvivalCV

MKL_BY_TASK: dict[str, Any] = {
    "classification": MKLClassifierCV,
    "regression": MKLRegressorCV,
    "survival": MKLSurvivalCV,
}
