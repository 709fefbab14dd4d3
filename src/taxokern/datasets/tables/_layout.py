"""Line tables up: drop columns, and give each table one row per item."""

import re
from collections.abc import Mapping, Sequence

from taxokern._messages import count, listed, warn
from taxokern.datasets._options import Options
from taxokern.datasets.labels._cells import find_label_column
from taxokern.datasets.pairing._ids import ID_LIKE, find_ids
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, is_number
from taxokern.views._internal import source_column

# How GCT files and featureCounts' tables start: a gene's name, then facts about the gene.
_ANNOTATED = (("name", "description"), ("geneid", "chr", "start", "end", "strand", "length"))


def arrange(tables: Mapping[str, Table], options: Options) -> dict[str, Table]:
    """Return `tables` without the columns of --drop, transposed if their rows are features."""
    kept = {view: without_dropped(table, options) for view, table in tables.items()}
    views = to_transpose(kept, options)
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
    return kept | {
        view: without_dropped(_transposed(kept[view], options), options) for view in views
    }


def without_dropped(table: Table, options: Options) -> Table:
    """Return `table` without the columns that --drop names. Ids, labels and groups stay."""
    if not options.drop:
        return table
    roles = {
        find_ids(table, options.id_column),
        find_label_column(table, options.label_column),
        table.find(options.groups) if options.groups else None,
        *options.named_in(table),
    }
    dropped = {j for found in pattern_matches(table.columns, options.drop).values() for j in found}
    if len(dropped - roles) == len(table.columns):
        raise InputError(f"--drop names every column of {table.path}. Keep some.", option="drop")
    return table.without(dropped - roles)


def check_dropped(names: Sequence[str], options: Options) -> None:
    """Check that --drop names real columns, as a misspelt one would stay among the features."""
    unmatched = [
        entry for entry, found in pattern_matches(names, options.drop).items() if not found
    ]
    if unmatched and options.training:
        raise InputError(
            f"--drop: no table has a column {listed(unmatched)}. The columns are {listed(names)}.",
            option="drop",
        )


def pattern_matches(
    names: Sequence[str], entries: Sequence[str], ignore_case: bool = True
) -> dict[str, list[int]]:
    """Return the positions that each entry matches. Commas split an entry that is not a name."""
    found, flags = {}, re.IGNORECASE if ignore_case else re.NOFLAG
    for given in map(composed, entries):
        for entry in [given] if given in names else filter(None, map(str.strip, given.split(","))):
            pattern = re.compile(".*".join(map(re.escape, entry.split("*"))), flags)
            exact = [j for j, name in enumerate(names) if name == entry]
            found[entry] = exact or [j for j, name in enumerate(names) if pattern.fullmatch(name)]
    return found


def to_transpose(tables: Mapping[str, Table], options: Options) -> list[str]:
    """Return the views whose tables have one row per feature.

    Known column names show some tables' orientation. The ids in those tables show the others'.
    """
    if len(tables) == 1 and not (options.transpose or options.columns or options.label_files):
        return []
    known = {options.label_column, options.groups or options.label_column, *options.named}
    known |= {source_column(name) for names in (options.columns or {}).values() for name in names}
    known = {name.casefold() for name in known}
    evidence = {v: _count(t.text(0), known) - _count(t.columns, known) for v, t in tables.items()}
    if not options.transpose and max(evidence.values()) < 0:
        return []
    ids = set[str]()
    for view, table in tables.items():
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


def _count(names: Sequence[str], among: set[str]) -> int:
    return len(among.intersection(map(str.casefold, names)))


def _row_names(table: Table, options: Options) -> list[str]:
    return table.text(find_ids(table, options.id_column) or 0)


def _transposed(table: Table, options: Options) -> Table:
    """Transpose a table, without columns such as 'Entrez_Gene_Id' that describe the features."""
    aliases = {j for j, name in enumerate(table.columns) if j and name and ID_LIKE.fullmatch(name)}
    for start in _ANNOTATED:
        if tuple(map(str.casefold, table.columns[: len(start)])) == start:
            facts = listed(table.columns[1 : len(start)])
            warn(f"{table.path}: left out {facts}, as facts about the features are not items.")
            aliases.update(range(1, len(start)))
    features = table.text(0)
    if any(features) and not all(features):
        if options.training:
            blank = [table.row_name(row) for row, name in enumerate(features) if not name]
            warn(
                f"{table.path}: left out {count(len(blank), 'feature')} without a name, the first "
                f"on {blank[0]}. To keep a feature, name it in the first column."
            )
        table = table.take([row for row, name in enumerate(features) if name])
    return table.without(aliases).transposed()
