"""Fitted objects as JSON and plain arrays, and back, without running any stored code.

None, booleans, strings, finite numbers and lists stand for themselves. Every other value is
an object with one key, which names its kind: `{"tuple": [1, 2]}`.
"""

import base64
import datetime
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.files._internal import checked_csr
from taxokern.model._classes import CLASSES
from taxokern.model._consistency import require_consistent

_NAME_OF = {cls: name for name, cls in CLASSES.items()}

# Parameters that steer only training. One that cannot be stored gives way to this value.
_TRAINING_ONLY = {"cv": 3, "random_state": None}
# Parameters that describe one machine. A file always holds these values instead.
_MACHINE_BOUND: dict[type, dict[str, Any]] = {ImageFeatures: {"cache": True, "device": "cpu"}}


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
    """`value` as JSON data. Its arrays are appended to `arrays` and referred to by position."""
    if type(value) in _NAME_OF:
        return {"object": [_NAME_OF[type(value)], _encode_attributes(value, arrays)]}
    if _is_json_scalar(value):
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


def decode(node: Any, arrays: Sequence[np.ndarray]) -> Any:
    """The value that `encode` turned into `node` and `arrays`."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "array":
        return arrays[content]
    if kind != "object":
        return _KINDS[kind][2](*decode(content, arrays))
    name, attributes = content
    if name not in CLASSES:
        raise InputError(f"it holds an object of the unknown kind {name!r}")
    instance: Any = object.__new__(CLASSES[name])
    for attribute, value in attributes.items():
        if attribute.startswith("__") or callable(getattr(CLASSES[name], attribute, None)):
            raise InputError(f"it sets the special attribute {attribute!r}")
        object.__setattr__(instance, attribute, decode(value, arrays))
    require_consistent(instance)
    return instance


def _is_json_scalar(value: Any) -> bool:
    if isinstance(value, np.generic):
        return False
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, int | str)


def _encode_attributes(instance: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    names = [field.name for field in fields(instance)] if is_dataclass(instance) else vars(instance)
    encoded, neutral = {}, _MACHINE_BOUND.get(type(instance), {})
    for name in names:
        value, n_arrays = neutral.get(name, getattr(instance, name)), len(arrays)
        try:
            encoded[name] = encode(value, arrays)
        except TypeError:
            if not (isinstance(instance, BaseEstimator) and name in _TRAINING_ONLY):
                raise
            del arrays[n_arrays:]
            encoded[name] = _TRAINING_ONLY[name]
            warnings.warn(
                f"The {type(value).__name__} given as {name} cannot be stored, so the saved "
                f"model has {name}={encoded[name]}. Its predictions are the same.",
                UserWarning,
                stacklevel=2,
            )
    return encoded
