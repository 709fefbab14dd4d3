"""Read feature tables: one view per file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options
from taxokern.datasets.labels import _cells
from taxokern.datasets.labels._label_file import select_rows
from taxokern.datasets.labels._marks import set_labels
from taxokern.datasets.tables import _layout
from taxokern.datasets.tables._columns import (
    absent_block,
    features_as_in_training,
    new_features,
    placed,
)
from taxokern.datasets.tables._copies import without_copies
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, is_number, read_table
from taxokern.views import Views
from taxokern.views._internal import source_column

_SPECTRUM_COLUMNS = 10


def read_tables(named: Sequence[tuple[str | None, Path]], options: Options) -> Dataset:
    """Read each file as a view, under the given name or else the file's own."""
    tables: dict[str, Table] = {}
    for name, path in named:
        if (view := composed(name or path.stem)) in tables:
            raise InputError(f"Two tables would be the view {view!r}. Write one as name={path}.")
        tables[view] = read_table(path)
    return dataset_from_tables(tables, options)


def dataset_from_tables(tables: Mapping[str, Table], options: Options) -> Dataset:
    """Join `tables`, by view name, into one dataset."""
    # With a label file, --label-column refers to that file, and its labels are not features.
    table_options, reserved = options, [_cells.DEFAULT_LABEL_COLUMN]
    if options.label_files:
        table_options = replace(options, label_column=_cells.DEFAULT_LABEL_COLUMN)
    label_files = [_layout.without_dropped(file, options) for file in options.label_files]
    options = replace(options, label_files=label_files)
    for file in label_files:
        column = _cells.find_label_column(file, options.label_column)
        reserved += file.columns if column is None else [file.columns[column]]
    tables = _layout.arrange(tables, table_options)

    files = list(tables.values())
    unnamed = [table for table in files if _layout.find_ids(table, options.id_column) is None]
    if options.id_column and options.training:
        if unnamed:
            raise _cells.missing_column(unnamed[0], options.id_column, "id_column")
        if all(table.find(options.id_column) is None for table in files + label_files):
            raise _cells.missing_column(files[0], options.id_column, "id_column")
    named = len(unnamed) < len(files)
    if unnamed:
        _layout.check_same_order(files if named else files + label_files)

    dataset = select_rows(_join_views(tables, table_options, reserved), named, options)
    if not options.labelled:
        return dataset
    if not options.columns:
        dataset = without_copies(dataset, named=named)
        if named:
            _warn_of_kernels(dataset)
    return _without_empty_rows(dataset)


def _join_views(tables: Mapping[str, Table], options: Options, reserved: Sequence[str]) -> Dataset:
    files = list(tables.values())
    labels = [_cells.find_label_column(table, options.label_column) for table in files]
    groups = [table.find(options.groups) if options.groups else None for table in files]
    for table in files:
        if not (options.columns or table.column_lines) and table.find(options.label_column) is None:
            _require_header(table)
    items, places = _layout.join(files, options.id_column)
    if options.own_labels and set(labels) == {None}:
        hint = " (a name, or 'last'), or give --labels"
        if options.label_column in files[0].text(0):
            hint = ", or add --transpose if the rows are features"
        raise _cells.missing_column(files[0], options.label_column, "label_column", hint)
    y = _layout.shared_column(files, labels, items, places, "label") if options.own_labels else None
    group_cells = _layout.shared_column(files, groups, items, places, "group")

    candidates, not_features = {}, {name.casefold() for name in reserved}
    for (view, table), label, group in zip(tables.items(), labels, groups, strict=True):
        roles = {label, group, _layout.find_ids(table, options.id_column)}
        others = (j for j, name in enumerate(table.columns) if name.casefold() not in not_features)
        candidates[view] = [j for j in others if j not in roles]
    if options.columns:
        views = _trained_views(tables, candidates, options.columns)
    else:
        views = {view: view for view in tables}

    blocks, absent, names = {}, {}, {}
    for (name, table), place, label in zip(tables.items(), places, labels, strict=True):
        if name not in views:
            continue
        view = views[name]
        if options.columns:
            # Unlabelled rows end in a feature, even with --label-column last.
            label = label if options.own_labels else None
            values, columns = features_as_in_training(
                view, table, options.columns[view], candidates[name], label
            )
        else:
            values, columns = new_features(table, candidates[name], options.labelled)
        if columns:  # A table may bring only labels or groups.
            blocks[view], names[view] = placed(values, place, len(items)), columns
            if len(place) < len(items):
                absent[view] = ~np.isin(np.arange(len(items)), place)
    if not blocks:
        raise InputError(f"{files[0].path} has no features. Give a label file with --labels.")
    for view, trained in (options.columns or {}).items():
        if view not in blocks:
            warn(f"No table is given for view {view!r}, so every row lacks it.")
            blocks[view], names[view] = absent_block(len(items), trained), list(trained)
            absent[view] = np.ones(len(items), bool)
    source = next((t for t, j in zip(files, labels, strict=True) if j is not None), files[0])
    dataset = Dataset(
        items,
        Views({v: blocks[v] for v in options.columns or blocks}, absent=absent, columns=names),
    )
    if group_cells is not None:
        dataset.groups = _cells.parse_groups(files[0].path, items, group_cells)
    if y is None:
        return dataset
    return set_labels(dataset, _cells.parse_labels(source, y, options), options.needs_single_labels)


def _trained_views(
    tables: Mapping[str, Table],
    candidates: Mapping[str, Sequence[int]],
    trained: Mapping[str, Sequence[str]],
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
        elif not all(_layout.ID_LIKE.fullmatch(table.columns[j]) for j in candidates[name]):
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


def _require_header(table: Table) -> None:
    """Check that a numeric header counts up, or is ordered as wavelengths are."""
    names = table.columns[:-1]  # The last may be a label.
    if names and all(map(is_number, names)):
        numbers = np.array([float(name.replace(",", ".")) for name in names])
        steps = np.diff(numbers)
        counts = numbers[0] in (0, 1) and (steps == 1).all()
        ordered = len(names) >= _SPECTRUM_COLUMNS and abs(np.sign(steps).sum()) == len(steps)
        if not (counts or ordered):
            raise InputError(
                f"{table.path} seems to have no header: it starts with {listed(names, 3)}. "
                "Add a first line that names the columns."
            )
