"""Parse labels: one or a list per row, a 0/1 column per label, or a row per item and label."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from taxokern._messages import count, listed, warn
from taxokern.datasets._options import Options
from taxokern.datasets.labels._lists import split_cells
from taxokern.datasets.labels._marks import UNKNOWN, LabelRows, Marks
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    Table,
    is_number,
    unescape_formula,
    warn_of_twins,
)
from taxokern.views._internal import count_down, lie_close

DEFAULT_LABEL_COLUMN = "label"
MARK_COLUMN = "taxokern_check"  # where `taxokern label` notes how a label was checked
VALUE_COLUMNS = ("value", "present", "presence", "confidence", "relevant")
# If a smaller fraction of the items has several labels, those are more likely mistakes.
_MIN_MULTILABEL_FRACTION = 0.05
# With fewer rows than this, unique or equal values may well be chance.
MIN_ROWS = 20
_MAX_FRACTIONAL_CLASSES = 10
_TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "?": np.nan}


def find_label_column(table: Table, name: str) -> int | None:
    """Return the position of the column that --label-column names, or None."""
    column = table.find(name, "labels") if name == DEFAULT_LABEL_COLUMN else table.find(name)
    return len(table.columns) - 1 if column is None and name == "last" else column


def missing_column(table: Table, name: str, option: str, hint: str = "") -> InputError:
    """Return the error for a column that `option` names, but that is not in the header."""
    return InputError(
        f"{table.path} has no column {name!r}. Its columns are {listed(table.columns)}. "
        f"Name the right one with --{option.replace('_', '-')}{hint}.",
        option=option,
    )


def parse_labels(table: Table, cells: Sequence[str], options: Options) -> LabelRows:
    """Return the label or the list of labels in each cell."""
    source, counts = table.path, Counter(cells)
    missing = missing_cells(counts, options.na_values)
    for cell in sorted(filter(table.is_surely_missing, counts.keys() - missing - {""})):
        missing.add(cell)
        warn(
            f"{source}: {cell!r} is read as a missing label, in {count(counts[cell], 'row')}. "
            "If it is a class, rename it."
        )
    check_not_measurements(source, {cell: n for cell, n in counts.items() if cell not in missing})
    distinct = sorted(counts.keys() - missing - {""})
    lists, separator = split_cells(source, distinct, options.label_separator)
    if lists is None:
        marks = {cell: Marks(frozenset([cell])) for cell in distinct}
    else:
        marks = {"": Marks(frozenset())} | {cell: Marks(names) for cell, names in lists.items()}
    names = sorted({name for each in marks.values() for name in each.present})
    if lists is not None and not names:
        raise InputError(f"{source}: every list of labels is empty. Fill them in.")
    for cell in filter(table.is_missing, distinct):
        warn(
            f"{source}: {cell!r} is read as a class, of {count(counts[cell], 'row')}. If it means "
            f"that the label is missing, add --na-values {cell!r}."
        )
    warn_of_twins(source, names, "classes" if lists is None else "labels")
    rows = list(map((dict.fromkeys(counts, UNKNOWN) | marks).__getitem__, cells))
    return LabelRows(names, rows, lists is not None, separator)


def missing_cells(cells: Collection[str], na_values: Sequence[str]) -> set[str]:
    """Return those of `cells` that --na-values names. "-1" also names "-1.0"."""

    def plain(cell: str) -> str:
        return re.sub(r"(?<=\d)[.,]0+$", "", cell)

    named = set(map(plain, na_values))
    return {cell for cell in cells if cell and plain(cell) in named}


def check_not_measurements(source: Path, counts: Mapping[str, int]) -> None:
    """Check that numeric labels look like classes, not like measurements or ids."""
    distinct = [cell for cell in counts if cell.lower() not in ("", "na", "nan")]
    n_rows = sum(counts[cell] for cell in distinct)
    if not all(map(is_number, distinct)):
        return
    mostly_unique = 2 * len(distinct) > n_rows
    numbers = np.array([float(value.replace(",", ".")) for value in distinct])
    if not all(number.is_integer() for number in numbers):
        measured = mostly_unique or len(distinct) > _MAX_FRACTIONAL_CLASSES
    else:
        sizes = np.array([counts[cell] for cell in distinct])
        measured = (mostly_unique and n_rows > MIN_ROWS) or count_down(numbers, sizes)
    if measured:
        raise InputError(
            f"{source}: the labels look like measurements or ids, not classes: {len(distinct)} "
            f"different numbers in {n_rows} rows ({listed(distinct, 3)}). To predict a number, "
            "add --task regression (in Python, use MKLRegressorCV). Otherwise name the column of "
            "classes with --label-column, or give the classes names that are not numbers.",
            option="label_column",
        )
    # Classes are mostly numbered without gaps, or else with codes far apart. Ages are neither.
    if lie_close(numbers) and (np.ptp(numbers) >= len(numbers) or numbers.min() < -1):
        warn(
            f"{source}: the {len(numbers)} different numbers from {numbers.min():g} to "
            f"{numbers.max():g} are read as classes. If they are measurements, add "
            "--task regression."
        )


def parse_indicator_columns(table: Table, columns: Sequence[int], options: Options) -> LabelRows:
    """Read one 0/1 column per label. An empty cell is unknown."""
    names = [table.columns[j] for j in columns]
    if twice := [name for name, n in Counter(names).items() if n > 1]:
        raise InputError(f"{table.path} has several columns {twice[0]!r}. Rename or merge them.")
    advice = (
        "Without a column 'label', every column is a 0/1 label. Ignore other columns with --drop, "
        "or, to read labels from one column, name it with --label-column."
    )
    matrix = _parse_indicators(table, columns, options, advice)
    if not ((matrix == 0).any() or options.single_label):
        raise InputError(
            f"{table.path} has no 0, and an empty cell means unknown. Write 0 where a label is "
            f"absent{'' if (np.nansum(matrix, axis=1) > 1).any() else ', or add --single-label'}."
        )
    return LabelRows.from_matrix(names, matrix)


def indicator(table: Table, cell: str) -> float | None:
    """Return 1, 0, -1, NaN for unknown, or None for any other cell."""
    if re.fullmatch(r"(-?1|0)([.,]0+)?([eE]\+00)?", cell):
        return float(cell.replace(",", "."))
    return np.nan if table.is_missing(cell) else _TRUTH_WORDS.get(cell.lower())


def _parse_indicators(
    table: Table, columns: Sequence[int], options: Options, advice: str
) -> np.ndarray:
    """Return `columns` as 0, 1 and NaN. `advice` ends the error for any other cell."""
    matrix = np.empty((len(table), len(columns)))
    for values, column in zip(matrix.T, columns, strict=True):
        cells = table.text(column)
        marks = {cell: indicator(table, cell) for cell in dict.fromkeys(cells)}
        marks |= dict.fromkeys(missing_cells(marks, options.na_values), np.nan)
        if wrong := [cell for cell, mark in marks.items() if mark is None]:
            is_rare = 2 * sum(marks[cell] is None for cell in cells) < len(cells)
            hint = f"If it means unknown, add --na-values={wrong[0]!r}. " if is_rare else ""
            raise InputError(
                f"{table.where(cells.index(wrong[0]), column)}: {wrong[0]!r} is not 0, 1 or empty. "
                f"{hint}{advice}"
            )
        values[:] = [marks[cell] for cell in cells]
    if (negative := matrix == -1).any():
        row, j = np.argwhere(negative)[0]
        place, cell = table.where(row, columns[j]), table.text(columns[j])[row]
        if (matrix == 0).any():
            raise InputError(
                f"{place}: {cell!r} is not 0, 1 or empty. If it means unknown or uncertain, as in "
                f"CheXpert, add --na-values={cell}. If it means absent and 0 is unknown, as in "
                "VOC, add --na-values=0.",
                option="na_values",
            )
        warn(f"{place}: -1 is read as absent. If it means unknown, add --na-values={cell}.")
    return np.where(negative, 0.0, matrix)


def _says_absent(table: Table, column: int) -> bool:
    """Return whether `column` holds only 0, 1 and unknown, with at least one 0."""
    marks = {indicator(table, cell) for cell in set(table.text(column))}
    return 0 in marks and None not in marks


def parse_groups(source: Path | str, items: Sequence[str], cells: Sequence[str]) -> np.ndarray:
    """Return each item's group. An empty cell is an error, as its group would be a guess."""
    if lacking := [item for item, cell in zip(items, cells, strict=True) if not cell]:
        raise InputError(
            f"{source} gives no group for {listed(lacking)}. Fill in those cells.", option="groups"
        )
    return np.array(cells, dtype=str)


