"""Read feature tables: one view per file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from taxokern._memory import available_memory, holding, require_memory
from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options
from taxokern.datasets._select import select_rows
from taxokern.datasets.labels import _cells
from taxokern.datasets.labels._marks import set_labels
from taxokern.datasets.pairing._ids import ID_LIKE, Kind, find_ids, own_ids, row_number_columns
from taxokern.datasets.pairing._named_columns import paired
from taxokern.datasets.pairing._repeats import INDIVIDUAL_ID, with_repeats_grouped
from taxokern.datasets.pairing._tables import Join, join
from taxokern.datasets.tables import _layout
from taxokern.datasets.tables._columns import TrainedFeatures, new_features, placed
from taxokern.datasets.tables._copies import without_copies
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, memory_to_read, read_long_table, table_name
from taxokern.views import Views
from taxokern.views._internal import size_in_bytes, source_column


def read_tables(named: Sequence[tuple[str | None, Path]], options: Options) -> Dataset:
    """Read each file as a view, under the given name or else the file's own."""
    tables: dict[str, Table] = {}
    is_for_a_fit = options.training and not options.transpose
    for view, path in paths_by_view(named).items():
        with holding(sum(map(_memory_of, tables.values()))):
            long = read_long_table(path, options.hints_for(path)) if is_for_a_fit else None
            if not long and math.isfinite(available_memory()):
                remedy = "save the features as an .npz archive"
                require_memory(memory_to_read(path), f"Reading {path}", remedy)
        tables[view] = long or options.read_table(path)
    dataset = dataset_from_tables(tables, options)
    tables.clear()
    pa.default_memory_pool().release_unused()  # Arrow would keep the cells' memory for itself.
    return dataset


def _memory_of(table: Table) -> int:
    """Return the bytes of a table's cells, and of the features that will be made from them."""
    features = 0 if table.packed else 8 * len(table) * len(table.columns)
    return features + sum(array.nbytes for array in table.arrays)


def paths_by_view(named: Sequence[tuple[str | None, Path]]) -> dict[str, Path]:
    """Return each file under the name of its view."""
    paths: dict[str, Path] = {}
    for name, path in named:
        if (view := composed(name or table_name(path))) in paths:
            raise InputError(f"Two tables would be the view {view!r}. Write one as name={path}.")
        paths[view] = path
    return paths


def dataset_from_tables(
    tables: Mapping[str, Table], options: Options, reader: TrainedFeatures | None = None
) -> Dataset:
    """Join `tables`, by view name, into one dataset."""
    options = options.with_targets(list(tables.values()))
    if options.training:  # A covariate with a view's name is that whole view.
        options = replace(options, adjust=[name for name in options.adjust if name not in tables])
    # With a label file, --label-column refers to that file, and its labels are not features.
    table_options, reserved = options, [_cells.DEFAULT_LABEL_COLUMN]
    if options.label_files:
        table_options = replace(options, label_column=_cells.DEFAULT_LABEL_COLUMN)
    label_files = [_layout.without_dropped(file, options) for file in options.label_files]
    options = replace(options, label_files=label_files)
    has_classes = options.task == "classification"
    for file in label_files if has_classes else ():
        column = _cells.find_label_column(file, options.label_column)
        reserved += file.columns if column is None else [file.columns[column]]
    tables = _layout.arrange(tables, table_options)

    files = list(tables.values())
    labels = [_cells.find_label_column(table, table_options.label_column) for table in files]
    labels = labels if has_classes else [None] * len(files)
    joined = join(files, labels, options)
    dataset = _join_views(tables, joined, labels, table_options, reserved, reader)
    dataset = select_rows(dataset, joined.ids, options)
    named = joined.ids.kind > Kind.POSITION
    if not options.labelled:
        return dataset
    if not options.columns:
        dataset = without_copies(dataset, named=named)
        if named:
            _warn_of_kernels(dataset)
        dataset = _with_individuals_grouped(dataset, files, joined, options)
    dataset = _without_empty_rows(dataset)
    _note_left_out(dataset, tables, joined, labels, options)
    return dataset


