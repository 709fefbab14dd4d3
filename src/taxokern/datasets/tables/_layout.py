"""Bring tables into one layout: without the dropped columns, and with one row per item."""

import re
from collections.abc import Collection, Mapping, Sequence

from taxokern._messages import listed, warn
from taxokern.datasets._options import Options
from taxokern.datasets.labels._cells import find_label_column
from taxokern.datasets.tables._joining import ID_LIKE, find_ids
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, is_number
from taxokern.views._internal import source_column


def arrange(tables: Mapping[str, Table], options: Options) -> dict[str, Table]:
    """Return `tables` without the columns of --drop, transposed if their rows are features."""
    kept = {view: without_dropped(table, options) for view, table in tables.items()}
    views = _to_transpose(kept, options)
    everything = [*tables.values(), *filter(None, [options.label_file])]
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
    dropped = {j for found in _matches(table.columns, options.drop).values() for j in found}
    return table.without(dropped - roles)


def check_dropped(names: Sequence[str], options: Options) -> None:
    """Check that --drop names real columns, as a misspelt one would stay among the features."""
    unmatched = [entry for entry, found in _matches(names, options.drop).items() if not found]
    if unmatched and options.training:
        raise InputError(
            f"--drop: no table has a column {listed(unmatched)}. The columns are {listed(names)}.",
            option="drop",
        )


def _matches(names: Sequence[str], drop: Sequence[str]) -> dict[str, list[int]]:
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
    if options.label_file is not None:
        ids.update(_row_names(options.label_file, options))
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
