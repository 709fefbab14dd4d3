"""Attach a label file to images or rows of features, and keep the items that have a label."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset, Labels, take_labels
from taxokern.datasets._options import Matcher, Options, list_file, listed_items
from taxokern.datasets._pairing import IMAGE_COLUMNS, match_ids, pair_label_file, warn_of_lacking
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.labels import _cells
from taxokern.exceptions import InputError
from taxokern.files._internal import Table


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
    if options.label_files:
        (table,) = options.label_files
        dataset = _attach_labels(dataset, table, match, options)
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
    pairs = pair_label_file(dataset, table, others, match, options)
    others = [j for j in others if j not in pairs.columns]
    if isinstance(table, Annotations):
        y: Labels = table.y
    else:
        names = {*IMAGE_COLUMNS, ""}
        columns = [j for j in others if table.columns[j].casefold() not in names]
        columns = columns if label is None else [label]
        if not columns:
            raise _cells.missing_column(table, label_column, "label_column")
        y = _labels(table, columns, pairs.keys)

    row_of = pairs.row_of_each_item(np.asarray(y), "labels")
    warn_of_lacking(dataset, row_of, table.path)
    kept = sorted(row_of)
    labelled = replace(dataset.take(kept), y=take_labels(y, [row_of[i] for i in kept]))
    if group is not None:
        cells = table.text(group)
        row_of = pairs.row_of_each_item(np.array(cells), "groups")
        labelled.groups = _cells.parse_groups(
            table.path, labelled.items, [cells[row_of[i]] for i in kept]
        )
    return labelled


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
