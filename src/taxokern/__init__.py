"""Predict classes, numbers or survival from photos or tables, and see which features matter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taxokern.exceptions import InputError
    from taxokern.features import AttributeFeatures, ImageFeatures
    from taxokern.metric import (
        LMNN,
        FeatureSelector,
        MultiMetricLMNN,
        TreeOfMetrics,
        TreeOfMetricsCV,
    )
    from taxokern.mkl import MKLClassifier, MKLClassifierCV, MKLRegressorCV, MKLSurvivalCV
    from taxokern.model import load, save
    from taxokern.taxonomy import Taxonomy
    from taxokern.views import Views

__version__ = "0.2.0"
__all__ = [
    "LMNN",
    "AttributeFeatures",
    "FeatureSelector",
    "ImageFeatures",
    "InputError",
    "MKLClassifier",
    "MKLClassifierCV",
    "MKLRegressorCV",
    "MKLSurvivalCV",
    "MultiMetricLMNN",
    "Taxonomy",
    "TreeOfMetrics",
    "TreeOfMetricsCV",
    "Views",
    "load",
    "save",
]

# Names load on first use, so that `taxokern --help` waits for neither numba nor scikit-learn.
_EXPORTS = {
    "exceptions": ["InputError"],
    "features": ["AttributeFeatures", "ImageFeatures"],
    "metric": ["LMNN", "FeatureSelector", "MultiMetricLMNN", "TreeOfMetrics", "TreeOfMetricsCV"],
    "mkl": ["MKLClassifier", "MKLClassifierCV", "MKLRegressorCV", "MKLSurvivalCV"],
    "model": ["load", "save"],
    "taxonomy": ["Taxonomy"],
    "views": ["Views"],
}
_PACKAGES = {*_EXPORTS, "datasets", "evaluation", "kernels", "report", "selection"}


def __getattr__(name: str) -> Any:
    for package, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"taxokern.{package}"), name)
    if name in _PACKAGES:
        return import_module(f"taxokern.{name}")
    raise AttributeError(f"module 'taxokern' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_PACKAGES})
