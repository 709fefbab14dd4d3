"""Pair the rows of several tables: by their ids, or else by position."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import row_numbers
from taxokern.datasets.labels._label_file import ID_COLUMNS
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number

ID_LIKE = re.compile(r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)|(?i:item|index)|Unnamed: \d+|")
# What pandas and R call the row names that they write as a first column.
_ROW_NAMES = ("", "Unnamed: 0")


def find_ids(table: Table, id_column: str | None) -> int | None:
    """Return the column of ids: that of --id-column, or else one with a customary name."""
    if table.column_lines is not None:
        return 0
    column = table.find(*filter(None, [id_column]), *ID_COLUMNS)
    return 0 if column is None and table.columns[0] in _ROW_NAMES else column


def check_same_order(tables: Sequence[Table]) -> None:
    """Check, before rows are paired by position, that no columns of ids contradict this."""
    found = [(table, j, ids) for table in tables for j, ids in _possible_ids(table).items()]
    for (first, i, ids), (second, j, others) in combinations(found, 2):
        if first is not second and ids != others and not set(ids).isdisjoint(others):
            raise InputError(
                f"Column {first.columns[i]!r} of {first.path} and column {second.columns[j]!r} of "
                f"{second.path} look like ids, but their rows differ. To join on them, give them "
                "one name and add --id-column NAME.",
                option="id_column",
            )


def _possible_ids(table: Table) -> dict[int, list[str]]:
    first_row, found = table.cells(0), {}
    for j, name in enumerate(table.columns):
        if ID_LIKE.fullmatch(name) or (j == 0 and not is_number(first_row[j])):
            cells = table.text(j)
            if len(set(cells)) == len(cells):
                found[j] = cells
    return found


def join(tables: Sequence[Table], id_column: str | None) -> tuple[list[str], list[np.ndarray]]:
    """Return the items of all tables, and the positions of each table's rows among them."""
    ids = [None if (j := find_ids(table, id_column)) is None else table.text(j) for table in tables]
    known = [names for names in ids if names is not None]
    if len(tables) > 1 and len(known) == len(tables):
        return _join_on_ids(tables, known)

    n_rows = len(tables[0].lines)
    for table, names in zip(tables, ids, strict=True):
        if len(table.lines) != n_rows:
            raise InputError(
                f"{table.path} has {len(table.lines)} rows, but {tables[0].path} has {n_rows}. "
                "Name the ids with --id-column, or give every table the same rows in one order. "
                "If a table has one row per feature, add --transpose."
            )
        if names is not None and names != known[0]:
            raise InputError(
                f"{table.path} lists its ids in another order than an earlier table, and some "
                "tables have none. Give every table a column 'id'."
            )
    if len(tables) > 1:
        warn("Not every table has a column 'id', so their rows are paired by position.")
    items = known[0] if known else row_numbers(n_rows)
    return items, [np.arange(n_rows)] * len(tables)


def _join_on_ids(
    tables: Sequence[Table], ids: Sequence[list[str]]
) -> tuple[list[str], list[np.ndarray]]:
    position: dict[str, int] = {}
    places = []
    for table, names in zip(tables, ids, strict=True):
        seen = {""}
        for row, name in enumerate(names):
            if name in seen:
                raise InputError(
                    f"{table.where_row(row)}: the id {name!r} is empty or used twice. "
                    "To join tables, give every row its own id."
                )
            seen.add(name)
        if position and seen.isdisjoint(position):
            raise InputError(
                f"{table.path} shares no id with {tables[0].path} ({listed(names, 2)} against "
                f"{listed(ids[0], 2)}). Several tables are views of the same rows: spell their ids "
                "alike, or put further rows into one file."
            )
        places.append(np.array([position.setdefault(name, len(position)) for name in names]))
    complete = np.sum(np.bincount(np.concatenate(places)) == len(tables))
    if complete < len(position):
        warn(f"The tables hold {len(position)} ids, and {complete} of them are in every table.")
    for table, place in zip(tables, places, strict=True):
        if lacking := len(position) - len(place):
            warn(f"{table.path} lacks {lacking} of the {len(position)} ids in the tables.")
    return list(position), places


def shared_column(
    tables: Sequence[Table],
    columns: Sequence[int | None],
    items: Sequence[str],
    places: Sequence[np.ndarray],
    role: str,
) -> list[str] | None:
    """Return one cell per item, from whichever tables have the column. They must agree."""
    if set(columns) == {None}:
        return None
    cells = [""] * len(items)
    for table, column, place in zip(tables, columns, places, strict=True):
        if column is None:
            continue
        for row, (i, cell) in enumerate(zip(place, table.text(column), strict=True)):
            if cell and cells[i] and cell != cells[i]:
                raise InputError(
                    f"{table.where(row, column)}: the {role} is {cell!r}, but {cells[i]!r} in an "
                    f"earlier table. Check that the rows match, and that this is the {role}."
                )
            cells[i] = cells[i] or cell
    return cells
