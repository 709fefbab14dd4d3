"""The facts about a fit that its result does not show, for whoever must report it later."""

import platform
from importlib import import_module
from typing import Any

import pandas as pd

_PACKAGES = {"taxokern": "taxokern", "scikit-learn": "sklearn", "NumPy": "numpy", "SciPy": "scipy"}


def record_fit(fit_params: dict[str, Any]) -> dict[str, Any]:
    """Return the versions in use, and what the learner's `fit` got beside rows and labels."""
    versions = {name: import_module(module).__version__ for name, module in _PACKAGES.items()}
    groups = pd.Series(list(fit_params.get("groups", [])), dtype=object)
    return {
        "versions": versions | {"Python": platform.python_version()},
        "n_groups": groups.nunique() if groups.duplicated().any() else None,
        "n_unlabelled": len(fit_params.get("unlabelled", [])),
        "weighted": "sample_weight" in fit_params,
    }
