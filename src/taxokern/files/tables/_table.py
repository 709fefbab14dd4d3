"""The cells of a table, which stay as they were stored until text or numbers are asked for."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from taxokern._memory import require_memory
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.files._text import composed, is_number
from taxokern.files.tables import _values
from taxokern.files.tables._values import TEXT, as_number, as_text, stacked, text_array

_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CELLS_PER_TASK = 2**18
Record = tuple[int, list[str]]  # A row's line in the file, and its cells.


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
        matters = bool(self._message) or not self.complete
        self._has_usual = matters and (self._has_usual or any(cells_with(usual)))
        if self._message and (self._has_usual or (self.complete and not self._proven)):
            raise InputError(self._message)


class Packed(NamedTuple):
    """Columns of numbers that are the rows of one matrix."""

    matrix: np.ndarray
    arrays: list[pa.ChunkedArray]

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        return cls(matrix, [pa.chunked_array([row]) for row in matrix])

    def view(self, arrays: Sequence[pa.ChunkedArray]) -> np.ndarray | None:
        """Return the rows of the matrix that are `arrays`, if these follow each other in it."""
        own, wanted = list(map(id, self.arrays)), list(map(id, arrays))
        start = own.index(wanted[0]) if wanted and wanted[0] in own else 0
        rows = slice(start, start + len(wanted))
        return self.matrix[rows] if wanted and own[rows] == wanted else None


@dataclass(frozen=True)
class Table:
    """The cells of a file. Columns are addressed by position, because names may repeat.

    Attributes
    ----------
    path : Path
    columns : list of str
        The header.
    arrays : list of pyarrow.ChunkedArray
        Each column's cells: text, or numbers if the file stores them as such.
    lines : list of int
        Each row's line in the file, for messages.
    delimiter : str
        Empty unless the file is delimited text.
    column_lines : list of int or None
        Only for a table that was transposed: each column's line in the file.
    na_values : sequence of str
        What marks a missing value in this file, beside the usual markers.
    has_index : bool
        Whether the first column is a pandas index.
    headerless : bool
        Whether the file does not name its columns, so that `columns` are made up.
    marks : DecimalMarks
        What is known of the file's decimal mark.
    packed : Packed or None
        Only for a long table: the columns that `numbers` need not copy, and its precision.
    """

    path: Path
    columns: list[str]
    arrays: list[pa.ChunkedArray]
    lines: list[int]
    delimiter: str = ""
    column_lines: list[int] | None = None
    na_values: Sequence[str] = ()
    has_index: bool = False
    headerless: bool = False
    marks: DecimalMarks = field(default_factory=DecimalMarks, compare=False)
    packed: Packed | None = field(default=None, compare=False)

    @classmethod
    def from_text(cls, path: Path, columns: Mapping[str, Sequence[str]], **others: Any) -> Self:
        """Build a table from the cells of each column. Its rows are numbered from 1."""
        arrays = list(map(text_array, columns.values()))
        return cls(path, list(columns), arrays, list(range(1, len(arrays[0]) + 1)), **others)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """Return the position of the first of `names` in the header.

        Case, and a ``#`` that starts the header, only break ties.
        """
        for name in map(composed, names):
            if (key := name.casefold()) not in self._folded:
                if key and key == self._folded[0].lstrip("# "):
                    return 0
                continue
            alike = [j for j, column in enumerate(self._folded) if column == key]
            found = [j for j in alike if self.columns[j] == name] or alike
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns {name!r}. Rename one.")
            if found:
                return found[0]
        return None

    def cell(self, row: int, column: int) -> str:
        """Return one cell, as `text` does."""
        array = self.arrays[column]
        if array.type == TEXT:
            return composed((array[row].as_py() or "").strip())
        return as_text(array.slice(row % len(self), 1))[0]

    def cells(self, row: int) -> list[str]:
        """Return one row. To go through a whole table, `text` is faster."""
        return [self.cell(row, j) for j in range(len(self.columns))]

    def text(self, column: int) -> list[str]:
        """Return one column as typed, except for outer spaces and the Unicode form."""
        return as_text(self.arrays[column])

    def is_missing(self, cell: str) -> bool:
        """Return whether a cell of a text feature is missing. There, "none" is a value."""
        return cell.lower() in _values.MISSING or self.is_surely_missing(cell)

    def is_surely_missing(self, cell: str) -> bool:
        """Return whether a cell is missing even as a label, where "NA" may be a class."""
        return (
            cell.lower() in _values.SURELY_MISSING
            or cell in self.na_values
            or (bool(self._na_numbers) and as_number(cell) in self._na_numbers)
        )

    def take(self, rows: Sequence[int]) -> Self:
        """Return the table with only these rows."""
        positions = pa.array(rows, pa.int64())
        arrays = [array.take(positions) for array in self.arrays]
        packed = self.packed and Packed.of(np.empty((0, 0), self.packed.matrix.dtype))
        return replace(self, arrays=arrays, lines=[self.lines[i] for i in rows], packed=packed)

    def without(self, columns: Collection[int]) -> Self:
        """Return the table without these columns."""
        if not columns:
            return self
        kept = sorted({*range(len(self.columns))}.difference(columns))
        return replace(
            self,
            columns=[self.columns[j] for j in kept],
            arrays=[self.arrays[j] for j in kept],
            column_lines=self.column_lines and [self.column_lines[j] for j in kept],
            has_index=self.has_index and 0 not in columns,
        )

    def transposed(self) -> Self:
        """Return the table with one column per row, named by the row's first cell."""
        if (n_items := len(self.columns) - 1) < 1:
            raise InputError(f"{self.path} has only one column, so it cannot be transposed.")
        cells = stacked(self.arrays[1:])
        if cells.type == TEXT or (cells.null_count and pa.types.is_integer(cells.type)):
            order = np.add.outer(np.arange(len(self)), np.arange(n_items) * len(self))
            cells = cells.take(order.ravel())
        else:  # NumPy moves numbers several times faster.
            cells = pa.chunked_array([cells.to_numpy().reshape(n_items, -1).T.ravel()])
        rows = (cells.slice(start, n_items) for start in range(0, len(cells), n_items))
        return replace(
            self,
            columns=["", *self.text(0)],
            arrays=[text_array(self.columns[1:]), *rows],
            lines=list(range(2, n_items + 2)),
            column_lines=[1, *self.lines],
            has_index=False,
        )

    def text_columns(self, columns: Sequence[int]) -> list[int]:
        """Return those of `columns` in which some cell is a word."""
        columns = [j for j in columns if self.arrays[j].type == TEXT]
        return sorted(
            part[k]
            for part, _, words in self._parsed(columns)
            if words is not None
            for k in np.flatnonzero(words.reshape(len(part), -1).any(axis=1)).tolist()
        )

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Return `columns` as floats of shape (n_rows, len(columns)), NaN where missing."""
        packed = self.packed
        if packed and (view := packed.view([self.arrays[j] for j in columns])) is not None:
            return view.T
        values = np.empty((len(columns), len(self)), packed.matrix.dtype if packed else float)
        typed = np.array([self.arrays[j].type != TEXT for j in columns], bool)
        places, plain = np.flatnonzero(~typed), set[int]()
        text = [columns[k] for k in places.tolist()]
        for part, numbers, words in self._parsed(text):
            if words is None:
                plain.update(part)
            elif words.any():
                row, k = np.argwhere(words.reshape(len(part), -1).T)[0]
                raise InputError(
                    f"{self.where(row, part[k])}: {self.cell(row, part[k])!r} is not a plain "
                    "number. Write it without units or thousands separators, or leave the cell "
                    "empty."
                )
            values[places[: len(part)]], places = (
                numbers.reshape(len(part), -1),
                places[len(part) :],
            )
        candidates = {".": text, ",": [j for j in text if j not in plain]}
        self.marks.check(self.delimiter, partial(self._cells_with, candidates))
        if packed:
            require_memory(packed.matrix.nbytes + values.nbytes, f"Reading {self.path}")
        for k in np.flatnonzero(typed).tolist():
            values[k] = self.arrays[columns[k]].to_numpy()
        if self._na_numbers:
            values[np.isin(values, self._na_numbers)] = np.nan
        return values.T

    def where(self, row: int, column: int) -> str:
        """Return the file, line and column of a cell, to start a message."""
        if self.column_lines:
            return f"{self.path}, line {self.column_lines[column]}, column {self.cell(row, 0)!r}"
        name = repr(self.columns[column]) if self.columns[column] else column + 1
        return f"{self.where_row(row)}, column {name}"

    def where_row(self, row: int) -> str:
        """Return the file and line of a row, to start a message."""
        return f"{self.path}, {self.row_name(row)}"

    def row_name(self, row: int) -> str:
        """Return where a row is in the file, such as "line 7"."""
        unit = "line" if self.delimiter else "row"
        return f"{'column' if self.column_lines else unit} {self.lines[row]}"

    @cached_property
    def _folded(self) -> list[str]:
        return list(map(str.casefold, self.columns))

    @cached_property
    def _na_numbers(self) -> list[float]:
        return [as_number(marker) for marker in self.na_values if is_number(marker)]

    def _parts(self, columns: Sequence[int]) -> list[Sequence[int]]:
        step = max(1, _CELLS_PER_TASK // max(len(self), 1))
        return [columns[start : start + step] for start in range(0, len(columns), step)]

    def _parsed(
        self, columns: Sequence[int]
    ) -> list[tuple[Sequence[int], np.ndarray, np.ndarray | None]]:
        """Return parts of the text columns `columns`, each with the result of `parse_numbers`."""

        def parse(part: Sequence[int]) -> tuple[Sequence[int], np.ndarray, np.ndarray | None]:
            cells = stacked([self.arrays[j] for j in part])
            return part, *_values.parse_numbers(cells, self.na_values)

        parts = self._parts(columns)
        return list(thread_map(parse, parts) if len(parts) > 1 else map(parse, parts))

    def _cells_with(
        self, candidates: Mapping[str, Sequence[int]], mark: str
    ) -> Iterator[tuple[str, str]]:
        for part in self._parts(candidates[mark]):
            found = pc.match_substring(stacked([self.arrays[j] for j in part]), mark)
            for row, k in np.argwhere(found.fill_null(False).to_numpy().reshape(len(part), -1).T):
                if is_number((cell := self.cell(row, part[k])).replace("\N{MINUS SIGN}", "-")):
                    yield self.where(row, part[k]), cell
