"""Bring tables into one layout: without the dropped columns, and with a row an item."""

import re
from collections.abc import Collection, Mapping, Sequence

from taxokern._messages import listed
from taxokern.datasets._dataset import notify
from taxokern.datasets._options import Options
from taxokern.datasets.labels._cells import find_label_column
from taxokern.datasets.tables._joining import ID_LIKE, find_ids
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, is_number
from taxokern.views._internal import source_column


def arranged(tables: Mapping[str, Table], options: Options) -> dict[str, Table]:
    """`tables` without the columns of --drop, and turned where their rows are features."""
    kept = {view: without_dropped(table, options) for view, table in tables.items()}
    turn = _to_turn(kept, options)
    everything = [*tables.values(), *filter(None, [options.label_file])]
    header = [name for table in everything for name in table.columns]
    check_dropped([*header, *(name for view in turn for name in kept[view].text(0))], options)
    if options.transpose and options.training:
        if not turn:
            raise InputError("Every table has a row an item already. Leave --transpose out.")
        if len(turn) < len(kept):
            notify(
                f"Transposed {listed(kept[view].path for view in turn)}. "
                "The other tables have a row an item already."
            )
    return kept | {view: without_dropped(_turned(kept[view]), options) for view in turn}


def without_dropped(table: Table, options: Options) -> Table:
    """`table` without the columns that --drop names. Its ids, labels and groups stay."""
    if not options.drop:
        return table
    roles = {
        find_ids(table, options.id_column),
        find_label_column(table, options.label_column),
        table.find(options.groups) if options.groups else None,
    }
    dropped = {j for found in _matches(table.columns, options.drop).values() for j in found}
    return table.without(dropped - roles)


def check_dropped(names: Sequence[str], options: Options) -> None:
    """A misspelt name would leave among the features what was meant to stay out of them."""
    strays = [entry for entry, found in _matches(names, options.drop).items() if not found]
    if strays and options.training:
        raise InputError(
            f"--drop: no table has a column {listed(strays)}. The columns are {listed(names)}."
        )


def _matches(names: Sequence[str], drop: Sequence[str]) -> dict[str, list[int]]:
    """The positions of the names that each entry fits. Commas split what is no name itself."""
    found = {}
    for given in map(composed, drop):
        for entry in [given] if given in names else filter(None, map(str.strip, given.split(","))):
            pattern = re.compile(".*".join(map(re.escape, entry.split("*"))), re.IGNORECASE)
            exact = [j for j, name in enumerate(names) if name == entry]
            found[entry] = exact or [j for j, name in enumerate(names) if pattern.fullmatch(name)]
    return found


def _to_turn(tables: Mapping[str, Table], options: Options) -> list[str]:
    """The tables whose rows are features.

    Known names of columns tell which way a table lies. The ids of such tables tell the rest.
    """
    known = {options.label_column, options.groups or options.label_column}
    known |= {source_column(name) for names in (options.columns or {}).values() for name in names}
    known = {name.casefold() for name in known}
    leaning, ids = {}, set[str]()
    for view, table in tables.items():
        leaning[view] = _count(table.text(0), known) - _count(table.columns, known)
        if leaning[view]:
            ids.update(table.columns[1:] if leaning[view] > 0 else _row_names(table, options))
    if options.label_file is not None:
        ids.update(_row_names(options.label_file, options))
    # Unasked, only words are evidence: columns are often numbered, just as rows are.
    ids = {name.casefold() for name in ids if options.transpose or not is_number(name)} - {""}

    turn = []
    for view, table in tables.items():
        across = _count(table.columns[1:], ids) - _count(_row_names(table, options), ids)
        if options.transpose:
            if (leaning[view] or across) >= 0:
                turn.append(view)
        elif options.columns:
            if leaning[view] > 0:
                turn.append(view)
        elif not leaning[view] and 2 * across > len(table.columns):
            raise InputError(
                f"{table.path} has the ids in its header ({listed(table.columns[1:], 3)}), so its "
                "rows seem to be features. Add --transpose."
            )
        if view in turn and table.columns[0].casefold() in ids:
            raise InputError(
                f"{table.path} starts with the item {table.columns[0]!r}. To be transposed, it "
                "needs a first column that names the features."
            )
    return turn


def _count(names: Sequence[str], among: Collection[str]) -> int:
    return len({name.casefold() for name in names}.intersection(among))


def _row_names(table: Table, options: Options) -> list[str]:
    return table.text(find_ids(table, options.id_column) or 0)


def _turned(table: Table) -> Table:
    """A column such as 'Entrez_Gene_Id' names the features once more, and is no item."""
    aliases = {j for j, name in enumerate(table.columns) if j and name and ID_LIKE.fullmatch(name)}
    return table.without(aliases).transposed()
