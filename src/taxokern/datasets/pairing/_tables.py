"""Join feature tables: give each item its row in each table."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._options import Options
from taxokern.datasets.labels._cells import find_label_column, missing_column
from taxokern.datasets.pairing._ids import (
    Ids,
    Kind,
    choose_key,
    own_ids,
    possible_ids,
    warn_of_reordered_rows,
    warn_of_row_numbers,
)
from taxokern.datasets.pairing._label_rows import label_file_ids
from taxokern.datasets.pairing._spelling import respelled
from taxokern.exceptions import InputError
from taxokern.files._internal import Table


@dataclass(frozen=True)
class Join:
    """The items of some tables.

    Attributes
    ----------
    ids : Ids
        Each item's id.
    columns : list of int or None
        Each table's column of ids.
    rows : list of ndarray of shape (n_items,)
        For each table, each item's row, or -1 if it has none.
    note : str
        A sentence on where the ids come from and how the rows were paired.
    """

    ids: Ids
    columns: list[int | None]
    rows: list[np.ndarray]
    note: str

    def shared_column(
        self, tables: Sequence[Table], columns: Sequence[int | None], role: str
    ) -> list[str] | None:
        """Return one cell per item, from whichever tables have the column. They must agree."""
        merged = None
        for table, column, rows in zip(tables, columns, self.rows, strict=True):
            if column is None:
                continue
            cells = np.array([*table.text(column), ""], dtype=object)[rows]
            if merged is not None:
                for i in np.flatnonzero((cells != "") & (merged != "") & (cells != merged))[:1]:
                    raise InputError(
                        f"{table.where(rows[i], column)}: the {role} is {cells[i]!r}, but "
                        f"{merged[i]!r} in an earlier table. Check that the rows match, and that "
                        f"this is the {role}."
                    )
            merged = cells if merged is None else np.where(merged != "", merged, cells)
        return None if merged is None else merged.tolist()


def join(tables: Sequence[Table], labels: Sequence[int | None], options: Options) -> Join:
    """Join `tables`, whose columns `labels` hold no ids, on ids that the label files also have."""
    required = options.id_column if options.training else None
    if required and all(table.find(required) is None for table in (*tables, *options.label_files)):
        raise missing_column(tables[0], required, "id_column")
    if len(tables) == 1 and not options.label_files:
        keys, are_joined = [own_ids(tables[0], options.id_column)], False
    else:
        keys, are_joined = _choose_keys(tables, labels, options)
    for table, ids in zip(tables, keys, strict=True):
        if required and not ids.kind:
            raise missing_column(table, required, "id_column")

    lead, columns = max(keys, key=lambda ids: ids.kind), [ids.column for ids in keys]
    if are_joined:
        lead, rows = _join_on_ids(tables, keys, options)
        return Join(lead, columns, rows, f"Joined the tables on {', '.join(map(str, keys))}.")
    for table in tables:
        if len(table) != len(tables[0]):
            hint = "" if options.id_column else " or name theirs with --id-column"
            turn = " If a table has one row per feature, add --transpose." * (not options.transpose)
            raise InputError(
                f"{table.path} has {len(table)} rows, but {tables[0].path} has "
                f"{len(tables[0])}. Give every table a column 'id'{hint}, or give them the "
                f"same rows in one order.{turn}"
            )
    note = f"Ids: {lead}."
    if len(tables) > 1:
        warn("Not every table has a column 'id', so their rows are paired by position.")
        if any(ids.values != lead.values for ids in keys):
            warn_of_reordered_rows(keys)
        note += " Joined the tables by position."
    return Join(lead, columns, [np.arange(len(lead.values))] * len(tables), note)


def _choose_keys(
    tables: Sequence[Table], labels: Sequence[int | None], options: Options
) -> tuple[list[Ids], bool]:
    """Return each table's ids, and whether there are several tables that are joined on them."""
    offers = [possible_ids(t, options, [j]) for t, j in zip(tables, labels, strict=True)]
    lead = max(offers, key=lambda offer: max(ids.kind for ids in offer))
    others = [offer for offer in offers if offer is not lead]
    others += [label_file_ids(t, _not_labels(t, options), options) for t in options.label_files]
    found = [choose_key(lead, offer, options) for offer in others]
    # The tables must be joined on one column, which can differ from the label file's.
    among_tables = [key[0] for key in found[: len(tables) - 1] if key]
    chosen = among_tables or [key[0] for key in found if key]
    own = max(chosen, key=lambda ids: ids.kind, default=lead[0])
    if own.kind == Kind.TEXT or own.kind == Kind.NAMED:
        own = replace(own, kind=Kind.DECLARED)

    keys = [(own, own) if offer is lead else choose_key([own], offer, options) for offer in offers]
    paired = [key for key in keys if key]
    if len(paired) == len(tables) > 1:
        for pair in paired:
            if pair[1] is not own:
                warn_of_row_numbers(pair)
        return [key[1] for key in paired], True
    for first, second in combinations(offers, 2):
        key = choose_key(first, second, options)
        if key and key[0].values != key[1].values:
            raise InputError(
                f"{key[1].source} lists its ids in another order than {key[0].source}, and some "
                "tables have none. Give every table a column 'id'."
            )
    return [key[1] if key else offer[0] for key, offer in zip(keys, offers, strict=True)], False


