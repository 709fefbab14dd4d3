"""Users' labels and weights, turned into one-vs-rest problems."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from taxokern._messages import listed
from taxokern.exceptions import InputError

# In fewer rows than this, numbers can all differ without being measurements.
_ROWS_TO_JUDGE_UNIQUENESS = 21


@dataclass(frozen=True)
class Targets:
    """Labels as k binary problems.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels, or the concepts of multi-label data in column order.
    matrix : ndarray of shape (n, k)
        0, 1, or NaN for unknown. Two classes give one column, which is 1 for ``classes[1]``.
    codes : ndarray of shape (n,), or None for multi-label data
        Each row's position in `classes`.
    multilabel : bool
    """

    classes: np.ndarray
    matrix: np.ndarray
    codes: np.ndarray | None
    multilabel: bool


def encode_targets(y: Any) -> Targets:
    """Check and encode one label a row, or an (n, k) matrix of 0, 1 and NaN."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    values = label_array(y)
    if len(values) == 0:
        raise InputError("y is empty. Give one label for each row of X.")
    if holds_concepts(y, values):
        return _encode_concepts(y, indicator_matrix(values))

    classes, codes = _encode_classes(column_or_1d(values, warn=True))
    matrix = np.zeros((len(codes), len(classes)), np.float32)
    matrix[np.arange(len(codes)), codes] = 1
    return Targets(classes, matrix[:, 1:].copy() if len(classes) == 2 else matrix, codes, False)


def holds_concepts(y: Any, values: np.ndarray) -> bool:
    """Whether `y`, whose `label_array` is `values`, is multi-label.

    scikit-learn takes a single column for class labels. It is a concept only if it holds floats
    that are 0, 1 or NaN, and has a name or an unknown label.
    """
    if values.ndim == 1 or values.shape[1] > 1:
        return values.ndim == 2
    if values.dtype.kind != "f":
        return False
    known = values[~np.isnan(values)]
    marked = isinstance(y, pd.DataFrame) or known.size < values.size
    return marked and bool(np.isin(known, (0, 1)).all())


def label_array(y: Any) -> np.ndarray:
    """`y` as a dense array of one or two dimensions."""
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
    """`y` as floats of the same shape, checked to be 0, 1 or NaN."""
    values = label_array(y)
    unknown = pd.isna(values)
    if values.dtype == object:
        values = np.where(unknown, np.nan, values)
    positive = values == 1
    wrong = ~(unknown | positive | (values == 0))
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0])
        place = ", column ".join(map(str, index))
        raise InputError(
            f"Unknown label type: y holds {values.item(index)!r} at row {place}. Each value must "
            "be 1 (present), 0 (absent) or NaN (unknown)."
        )
    return np.where(unknown, np.nan, positive)


def background_of(learner: Any) -> list[Any]:
    """The labels that `learner` takes as negatives for every class."""
    background = getattr(learner, "background", None)
    return [] if background is None else np.atleast_1d(np.array(background, object)).tolist()


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """The weights as a new float array of shape (n_rows,); ones for None."""
    weight = np.array(1 if sample_weight is None else sample_weight, dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weight.shape}, expected ({n_rows},): one weight a row."
        )
    wrong = np.flatnonzero(~np.isfinite(weight) | (weight < 0))
    if wrong.size:
        raise InputError(
            f"sample_weight is {weight[wrong[0]]} at row {wrong[0]}. "
            "Weights must be finite and not negative."
        )
    if n_rows and not weight.any():
        raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
    return weight


def row_costs(targets: Targets, sample_weight: Any, class_weight: Any) -> np.ndarray:
    """Multipliers of C, of shape (n, k); 0 where the label is unknown.

    With one label a row, the weight of a row's class applies in every problem. With multi-label
    data, "balanced" gives each concept's positives and negatives the same total, and a dict maps
    a concept to the weight of its positives.
    """
    weight = check_sample_weight(sample_weight, len(targets.matrix))
    balanced = isinstance(class_weight, str) and class_weight == "balanced"

    if targets.codes is None:
        positive = (targets.matrix == 1) * weight[:, None]
        negative = (targets.matrix == 0) * weight[:, None]
        if not balanced:
            return positive * _named_weights(class_weight, targets.classes) + negative
        factors = _balancing_factors(np.stack([positive.sum(axis=0), negative.sum(axis=0)]))
        return positive * factors[0] + negative * factors[1]

    if balanced:
        factors = _balancing_factors(np.bincount(targets.codes, weight))
    else:
        factors = _named_weights(class_weight, targets.classes)
    costs = weight * factors[targets.codes]
    if len(np.unique(targets.codes[costs > 0])) < 2:
        raise InputError(
            "Fewer than 2 classes have any weight. Give the rows of at least 2 classes a "
            "sample_weight and a class_weight above zero."
        )
    return np.broadcast_to(costs[:, None], targets.matrix.shape)


