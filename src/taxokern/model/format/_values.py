"""Fitted objects as JSON and plain arrays, and back, without running any stored code.

None, booleans, strings, finite numbers and lists stand for themselves. Every other value is
an object with one key, which names its kind: `{"tuple": [1, 2]}`.
"""

import base64
import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.files._internal import checked_csr
from taxokern.model.format._schema import Fields, UnknownContentError
from taxokern.model.format._schemas import SCHEMAS

# New classes and fields need no new version, as a release refuses the ones that it does not know.
FORMAT_VERSION = 2

_SCHEMA_BY_NAME = {schema.name: schema for schema in SCHEMAS}
_SCHEMA_BY_CLASS = {schema.cls: schema for schema in SCHEMAS}
# Prediction does not use these parameters, so a value that cannot be stored is replaced.
_TRAINING_ONLY = {"cv": 3, "random_state": None}


def _object_array(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _frame_parts(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(column.to_numpy() for _, column in frame.items())]


def _frame(index: pd.Index, names: pd.Index, *columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis="columns")


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, _, position, *_ = state
    if not 0 <= position <= 624:  # NumPy would read its 624 words there unchecked
        raise InputError("a random generator's position is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


# kind: (types, value to parts, parts to value). The first match wins, so subclasses come first.
_KINDS: dict[str, tuple[Any, Callable[[Any], Sequence[Any]], Callable[..., Any]]] = {
    "scalar": (np.generic, lambda v: [np.array(v)], lambda array: array[()]),
    "float": (float, lambda v: [repr(v)], float),
    "tuple": (tuple, list, lambda *items: items),
    "set": (set | frozenset, lambda v: sorted(v, key=repr), lambda *items: set(items)),
    "dict": (Mapping, lambda v: [list(pair) for pair in v.items()], lambda *pairs: dict(pairs)),
    "slice": (slice, lambda v: [v.start, v.stop, v.step], slice),
    "range": (range, lambda v: [v.start, v.stop, v.step], range),
    "bytes": (bytes, lambda v: [base64.b64encode(v).decode()], base64.b64decode),
    "fraction": (Fraction, lambda v: [v.numerator, v.denominator], Fraction),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "timestamp": (pd.Timestamp, lambda v: [v.isoformat()], pd.Timestamp),
    "timedelta": (datetime.timedelta, lambda v: [pd.Timedelta(v).isoformat()], pd.Timedelta),
    "datetime": (datetime.datetime, lambda v: [v.isoformat()], datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [v.start_time, v.freqstr], pd.Period),
    "index": (pd.Index, lambda v: [v.to_numpy(), v.name], lambda a, name: pd.Index(a, name=name)),
    "series": (pd.Series, lambda v: [v.to_numpy(), v.index], pd.Series),
    "frame": (pd.DataFrame, _frame_parts, _frame),
    "path": (PurePath, lambda v: [str(v)], Path),
    "objects": (np.ndarray, lambda v: [v.shape, list(v.flat)], _object_array),
    "csr": (
        sparse.csr_array | sparse.csr_matrix,
        lambda v: [v.data, v.indices, v.indptr, v.shape],
        checked_csr,
    ),
    "random-state": (np.random.RandomState, lambda v: [v.get_state()], _random_state),
    "pipeline": (Pipeline, lambda v: [v.steps], Pipeline),
}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON data that refers to its arrays, which are appended to `arrays`."""
    if schema := _SCHEMA_BY_CLASS.get(type(value)):
        fields = _encode_fields(schema.extract(value), arrays, isinstance(value, BaseEstimator))
        return {"object": [schema.name, fields]}
    is_finite = isinstance(value, float) and math.isfinite(value)
    if (is_finite or isinstance(value, int | str | None)) and not isinstance(value, np.generic):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        known = next((i for i, array in enumerate(arrays) if array is value), len(arrays))
        if known == len(arrays):
            arrays.append(value)
        return {"array": known}
    for kind, (types, take_apart, _) in _KINDS.items():
        if isinstance(value, types):
            return {kind: [encode(part, arrays) for part in take_apart(value)]}
    raise TypeError(
        f"A model file cannot hold an object of type {type(value).__name__}. It holds taxokern's "
        "estimators, pipelines of them, and plain data such as text, numbers and dates."
    )


def decode(node: Any, arrays: Sequence[np.ndarray], version: int = FORMAT_VERSION) -> Any:
    """Return the value that was encoded as `node` and `arrays`, in this format version."""
    if isinstance(node, list):
        return [decode(item, arrays, version) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "array":
        return arrays[content]
    if kind in _KINDS:
        _, _, put_together = _KINDS[kind]
        return put_together(*decode(content, arrays, version))
    if kind != "object":
        raise UnknownContentError(f"holds a value of the unknown kind {kind!r}")
    name, encoded = content
    if name not in _SCHEMA_BY_NAME:
        raise UnknownContentError(f"holds an object of the unknown kind {name!r}")
    fields = {field: decode(value, arrays, version) for field, value in encoded.items()}
    return _SCHEMA_BY_NAME[name].rebuild(fields, version)


def _encode_fields(fields: Fields, arrays: list[np.ndarray], is_estimator: bool) -> Fields:
    encoded = {}
    for name, value in fields.items():
        n_arrays = len(arrays)
        try:
            encoded[name] = encode(value, arrays)
        except TypeError:
            if not (is_estimator and name in _TRAINING_ONLY):
                raise
            del arrays[n_arrays:]
            encoded[name] = _TRAINING_ONLY[name]
            warn(
                f"The {type(value).__name__} given as {name} cannot be stored, so the saved "
                f"model has {name}={encoded[name]}. Its predictions are the same.",
                FallbackWarning,
            )
    return encoded
