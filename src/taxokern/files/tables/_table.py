"""A table from any file that holds one. Its cells stay text until asked for as numbers."""

import os
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from taxokern.exceptions import InputError
from taxokern.files._text import composed, read_text
from taxokern.files.tables._numbers import DecimalMarks, as_float, is_word
from taxokern.files.tables._parquet import parquet_columns
from taxokern.files.tables._records import Record, find_delimiter, header_and_body, split_records
from taxokern.files.tables._workbook import workbook_rows

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
BINARY_SUFFIXES = (*_WORKBOOKS, *_PARQUET)
_GAP = "\0"  # Cannot occur in a cell: read_text refuses it.
_OTHER_FORMATS = (".feather", ".gz", ".json", ".jsonl", ".mat", ".npy", ".ods", ".xls", ".zip")
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)( ?\(.*\))? ?:?", re.I
)
_FOOTER_ROWS = 5


@dataclass(frozen=True)
class Table:
    """The cells of a file, as text. Columns go by position, because names may repeat.

    Attributes
    ----------
    path : Path
    columns : list of str
        The header.
    rows : list of str
        Each row's cells packed into one string, which takes a fraction of the memory.
    lines : list of int
        Each row's line in the file, for messages.
    delimiter : str
    column_lines : list of int or None
        Only for a table that was transposed: each column's line in the file.
    marks : DecimalMarks
        What is known of the file's decimal mark.
    """

    path: Path
    columns: list[str]
    rows: list[str]
    lines: list[int]
    delimiter: str
    column_lines: list[int] | None = None
    marks: DecimalMarks = field(default_factory=DecimalMarks, compare=False)

    def find(self, *names: str) -> int | None:
        """Position of the first of `names` in the header; case counts only where it must."""
        for name in map(composed, names):
            found = [j for j, column in enumerate(self.columns) if column == name] or [
                j for j, column in enumerate(self.columns) if column.casefold() == name.casefold()
            ]
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns {name!r}. Rename one.")
            if found:
                return found[0]
        return None

    def cells(self, row: int) -> list[str]:
        """One row."""
        return self.rows[row].split(_GAP)

    def text(self, column: int) -> list[str]:
        """One column, exactly as typed but for outer spaces and the Unicode form."""
        return [composed(row.split(_GAP, column + 1)[column]) for row in self.rows]

    def without(self, columns: Collection[int]) -> "Table":
        """The table of all other columns."""
        if not columns:
            return self
        kept = [j for j in range(len(self.columns)) if j not in columns]
        return replace(
            self,
            columns=[self.columns[j] for j in kept],
            rows=[_GAP.join([cells[j] for j in kept]) for cells in self._split_rows()],
            column_lines=self.column_lines and [self.column_lines[j] for j in kept],
        )

    def transposed(self) -> "Table":
        """The table with a column for each row, named by its first cell."""
        if len(self.columns) < 2:
            raise InputError(f"{self.path} has only one column, so it cannot be transposed.")
        header, *rows = zip(self.columns, *self._split_rows(), strict=True)
        return replace(
            self,
            columns=["", *map(composed, header[1:])],
            rows=list(map(_GAP.join, rows)),
            lines=list(range(2, len(rows) + 2)),
            column_lines=[1, *self.lines],
        )

    def wordy_columns(self, columns: Sequence[int]) -> list[int]:
        """Those of `columns` with a cell that `is_word`."""
        pending = list(columns)
        for cells in self._split_rows():
            pending = [j for j in pending if not is_word(cells[j])]
        return sorted({*columns} - {*pending})

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The given columns as floats of shape (n_rows, len(columns)), NaN where missing."""
        values = self._floats(columns)
        self.marks.check(self.delimiter, partial(self._cells_with, columns))
        return values

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        if self.column_lines:
            return f"{self.path}, line {self.column_lines[column]}, column {self.cells(row)[0]!r}"
        name = repr(self.columns[column]) if self.columns[column] else column + 1
        return f"{self.where_row(row)}, column {name}"

    def where_row(self, row: int) -> str:
        """The start of a message about one row."""
        return f"{self.path}, {self.row_name(row)}"

    def row_name(self, row: int) -> str:
        """Such as "line 7": where the user finds a row in the file."""
        unit = "row" if self.path.suffix.lower() in BINARY_SUFFIXES else "line"
        return f"{'column' if self.column_lines else unit} {self.lines[row]}"

    def _split_rows(self) -> Iterator[list[str]]:
        return (row.split(_GAP) for row in self.rows)

    def _floats(self, columns: Sequence[int]) -> np.ndarray:
        with suppress(ValueError):
            return np.loadtxt(self.rows, delimiter=_GAP, usecols=columns, comments=None, ndmin=2)
        values = np.empty((len(self.rows), len(columns)))
        for i, cells in enumerate(self._split_rows()):
            packed = _GAP.join([cells[j] for j in columns])
            # float() would read "1_2" as 12.
            plain = packed.replace(",", ".").replace("_", "?").split(_GAP)
            try:
                values[i] = plain
            except ValueError:
                values[i] = [self._float(c, i, j) for c, j in zip(plain, columns, strict=True)]
        return values

    def _float(self, cell: str, row: int, column: int) -> float:
        try:
            return as_float(cell)
        except ValueError:
            raise InputError(
                f"{self.where(row, column)}: {self.cells(row)[column]!r} is not a plain number. "
                "Write it without units or thousands separators, or leave the cell empty."
            ) from None

    def _cells_with(self, columns: Sequence[int], mark: str) -> Iterator[tuple[str, str]]:
        for i, row in enumerate(self.rows):
            if mark in row:
                cells = row.split(_GAP)
                yield from ((self.where(i, j), cells[j]) for j in columns if mark in cells[j])


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header: a workbook, Parquet, or UTF-8 text with any usual delimiter.

    Blank rows, blank columns, a title above the header and totals at the foot are left out.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} tables are not read. Save it as CSV, xlsx or Parquet.")
    if suffix in _PARQUET:
        table = _from_columns(path, parquet_columns(path))
    elif suffix in _WORKBOOKS:
        table = from_records(path, iter(workbook_rows(path)), ",")
    else:
        lines = read_text(path).split("\n")
        delimiter = find_delimiter(lines)
        table = from_records(path, split_records(path, lines, delimiter), delimiter)
    return without_totals(table)


def from_records(path: Path, records: Iterator[Record], delimiter: str) -> Table:
    """The table in these rows, without the columns that have neither a name nor content."""
    header, body = header_and_body(path, records, delimiter)
    blank = {j for j, name in enumerate(header) if not name}
    rows, lines = [], []
    for line, cells in body:
        blank = {j for j in blank if not cells[j]}
        rows.append(_GAP.join(cells))
        lines.append(line)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return Table(path, list(map(composed, header)), rows, lines, delimiter).without(blank)


def without_totals(table: Table) -> Table:
    """Leave out the last rows if they have only numbers beside a word such as "Total"."""
    totals = []
    for row in range(len(table.rows))[1:][-_FOOTER_ROWS:]:
        words = [(j, cell) for j, cell in enumerate(table.cells(row)) if cell[:1].isalpha()]
        match [(j, cell) for j, cell in words if is_word(cell)]:
            # A word that other rows have too is a class, as in "poor, average, good".
            case [(j, word)] if _SUMMARY.fullmatch(word) and table.text(j).count(word) == 1:
                totals.append(row)
                message = f"left out the row {word!r} as a summary. If it is data, rename it."
                warnings.warn(f"{table.where_row(row)}: {message}", UserWarning, stacklevel=3)
    kept = [row for row in range(len(table.rows)) if row not in totals]
    return replace(table, rows=[table.rows[i] for i in kept], lines=[table.lines[i] for i in kept])


def _from_columns(path: Path, columns: list[tuple[str, list[str]]]) -> Table:
    rows = list(map(_GAP.join, zip(*(cells for _, cells in columns), strict=True)))
    if not rows:
        raise InputError(f"{path} has no rows.")
    header = [composed(name) for name, _ in columns]
    return Table(path, header, rows, list(range(1, len(rows) + 1)), ",")
