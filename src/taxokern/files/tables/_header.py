"""Find a table's header and body among titles, comments, units and totals."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._text import composed, is_number
from taxokern.files.tables._table import Record, Table
from taxokern.files.tables._values import as_number, is_word

COMMENT_MARKS = ("#", "!")
SAMPLE_ROWS = 25
_SAMPLE_COLUMNS = 50
_SPECTRUM_COLUMNS = 10
_FOOTER_ROWS = 5
# The lines of QIIME, GEO and TCGA's clinical files that are never data, whatever their width.
_DIRECTIVE = re.compile(r"#q2:.*|!\w+_table_(begin|end)|CDE_ID:\d*")
NAME_OF_IDS = re.compile(r"(.*[ _])?(id|uuid|ref|barcode)|gene", re.I)
_UNITS = re.compile(r"[\[(]?units?[\])]?:?|\[.*\]|\(.*\)", re.I)
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)( ?\(.*\))? ?:?", re.I)
_FIRST_MADE_UP_NAME = "column 1"


@dataclass(frozen=True)
class Hints:
    """What the user and the model say about a table.

    Attributes
    ----------
    header : range or None
        The lines of the header, of which the first names the columns. Every row below them is
        data. It is empty if there is no header, and None if the header must be found.
    names : collection of str
        Names that columns are expected to have, in lower case.
    na_values : sequence of str
        Further markers for a missing value.
    every_row : bool
        Whether rows that look like totals stay.
    empty_rows : bool
        Whether rows of empty cells stay if no column looks like ids, so that the rows below them
        keep their numbers.
    """

    header: range | None = None
    names: Collection[str] = ()
    na_values: Sequence[str] = ()
    every_row: bool = False
    empty_rows: bool = False


@dataclass
class Layout:
    """The names of a table's columns, and the lines that turned out not to be data.

    Without `hints`, the table is of a kind that the options for tables do not apply to.
    """

    path: Path
    hints: Hints | None
    delimiter: str = ""
    quotes_text: bool = False
    names: list[str] = field(default_factory=list)
    headerless: bool = False
    empty_rows: deque[int] = field(default_factory=deque)
    _line: int = 0
    _skipped: list[Record] = field(default_factory=list)

    @property
    def keeps_empty_rows(self) -> bool:
        """Whether a row of empty cells is an item whose values are all missing."""
        ids = (name.lower() in ("", "item") or NAME_OF_IDS.fullmatch(name) for name in self.names)
        return bool(self.hints and self.hints.empty_rows) and not any(ids)

    def body(self, records: Iterator[Record]) -> Iterator[Record]:
        """Find the header, and return the rows below it, cut or padded to its width."""
        given = self.hints and self.hints.header
        if given:
            records = dropwhile(lambda record: record[0] < given.start, records)
        comments = list[Record]()
        for record in records:
            if given is not None or not record[1][0].startswith(COMMENT_MARKS):
                records = chain([record], records)
                break
            comments.append(record)
        if not (sample := list(islice(records, SAMPLE_ROWS))):  # The marks start ids, as in "#1".
            sample, comments = comments, []
        if given and (not sample or sample[0][0] != given.start):
            raise InputError(
                f"{self.path} has nothing in line {given.start}. Give --header the line that "
                "names the columns, counted from 1.",
                option="header",
            )
        if not sample:
            raise InputError(f"{self.path} is empty.")

        if given is None:
            sample = self._guess(comments, sample)
        elif given:
            self._line, self.names = sample[0]
            records = dropwhile(lambda record: record[0] < given.stop, chain(sample[1:], records))
            self._name_row_names(sample := list(islice(records, SAMPLE_ROWS)))
        else:
            self._make_up_names(sample)
        return self._fitted(chain(sample, records))

    def is_comment(self, row: list[str]) -> bool:
        """Return whether a row below the header is a comment. One that fits the table is data."""
        if _DIRECTIVE.fullmatch(row[0]):
            return not (self.hints and self.hints.header is not None and self._fits(row))
        return row[0].startswith(COMMENT_MARKS) and not self._fits(row)

    def skip(self, record: Record) -> None:
        """Note that a line is not data."""
        self._skipped.append(record)

    def announce(self) -> None:
        """Say which lines were skipped."""
        if not (skipped := sorted(self._skipped)):
            return
        lines = [line for line, _ in skipped]
        runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
        spans = ", ".join(f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
        start = next(filter(None, skipped[0][1]))[:30]
        message = f"{self.path}: skipped line{'s' * (len(lines) > 1)} {spans} ({start!r}), as "
        message += "titles, comments and units are not data."
        if self.hints and self.hints.header is None and self._line:
            message += (
                f" The header is line {self._line}. To choose it, and to read every row below it, "
                f"add {self._option('LINE')}."
            )
        warn(message)

    def without_totals(self, table: Table) -> Table:
        """Leave out the last rows if they have only numbers beside a word such as "Total"."""
        if self.hints and (self.hints.every_row or self.hints.header is not None):
            return table
        totals: list[int] = []
        shown = [*range(len(table.columns))]
        shown[_SAMPLE_COLUMNS:-1] = []
        for row in reversed(range(len(table))[1:][-_FOOTER_ROWS:]):
            cells = ((j, table.cell(row, j)) for j in shown)
            words = [(j, cell) for j, cell in cells if cell[:1].isalpha() and is_word(cell)]
            if len(words) != 1 or not _TOTAL.fullmatch(word := words[0][1]):
                continue
            column = [cell for cell in table.text(words[0][0]) if is_word(cell)]
            is_last = row + len(totals) + 1 == len(table)
            # Among words that repeat, as in "good, average, good", it is a category.
            if column.count(word) == 1 and (is_last or len(set(column)) == len(column)):
                totals.append(row)
                keep = f"add {self._option(self._line or 'none')}" if self.hints else "rename it"
                message = f"left out the row {word!r} as a summary. If it is data, {keep}."
                warn(f"{table.where_row(row)}: {message}")
        return table.take(np.delete(np.arange(len(table)), totals).tolist()) if totals else table

    def _option(self, value: object) -> str:
        return f"--header {self.path.name}={value}"

    def _guess(self, comments: list[Record], sample: list[Record]) -> list[Record]:
        """Set the header, and return the rows of `sample` that are below it."""
        head = [*comments, *sample]
        # A title fills the first cell or so of a table that is much wider.
        usual = np.median([_width(row) for _, row in sample])
        sample = list(dropwhile(lambda record: 2 * _width(record[1]) <= usual, sample))
        while _groups_columns(*_first_and_others(sample)):
            del sample[0]

        first, others = _first_and_others(sample)
        known = self.hints.names if self.hints else ()
        marked = [
            (line, row)
            for line, row in comments
            if row[0][0] == "#" and not _DIRECTIVE.fullmatch(row[0])
            if len(row) == len(first) and _width(row) == len(set(filter(None, row))) >= usual > 1
        ]
        is_named = any(cell.casefold() in known for cell in first[bool(marked) :])
        is_data = not is_named and _is_data(first, others, _FIRST_MADE_UP_NAME in known)
        # A header may start with "#", as BIOM's "#OTU ID" does. A remark starts with "# ".
        is_sole = len(marked) == 1 and not marked[0][1][0].startswith("# ")
        is_marked = marked and not is_named and (is_data or (is_sole and not _names(first, others)))
        if is_marked:
            self._line, self.names = marked[-1]
        elif is_data and self.hints and not self._lacks_one_name(first, sample[1:]):
            self._make_up_names(sample)
            warn(
                f"{self.path} seems to have no header, so line {sample[0][0]} "
                f"({listed(first, 3)}) is read as data, and the columns are "
                f"{listed(self.names, 3)}. If it is the header, add {self._option(sample[0][0])}."
            )
        else:
            (self._line, self.names), *sample = sample
            self._name_row_names(sample)
            if self.hints and not is_named and _may_be_data(self.names, others):
                warn(
                    f"{self.path}: the numbers in line {self._line} are read as the names of the "
                    f"columns. If they are data, add {self._option('none')}."
                )
        if sample[1:] and sample[1][1][0].startswith("CDE_ID:"):  # TCGA has other names above it.
            del sample[0]
        while self._line and _describes_columns(*_first_and_others(sample)):
            del sample[0]
        kept = {self._line, *(line for line, _ in sample)}
        self._skipped += [record for record in head if record[0] not in kept]
        return sample

    def _make_up_names(self, sample: list[Record]) -> None:
        self.headerless = True
        self.names = [f"column {j + 1}" for j in range(max(_width(row) for _, row in sample))]
        firsts = [row[0] for _, row in sample]
        if len(self.names) > 1 and all(map(is_word, firsts)) and len({*firsts}) == len(firsts) > 1:
            self.names[0] = "id"

    def _lacks_one_name(self, header: list[str], below: list[Record]) -> bool:
        """Return whether the row names have no cell in the header, as from R's write.table."""
        is_like_r = self.quotes_text or self.delimiter in ("\t", " ")
        widths = [_width(row) for _, row in below] or [0]
        return bool(is_like_r and header[0] and np.median(widths) == len(header) + 1)

    def _name_row_names(self, below: list[Record]) -> None:
        self.names = [""] * self._lacks_one_name(self.names, below) + self.names

    def _fits(self, row: list[str]) -> bool:
        return len(row) >= _width(self.names) and _width(row) <= len(self.names)

    def _fitted(self, records: Iterable[Record]) -> Iterator[Record]:
        self.names, width = list(map(composed, self.names)), len(self.names)
        keeps_empty_rows = self.keeps_empty_rows
        for number, row in records:
            while self.empty_rows and self.empty_rows[0] < number:
                if (line := self.empty_rows.popleft()) > self._line and keeps_empty_rows:
                    yield line, [""] * width
            if self.is_comment(row):
                self.skip((number, row))
            elif self._fits(row):
                yield number, row[:width] + [""] * (width - len(row))
            else:
                raise InputError(
                    f"{self.path}, line {number} has {len(row)} cells, but "
                    f"{'the table' if self.headerless else 'the header'} has {_width(self.names)}. "
                    "Give every row a cell for each column, and quote text that holds "
                    f"{self.delimiter or ','!r}."
                )