def _join_views(
    tables: Mapping[str, Table],
    joined: Join,
    labels: Sequence[int | None],
    options: Options,
    reserved: Sequence[str],
    reader: TrainedFeatures | None,
) -> Dataset:
    files, items = list(tables.values()), joined.ids.values
    groups = [table.find(options.groups) if options.groups else None for table in files]
    if options.own_labels and set(labels) == {None}:
        hint = " (a name, or 'last'), or give --labels"
        if options.label_column in files[0].text(0):
            hint = ", or add --transpose if the rows are features"
        raise _cells.missing_column(files[0], options.label_column, "label_column", hint)
    y = joined.shared_column(files, labels, "label") if options.own_labels else None
    group_cells = joined.shared_column(files, groups, "group")

    candidates, not_features = {}, {name.casefold() for name in reserved}
    for (view, table), *roles in zip(tables.items(), labels, groups, joined.columns, strict=True):
        roles.append(find_ids(table, options.id_column))
        roles += [*options.named_in(table), *(ids.column for ids in row_number_columns(table))]
        others = (j for j, name in enumerate(table.columns) if name.casefold() not in not_features)
        candidates[view] = [j for j in others if j not in roles]
    trained, reader = options.columns or {}, reader or TrainedFeatures()
    if trained:
        views = _trained_views(tables, candidates, trained, options)
    else:
        views = {view: view for view in tables}

    blocks, absent, names = {}, {}, {}
    for (name, table), rows, label in zip(tables.items(), joined.rows, labels, strict=True):
        if name not in views:
            continue
        view = views[name]
        if options.columns:
            # Unlabelled rows end in a feature, even with --label-column last.
            label = label if options.own_labels else None
            values, columns = reader.read(view, table, trained[view], candidates[name], label)
        else:
            values, columns = new_features(table, candidates[name], options.labelled)
        if columns:  # A table may bring only labels or groups.
            present = np.flatnonzero(rows >= 0)
            if not np.array_equal(rows[present], np.arange(len(table))):
                require_memory(2 * size_in_bytes(values), f"Joining the rows of {table.path}")
                values = values[rows[present]]
            blocks[view], names[view] = placed(values, present, len(items)), columns
            if len(present) < len(items):
                absent[view] = rows < 0
    if not blocks and options.adjust:
        message = "The tables hold only covariates, and no other features. Add a table of those."
        raise InputError(message, option="adjust")
    if not blocks:
        raise InputError(f"{files[0].path} has no features. Give a label file with --labels.")
    for view, features in trained.items():
        if view not in blocks:
            if view not in options.adjust:  # which is an error later
                warn(f"No table is given for view {view!r}, so every row lacks it.")
            blocks[view], names[view] = reader.absent(view, len(items), features)
            absent[view] = np.ones(len(items), bool)
    source = next((t for t, j in zip(files, labels, strict=True) if j is not None), files[0])
    dataset = Dataset(
        items,
        Views({v: blocks[v] for v in trained or blocks}, absent=absent, columns=names),
        _tables=[paired(t, rows, options) for t, rows in zip(files, joined.rows, strict=True)],
    )
    dataset._notes.append(joined.note)
    if y is not None:
        found = (
            f"{t.columns[j]!r} of {t.path}"
            for t, j in zip(files, labels, strict=True)
            if j is not None
        )
        dataset._notes.append(f"Labels: column {', '.join(found)}.")
    if group_cells is not None:
        dataset.groups = _cells.parse_groups(files[0].path, items, group_cells)
    if y is None:
        return dataset
    return set_labels(dataset, _cells.parse_labels(source, y, options), options.needs_single_labels)


