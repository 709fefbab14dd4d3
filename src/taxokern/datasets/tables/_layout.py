"""Line tables up: drop columns, give each one row per item, and pair their rows."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import row_numbers
from taxokern.datasets._options import Options
from taxokern.datasets._pairing import ID_COLUMNS
from taxokern.datasets.labels._cells import find_label_column
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, is_number
from taxokern.views._internal import source_column

ID_LIKE = re.compile(r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)|(?i:item|index)|Unnamed: \d+|")
# What pandas and R call the row names that they write as a first column.
_ROW_NAMES = ("", "Unnamed: 0")


def arrange(tables: Mapping[str, Table], options: Options) -> dict[str, Table]:
    """Return `tables` without the columns of --drop, transposed if their rows are features."""
    kept = {view: without_dropped(table, options) for view, table in tables.items()}
    views = _to_transpose(kept, options)
    everything = [*tables.values(), *options.label_files]
    header = [name for table in everything for name in table.columns]
    check_dropped([*header, *(name for view in views for name in kept[view].text(0))], options)
    if options.transpose and options.training:
        if not views:
            raise InputError(
                "Every table has one row per item already. Leave --transpose out.",
                option="transpose",
            )
        if len(views) < len(kept):
            warn(
                f"Transposed {listed(kept[view].path for view in views)}. "
                "The other tables have one row per item already."
            )
    return kept | {view: without_dropped(_transposed(kept[view]), options) for view in views}


def without_dropped(table: Table, options: Options) -> Table:
    """Return `table` without the columns that --drop names. Ids, labels and groups stay."""
    if not options.drop:
        return table
    roles = {
        find_ids(table, options.id_column),
        find_label_column(table, options.label_column),
        table.find(options.groups) if options.groups else None,
    }
    dropped = {j for found in drop_matches(table.columns, options.drop).values() for j in found}
    if len(dropped - roles) == len(table.columns):
        raise InputError(f"--drop names every column of {table.path}. Keep some.", option="drop")
    return table.without(dropped - roles)


def check_dropped(names: Sequence[str], options: Options) -> None:
    """Check that --drop names real columns, as a misspelt one would stay among the features."""
    unmatched = [entry for entry, found in drop_matches(names, options.drop).items() if not found]
    if unmatched and options.training:
        raise InputError(
            f"--drop: no table has a column {listed(unmatched)}. The columns are {listed(names)}.",
            option="drop",
        )


def drop_matches(names: Sequence[str], drop: Sequence[str]) -> dict[str, list[int]]:
    """Return the positions that each entry matches. Commas split an entry that is not a name."""
    found = {}
    for given in map(composed, drop):
        for entry in [given] if given in names else filter(None, map(str.strip, given.split(","))):
            pattern = re.compile(".*".join(map(re.escape, entry.split("*"))), re.IGNORECASE)
            exact = [j for j, name in enumerate(names) if name == entry]
            found[entry] = exact or [j for j, name in enumerate(names) if pattern.fullmatch(name)]
    return found


def _to_transpose(tables: Mapping[str, Table], options: Options) -> list[str]:
    """Return the views whose tables have one row per feature.

    Known column names show some tables' orientation. The ids in those tables show the others'.
    """
    known = {options.label_column, options.groups or options.label_column}
    known |= {source_column(name) for names in (options.columns or {}).values() for name in names}
    known = {name.casefold() for name in known}
    evidence, ids = {}, set[str]()
    for view, table in tables.items():
        evidence[view] = _count(table.text(0), known) - _count(table.columns, known)
        if evidence[view]:
            ids.update(table.columns[1:] if evidence[view] > 0 else _row_names(table, options))
    for file in options.label_files:
        ids.update(_row_names(file, options))
    # Without --transpose, numbers are not evidence: columns are often numbered, as rows are.
    ids = {name.casefold() for name in ids if options.transpose or not is_number(name)} - {""}

    views = []
    for view, table in tables.items():
        across = _count(table.columns[1:], ids) - _count(_row_names(table, options), ids)
        if options.transpose:
            if (evidence[view] or across) >= 0:
                views.append(view)
        elif options.columns:
            if evidence[view] > 0:
                views.append(view)
        elif not evidence[view] and 2 * across > len(table.columns):
            raise InputError(
                f"{table.path} has the ids in its header ({listed(table.columns[1:], 3)}), so its "
                "rows seem to be features. Add --transpose.",
                option="transpose",
                view=view,
            )
        if view in views and table.columns[0].casefold() in ids:
            raise InputError(
                f"{table.path} starts with the item {table.columns[0]!r}. To be transposed, it "
                "needs a first column that names the features."
            )
    return views


def _count(names: Sequence[str], among: Collection[str]) -> int:
    return len({name.casefold() for name in names}.intersection(among))


def _row_names(table: Table, options: Options) -> list[str]:
    return table.text(find_ids(table, options.id_column) or 0)


def _transposed(table: Table) -> Table:
    """Transpose a table, without columns such as 'Entrez_Gene_Id' that only name the features."""
    aliases = {j for j, name in enumerate(table.columns) if j and name and ID_LIKE.fullmatch(name)}
    return table.without(aliases).transposed()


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
