"""Attach a label file to images or rows of features, and keep the items that have a label."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset, Labels, take_labels
from taxokern.datasets._options import Matcher, Options, list_file, listed_items
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.datasets.labels import _cells
from taxokern.exceptions import InputError
from taxokern.files._internal import Table

IMAGE_COLUMNS = (
    *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name"),
    *("image", "image_name", "image_id", "item", "id"),
)
ID_COLUMNS = ("id", "item")


def select_rows(dataset: Dataset, named: bool, options: Options) -> Dataset:
    """Apply --labels and then --split to rows of features, as labels may pair by position."""
    wanted = None
    if options.split:
        if (listing := list_file(options.split, Path())) is None:
            raise InputError(
                f"--split {options.split} is not a file. For rows of features, it names a file "
                "that lists one id per line.",
                option="split",
            )
        wanted = {dataset.items[i] for i in listed_items(listing, match_ids(dataset.items))}
    dataset = with_labels(dataset, match_ids(dataset.items) if named else None, options)
    if wanted is None:
        return dataset
    return dataset.take([i for i, item in enumerate(dataset.items) if item in wanted])


def with_labels(dataset: Dataset, match: Matcher | None, options: Options) -> Dataset:
    """Apply the label file, if any, and leave out the items that have no label."""
    if options.label_file is not None:
        dataset = _attach_labels(dataset, options.label_file, match, options)
    if not isinstance(dataset.y, np.ndarray) or (has_label := dataset.y != "").all():
        return dataset
    lacking = [dataset.items[i] for i in np.flatnonzero(~has_label)]
    if not has_label.any():
        raise InputError(f"No item has a label: those of {listed(lacking, 3)} are empty.")
    warn(f"Left out {len(lacking)} items without a label: {listed(lacking, 3)}.")
    return dataset.take(has_label)


def _attach_labels(
    dataset: Dataset, table: Table, match: Matcher | None, options: Options
) -> Dataset:
    """Return the items that have a row in `table`, with the labels and groups from that row.

    Without a `match`, rows are paired by position.
    """
    label_column, groups = options.label_column, options.groups
    label = _cells.find_label_column(table, label_column)
    is_named = label_column != _cells.DEFAULT_LABEL_COLUMN and not isinstance(table, Annotations)
    if label is None and is_named:
        raise _cells.missing_column(table, label_column, "label_column")
    group = table.find(groups) if groups else None
    if groups and group is None and dataset.groups is None:
        raise _cells.missing_column(table, groups, "groups")

    others = [j for j in range(len(table.columns)) if j not in (label, group)]
    usual = IMAGE_COLUMNS if isinstance(dataset.X, list) else ID_COLUMNS
    key = table.find(*filter(None, [options.id_column]), *usual)
    if key is None and match is not None:
        key = next((j for j in others if table.columns[j]), others[0] if others else None)
        if key and not table.columns[0] and set(match(table.path, table.text(key))) == {None}:
            key = 0  # The row names of pandas or R, as the other columns are not ids.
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

    _report_unmatched(dataset, table, key or 0, positions, options.split is not None)
    if isinstance(table, Annotations):
        y: Labels = table.y
    else:
        names = {*IMAGE_COLUMNS, ""}
        columns = [j for j in others if j != key and table.columns[j].casefold() not in names]
        columns = columns if label is None else [label]
        if not columns:
            raise _cells.missing_column(table, label_column, "label_column")
        # Rows that match nothing count too, so that all splits get labels of one form.
        extra = (name or (row,) for row, name in enumerate(table.text(key or 0)))
        keys = [name if i is None else i for i, name in zip(positions, extra, strict=True)]
        y = _labels(table, columns, keys)

    row_of = _row_of_each_item(dataset, table, positions, np.asarray(y), "labels")
    kept = sorted(row_of)
    labelled = replace(dataset.take(kept), y=take_labels(y, [row_of[i] for i in kept]))
    if group is not None:
        cells = table.text(group)
        row_of = _row_of_each_item(dataset, table, positions, np.array(cells), "groups")
        labelled.groups = _cells.parse_groups(
            table.path, labelled.items, [cells[row_of[i]] for i in kept]
        )
    return labelled


def match_ids(items: Sequence[str]) -> Matcher:
    """Return a matcher for rows of features, whose ids must be spelled exactly."""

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
    """Return the labels of each row. Rows with equal `keys` describe one item."""
    if (
        len(columns) == 2
        and table.find(*_cells.VALUE_COLUMNS) == columns[1]
        and len({*keys}) < len(keys)
    ):
        columns = columns[:1]
    if len(columns) > 1:
        return _cells.parse_indicator_columns(table, columns)
    return _cells.parse_label_column(table, columns[0], keys)


def _stem(name: str) -> str:
    """Return an image's name without the folder and extension, which tables often omit."""
    path = PureWindowsPath(name)  # It splits at either slash.
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def _by_position(dataset: Dataset, table: Table) -> list[int | None]:
    if len(table.lines) != len(dataset):
        raise InputError(
            f"{table.path} has {len(table.lines)} rows, but the features have {len(dataset)}. "
            "Give both a column 'id', or the same rows in the same order."
        )
    warn(f"{table.path} and the features share no column 'id', so rows are paired by position.")
    return list(range(len(dataset)))


def _row_of_each_item(
    dataset: Dataset, table: Table, positions: list[int | None], values: np.ndarray, role: str
) -> dict[int, int]:
    row_of: dict[int, int] = {}
    for row, position in enumerate(positions):
        if position is None:
            continue
        first = row_of.setdefault(position, row)
        if first != row and str(values[first].tolist()) != str(values[row].tolist()):  # NaN-safe
            raise InputError(
                f"{table.path}, rows {table.lines[first]} and {table.lines[row]} give "
                f"'{dataset.items[position]}' different {role}. Keep one of them."
            )
    return row_of


def _report_unmatched(
    dataset: Dataset, table: Table, key: int, positions: list[int | None], is_split: bool
) -> None:
    matched = set(positions)
    extra = [name for name, i in zip(table.text(key), positions, strict=True) if i is None]
    if len(extra) == len(positions):
        if isinstance(table, Annotations):
            raise InputError(
                f"{table.path} describes {listed(extra, 3)}, but none of the items "
                f"({listed(dataset.items, 3)}). Give the annotations of these images."
            )
        raise InputError(
            f"{table.path}: no name in column {table.columns[key]!r} ({listed(extra, 3)}) is "
            f"among the items ({listed(dataset.items, 3)}). Name their column with --id-column.",
            option="id_column",
        )
    if extra and not is_split:  # Rows of other splits are expected.
        warn(f"{table.path}: left out {len(extra)} rows that name no item: {listed(extra, 3)}.")
    if lacking := [item for i, item in enumerate(dataset.items) if i not in matched]:
        warn(f"Left out {len(lacking)} items without a row in {table.path}: {listed(lacking, 3)}.")
