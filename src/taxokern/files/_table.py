"""Read a table as people and spreadsheets save it. Cells stay text until asked for."""

import csv
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from taxokern.files._parquet import parquet_columns
from taxokern.files._text import composed, is_number, read_text
from taxokern.files._workbook import workbook_rows

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
BINARY_SUFFIXES = (*_WORKBOOKS, *_PARQUET)
_OTHER_FORMATS = (".feather", ".gz", ".json", ".jsonl", ".mat", ".npy", ".ods", ".xls", ".zip")
# In order of preference: commas also occur inside the numbers of tables split by the others.
_DELIMITERS = "\t;,|"
_GAP = "\0"  # Cannot occur in a cell: read_text refuses it.
_SAMPLE_ROWS = 25
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "false": "0"}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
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
    """

    path: Path
    columns: list[str]
    rows: list[str]
    lines: list[int]
    delimiter: str
    column_lines: list[int] | None = None

    def find(self, *names: str) -> int | None:
        """Position of the first of `names` in the header; case counts only where it must."""
        for name in map(composed, names):
            found = [j for j, column in enumerate(self.columns) if column == name] or [
                j for j, column in enumerate(self.columns) if column.casefold() == name.casefold()
            ]
            if len(found) > 1:
                raise ValueError(f"{self.path} has {len(found)} columns {name!r}. Rename one.")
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
            raise ValueError(f"{self.path} has only one column, so it cannot be transposed.")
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
        if self.delimiter != ";":  # There, a point may mark thousands.
            with suppress(ValueError):
                return np.loadtxt(
                    self.rows, delimiter=_GAP, usecols=columns, comments=None, ndmin=2
                )

        values = np.empty((len(self.rows), len(columns)))
        marks = set()
        for i in range(len(self.rows)):
            cells = self.cells(i)
            packed = _GAP.join([cells[j] for j in columns])
            marks |= {mark for mark in ".," if mark in packed}
            # float() would read "1_2" as 12.
            cells = packed.replace(",", ".").replace("_", "?").split(_GAP)
            try:
                values[i] = cells
            except ValueError:
                values[i] = [self._number(c, i, j) for c, j in zip(cells, columns, strict=True)]
        self._check_decimal_mark(marks, columns)
        return values

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        if self.column_lines:
            return f"{self.path}, line {self.column_lines[column]}, column {self.cells(row)[0]!r}"
        name = repr(self.columns[column]) if self.columns[column] else column + 1
        return f"{self.where_row(row)}, column {name}"

    def where_row(self, row: int) -> str:
        """The start of a message about one row."""
        unit = "row" if self.path.suffix.lower() in BINARY_SUFFIXES else "line"
        return f"{self.path}, {'column' if self.column_lines else unit} {self.lines[row]}"

    def _split_rows(self) -> Iterator[list[str]]:
        return (row.split(_GAP) for row in self.rows)

    def _number(self, cell: str, row: int, column: int) -> float:
        try:
            return float(_WORDS.get(cell.lower()) or cell.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise ValueError(
                f"{self.where(row, column)}: {self.cells(row)[column]!r} is not a plain number. "
                "Write it without units or thousands separators, or leave the cell empty."
            ) from None

    def _check_decimal_mark(self, marks: set[str], columns: Sequence[int]) -> None:
        """Refuse numbers in which a point or a comma may just as well mark thousands."""
        usual, other = (",", ".") if self.delimiter == ";" else (".", ",")
        if other not in marks:
            return
        rows = enumerate(self._split_rows())
        found = ((i, j, cells[j]) for i, cells in rows for j in columns if other in cells[j])
        row, column, cell = next(found)
        doubtful = chain([cell], (later for _, _, later in found))
        if usual in marks or all(map(_MAYBE_THOUSANDS.fullmatch, doubtful)):
            raise ValueError(
                f"{self.where(row, column)}: the {other!r} in {cell!r} may mark decimals or "
                f"thousands. Use {usual!r} for all decimals, and no thousands mark."
            )


def is_word(cell: str) -> bool:
    """Whether `cell` is neither a number, nor true or false, nor missing."""
    return not (
        is_number(cell)
        or cell.lower() in _WORDS
        or cell.lower().lstrip("+-") in ("inf", "infinity")
        or is_number(cell.replace("\N{MINUS SIGN}", "-"))
    )


def is_missing(cell: str) -> bool:
    """Whether a cell of a text column is missing. There, "none" is an answer like any other."""
    return cell.lower() in _MISSING and cell.lower() != "none"


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header: a workbook, Parquet, or UTF-8 text with any usual delimiter.

    Blank rows, blank columns, a title above the header and totals at the foot are left out.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path}: {suffix} tables are not read. Save it as CSV, xlsx or Parquet.")
    if suffix in _PARQUET:
        return _without_totals(_from_columns(path, parquet_columns(path)))
    if suffix in _WORKBOOKS:
        return _without_totals(_from_records(path, iter(workbook_rows(path)), ","))
    lines = read_text(path).split("\n")
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(lines, candidate))
    return _without_totals(_from_records(path, _records(path, lines, delimiter), delimiter))


def _from_columns(path: Path, columns: list[tuple[str, list[str]]]) -> Table:
    rows = list(map(_GAP.join, zip(*(cells for _, cells in columns), strict=True)))
    if not rows:
        raise ValueError(f"{path} has no rows.")
    header = [composed(name) for name, _ in columns]
    return Table(path, header, rows, list(range(1, len(rows) + 1)), ",")


def _from_records(path: Path, records: Iterator[tuple[int, list[str]]], delimiter: str) -> Table:
    sample = list(islice(records, _SAMPLE_ROWS))
    widths, records = [_width(row) for _, row in sample], chain(sample, records)
    if not widths:
        raise ValueError(f"{path} is empty.")

    # A title fills the first cell or so of a table that is much wider.
    line, header = next(pair for pair in records if 2 * _width(pair[1]) > np.median(widths))
    while _is_above_header(header, [row for number, row in sample if number > line]):
        line, header = next(records)
    if delimiter == "\t" and header[0] and np.median(widths[1:] or [0]) == len(header) + 1:
        header.insert(0, "")  # R's write.table gives the row names no cell in the header.
    named = _width(header)
    blank = {j for j, name in enumerate(header) if not name}
    rows, numbers = [], []
    for number, row in records:
        if len(row) < named or _width(row) > len(header):
            raise ValueError(
                f"{path}, line {number} has {len(row)} cells, but the header has {named}. "
                f"Give every row a cell for each column, and quote text that holds {delimiter!r}."
            )
        row[len(header) :] = [""] * (len(header) - len(row))  # Cuts or pads.
        blank = {j for j in blank if not row[j]}
        rows.append(_GAP.join(row))
        numbers.append(number)
    if not numbers:
        raise ValueError(f"{path} has a header but no rows.")

    return Table(path, list(map(composed, header)), rows, numbers, delimiter).without(blank)


def _is_above_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` only groups the columns: it has gaps, and the next row names numbers."""
    if len(below) < 2:
        return False
    names, *rest = below
    return (
        sum(map(bool, row[1:])) < len(names) - 1
        and all(map(is_word, names[1:]))
        and len(set(names)) == len(names)
        and any(all(map(is_number, column)) for column in list(zip(*rest, strict=False))[1:])
    )


def _without_totals(table: Table) -> Table:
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


def _records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the trimmed cells of each row that is not blank."""
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {number}: a quote is misplaced or left open ({error}). "
            'Put quotes round whole cells, and write a quote inside one as "".'
        ) from None


def _regularity(lines: list[str], delimiter: str) -> int:
    """How many of the first rows `delimiter` splits into the same number of cells."""
    sample = islice(filter(str.strip, lines), _SAMPLE_ROWS)
    counts: Counter[int] = Counter()
    with suppress(csv.Error):  # The wrong delimiter leaves stray quotes or an overlong cell.
        for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True, strict=True):
            counts[len(row)] += len(row) > 1
    return max(counts.values(), default=0)


def _width(row: list[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next(j + 1 for j in reversed(range(len(row))) if row[j])
