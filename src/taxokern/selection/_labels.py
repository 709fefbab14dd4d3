"""Checking users' labels and weights."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.taxonomy import Taxonomy


def label_array(y: Any) -> np.ndarray:
    """Return `y` as a dense array of one or two dimensions."""
    try:
        values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    except ValueError as error:
        raise InputError(
            "The rows of y differ in length. Turn lists of labels into a 0/1 matrix first, "
            "for example with scikit-learn's MultiLabelBinarizer."
        ) from error
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy spells a NaN or a number among strings as text, which would hide it.
        items = np.asarray(y, dtype=object)
        if pd.api.types.infer_dtype(items.ravel(), skipna=False) != "string":
            values = items
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise InputError(
            "y should be a 1d array of labels, or an (n, k) matrix of 0, 1 and NaN; "
            f"got shape {values.shape}."
        )
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: y must hold class labels.")
    return values


def indicator_matrix(y: Any) -> np.ndarray:
    """Return `y` as floats of the same shape, checked to be 0, 1 or NaN."""
    values = label_array(y)
    unknown = pd.isna(values)
    if values.dtype == object:
        values = np.where(unknown, np.nan, values)
    positive = values == 1
    wrong = ~(unknown | positive | (values == 0))
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0])
        place = ", column ".join(["{row}", *map(str, index[1:])])
        raise InputError(
            f"Unknown label type: y holds {values.item(index)!r} at row {place}. Each value must "
            "be 1 (present), 0 (absent) or NaN (unknown).",
            row=int(index[0]),
        )
    return np.where(unknown, np.nan, positive)


def as_numbers(values: np.ndarray, what: str) -> np.ndarray:
    """Return `values` as floats, with NaN for None. `what` names them in the error."""
    if values.dtype.kind in "mM":  # They would silently become nanoseconds.
        raise InputError(
            f"{what} must be a number, not a date or a duration. Use (end - start).dt.days."
        )
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    cells = pd.Series(values.ravel().astype(object))
    numbers = pd.to_numeric(cells, errors="coerce").astype(np.float64).to_numpy()
    if (wrong := np.flatnonzero(np.isnan(numbers) & cells.notna())).size:
        row = int(np.unravel_index(wrong[0], values.shape)[0])
        found = cells[wrong[0]]
        raise InputError(f"{what} must be a number, but is {found!r} at row {{row}}.", row=row)
    return numbers.reshape(values.shape)


def background_of(learner: Any) -> list[Any]:
    """Return the labels that `learner` takes as negatives for every class."""
    return label_list(getattr(learner, "background", None))


def label_list(labels: Any) -> list[Any]:
    """Return None, one label or several as a list."""
    return [] if labels is None else np.atleast_1d(np.array(labels, object)).tolist()


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return the weights as a new float array of shape (n_rows,); ones for None."""
    weight = np.array(1 if sample_weight is None else sample_weight, dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weight.shape}, expected ({n_rows},): one weight per row."
        )
    wrong = np.flatnonzero(~np.isfinite(weight) | (weight < 0))
    if wrong.size:
        raise InputError(
            f"sample_weight is {weight[wrong[0]]} at row {{row}}. "
            "Weights must be finite and not negative.",
            row=wrong[0],
        )
    if n_rows and not weight.any():
        raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
    return weight


def balancing_factors(totals: np.ndarray) -> np.ndarray:
    """Return factors that level the non-zero totals along the first axis and keep their sum."""
    present = totals > 0
    counted = totals * present.sum(axis=0)
    return np.divide(totals.sum(axis=0), counted, out=np.zeros(totals.shape), where=present)


def named_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """Return the weight that the dict `class_weight` gives each of `classes`."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    names = classes.tolist()
    unknown = set(class_weight) - set(names)
    # A dict for the whole data set may name classes that one training fold lacks.
    if unknown and not set(names) <= set(class_weight):
        raise InputError(
            f"class_weight names {sorted(unknown, key=str)}, which y does not have. "
            f"Its classes are {listed(classes)}."
        )
    factors = np.array([class_weight.get(name, 1) for name in names], dtype=np.float64)
    wrong = ~np.isfinite(factors) | (factors < 0)
    if wrong.any():
        raise InputError(
            f"The class_weight of {listed(classes[wrong])} must be finite and not negative."
        )
    return factors


def find_nodes(tree: Taxonomy, labels: Iterable[Any]) -> dict[Any, Any]:
    """Return the node that each label names, for those that name one."""
    nodes = {}
    for label in labels:
        with suppress(InputError):
            nodes[label] = tree.find(label)
    return nodes


def node_index(names: list[Any], name: str | None = None) -> pd.Index:
    """Return a flat index, even if the nodes are tuples."""
    return pd.Index(names, name=name, tupleize_cols=False)
