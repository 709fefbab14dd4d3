"""Parse labels: one or a list per row, a 0/1 column per label, or a row per item and label."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Labels
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number, warn_of_twins

DEFAULT_LABEL_COLUMN = "label"
VALUE_COLUMNS = ("value", "present", "presence", "confidence", "relevant")
# If a smaller fraction of the items has several labels, those are more likely mistakes.
_MIN_MULTILABEL_FRACTION = 0.05
# With fewer rows than this, unique or equal values may well be chance.
MIN_ROWS = 20
_MAX_FRACTIONAL_CLASSES = 10
_LIST_ENTRY = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_INDICATORS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes"], 1.0),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no"], 0.0),
    **dict.fromkeys(["", "?", "na", "nan", "n/a", "#n/a"], np.nan),
}


def find_label_column(table: Table, name: str) -> int | None:
    """Return the position of the column that --label-column names, or None."""
    column = table.find(name, "labels") if name == DEFAULT_LABEL_COLUMN else table.find(name)
    return len(table.columns) - 1 if column is None and name == "last" else column


def missing_column(table: Table, name: str, option: str, hint: str = "") -> InputError:
    """Return the error for a column that `option` names, but that is not in the header."""
    return InputError(
        f"{table.path} has no column {name!r}. Its columns are {listed(table.columns)}. "
        f"Name the right one with --{option.replace('_', '-')}{hint}.",
        option=option,
    )


def parse_labels(source: Path, cells: Sequence[str]) -> Labels:
    """Return one label per cell, or 0/1 columns if the cells hold lists."""
    check_not_measurements(source, cells)
    distinct = set(cells) - {""}
    if distinct and all(cell[0] + cell[-1] == "[]" for cell in distinct):
        return _indicators(source, cells, list(map(_list_entries, cells)))
    # One name may hold punctuation, as "tench, Tinca tinca" does. So ";" separates labels only if
    # a piece recurs in another cell, and "," only if a piece is also a whole cell.
    pieces = [piece for cell in distinct for piece in _pieces(cell, ";")]
    if any("|" in cell for cell in distinct) or len(set(pieces)) < len(pieces):
        return _indicators(source, cells, [_pieces(cell, "[;|]") for cell in cells])
    if any(_pieces(cell, ",") & distinct for cell in distinct if "," in cell):
        return _indicators(source, cells, [_pieces(cell, ",") for cell in cells])
    if punctuated := sorted(cell for cell in distinct if "," in cell or ";" in cell):
        warn(f"{source}: {punctuated[0]!r} is read as one label. Write a list with '|'.")
    warn_of_twins(source, distinct, "classes")
    return np.array(cells, dtype=str)


def check_not_measurements(source: Path, cells: Sequence[str]) -> None:
    """Check that numeric labels look like classes, not like measurements or ids."""
    values = [cell for cell in cells if cell.lower() not in ("", "na", "nan")]
    distinct = list(dict.fromkeys(values))
    if not all(map(is_number, distinct)):
        return
    mostly_unique = 2 * len(distinct) > len(values)
    if any(not float(value.replace(",", ".")).is_integer() for value in distinct):
        measured = mostly_unique or len(distinct) > _MAX_FRACTIONAL_CLASSES
    else:
        measured = mostly_unique and len(values) > MIN_ROWS
    if measured:
        raise InputError(
            f"{source}: the labels look like measurements or ids, not classes: {len(distinct)} "
            f"different numbers in {len(values)} rows ({listed(distinct, 3)}). Name the column of "
            "classes with --label-column, or give the classes names that are not numbers.",
            option="label_column",
        )


def parse_indicator_columns(table: Table, columns: Sequence[int]) -> pd.DataFrame:
    """Read one 0/1 column per label. An empty cell is unknown."""
    names = [table.columns[j] for j in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has several columns {twice[0]!r}. Rename or merge them.")
    advice = (
        "Without a column 'label', every column is a 0/1 label. To read labels from one column, "
        "name it with --label-column."
    )
    matrix = _parse_indicators(table, columns, advice)
    if not (matrix == 0).any():
        raise InputError(
            f"{table.path} has no 0, and an empty cell means unknown. "
            "Write 0 where a label is absent."
        )
    return pd.DataFrame(matrix, columns=names)


def _parse_indicators(table: Table, columns: Sequence[int], advice: str) -> np.ndarray:
    """Return `columns` as 0, 1 and NaN. `advice` ends the error for any other cell."""
    matrix = np.empty((len(table.rows), len(columns)))
    for row in range(len(table.rows)):
        cells = table.cells(row)
        marks = [_INDICATORS.get(cells[j].lower()) for j in columns]
        if None in marks:
            column = columns[marks.index(None)]
            raise InputError(
                f"{table.where(row, column)}: {cells[column]!r} is not 0, 1 or empty. {advice}"
            )
        matrix[row] = marks
    return matrix


def _says_absent(table: Table, column: int) -> bool:
    """Return whether `column` holds only 0, 1 and unknown, with at least one 0."""
    marks = {_INDICATORS.get(cell.lower()) for cell in table.text(column)}
    return 0 in marks and None not in marks


def parse_groups(source: Path, items: Sequence[str], cells: Sequence[str]) -> np.ndarray:
    """Return each item's group. An empty cell is an error, as its group would be a guess."""
    if lacking := [item for item, cell in zip(items, cells, strict=True) if not cell]:
        raise InputError(
            f"{source} gives no group for {listed(lacking)}. Fill in those cells.", option="groups"
        )
    return np.array(cells, dtype=str)