def _first_and_others(sample: list[Record]) -> tuple[list[str], list[list[str]]]:
    first, *others = [row for _, row in sample] or [[""]]
    return first, [row for row in others if not _DIRECTIVE.fullmatch(row[0])]


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Return the first cells of `row`, each with the cells below it."""
    cells = enumerate(row[:_SAMPLE_COLUMNS])
    return [(cell, [other[j] for other in below if j < len(other)]) for j, cell in cells]


def _holds_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _names(row: list[str], below: list[list[str]]) -> bool:
    """Return whether `row` has a word above a column of numbers."""
    return any(is_word(cell) and _holds_numbers(cells) for cell, cells in _columns(row, below))


def _is_data(row: list[str], below: list[list[str]], expected: bool) -> bool:
    """Return whether the first row looks like those below it, and not like their names."""
    if not row[0] or NAME_OF_IDS.fullmatch(row[0]) or _names(row, below):
        return False
    alike = {
        j: _shape(cell) in map(_shape, cells)
        for j, (cell, cells) in enumerate(_columns(row, below))
        if is_word(cell)
    }
    numbers = [cell for cell in row[:-1] if is_number(cell)]
    if is_word(row[0]):
        if alike[0]:  # But a header recurs in files that were strung together.
            return len(row) == 1 or row not in below
        # Whole numbers may be the ids of samples, and ordered ones may be doses.
        return not all(map(str.isdigit, numbers)) and not _are_ordered(numbers)
    # The last cell may be a rare label.
    return (expected or alike.pop(len(row) - 1, False) or not _are_names(numbers)) and all(
        found or j == len(row) - 1 for j, found in alike.items()
    )


def _shape(cell: str) -> str:
    """Return what cells of one kind have in common: a file's suffix, or all but the digits."""
    return re.sub(r"\d+|^.+(?=\.[A-Za-z]{3,4}$)", "0", cell)


