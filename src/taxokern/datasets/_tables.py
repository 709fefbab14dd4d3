"""Read feature tables: one view a file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, notify
from taxokern.datasets._label_file import ID_COLUMNS
from taxokern.datasets._labels import (
    DEFAULT_LABEL_COLUMN,
    ENOUGH_ROWS,
    find_label_column,
    missing_column,
    parse_groups,
    parse_labels,
)
from taxokern.files._table import Table
from taxokern.files._text import is_number
from taxokern.views import Views

# What pandas and R call the row names that they write as a first column.
_ROW_NAMES = ("", "Unnamed: 0")
_SPECTRUM_COLUMNS = 10
_ID_LIKE = re.compile(r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)|(?i:item|index)|Unnamed: \d+|")


def read_feature_tables(
    tables: Mapping[str, Table],
    *,
    label_column: str,
    groups: str | None,
    labelled: bool,
    skip_text: bool,
    not_features: Collection[str],
) -> Dataset:
    """Join `tables`, by view name, into one dataset. Labels are read only if `labelled`."""
    files = list(tables.values())
    labels = [find_label_column(table, label_column) for table in files]
    for table in files:
        if table.find(label_column) is None:
            _require_header(table)
    items, places = _join(files)
    group_columns = [table.find(groups) if groups else None for table in files]
    if labelled and set(labels) == {None}:
        raise missing_column(files[0], label_column, "--label-column (a name, or 'last')")
    y = _shared_column(files, labels, items, places, "label") if labelled else None
    group_cells = _shared_column(files, group_columns, items, places, "group")

    reserved = {name.casefold() for name in (DEFAULT_LABEL_COLUMN, *not_features)}
    blocks, absent, names = {}, {}, {}
    for (view, table), place, *roles in zip(
        tables.items(), places, labels, group_columns, strict=True
    ):
        columns = _feature_columns(table, {*roles, _id_column(table)}, reserved, skip_text)
        if not columns and len(files) > 1:
            continue  # A table that brings only labels or groups.
        if not columns:
            raise ValueError(f"{table.path} has no features. Labels alone go after --labels.")
        blocks[view] = np.full((len(items), len(columns)), np.nan)
        blocks[view][place] = table.numbers(columns)
        names[view] = [table.columns[j] for j in columns]
        if len(place) < len(items):
            absent[view] = ~np.isin(np.arange(len(items)), place)
    return Dataset(
        items,
        Views(blocks, absent=absent, columns=names),
        None if y is None else parse_labels(_first_with(files, labels).path, y),
        None if group_cells is None else parse_groups(files[0].path, items, group_cells),
    )


def has_ids(tables: Collection[Table]) -> bool:
    """Whether the joined rows are named by the files, rather than numbered."""
    return any(_id_column(table) is not None for table in tables)


def without_copies(dataset: Dataset, *, named: bool) -> Dataset:
    """Remove the features that repeat the labels, the groups or, if `named`, the ids."""
    X = dataset.X
    if not isinstance(X, Views) or len(dataset) < ENOUGH_ROWS:
        return dataset
    originals = {"label": dataset.y, "group": dataset.groups, "id": named and dataset.items}
    blocks, columns = dict(X.blocks), dict(X.columns)
    for role, cells in originals.items():
        if not isinstance(cells, np.ndarray | list):
            continue
        values = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)
        for view, block in list(blocks.items()):
            rows = np.flatnonzero(~X.absent.get(view, np.zeros(len(X), bool)))
            if np.isnan(values[rows]).any() or len(set(values[rows])) < 2:
                continue
            copies = (block == values[:, None])[rows].all(axis=0)
            if copies.any():
                names = np.array(columns[view])
                notify(f"View {view!r}: left out {listed(names[copies])}, a copy of the {role}.")
                blocks[view], columns[view] = block[:, ~copies], names[~copies].tolist()
    return replace(dataset, X=Views(blocks, absent=X.absent, columns=columns))


def _id_column(table: Table) -> int | None:
    column = table.find(*ID_COLUMNS)
    return 0 if column is None and table.columns[0] in _ROW_NAMES else column


def _first_with(tables: Sequence[Table], columns: Sequence[int | None]) -> Table:
    return next(table for table, j in zip(tables, columns, strict=True) if j is not None)


def _join(tables: Sequence[Table]) -> tuple[list[str], list[np.ndarray]]:
    """The items of all tables, and for each table the positions of its rows among them."""
    ids = [None if (j := _id_column(table)) is None else table.text(j) for table in tables]
    known = [names for names in ids if names is not None]
    if len(tables) > 1 and len(known) == len(tables):
        return _join_on_ids(tables, known)

    n_rows = len(tables[0].lines)
    for table, names in zip(tables, ids, strict=True):
        if len(table.lines) != n_rows:
            raise ValueError(
                f"{table.path} has {len(table.lines)} rows, but {tables[0].path} has {n_rows}. "
                "Give every table a column 'id', or the same rows in the same order."
            )
        if names is not None and names != known[0]:
            raise ValueError(
                f"{table.path} lists its ids in another order than an earlier table, and some "
                "tables have none. Give every table a column 'id'."
            )
    if len(tables) > 1:
        notify("Not every table has a column 'id', so their rows are paired by position.")
    items = known[0] if known else [str(row + 1) for row in range(n_rows)]
    return items, [np.arange(n_rows)] * len(tables)


def _join_on_ids(
    tables: Sequence[Table], ids: Sequence[list[str]]
) -> tuple[list[str], list[np.ndarray]]:
    position: dict[str, int] = {}
    places = []
    for table, names in zip(tables, ids, strict=True):
        seen = {""}
        for name, line in zip(names, table.lines, strict=True):
            if name in seen:
                raise ValueError(
                    f"{table.path}, line {line}: the id {name!r} is empty or used twice. "
                    "To join tables, give every row its own id."
                )
            seen.add(name)
        if position and seen.isdisjoint(position):
            raise ValueError(
                f"{table.path} shares no id with {tables[0].path} ({listed(names, 2)} against "
                f"{listed(ids[0], 2)}). Several tables are views of the same rows: spell their ids "
                "alike, or put further rows into one file."
            )
        places.append(np.array([position.setdefault(name, len(position)) for name in names]))
    for table, place in zip(tables, places, strict=True):
        if lacking := len(position) - len(place):
            notify(f"{table.path} lacks {lacking} of the {len(position)} ids in the tables.")
    return list(position), places


def _shared_column(
    tables: Sequence[Table],
    columns: Sequence[int | None],
    items: Sequence[str],
    places: Sequence[np.ndarray],
    role: str,
) -> list[str] | None:
    """One cell an item, from whichever tables have the column. They must agree."""
    if set(columns) == {None}:
        return None
    cells = [""] * len(items)
    for table, column, place in zip(tables, columns, places, strict=True):
        if column is None:
            continue
        for row, (i, cell) in enumerate(zip(place, table.text(column), strict=True)):
            if cell and cells[i] and cell != cells[i]:
                raise ValueError(
                    f"{table.where(row, column)}: the {role} is {cell!r}, but {cells[i]!r} in an "
                    f"earlier table. Check that the rows match, and that this is the {role}."
                )
            cells[i] = cells[i] or cell
    return cells


def _feature_columns(
    table: Table, roles: set[int | None], reserved: set[str], skip_text: bool
) -> list[int]:
    columns = [
        j
        for j, name in enumerate(table.columns)
        if j not in roles and name.casefold() not in reserved
    ]
    ids = [j for j in columns if _ID_LIKE.fullmatch(table.columns[j])]
    if ids and not skip_text:
        names = (table.columns[j] or f"column {j + 1}" for j in ids)
        notify(
            f"{table.path}: left out {listed(names)}, as ids and unnamed columns are no features."
        )
    text = table.text_columns([j for j in columns if j not in ids])
    if text and not skip_text:
        raise ValueError(
            f"{table.path}: features must be numbers, but there is text in column "
            f"{listed(table.columns[j] for j in text)}. Remove it, code it as numbers, call it "
            "'id' or name it with --groups. A file that labels images goes after --labels."
        )
    return sorted({*columns} - {*ids, *text})


def _require_header(table: Table) -> None:
    """Numbers may name columns, but then they count, or run in order as wavelengths do."""
    names = table.columns[:-1]  # The last may be a label.
    if names and all(map(is_number, names)):
        numbers = np.array([float(name.replace(",", ".")) for name in names])
        steps = np.diff(numbers)
        counts = numbers[0] in (0, 1) and (steps == 1).all()
        ordered = len(names) >= _SPECTRUM_COLUMNS and abs(np.sign(steps).sum()) == len(steps)
        if not (counts or ordered):
            raise ValueError(
                f"{table.path} seems to have no header: it starts with {listed(names, 3)}. "
                "Add a first line that names the columns."
            )