def _encode_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.flatnonzero(pd.isna(labels))
    if missing.size:
        raise InputError(
            f"y has no label (NaN or None) in {missing.size} of {len(labels)} rows, first at row "
            f"{missing[0]}. Label those rows or leave them out."
        )
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
            labels = np.array(labels.tolist())
        elif kind != "string":
            raise InputError(
                f"Unknown label type: y holds {kind} values. Use only strings or only whole "
                "numbers, or a 0/1 matrix for several labels a row."
            )
    if labels.dtype.kind == "f":
        wrong = np.flatnonzero(np.isinf(labels) | (labels != np.floor(labels)))
        if wrong.size:
            raise InputError(
                f"Unknown label type: continuous. y holds {labels[wrong[0]]} at row {wrong[0]}, "
                "but classes are names or whole numbers. Cut a measurement into classes first."
            )

    classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) == 1:
        raise InputError(
            f"y has only 1 class, {classes.item(0)!r}. Add rows of at least one other class."
        )
    if _looks_measured(classes, sizes):
        raise InputError(
            f"y holds {len(classes)} different numbers in {len(labels)} rows, so it looks like a "
            "continuous measurement or an id. Check that it is the label column. If they really "
            "are classes, give them names that are not numbers, such as 'class 7'."
        )
    return classes, codes


def _looks_measured(classes: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the labels are numbers, even as text, that mostly occur once."""
    rows = sizes.sum()
    if rows < _ROWS_TO_JUDGE_UNIQUENESS or 2 * len(classes) <= rows or np.median(sizes) > 1:
        return False
    return bool(pd.to_numeric(pd.Series(classes), errors="coerce").notna().all())


def _encode_concepts(y: Any, matrix: np.ndarray) -> Targets:
    classes = np.arange(matrix.shape[1])
    if isinstance(y, pd.DataFrame):
        if y.columns.has_duplicates:
            repeated = y.columns[y.columns.duplicated()].unique().to_numpy()
            raise InputError(f"y repeats the columns {listed(repeated)}. Name each concept once.")
        classes = y.columns.to_numpy(copy=True)
    if np.isnan(matrix).all():
        raise InputError("Every label in y is NaN (unknown). Mark some as 1 and some as 0.")
    for value, side in ((1, "positive"), (0, "negative")):
        lacking = classes[~(matrix == value).any(axis=0)]
        if lacking.size:
            warnings.warn(
                f"No {side} rows for {listed(lacking)}: a concept cannot be learned without "
                f"them. Add rows labelled {value}, or drop the concept.",
                UserWarning,
                stacklevel=4,
            )
    return Targets(classes, matrix, None, True)


def _balancing_factors(totals: np.ndarray) -> np.ndarray:
    """Factors that level the non-zero totals along the first axis and keep their sum."""
    present = totals > 0
    shares = totals * present.sum(axis=0)
    return np.divide(totals.sum(axis=0), shares, out=np.zeros(totals.shape), where=present)


def _named_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    names = classes.tolist()
    strangers = set(class_weight) - set(names)
    # A dict for the whole data set may name classes that one training fold lacks.
    if strangers and not set(names) <= set(class_weight):
        raise InputError(
            f"class_weight names {sorted(strangers, key=str)}, which y does not have. "
            f"Its classes are {listed(classes)}."
        )
    factors = np.array([class_weight.get(name, 1) for name in names], dtype=np.float64)
    wrong = ~np.isfinite(factors) | (factors < 0)
    if wrong.any():
        raise InputError(
            f"The class_weight of {listed(classes[wrong])} must be finite and not negative."
        )
    return factors
