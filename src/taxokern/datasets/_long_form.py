"""Read a table of labels in long form: a row for each pair of an item and a concept."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from taxokern.datasets._dataset import notify
from taxokern.datasets._labels import parse_marks
from taxokern.files._table import Table

VALUE_COLUMNS = ("value", "present", "presence", "confidence", "relevant")


def is_long(keys: Sequence[Hashable], cells: Sequence[str]) -> bool:
    """Whether some item, told by its key, has different labels on different rows."""
    pairs = {(key, cell) for key, cell in zip(keys, cells, strict=True) if cell}
    return len({key for key, _ in pairs}) < len(pairs)


def gather_concepts(
    table: Table, keys: Sequence[Hashable], y: np.ndarray | pd.DataFrame, label: int
) -> pd.DataFrame:
    """For each row of `table`, the concepts of all rows with its key. `y` has the rows' own."""
    codes: dict[Hashable, int] = {}
    item = np.array([codes.setdefault(key, len(codes)) for key in keys])
    if isinstance(y, pd.DataFrame):
        concepts, (rows, columns) = list(y), np.nonzero(y.to_numpy())
    else:
        rows = np.flatnonzero(y != "")
        names, columns = np.unique(y[rows], return_inverse=True)
        concepts = names.tolist()

    value = table.find(*VALUE_COLUMNS)
    marks = np.ones(len(rows))
    if value is not None and value != label:
        advice = "It says whether the row's concept is present. If it does not, use --drop."
        marks = parse_marks(table, [value], advice)[rows, 0]
    # A table that spells out absence says nothing about the pairs that it lacks.
    matrix = np.full((len(codes), len(concepts)), np.nan if (marks == 0).any() else 0.0)
    matrix[item[rows], columns] = marks
    stored = matrix[item[rows], columns]
    if (clash := (stored != marks) & ~(np.isnan(stored) & np.isnan(marks))).any():
        raise ValueError(
            f"{table.where_row(rows[clash][0])}: another row gives the same item another value "
            f"for {concepts[columns[clash][0]]!r}. Keep one of them."
        )
    if len(codes) > 1 and (matrix == 1).all():
        raise ValueError(
            f"{table.path} gives every item every label. If a column says which are present, "
            "name it 'value'."
        )
    several = np.flatnonzero(np.bincount(item) > 1)
    notify(
        f"{table.where_row(int(np.flatnonzero(item == several[0])[1]))}: {len(several)} of "
        f"{len(codes)} items are on several rows, so the labels are read as {len(concepts)} "
        "concepts that can occur together. For one class an item, keep one row for each."
    )
    return pd.DataFrame(matrix[item], columns=concepts)
