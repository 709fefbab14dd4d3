"""Finding the task that a user's labels stand for."""

from typing import Any

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.selection._labels import label_array
from taxokern.selection.tasks._multiclass import MULTICLASS
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._regression import REGRESSION
from taxokern.selection.tasks._survival import SURVIVAL, holds_survival
from taxokern.selection.tasks._task import Targets, Task

# By the name that users give. For classes, the labels tell which of two tasks it is.
TASKS: dict[str, Task | None] = {
    "classification": None,
    "regression": REGRESSION,
    "survival": SURVIVAL,
}


def encode_targets(y: Any, task: Task | None = None) -> Targets:
    """Check and encode `y` for `task`.

    Without one, `y` is one label per row, or an (n, k) matrix of 0, 1 and NaN.
    """
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    values = label_array(y)
    if len(values) == 0:
        raise InputError("y is empty. Give one label for each row of X.")
    if task is not SURVIVAL and holds_survival(y):
        raise InputError("y holds survival times, with an event. Use MKLSurvivalCV.")
    return (task or (MULTILABEL if _is_multilabel(y, values) else MULTICLASS)).encode(y, values)


def _is_multilabel(y: Any, values: np.ndarray) -> bool:
    """Whether `y`, whose `label_array` is `values`, is multi-label.

    scikit-learn takes a single column for class labels. Here it is multi-label if it holds
    floats that are 0, 1 or NaN, and has a name or an unknown label.
    """
    if values.ndim == 1 or values.shape[1] > 1:
        return values.ndim == 2
    if values.dtype.kind != "f":
        return False
    known = values[~np.isnan(values)]
    marked = isinstance(y, pd.DataFrame) or known.size < values.size
    return marked and bool(np.isin(known, (0, 1)).all())
