"""Read a delimited table as people and spreadsheets save it. Cells stay text until asked for."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from taxokern.files._text import composed, is_number, read_text

# In order of preference: commas also occur inside the numbers of tables split by the others.
_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 25
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "false": "0"}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    """The cells of a file, as text. Columns go by position, because names may repeat.

    Attributes
    ----------
    path : Path
    columns : list of str
        The header.
    cells : ndarray of shape (n_rows, n_columns)
    lines : list of int
        Each row's line in the file, for messages.
    delimiter : str
    """

    path: Path
    columns: list[str]
    cells: np.ndarray
    lines: list[int]
    delimiter: str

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

    def text(self, column: int) -> list[str]:
        """One column, exactly as typed but for outer spaces and the Unicode form."""
        return [composed(cell) for cell in self.cells[:, column].tolist()]

    def is_text(self, column: int) -> bool:
        """Whether a column holds words and no number."""
        words = False
        for cell in self.cells[:, column]:
            if is_number(cell):
                return False
            words = words or cell.lower() not in (*_WORDS, "nan")
        return words

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The given columns as floats of shape (n_rows, len(columns)), NaN where missing."""
        cells = self.cells.take(columns, axis=1)
        if self.delimiter != ";":
            with suppress(ValueError):
                return cells.astype(np.float64)

        plain = np.strings.replace(cells, ",", ".")
        values = np.empty(cells.shape)
        for i, row in enumerate(plain):
            try:
                values[i] = row.astype(np.float64)
            except ValueError:
                values[i] = [
                    self._number(cell, i, j) for cell, j in zip(row.tolist(), columns, strict=True)
                ]
        self._check_decimal_mark(cells, columns)
        return values

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        name = repr(self.columns[column]) if self.columns[column] else column + 1
        return f"{self.path}, line {self.lines[row]}, column {name}"

    def _number(self, cell: str, row: int, column: int) -> float:
        try:
            return float(_WORDS.get(cell.lower()) or cell.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise ValueError(
                f"{self.where(row, column)}: {self.cells[row, column]!r} is not a plain number. "
                "Write numbers without units or thousands separators, and remove columns of text."
            ) from None

    def _check_decimal_mark(self, cells: np.ndarray, columns: Sequence[int]) -> None:
        """Refuse numbers in which a point or a comma may just as well mark thousands."""
        usual, other = ",." if self.delimiter == ";" else ".,"
        has_other = np.strings.find(cells, other) >= 0
        if not has_other.any():
            return
        mixed = (np.strings.find(cells, usual) >= 0).any()
        if mixed or all(map(_MAYBE_THOUSANDS.fullmatch, cells[has_other])):
            i, j = np.unravel_index(has_other.argmax(), cells.shape)
            raise ValueError(
                f"{self.where(int(i), columns[j])}: the {other!r} in {cells[i, j]!r} may mark "
                f"decimals or thousands. Use {usual!r} for all decimals, and no thousands mark."
            )


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a UTF-8 table with a header, split by commas, semicolons, tabs or bars.

    Blank rows, blank columns and a title above the header are left out.
    """
    path = Path(path)
    lines = read_text(path).split("\n")
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(lines, candidate))
    records = _records(path, lines, delimiter)
    widths = [_width(row) for _, row in islice(_records(path, lines, delimiter), _SAMPLE_ROWS)]
    if not widths:
        raise ValueError(f"{path} is empty.")

    # A title fills the first cell or so of a table that is much wider.
    header = next(row for _, row in records if 2 * _width(row) > np.median(widths))
    named = _width(header)
    cells = np.zeros((len(lines), len(header)), dtype=StringDType())
    numbers: list[int] = []
    for number, row in records:
        if len(row) < named or _width(row) > len(header):
            raise ValueError(
                f"{path}, line {number} has {len(row)} cells, but the header has {named}. "
                f"Give every row a cell for each column, and quote text that holds {delimiter!r}."
            )
        cells[len(numbers), : len(row)] = row[: len(header)]
        numbers.append(number)
    if not numbers:
        raise ValueError(f"{path} has a header but no rows.")

    cells = cells[: len(numbers)]
    used = [j for j, name in enumerate(header) if name or any(cells[:, j])]
    if len(used) < len(header):
        cells = cells.take(used, axis=1)
    return Table(path, [composed(header[j]) for j in used], cells, numbers, delimiter)


def _records(path: Path, lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the trimmed cells of each row that is not blank."""
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in lines),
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
    with suppress(csv.Error):  # The wrong delimiter leaves a wide row as one overlong cell.
        for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True):
            counts[len(row)] += len(row) > 1
    return max(counts.values(), default=0)


def _width(row: list[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next(j + 1 for j in reversed(range(len(row))) if row[j])
