"""Read a table of labels in long form: a row for each pair of an item and a concept."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from taxokern.datasets._dataset import Labels, notify
from taxokern.datasets.labels._cells import parse_marks, says_absent
from taxokern.exceptions import InputError
from taxokern.files._internal import Table

VALUE_COLUMNS = ("value", "present", "presence", "confidence", "relevant")
# Where fewer items than this have several labels, those are likelier mistakes than meant.
_LEAST_SHARE = 0.05


def gathered(table: Table, keys: Sequence[Hashable], y: Labels, label: int) -> Labels:
    """The rows' labels `y` or, if rows with equal `keys` differ, the concepts of all of those."""
    value = table.find(*VALUE_COLUMNS)
    value = None if value == label else value
    cells, first, others = table.text(label), dict[Hashable, int](), dict[Hashable, int]()
    for row, (key, cell) in enumerate(zip(keys, cells, strict=True)):
        if cell and cell != cells[first.setdefault(key, row)]:
            others.setdefault(key, row)
    if not others:
        if value is not None and says_absent(table, value):
            notify(
                f"{table.path}: ignored the column {table.columns[value]!r}, as no item has rows "
                "with different labels. If its 0 means that a label is wrong, delete those rows."
            )
        return y

    key, row = next(iter(others.items()))
    share = f"{len(others):,} of {len(first):,} labelled items"
    if value is None and isinstance(y, np.ndarray) and len(others) < _LEAST_SHARE * len(first):
        raise InputError(
            f"{table.where_row(row)} says {cells[row]!r}, but {table.row_name(first[key])} says "
            f"{cells[first[key]]!r} of the same item. Only {share} have several labels. Keep one "
            "row for each, or, if labels can occur together, add a column 'present' of 1s."
        )
    concepts = _concepts(table, keys, y, value)
    notify(
        f"{table.where_row(row)}: {share} are on several rows, so the labels are read as "
        f"{concepts.shape[1]} concepts that can occur together. For one class an item, keep one "
        "row for each."
    )
    return concepts


def _concepts(table: Table, keys: Sequence[Hashable], y: Labels, value: int | None) -> pd.DataFrame:
    """For each row of `table`, the concepts of all rows with its key."""
    codes: dict[Hashable, int] = {}
    item = np.array([codes.setdefault(key, len(codes)) for key in keys])
    if isinstance(y, pd.DataFrame):
        concepts, (rows, columns) = list(y), np.nonzero(y.to_numpy())
    else:
        rows = np.flatnonzero(y != "")
        names, columns = np.unique(y[rows], return_inverse=True)
        concepts = names.tolist()

    marks = np.ones(len(rows))
    if value is not None:
        advice = "It says whether the row's concept is present. If it does not, use --drop."
        marks = parse_marks(table, [value], advice)[rows, 0]
    # A table that spells out absence says nothing about the pairs that it lacks.
    matrix = np.full((len(codes), len(concepts)), np.nan if (marks == 0).any() else 0.0)
    matrix[item[rows], columns] = marks
    stored = matrix[item[rows], columns]
    if (clash := (stored != marks) & ~(np.isnan(stored) & np.isnan(marks))).any():
        raise InputError(
            f"{table.where_row(rows[clash][0])}: another row gives the same item another value "
            f"for {concepts[columns[clash][0]]!r}. Keep one of them."
        )
    if len(codes) > 1 and (matrix == 1).all():
        raise InputError(
            f"{table.path} gives every item every label. If a column says which are present, "
            "name it 'value'."
        )
    return pd.DataFrame(matrix[item], columns=concepts)
