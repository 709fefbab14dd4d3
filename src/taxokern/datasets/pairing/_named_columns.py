"""Read the columns that options name, from whichever feature tables or label files have them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, PairedTable
from taxokern.datasets._options import Options
from taxokern.exceptions import InputError
from taxokern.files._internal import Table

# Takes a table and a column, and returns a value per row, with NaN or None where it is missing.
Parser = Callable[[Table, int], np.ndarray]


@dataclass(frozen=True)
class Column:
    """A value per item, the column's name as its first table has it, and the files."""

    values: np.ndarray
    name: str
    files: list[str]

    def __str__(self) -> str:
        return f"column {self.name!r} of {' and '.join(self.files)}"


def paired(table: Table, rows: np.ndarray, options: Options) -> PairedTable:
    """Return the named columns of `table`, whose `rows` describe the items."""
    kept = {0, *options.named_in(table)}  # Messages name a transposed table's rows by the first.
    return PairedTable(table.without({*range(len(table.columns))} - kept), rows, table.columns)


def holders(dataset: Dataset, name: str) -> list[tuple[Table, int, np.ndarray]]:
    """Return each table that has the column, cut to the items' rows, the column, and the items."""
    found = []
    for table, rows, _ in dataset._tables:
        if (column := table.find(name)) is not None:
            items = np.flatnonzero(rows >= 0)
            found.append((table.take(rows[items].tolist()), column, items))
    return found


def gather(dataset: Dataset, name: str, option: str, parse: Parser) -> Column:
    """Return the column that `option` names. Tables that both have it must agree."""
    if not (found := holders(dataset, name)):
        raise no_such_column(dataset, name, option)
    merged = np.full(len(dataset), np.nan, object)
    for table, column, items in found:
        if not len(items):
            continue
        values, earlier = parse(table, column), merged[items]
        for row in np.flatnonzero(pd.notna(values) & pd.notna(earlier) & (values != earlier))[:1]:
            raise InputError(
                f"{table.where(row, column)}: '{dataset.items[items[row]]}' has "
                f"{table.cell(row, column)!r}, but {earlier[row]!r} in an earlier file. Correct "
                "one, or rename the column that you do not mean.",
                option=option,
            )
        merged[items] = np.where(pd.isna(values), earlier, values)
    values = pd.Series(merged).infer_objects().to_numpy()
    return Column(values, found[0][0].columns[found[0][1]], [str(t.path) for t, _, _ in found])


def with_folds(dataset: Dataset, options: Options) -> Dataset:
    """Return `dataset` with its `folds`, if they are asked for. Its tables are let go."""
    if options.folds:
        column = gather(dataset, options.folds, "folds", _fold_names)
        folds = np.where(pd.isna(column.values), "", column.values.astype(str))
        dataset = replace(dataset, folds=folds, _notes=[*dataset._notes, f"Folds: {column}."])
    return replace(dataset, _tables=[])


def _fold_names(table: Table, column: int) -> np.ndarray:
    """Return a column as text. Whole numbers beside empty cells are often saved as 1.0."""
    cells = cells_of(table, column)
    return np.array([cell and re.sub(r"^(\d+)[.,]0+$", r"\1", cell) for cell in cells], object)


def cells_of(table: Table, column: int) -> np.ndarray:
    """Return a column as text, with None where it is missing."""
    return np.array([None if table.is_missing(c) else c for c in table.text(column)], object)


def no_such_column(dataset: Dataset, name: str, option: str) -> InputError:
    """Return the error for a column that no table has."""
    flag = f"--{option.replace('_', '-')}"
    if not dataset._tables:
        message = f"There is no column {name!r} for {flag}. Give a table that has it with --labels."
        return InputError(message, option=option)
    files = " or ".join(str(each.table.path) for each in dataset._tables)
    shown = dataset._tables[-1]  # a label file, if there is one
    return InputError(
        f"There is no column {name!r} in {files}. The columns of {shown.table.path} are "
        f"{listed(shown.header)}. Name the right one with {flag}, or give a table that has it "
        "with --labels.",
        option=option,
    )