def _note_left_out(
    dataset: Dataset,
    tables: Mapping[str, Table],
    joined: Join,
    labels: Sequence[int | None],
    options: Options,
) -> None:
    """Record the rows that were left out, and the columns that have no role."""
    assert isinstance(dataset.X, Views)
    n_rows = len(joined.ids.values) - len(dataset)
    parts = [count(n_rows, "row")] if n_rows else []
    for (view, table), *roles in zip(tables.items(), joined.columns, labels, strict=True):
        roles += options.named_in(table)
        features = {*dataset.X.columns.get(view, ())}
        used = features | {*map(source_column, features.difference(table.columns)), options.groups}
        unused = [j for j, name in enumerate(table.columns) if name not in used and j not in roles]
        if unused:
            names = (table.columns[j] or f"column {j + 1}" for j in unused)
            parts.append(f"{listed(names)} of {table.path}")
    if options.drop:
        parts.append(f"{listed(options.drop)}, by --drop")
    dataset._notes.append(f"Left out: {'; '.join(parts) or 'nothing'}.")


def _with_individuals_grouped(
    dataset: Dataset, tables: Sequence[Table], joined: Join, options: Options
) -> Dataset:
    """Group the rows by a column such as 'patient_id', in tables that declare no other ids."""
    for table, rows, key in zip(tables, joined.rows, joined.columns, strict=True):
        for name in filter(INDIVIDUAL_ID.fullmatch, table.columns):
            j = table.columns.index(name)
            is_used = j == key or name.casefold() == (options.groups or "").casefold()
            if is_used or own_ids(table, options.id_column).kind == Kind.DECLARED:
                continue
            cells = [*table.text(j), ""]
            individual = dict(zip(joined.ids.values, (cells[row] for row in rows), strict=True))
            ids, source = [individual[item] for item in dataset.items], f"column {name!r}"
            dataset = with_repeats_grouped(dataset, ids, source, f"add --drop {name}", options)
    return dataset


def _trained_views(
    tables: Mapping[str, Table],
    candidates: Mapping[str, Sequence[int]],
    trained: Mapping[str, Sequence[str]],
    options: Options,
) -> dict[str, str]:
    """Map each table to the model's view of that name, or to the only one with its columns."""
    if len(tables) == len(trained) == 1:
        return dict(zip(tables, trained, strict=True))
    views = {name: name for name in tables if name in trained}
    for name, table in tables.items():
        if name in views:
            continue
        free, header = [view for view in trained if view not in views.values()], set(table.columns)
        fitting = [view for view in free if header.issuperset(map(source_column, trained[view]))]
        if len(fitting) == 1:
            views[name] = fitting[0]
        elif not fitting and any(table.find(column) is not None for column in options.adjust):
            continue  # It brings covariates.
        elif not all(ID_LIKE.fullmatch(table.columns[j]) for j in candidates[name]):
            if free:
                raise InputError(
                    f"Neither the name nor the columns of {table.path} tell which of the model's "
                    f"views it is: {listed(fitting or free)}. Write it as VIEW={table.path}."
                )
            warn(f"Ignored the features of {table.path}, as the model has no view {name!r}.")
    return views


def _warn_of_kernels(dataset: Dataset) -> None:
    assert isinstance(dataset.X, Views)
    for view, columns in dataset.X.columns.items():
        if len(dataset) >= _cells.MIN_ROWS and {*columns}.issuperset(dataset.items):
            warn(
                f"View {view!r} has a column for each row's id, and is read as features. "
                "If it is a kernel, add --precomputed."
            )


def _without_empty_rows(dataset: Dataset) -> Dataset:
    """Leave out the ids that occur only in a table of labels."""
    X = dataset.X
    assert isinstance(X, Views)
    if len(X.absent) < len(X.names) or not (empty := np.all([*X.absent.values()], axis=0)).any():
        return dataset
    items = [dataset.items[i] for i in np.flatnonzero(empty)]
    if empty.all():
        raise InputError(f"No labelled id ({listed(items, 3)}) has features. Spell the ids alike.")
    warn(f"Left out {len(items)} items without any features: {listed(items, 3)}.")
    return dataset.take(~empty)