def parse_label_column(
    table: Table, label: int, keys: Sequence[Hashable], options: Options
) -> LabelRows:
    """Return each row's labels. Rows with equal `keys` but different labels make it multi-label."""
    y, value = _parse_cells(table, label, options), table.find(*VALUE_COLUMNS)
    value = None if value == label else value
    cells, first, others = table.text(label), dict[Hashable, int](), dict[Hashable, int]()
    for row, (key, marks) in enumerate(zip(keys, y.rows, strict=True)):
        if marks.present and marks != y.rows[first.setdefault(key, row)]:
            others.setdefault(key, row)
    if not others:
        if value is not None and _says_absent(table, value):
            warn(
                f"{table.path}: ignored the column {table.columns[value]!r}, as no item has rows "
                "with different labels. If its 0 means that a label is wrong, delete those rows."
            )
        return y

    key, row = next(iter(others.items()))
    counted = f"{len(others):,} of {len(first):,} labelled items"
    is_rare = len(others) < _MIN_MULTILABEL_FRACTION * len(first)
    if is_rare and value is None and not y.multilabel:
        raise InputError(
            f"{table.where_row(row)} says {cells[row]!r}, but {table.row_name(first[key])} says "
            f"{cells[first[key]]!r} of the same item. Only {counted} have several labels. Keep one "
            "row for each, or, if labels can occur together, add a column 'present' of 1s."
        )
    labels = _merged_labels(table, keys, y, value, options)
    warn(
        f"{table.where_row(row)}: {counted} are on several rows, so they are read as "
        f"{len(labels.names)} labels that can occur together. For one class per item, keep one "
        "row for each."
    )
    return labels


