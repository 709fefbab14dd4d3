"""Attach label files to images or rows of features, and keep the items that have a label."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset, PairedTable, UnlabelledWarning, take_labelled
from taxokern.datasets._options import Matcher, Options
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.labels import _cells
from taxokern.datasets.labels._marks import UNKNOWN, LabelRows, Marks, set_labels
from taxokern.datasets.labels._outcomes import with_outcomes
from taxokern.datasets.pairing._label_rows import (
    IMAGE_COLUMNS,
    Pairs,
    pair_label_file,
    warn_of_lacking,
)
from taxokern.datasets.pairing._named_columns import paired
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_named_as_remarks, is_remarks


def with_labels(dataset: Dataset, match: Matcher, options: Options) -> Dataset:
    """Apply the label files, if any, and leave out the items that have no label."""
    if options.task != "classification" or not options.labelled:
        return _with_named_columns(dataset, match, options)
    if options.label_files:
        dataset = _attach_labels(dataset, match, options)
    if options.needs_single_labels:
        dataset = _single_labels(dataset, options.needs_single_labels)
    if isinstance(y := dataset.y, np.ndarray) and options.na_values:  # as in an archive
        missing = _cells.missing_cells(set(y.tolist()), options.na_values)
        dataset = replace(dataset, y=np.where(np.isin(y, list(missing)), "", y))
    return _without_unlabelled(dataset)


def with_single_labels(dataset: Dataset, needed_by: str) -> Dataset:
    """Return `dataset` with one label per item, or raise an error that names `needed_by`."""
    return _without_unlabelled(_single_labels(dataset, needed_by))


def _single_labels(dataset: Dataset, needed_by: str) -> Dataset:
    if not isinstance(dataset.y, pd.DataFrame):
        return dataset
    labels = LabelRows.from_matrix(dataset.y, dataset.y.to_numpy())
    return set_labels(dataset, replace(labels, separator=dataset._label_separator), needed_by)


def _without_unlabelled(dataset: Dataset) -> Dataset:
    if not isinstance(dataset.y, np.ndarray):
        return dataset
    return _only_known(dataset, dataset.y != "", "a label")


def _only_known(dataset: Dataset, known: np.ndarray, what: str) -> Dataset:
    if known.all():
        return dataset
    lacking = [dataset.items[i] for i in np.flatnonzero(~known)]
    if not known.any():
        raise InputError(f"No item has {what}: those of {listed(lacking, 3)} are empty.")
    warn(f"Left out {len(lacking)} items without {what}: {listed(lacking, 3)}.", UnlabelledWarning)
    return take_labelled(dataset, np.flatnonzero(known))


def _with_named_columns(dataset: Dataset, match: Matcher, options: Options) -> Dataset:
    """Pair label files that bring no classes, and keep the items that have an outcome."""
    tables, groups = list(dataset._tables), dict[int, str]()
    for table in options.label_files:
        if isinstance(table, Annotations):
            message = f"{table.path} holds classes. Give --labels a table of columns instead."
            raise InputError(message, option="labels")
        group = table.find(options.groups) if options.groups else None
        others = sorted({*range(len(table.columns))} - {group, *options.named_in(table)})
        pairs = pair_label_file(dataset, table, others, match, options)
        tables.append(_paired(pairs, options))
        groups |= {i: name for i, name in _groups(pairs, group).items() if name}
    dataset = replace(dataset, _tables=tables)
    if not options.labelled:
        return dataset
    dataset = with_outcomes(dataset, options)
    assert isinstance(dataset.y, pd.DataFrame)
    known = dataset.y.notna().any(axis=1).to_numpy()
    what = "a time and an event" if options.task == "survival" else "a measurement"
    dataset = _only_known(dataset, known, what)
    if groups:
        cells = [groups.get(i, "") for i in np.flatnonzero(known).tolist()]
        source = " or ".join(str(table.path) for table in options.label_files)
        dataset.groups = _cells.parse_groups(source, dataset.items, cells)
    return dataset


def _paired(pairs: Pairs, options: Options) -> PairedTable:
    """Return the named columns of a label file. An item's rows must agree on them."""
    table, rows = pairs.table, np.full(len(pairs.dataset), -1)
    for j in options.named_in(table):
        row_of = pairs.row_of_each_item(np.array(table.text(j)), f"values of {table.columns[j]!r}")
        rows[list(row_of)] = list(row_of.values())
    return paired(table, rows, options)


def _groups(pairs: Pairs, column: int | None) -> dict[int, str]:
    if column is None:
        return {}
    cells = pairs.table.text(column)
    return {i: cells[row] for i, row in pairs.row_of_each_item(np.array(cells), "groups").items()}


@dataclass(frozen=True)
class _Statement:
    """What one label file says, by the position of each item that it has a row for."""

    path: Path
    labels: LabelRows
    marks: dict[int, Marks]
    groups: dict[int, str]
    named: PairedTable