def _pieces(cell: str, separator: str) -> set[str]:
    return {name.strip() for name in re.split(separator, cell)} - {""}


def _list_entries(cell: str) -> set[str]:
    """Return the names in a list as Python, NumPy or JSON writes it."""
    entries = map("".join, _LIST_ENTRY.findall(cell[1:-1]))
    return {re.sub(r"\\([\\\"])", r"\1", entry).strip() for entry in entries}


def _indicators(source: Path, cells: Sequence[str], lists: Sequence[set[str]]) -> pd.DataFrame:
    lists = [names - {""} for names in lists]
    labels = {name: j for j, name in enumerate(sorted(set().union(*lists)))}
    if not labels:
        raise InputError(f"{source}: every list of labels is empty. Fill them in.")
    matrix = np.zeros((len(lists), len(labels)))
    for row, names in enumerate(lists):
        matrix[row, [labels[name] for name in names]] = 1
    example = next((c for c, names in zip(cells, lists, strict=True) if len(names) > 1), cells[0])
    warn(f"{source}: cells such as {example!r} are read as lists of {len(labels)} labels.")
    warn_of_twins(source, labels, "labels")
    return pd.DataFrame(matrix, columns=list(labels))


def parse_label_column(table: Table, label: int, keys: Sequence[Hashable]) -> Labels:
    """Return each row's labels. Rows with equal `keys` but different labels make it multi-label."""
    y, value = parse_labels(table.path, table.text(label)), table.find(*VALUE_COLUMNS)
    value = None if value == label else value
    cells, first, others = table.text(label), dict[Hashable, int](), dict[Hashable, int]()
    for row, (key, cell) in enumerate(zip(keys, cells, strict=True)):
        if cell and cell != cells[first.setdefault(key, row)]:
            others.setdefault(key, row)
    if not others:
        if value is not None and _says_absent(table, value):
            warn(
                f"{table.path}: ignored the column {table.columns[value]!r}, as no item has rows "
                "with different labels. If its 0 means that a label is wrong, delete those rows."
            )
        return y

    key, row = next(iter(others.items()))
    counted = f"{len(others):,} of {len(first):,} labelled items"
    is_rare = len(others) < _MIN_MULTILABEL_FRACTION * len(first)
    if is_rare and value is None and isinstance(y, np.ndarray):
        raise InputError(
            f"{table.where_row(row)} says {cells[row]!r}, but {table.row_name(first[key])} says "
            f"{cells[first[key]]!r} of the same item. Only {counted} have several labels. Keep one "
            "row for each, or, if labels can occur together, add a column 'present' of 1s."
        )
    labels = _merged_labels(table, keys, y, value)
    warn(
        f"{table.where_row(row)}: {counted} are on several rows, so they are read as "
        f"{labels.shape[1]} labels that can occur together. For one class per item, keep one "
        "row for each."
    )
    return labels


def _merged_labels(
    table: Table, keys: Sequence[Hashable], y: Labels, value: int | None
) -> pd.DataFrame:
    """Return, for each row of `table`, the labels of all rows with its key as 0/1 columns."""
    codes: dict[Hashable, int] = {}
    item = np.array([codes.setdefault(key, len(codes)) for key in keys])
    if isinstance(y, pd.DataFrame):
        labels, (rows, columns) = list(y), np.nonzero(y.to_numpy())
    else:
        rows = np.flatnonzero(y != "")
        names, columns = np.unique(y[rows], return_inverse=True)
        labels = names.tolist()

    marks = np.ones(len(rows))
    if value is not None:
        advice = "It says whether the row's label is present. If it does not, use --drop."
        marks = _parse_indicators(table, [value], advice)[rows, 0]
    # If the table has explicit 0s, the pairs that it lacks are unknown, not absent.
    matrix = np.full((len(codes), len(labels)), np.nan if (marks == 0).any() else 0.0)
    matrix[item[rows], columns] = marks
    stored = matrix[item[rows], columns]
    if (clash := (stored != marks) & ~(np.isnan(stored) & np.isnan(marks))).any():
        raise InputError(
            f"{table.where_row(rows[clash][0])}: another row gives the same item another value "
            f"for {labels[columns[clash][0]]!r}. Keep one of them."
        )
    if len(codes) > 1 and (matrix == 1).all():
        raise InputError(
            f"{table.path} gives every item every label. If a column says which are present, "
            "name it 'value'."
        )
    return pd.DataFrame(matrix[item], columns=labels)