def has_escaped_labels(table: Table) -> bool:
    """Return whether `predict` or `label` wrote the table, with apostrophes before formulas."""
    return table.columns[:2] == ["item", "label"] or MARK_COLUMN in table.columns


def _parse_cells(table: Table, label: int, options: Options) -> LabelRows:
    """Parse a column of labels, also as `predict` and `label` write it."""
    cells = table.text(label)
    if has_escaped_labels(table):
        cells = list(map(unescape_formula, cells))
    y = parse_labels(table, cells, options)
    if MARK_COLUMN in table.columns:  # A photo with an empty cell is yet to be labelled.
        y = replace(y, rows=[m if cell else UNKNOWN for m, cell in zip(y.rows, cells, strict=True)])
    if table.columns[:2] != ["item", "label"] or (error := table.find("error")) is None:
        return y
    rows = zip(y.rows, table.text(error), strict=True)
    return replace(y, rows=[UNKNOWN if text and not m.present else m for m, text in rows])


def _merged_labels(
    table: Table, keys: Sequence[Hashable], y: LabelRows, value: int | None, options: Options
) -> LabelRows:
    """Return, for each row of `table`, the labels of all rows with its key."""
    values = np.ones(len(keys))
    if value is not None:
        advice = "The column says whether the row's label is present. If it does not, use --drop."
        values = _parse_indicators(table, [value], options, advice)[:, 0]
    said: dict[Hashable, dict[str, float | None]] = {key: {} for key in keys}
    for row, (key, marks) in enumerate(zip(keys, y.rows, strict=True)):
        mark = None if np.isnan(values[row]) else values[row]
        for name in sorted(marks.present):
            if said[key].setdefault(name, mark) != mark:
                raise InputError(
                    f"{table.where_row(row)}: another row gives the same item another value "
                    f"for {name!r}. Keep one of them."
                )
    has_zeros = any(0 in item.values() for item in said.values())

    def merged(item: dict[str, float | None]) -> Marks:
        present = frozenset(name for name, mark in item.items() if mark)
        unknown = {name for name, mark in item.items() if mark is None}
        if has_zeros:  # Then the pairs that the table lacks are unknown, not absent.
            return Marks(present, frozenset(item) - unknown)
        return Marks(present, frozenset(y.names) - unknown if unknown else None)

    items = {key: merged(item) for key, item in said.items()}
    if len(items) > 1 and all(len(marks.present) == len(y.names) for marks in items.values()):
        raise InputError(
            f"{table.path} gives every item every label. If a column says which are present, "
            "name it 'value'."
        )
    return replace(y, rows=[items[key] for key in keys], multilabel=True)
