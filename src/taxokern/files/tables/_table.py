"""The cells of a table, which stay text until they are asked for as numbers."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from taxokern.exceptions import InputError
from taxokern.files._text import composed, is_number

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "false": "0"}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
BINARY_SUFFIXES = (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
SEP = "\0"  # Joins a row's cells. It cannot occur in one, as read_text refuses it.
Record = tuple[int, list[str]]  # A row's line in the file, and its cells.


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number, nor true or false, nor missing."""
    return not (
        is_number(cell)
        or cell.lower() in _WORDS
        or cell.lower().lstrip("+-") in ("inf", "infinity")
        or is_number(cell.replace("\N{MINUS SIGN}", "-"))
    )


def is_missing(cell: str) -> bool:
    """Return whether a cell of a text column is missing. There, "none" is an ordinary value."""
    return cell.lower() in _MISSING and cell.lower() != "none"


@dataclass
class DecimalMarks:
    """The evidence about a file's decimal mark, collected over all batches of its rows.

    The usual mark is a comma if the delimiter is ";", and otherwise a point. The other mark is
    accepted if it is the only one in the file, and in some number cannot separate thousands.
    """

    complete: bool = True  # False while more rows will follow
    _has_usual: bool = False
    _proven: bool = False
    _message: str = ""

    def check(self, delimiter: str, cells_with: Callable[[str], Iterator[tuple[str, str]]]) -> None:
        """Check more rows. `cells_with(mark)` yields the place and text of numbers with `mark`."""
        usual, other = (",", ".") if delimiter == ";" else (".", ",")
        for place, cell in cells_with(other):
            self._message = self._message or (
                f"{place}: the {other!r} in {cell!r} may mark decimals or thousands. "
                f"Use {usual!r} for all decimals, and no thousands separator."
            )
            self._proven = self._proven or not _MAYBE_THOUSANDS.fullmatch(cell)
            if self._proven:
                break
        if self._message or not self.complete:
            self._has_usual = self._has_usual or any(cells_with(usual))
        if self._message and (self._has_usual or (self.complete and not self._proven)):
            raise InputError(self._message)


@dataclass(frozen=True)
class Table:
    """The cells of a file, as text. Columns are addressed by position, because names may repeat.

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

    @classmethod
    def from_text(cls, path: Path, columns: Mapping[str, Sequence[str]], **others: Any) -> Self:
        """Build a table from the cells of each column. Its rows are numbered from 1."""
        rows = list(map(SEP.join, zip(*columns.values(), strict=True)))
        return cls(path, list(columns), rows, list(range(1, len(rows) + 1)), ",", **others)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Sequence[int]) -> Self:
        """Return the table with only these rows."""
        lines = [self.lines[i] for i in rows]
        return replace(self, rows=[self.rows[i] for i in rows], lines=lines)

    def is_missing(self, cell: str) -> bool:
        """Return whether a cell of a text feature is missing."""
        return is_missing(cell)

    def is_surely_missing(self, cell: str) -> bool:
        """Return whether a cell is missing even as a label, where "NA" may be a class."""
        return not cell

    def find(self, *names: str) -> int | None:
        """Return the position of the first of `names` in the header. Case only breaks ties."""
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
        """Return one row."""
        return self.rows[row].split(SEP)

    def text(self, column: int) -> list[str]:
        """Return one column as typed, except for outer spaces and the Unicode form."""
        return [composed(row.split(SEP, column + 1)[column]) for row in self.rows]

    def without(self, columns: Collection[int]) -> "Table":
        """Return the table without these columns."""
        if not columns:
            return self
        kept = [j for j in range(len(self.columns)) if j not in columns]
        return replace(
            self,
            columns=[self.columns[j] for j in kept],
            rows=[SEP.join([cells[j] for j in kept]) for cells in self._split_rows()],
            column_lines=self.column_lines and [self.column_lines[j] for j in kept],
        )

    def transposed(self) -> "Table":
        """Return the table with one column per row, named by the row's first cell."""
        if len(self.columns) < 2:
            raise InputError(f"{self.path} has only one column, so it cannot be transposed.")
        header, *rows = zip(self.columns, *self._split_rows(), strict=True)
        return replace(
            self,
            columns=["", *map(composed, header[1:])],
            rows=list(map(SEP.join, rows)),
            lines=list(range(2, len(rows) + 2)),
            column_lines=[1, *self.lines],
        )

    def text_columns(self, columns: Sequence[int]) -> list[int]:
        """Return those of `columns` in which some cell is a word."""
        pending = list(columns)
        for cells in self._split_rows():
            pending = [j for j in pending if not is_word(cells[j])]
        return sorted({*columns} - {*pending})

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Return `columns` as floats of shape (n_rows, len(columns)), NaN where missing."""
        values = self._floats(columns)
        self.marks.check(self.delimiter, partial(self._cells_with, columns))
        return values

    def where(self, row: int, column: int) -> str:
        """Return the file, line and column of a cell, to start a message."""
        if self.column_lines:
            return f"{self.path}, line {self.column_lines[column]}, column {self.cells(row)[0]!r}"
        name = repr(self.columns[column]) if self.columns[column] else column + 1
        return f"{self.where_row(row)}, column {name}"

    def where_row(self, row: int) -> str:
        """Return the file and line of a row, to start a message."""
        return f"{self.path}, {self.row_name(row)}"

    def row_name(self, row: int) -> str:
        """Return where a row is in the file, such as "line 7"."""
        unit = "row" if self.path.suffix.lower() in BINARY_SUFFIXES else "line"
        return f"{'column' if self.column_lines else unit} {self.lines[row]}"

    def _split_rows(self) -> Iterator[list[str]]:
        return (row.split(SEP) for row in self.rows)

    def _floats(self, columns: Sequence[int]) -> np.ndarray:
        with suppress(ValueError):
            return np.loadtxt(self.rows, delimiter=SEP, usecols=columns, comments=None, ndmin=2)
        values = np.empty((len(self.rows), len(columns)))
        for i, cells in enumerate(self._split_rows()):
            packed = SEP.join([cells[j] for j in columns])
            # float() would read "1_2" as 12.
            plain = packed.replace(",", ".").replace("_", "?").split(SEP)
            try:
                values[i] = plain
            except ValueError:
                values[i] = [self._float(c, i, j) for c, j in zip(plain, columns, strict=True)]
        return values

    def _float(self, cell: str, row: int, column: int) -> float:
        """Parse a cell with a decimal point. True and false are 1 and 0, and missing is NaN."""
        try:
            return float(_WORDS.get(cell.lower()) or cell.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise InputError(
                f"{self.where(row, column)}: {self.cells(row)[column]!r} is not a plain number. "
                "Write it without units or thousands separators, or leave the cell empty."
            ) from None

    def _cells_with(self, columns: Sequence[int], mark: str) -> Iterator[tuple[str, str]]:
        for i, row in enumerate(self.rows):
            if mark in row:
                cells = row.split(SEP)
                yield from ((self.where(i, j), cells[j]) for j in columns if mark in cells[j])