def _are_ordered(numbers: list[str]) -> bool:
    steps = np.diff(list(map(as_number, numbers)))
    return abs(np.sign(steps).sum()) == len(steps)


def _are_names(numbers: list[str]) -> bool:
    """Return whether numbers count up, as pandas names columns, or are ordered like wavelengths."""
    counts = (list(map(str, range(start, start + len(numbers)))) for start in (0, 1))
    if len(numbers) < 2:
        return numbers == ["0"]
    return numbers in counts or (len(numbers) >= _SPECTRUM_COLUMNS and _are_ordered(numbers))


def _may_be_data(header: list[str], below: list[list[str]]) -> bool:
    """Return whether a header's numbers have no order, or one that chance or the data explain."""
    numbers = header[1:-1] or header[1:]
    if not (header[0] and numbers and all(map(is_number, numbers))):
        return False
    if NAME_OF_IDS.fullmatch(header[0]) or _names(header, below):
        return False
    is_usual = all(_are_ordered(row[1:-1]) for row in below[:2])
    return len(numbers) < 3 or is_usual or not _are_ordered(numbers)


def _groups_columns(row: list[str], below: list[list[str]]) -> bool:
    """Return whether `row` only groups columns: it has gaps, and the real header follows."""
    if len(below) < 2:
        return False
    names, *rest = below
    return (
        sum(map(bool, row[1:])) < len(names) - 1
        and all(map(is_word, names[1:]))
        and len(set(names)) == len(names)
        and any(
            any(map(is_number, column)) and not any(map(is_word, column))
            for column in list(zip(*rest, strict=False))[1:]
        )
    )


def _describes_columns(row: list[str], below: list[list[str]]) -> bool:
    """Return whether a row below the header holds units or further names, and no item.

    A row such as "label, a, b, a" in a table with one row per gene has a name, so it is data.
    """
    columns = _columns(row, below)
    above_numbers = [cell for cell, cells in columns if _holds_numbers(cells)]
    words = [cell for cell in above_numbers if is_word(cell) and not re.match(r"[<>~$€£]?\d", cell)]
    if not words or any(re.match(r"[<>~$€£+-]?\.?\d", cell) for cell in above_numbers):
        return False
    if _UNITS.fullmatch(row[0]):
        return True
    if NAME_OF_IDS.fullmatch(row[0]) and len(words) > 1 and len({*words}) <= len(words) / 2:
        return len({*words}) == 1 or row[0].endswith("REF")
    # An item would have an id or a label.
    return not any(is_word(cell) and not _holds_numbers(cells) for cell, cells in columns)


def _width(row: list[str]) -> int:
    """Count the cells up to the last one that is filled."""
    return next(j + 1 for j in reversed(range(len(row))) if row[j])