def _attach_labels(dataset: Dataset, match: Matcher, options: Options) -> Dataset:
    """Return the items that have a row in a label file, with their labels and groups."""
    _check_columns(dataset, options)
    files = [_read_file(dataset, table, match, options) for table in options.label_files]
    marks, groups = files[0].marks.copy(), files[0].groups.copy()
    for n, file in enumerate(files[1:], start=1):
        for earlier in files[:n]:
            _check_agreement(dataset, earlier, file)
        marks |= {i: m.joined(marks[i]) if i in marks else m for i, m in file.marks.items()}
        groups |= {i: group for i, group in file.groups.items() if group}
    source = " or ".join(str(file.path) for file in files)
    warn_of_lacking(dataset, marks, source)

    kept, parts = sorted(marks), [file.labels for file in files]
    separators = {part.separator for part in parts} - {None}
    labels = LabelRows(
        parts[0].names if len(parts) == 1 else sorted({n for part in parts for n in part.names}),
        [marks[i] for i in kept],
        any(part.multilabel for part in parts),
        separators.pop() if len(separators) == 1 else None,
    )
    dataset = replace(dataset, _tables=[*dataset._tables, *(file.named for file in files)])
    labelled = set_labels(take_labelled(dataset, kept), labels, options.needs_single_labels)
    if groups:
        labelled.groups = _cells.parse_groups(
            source, labelled.items, [groups.get(i, "") for i in kept]
        )
    return labelled


def _check_columns(dataset: Dataset, options: Options) -> None:
    """Check that some label file has each column that an option names."""
    files, label_column, groups = options.label_files, options.label_column, options.groups
    tables = [file for file in files if not isinstance(file, Annotations)]
    is_named = label_column != _cells.DEFAULT_LABEL_COLUMN
    if (
        tables
        and is_named
        and {_cells.find_label_column(t, label_column) for t in tables} == {None}
    ):
        raise _cells.missing_column(tables[0], label_column, "label_column")
    if groups and dataset.groups is None and {file.find(groups) for file in files} == {None}:
        if isinstance(file := files[0], Annotations):
            raise InputError(
                f"{file.path} gives its images no field {groups!r}, but {listed(file.fields, 12)}. "
                "Name one with --groups, or add a table that has the groups with --labels.",
                option="groups",
            )
        raise _cells.missing_column(file, groups, "groups")


def _read_file(dataset: Dataset, table: Table, match: Matcher, options: Options) -> _Statement:
    """Return what `table` says of the items."""
    label = _cells.find_label_column(table, options.label_column)
    if label is None:
        label = _cells.find_label_column(table, _cells.DEFAULT_LABEL_COLUMN)
    group = table.find(options.groups) if options.groups else None
    named = options.named_in(table)
    others = [j for j in range(len(table.columns)) if j not in (label, group, *named)]
    pairs = pair_label_file(dataset, table, others, match, options)
    names = {*IMAGE_COLUMNS, ""}
    others = [j for j in others if j not in pairs.columns]
    others = [j for j in others if table.columns[j].casefold() not in names]

    if isinstance(table, Annotations):
        labels = table.labels
    elif label is not None:
        labels = _cells.parse_label_column(table, label, pairs.keys, options)
    elif others:
        labels = _unnamed_labels(table, others, pairs.keys, options)
    elif (group is not None or named) and len(options.label_files) > 1:  # It brings no labels.
        labels = LabelRows([], [UNKNOWN] * len(pairs.keys), multilabel=False)
    else:
        raise _cells.missing_column(table, options.label_column, "label_column")

    codes: dict[Marks, int] = {}
    coded = np.array([codes.setdefault(marks, len(codes)) for marks in labels.rows])
    marks = {i: labels.rows[row] for i, row in pairs.row_of_each_item(coded, "labels").items()}
    return _Statement(table.path, labels, marks, _groups(pairs, group), _paired(pairs, options))


def _unnamed_labels(
    table: Table, columns: list[int], keys: Sequence[Hashable], options: Options
) -> LabelRows:
    """Return the labels of a table without a label column. Rows with equal `keys` are one item."""
    if options.label_column != _cells.DEFAULT_LABEL_COLUMN:
        warn(
            f"{table.path} has no column {options.label_column!r}, so its labels are read from "
            f"{listed(table.columns[j] for j in columns)}. Ignore other columns with --drop."
        )
    remarks = [j for j in columns if is_remarks(table, j)]
    if len(columns) - len(remarks) < 2:  # Beside a single 0/1 column, text may be the label.
        remarks = [j for j in remarks if is_named_as_remarks(table, j)]
    if 0 < len(remarks) < len(columns):
        warn(
            f"{table.path}: ignored {listed(table.columns[j] for j in remarks)} as remarks. "
            "If the labels are there, name their column with --label-column."
        )
        columns = [j for j in columns if j not in remarks]
    is_long = len({*keys}) < len(keys)
    if len(columns) == 2 and table.find(*_cells.VALUE_COLUMNS) == columns[1] and is_long:
        columns = columns[:1]
    if len(columns) > 1:
        return _cells.parse_indicator_columns(table, columns, options)
    return _cells.parse_label_column(table, columns[0], keys, options)


def _check_agreement(dataset: Dataset, a: _Statement, b: _Statement) -> None:
    """Check that two files do not contradict each other on an item's labels or group."""
    for i in sorted(a.marks.keys() & b.marks.keys()):
        first, second, groups = a.marks[i], b.marks[i], [a.groups.get(i), b.groups.get(i)]
        if first.denied(second.present) or second.denied(first.present):
            role, said = "labels", [listed(sorted(marks.present)) for marks in (first, second)]
        elif all(groups) and groups[0] != groups[1]:
            role, said = "groups", list(map(repr, groups))
        else:
            continue
        raise InputError(
            f"{a.path} and {b.path} give '{dataset.items[i]}' different {role}: {said[0]} against "
            f"{said[1]}. Correct one of them.",
            option="labels",
        )
