"""Attach the rows of a --labels file to images or to rows of features."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, Labels, notify, take_labels
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.datasets.labels._cells import (
    DEFAULT_LABEL_COLUMN,
    find_label_column,
    missing_column,
    parse_groups,
    parse_indicator_columns,
    parse_labels,
)
from taxokern.datasets.labels._long_form import VALUE_COLUMNS, gathered
from taxokern.exceptions import InputError
from taxokern.files._internal import Table

IMAGE_COLUMNS = (
    *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name"),
    *("image", "image_name", "image_id", "item", "id"),
)
ID_COLUMNS = ("id", "item")

# Given a file and the names in it, the position of each in a dataset, or None.
Matcher = Callable[[Path, Sequence[str]], list[int | None]]


def attach_labels(
    dataset: Dataset,
    table: Table,
    match: Matcher | None,
    *,
    label_column: str,
    groups: str | None,
    id_column: str | None,
    partial: bool,
) -> Dataset:
    """The items of `dataset` that have a row in `table`, with its labels and groups.

    Rows go by position where there is no `match`. With `partial`, the dataset is one split of
    what the file describes, so rows without an item are expected.
    """
    label = find_label_column(table, label_column)
    if (
        label is None
        and label_column != DEFAULT_LABEL_COLUMN
        and not isinstance(table, Annotations)
    ):
        raise missing_column(table, label_column, "--label-column")
    group = table.find(groups) if groups else None
    if groups and group is None and dataset.groups is None:
        raise missing_column(table, groups, "--groups")

    others = [j for j in range(len(table.columns)) if j not in (label, group)]
    usual = IMAGE_COLUMNS if isinstance(dataset.X, list) else ID_COLUMNS
    key = table.find(*filter(None, [id_column]), *usual)
    if key is None and match is not None:
        key = next((j for j in others if table.columns[j]), others[0] if others else None)
        if key and not table.columns[0] and set(match(table.path, table.text(key))) == {None}:
            key = 0  # The row names of pandas or R, beside columns that are no ids.
    if match is not None and key is not None:
        positions = match(table.path, table.text(key))
        if isinstance(table, Annotations):
            if set(positions) == {None} and not isinstance(dataset.X, list):
                match = match_ids([_stem(item) for item in dataset.items])
                positions = match(table.path, [_stem(name) for name in table.text(key)])
        elif match(table.path, [table.columns[key]]) != [None]:
            raise InputError(f"{table.path} has no header. Add a first line such as 'item,label'.")
    elif isinstance(dataset.X, list):
        raise InputError(f"{table.path} needs a column 'file' that names each image.")
    else:
        positions = _by_position(dataset, table)

    _report_unmatched(dataset, table, key or 0, positions, partial)
    if isinstance(table, Annotations):
        y: Labels = table.y
    else:
        names = {*IMAGE_COLUMNS, ""}
        columns = [j for j in others if j != key and table.columns[j].casefold() not in names]
        columns = columns if label is None else [label]
        if not columns:
            raise missing_column(table, label_column, "--label-column")
        # Rows that match nothing count too, so that all splits get labels of one form.
        strays = (name or (row,) for row, name in enumerate(table.text(key or 0)))
        keys = [name if i is None else i for i, name in zip(positions, strays, strict=True)]
        y = _labels(table, columns, keys)

    row_of = _row_of_each_item(dataset, table, positions, np.asarray(y), "labels")
    kept = sorted(row_of)
    labelled = replace(dataset.take(kept), y=take_labels(y, [row_of[i] for i in kept]))
    if group is not None:
        cells = table.text(group)
        row_of = _row_of_each_item(dataset, table, positions, np.array(cells), "groups")
        labelled.groups = parse_groups(table.path, labelled.items, [cells[row_of[i]] for i in kept])
    return labelled


def match_ids(items: Sequence[str]) -> Matcher:
    """A matcher for rows of features, whose ids must be spelled exactly."""

    def match(file: Path, names: Sequence[str]) -> list[int | None]:
        position = {item: i for i, item in enumerate(items)}
        if twice := sorted({item for i, item in enumerate(items) if position[item] != i}):
            raise InputError(
                f"{file} cannot be matched to the features, where the id {twice[0]!r} is on "
                "several rows. Give every row its own id."
            )
        return [position.get(name) for name in names]

    return match


def _labels(table: Table, columns: list[int], keys: Sequence[Hashable]) -> Labels:
    """The labels of each row. Rows with equal `keys` describe one item."""
    if len(columns) == 2 and table.find(*VALUE_COLUMNS) == columns[1] and len({*keys}) < len(keys):
        columns = columns[:1]
    if len(columns) > 1:
        return parse_indicator_columns(table, columns)
    return gathered(table, keys, parse_labels(table.path, table.text(columns[0])), columns[0])


def _stem(name: str) -> str:
    """An image's name without its folder and extension, which tables of features often omit."""
    path = PureWindowsPath(name)  # It splits at either slash.
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def _by_position(dataset: Dataset, table: Table) -> list[int | None]:
    if len(table.lines) != len(dataset):
        raise InputError(
            f"{table.path} has {len(table.lines)} rows, but the features have {len(dataset)}. "
            "Give both a column 'id', or the same rows in the same order."
        )
    notify(f"{table.path} and the features share no column 'id', so rows are paired by position.")
    return list(range(len(dataset)))


def _row_of_each_item(
    dataset: Dataset, table: Table, positions: list[int | None], values: np.ndarray, role: str
) -> dict[int, int]:
    row_of: dict[int, int] = {}
    for row, position in enumerate(positions):
        if position is None:
            continue
        first = row_of.setdefault(position, row)
        if first != row and str(values[first].tolist()) != str(values[row].tolist()):  # With NaN.
            raise InputError(
                f"{table.path}, rows {table.lines[first]} and {table.lines[row]} give "
                f"'{dataset.items[position]}' different {role}. Keep one of them."
            )
    return row_of


def _report_unmatched(
    dataset: Dataset, table: Table, key: int, positions: list[int | None], partial: bool
) -> None:
    matched = set(positions)
    strays = [name for name, i in zip(table.text(key), positions, strict=True) if i is None]
    if len(strays) == len(positions):
        if isinstance(table, Annotations):
            raise InputError(
                f"{table.path} describes {listed(strays, 3)}, but none of the items "
                f"({listed(dataset.items, 3)}). Give the annotations of these images."
            )
        raise InputError(
            f"{table.path}: no name in column {table.columns[key]!r} ({listed(strays, 3)}) is "
            f"among the items ({listed(dataset.items, 3)}). Name their column with --id-column."
        )
    if strays and not partial:
        notify(f"{table.path}: left out {len(strays)} rows that name no item: {listed(strays, 3)}.")
    if rowless := [item for i, item in enumerate(dataset.items) if i not in matched]:
        notify(
            f"Left out {len(rowless)} items without a row in {table.path}: {listed(rowless, 3)}."
        )
