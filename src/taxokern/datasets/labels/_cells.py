"""Turn cells of text into labels: one a row, a list a row, or a 0/1 column a concept."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.datasets._dataset import Labels, notify
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number, warn_of_twins

DEFAULT_LABEL_COLUMN = "label"
# With fewer rows than this, unique or equal values may well be chance.
ENOUGH_ROWS = 20
_MOST_FRACTIONAL_CLASSES = 10
_LIST_ENTRY = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_MARKS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes"], 1.0),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no"], 0.0),
    **dict.fromkeys(["", "?", "na", "nan", "n/a", "#n/a"], np.nan),
}


def find_label_column(table: Table, name: str) -> int | None:
    """The position of the column that --label-column names, if the table has it."""
    column = table.find(name, "labels") if name == DEFAULT_LABEL_COLUMN else table.find(name)
    return len(table.columns) - 1 if column is None and name == "last" else column


def missing_column(table: Table, name: str, option: str) -> InputError:
    """The error for a column that is not in the header."""
    return InputError(
        f"{table.path} has no column {name!r}. Its columns are {listed(table.columns)}. "
        f"Name the right one with {option}."
    )


def parse_labels(source: Path, cells: Sequence[str]) -> Labels:
    """One label a cell, or 0/1 columns if the cells hold lists."""
    reject_measurements(source, cells)
    distinct = set(cells) - {""}
    if distinct and all(cell[0] + cell[-1] == "[]" for cell in distinct):
        return _indicators(source, cells, list(map(_list_entries, cells)))
    # Names hold punctuation too. The pieces of "wolf; juvenile" are in no other cell, and those
    # of "tench, Tinca tinca" never stand alone.
    pieces = [piece for cell in distinct for piece in _pieces(cell, ";")]
    if any("|" in cell for cell in distinct) or len(set(pieces)) < len(pieces):
        return _indicators(source, cells, [_pieces(cell, "[;|]") for cell in cells])
    if any(_pieces(cell, ",") & distinct for cell in distinct if "," in cell):
        return _indicators(source, cells, [_pieces(cell, ",") for cell in cells])
    if punctuated := sorted(cell for cell in distinct if "," in cell or ";" in cell):
        notify(f"{source}: {punctuated[0]!r} is read as one label. Write a list with '|'.")
    warn_of_twins(source, distinct, "classes")
    return np.array(cells, dtype=str)


def reject_measurements(source: Path, cells: Sequence[str]) -> None:
    """Refuse numbers that cannot be the names of classes."""
    values = [cell for cell in cells if cell.lower() not in ("", "na", "nan")]
    distinct = list(dict.fromkeys(values))
    if not all(map(is_number, distinct)):
        return
    mostly_unique = 2 * len(distinct) > len(values)
    if any(not float(value.replace(",", ".")).is_integer() for value in distinct):
        measured = mostly_unique or len(distinct) > _MOST_FRACTIONAL_CLASSES
    else:
        measured = mostly_unique and len(values) > ENOUGH_ROWS
    if measured:
        raise InputError(
            f"{source}: the labels look like measurements or ids, not classes: {len(distinct)} "
            f"different numbers in {len(values)} rows ({listed(distinct, 3)}). Name the column of "
            "classes with --label-column, or give the classes names that are not numbers."
        )


def parse_indicator_columns(table: Table, columns: Sequence[int]) -> pd.DataFrame:
    """A concept a column. An empty cell is unknown."""
    names = [table.columns[j] for j in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has several columns {twice[0]!r}. Rename or merge them.")
    advice = (
        "Without a column 'label', every column is a concept. To read labels from one column, "
        "name it with --label-column."
    )
    matrix = parse_marks(table, columns, advice)
    if not (matrix == 0).any():
        raise InputError(
            f"{table.path} has no 0, and an empty cell means unknown. "
            "Write 0 where a concept is absent."
        )
    return pd.DataFrame(matrix, columns=names)


def parse_marks(table: Table, columns: Sequence[int], advice: str) -> np.ndarray:
    """The given columns as 0, 1 and NaN. `advice` ends the error for any other cell."""
    matrix = np.empty((len(table.rows), len(columns)))
    for row in range(len(table.rows)):
        cells = table.cells(row)
        marks = [_MARKS.get(cells[j].lower()) for j in columns]
        if None in marks:
            column = columns[marks.index(None)]
            raise InputError(
                f"{table.where(row, column)}: {cells[column]!r} is not 0, 1 or empty. {advice}"
            )
        matrix[row] = marks
    return matrix


def says_absent(table: Table, column: int) -> bool:
    """Whether `column` holds only what `parse_marks` reads, and some 0."""
    marks = {_MARKS.get(cell.lower()) for cell in table.text(column)}
    return 0 in marks and None not in marks


def parse_groups(source: Path, items: Sequence[str], cells: Sequence[str]) -> np.ndarray:
    """The group of each item. None may be empty: it would be a guess which rows go together."""
    if lacking := [item for item, cell in zip(items, cells, strict=True) if not cell]:
        raise InputError(f"{source} gives no group for {listed(lacking)}. Fill in those cells.")
    return np.array(cells, dtype=str)


def _pieces(cell: str, separator: str) -> set[str]:
    return {name.strip() for name in re.split(separator, cell)} - {""}


def _list_entries(cell: str) -> set[str]:
    """The names in a list as Python, NumPy or JSON write it."""
    entries = map("".join, _LIST_ENTRY.findall(cell[1:-1]))
    return {re.sub(r"\\([\\\"])", r"\1", entry).strip() for entry in entries}


def _indicators(source: Path, cells: Sequence[str], lists: Sequence[set[str]]) -> pd.DataFrame:
    lists = [names - {""} for names in lists]
    concepts = {name: j for j, name in enumerate(sorted(set().union(*lists)))}
    if not concepts:
        raise InputError(f"{source}: every list of labels is empty. Fill them in.")
    matrix = np.zeros((len(lists), len(concepts)))
    for row, names in enumerate(lists):
        matrix[row, [concepts[name] for name in names]] = 1
    example = next((c for c, names in zip(cells, lists, strict=True) if len(names) > 1), cells[0])
    notify(f"{source}: cells such as {example!r} are read as lists of {len(concepts)} concepts.")
    warn_of_twins(source, concepts, "concepts")
    return pd.DataFrame(matrix, columns=list(concepts))
