"""lp-norm multiple kernel learning: the solver, and the estimators on top of it."""

from taxokern.mkl._classifier import MKLClassifier
from taxokern.mkl._classifier_cv import MKLClassifierCV
from taxokern.mkl._path import MKLPath, mkl_path
from taxokern.mkl._regressor_cv import MKLRegressorCV
from taxokern.mkl._survival_cv import MKLSurvivalCV

__all__ = [
    "MKLClassifier",
    "MKLClassifierCV",
    "MKLPath",
    "MKLRegressorCV",
    "MKLSurvivalCV",
    "mkl_path",
]