def _not_labels(table: Table, options: Options) -> Collection[int]:
    return {*range(len(table.columns))} - {find_label_column(table, options.label_column)}


def _join_on_ids(
    tables: Sequence[Table], keys: Sequence[Ids], options: Options
) -> tuple[Ids, list[np.ndarray]]:
    """Return the ids that any table has, and their rows. One table's ids may repeat."""
    for table, ids in zip(tables, keys, strict=True):
        if "" in ids.values:
            place = table.where_row(ids.values.index(""))
            raise InputError(f"{place}: the id is empty. To join tables, give every row an id.")
    kind = min(ids.kind for ids in keys)
    names = _spelled_alike(keys, options) if kind > Kind.ROW_NUMBERS else keys

    repeating = [ids for ids in names if ids.repeats]
    for table, ids in zip(tables, names, strict=True):
        if ids.repeats and ids.values != repeating[0].values:
            row = next(row for row, name in enumerate(ids.values) if ids.first_row[name] != row)
            raise InputError(
                f"{table.where_row(row)}: the id {ids.values[row]!r} is used twice, and "
                f"{repeating[0].source} repeats ids too, so their rows cannot be paired. "
                "Give every row its own id."
            )
    if len(repeating) > 1:
        sources = listed(ids.source for ids in repeating)
        warn(f"{sources} repeat their ids in the same order, so their rows are paired by position.")

    base = names.index(repeating[0]) if repeating else 0
    joined, items = list(names[base].values), list(keys[base].values)
    seen = {*joined}
    for ids, spelled in zip(names, keys, strict=True):
        new = [row for row, name in enumerate(ids.values) if name not in seen]
        joined += [ids.values[row] for row in new]
        items += [spelled.values[row] for row in new]
        seen.update(ids.values)
    rows = []
    for ids in names:
        rows.append(np.array([ids.first_row.get(name, -1) for name in joined]))
        if ids.repeats:
            rows[-1][: len(ids.values)] = np.arange(len(ids.values))

    if (complete := len(seen.intersection(*(ids.first_row for ids in names)))) < len(seen):
        warn(f"The tables hold {len(seen)} ids, and {complete} of them are in every table.")
    for ids in names:
        if lacking := len(seen) - len(ids.first_row):
            warn(f"{ids.source} lacks {lacking} of the {len(seen)} ids in the tables.")
    aliases = {item: name for item, name in zip(items, joined, strict=True) if item != name}
    kind = max(ids.kind for ids in keys)
    return replace(keys[base], values=items, kind=kind, aliases=aliases), rows


def _spelled_alike(keys: Sequence[Ids], options: Options) -> list[Ids]:
    """Return the tables' ids with one spelling per item. Each must share some with those before."""
    done = [keys[0]]
    for ids in keys[1:]:
        known = dict.fromkeys(name for earlier in done for name in earlier.values)
        sources = " or ".join(str(earlier.source) for earlier in done), ids.source
        pairs = respelled(known, ids.values, sources, options.match_ids, (True, True))
        if not pairs and known.keys().isdisjoint(ids.values):
            raise InputError(
                f"{ids.source} shares no id with {keys[0].source} ({listed(ids.values, 2)} against "
                f"{listed(known, 2)}). Several tables are views of the same rows: spell their ids "
                "alike, or put further rows into one file."
            )
        done.append(ids)
        if pairs:
            # Of several ids that match one, all take that one's spelling.
            partners = Counter(b for _, b in pairs)
            alias = dict((a, b) if partners[b] > 1 else (b, a) for a, b in pairs)
            done = [replace(d, values=[alias.get(name, name) for name in d.values]) for d in done]
    return done
