"""Reading a class-by-attribute table, and finding the training classes in it."""

import os
from collections import Counter
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.files._internal import read_table
from taxokern.taxonomy._internal import name_key


def attributes_of(table: Any, classes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the attributes' names, and their (n_classes, n_attributes) values."""
    source = "The attribute table" if isinstance(table, pd.DataFrame) else str(table)
    frame = _as_frame(table)
    names = [str(column) for column in frame.columns]
    if not names:
        raise InputError(f"{source} has no attributes. Give a column for each, after the class.")
    for kind, found in ("attributes", names), ("classes", frame.index):
        repeated = [name for name, count in Counter(found).items() if count > 1]
        if repeated:
            raise InputError(f"{source} repeats the {kind} {listed(repeated)}. Keep one of each.")
    non_numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if non_numeric:
        raise InputError(
            f"{source} has text under {listed(non_numeric)}. Write 0, 1 or other numbers."
        )
    rows = _rows_of(classes.tolist(), frame.index.tolist(), source)
    values = frame.iloc[rows].to_numpy(dtype=np.float64, na_value=np.nan)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{source} has no finite value of {names[column]!r} for {classes.item(row)!r}. "
            "Fill it in, or drop that attribute."
        )
    return names, values


def _as_frame(table: Any) -> pd.DataFrame:
    """Return the table with the classes as its index."""
    if isinstance(table, str | os.PathLike):
        cells = read_table(table)
        columns = range(1, len(cells.columns))
        values = cells.numbers(columns) if columns else None
        return pd.DataFrame(values, cells.text(0), cells.columns[1:])
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be a DataFrame or a path, not {type(table).__name__}.")
    frame = table.infer_objects()
    if frame.shape[1] and frame.index.dtype.kind == "i" and frame.dtypes.iloc[0].kind not in "biuf":
        return frame.iloc[:, 1:].set_axis(frame.iloc[:, 0])
    return frame


def _rows_of(labels: list[Any], names: list[Any], source: str) -> list[int]:
    """Return each label's row: the one with the same name, or else the only one named like it."""
    exact = {name: row for row, name in enumerate(names)}
    alike: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        alike.setdefault(name_key(name), []).append(row)
    found = [[exact[x]] if x in exact else alike.get(name_key(x), []) for x in labels]
    unclear = [label for label, rows in zip(labels, found, strict=True) if len(rows) != 1]
    if unclear:
        keys = get_close_matches(name_key(unclear[0]), alike, cutoff=0)
        raise InputError(
            f"{source} has no row, or several, for the classes {listed(unclear)}. The names "
            f"nearest to the first are {listed(names[row] for key in keys for row in alike[key])}. "
            "Give every class one row, named in the index or the first column."
        )
    return [rows[0] for rows in found]
