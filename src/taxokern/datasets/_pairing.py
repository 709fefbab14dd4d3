"""Pair the rows of a label file with images or rows of features."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Matcher, Options
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.exceptions import InputError
from taxokern.files._internal import Table

IMAGE_COLUMNS = (
    *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name"),
    *("image", "image_name", "image_id", "item", "id"),
)
ID_COLUMNS = ("id", "item")


@dataclass(frozen=True)
class Pairs:
    """Which rows of a label file describe which items.

    Attributes
    ----------
    columns : list of int
        The columns that name the items, and so hold no labels.
    keys : list
        Per row of the file, a value that is equal for the rows of one item.
    """

    dataset: Dataset
    table: Table
    columns: list[int]
    keys: list[Hashable]

    def row_of_each_item(self, values: np.ndarray, role: str) -> dict[int, int]:
        """Map each item's position to its first row. Its other rows must have equal `values`."""
        row_of: dict[int, int] = {}
        for row, position in enumerate(self.keys):
            if not isinstance(position, int):
                continue
            first = row_of.setdefault(position, row)
            if first != row and str(values[first].tolist()) != str(values[row].tolist()):
                raise InputError(
                    f"{self.table.path}, rows {self.table.lines[first]} and "
                    f"{self.table.lines[row]} give '{self.dataset.items[position]}' different "
                    f"{role}. Keep one of them."
                )
        return row_of


def pair_label_file(
    dataset: Dataset, table: Table, others: Sequence[int], match: Matcher | None, options: Options
) -> Pairs:
    """Pair the rows of `table` with the items, by one of the columns `others` or by position."""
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
    # Rows that match nothing count too, so that all splits get labels of one form.
    extra = (name or (row,) for row, name in enumerate(table.text(key or 0)))
    keys = [name if i is None else i for i, name in zip(positions, extra, strict=True)]
    return Pairs(dataset, table, [] if key is None else [key], list(keys))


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


def _report_unmatched(
    dataset: Dataset, table: Table, key: int, positions: list[int | None], is_split: bool
) -> None:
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


def warn_of_lacking(dataset: Dataset, matched: Collection[int], source: object) -> None:
    """Name the items whose positions are not among `matched`, as `source` has no row for them."""
    if lacking := [item for i, item in enumerate(dataset.items) if i not in matched]:
        warn(f"Left out {len(lacking)} items without a row in {source}: {listed(lacking, 3)}.")
