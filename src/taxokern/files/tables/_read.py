"""Read a table from a file, whole or in batches of rows, and find its header and body."""

import csv
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from taxokern._messages import warn
from taxokern.exceptions import InputError
from taxokern.files._text import composed, is_number, read_text
from taxokern.files.tables import _binary, _table
from taxokern.files.tables._table import SEP, DecimalMarks, Record, Table, is_word

_OTHER_FORMATS = (".feather", ".gz", ".json", ".jsonl", ".mat", ".npy", ".ods", ".xls", ".zip")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)( ?\(.*\))? ?:?", re.I)
_FOOTER_ROWS = 5
_SAMPLE_ROWS = 25
# In order of preference: commas also occur inside the numbers of tables split by the others.
_DELIMITERS = "\t;,|"


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header: a workbook, Parquet, or UTF-8 text with any usual delimiter.

    Blank rows, blank columns, a title above the header and totals at the bottom are left out.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} tables are not read. Save it as CSV, xlsx or Parquet.")
    if suffix in _table.PARQUET_SUFFIXES:
        table = _from_columns(path, _binary.parquet_columns(path))
    elif suffix in _table.WORKBOOK_SUFFIXES:
        table = _from_records(path, iter(_binary.workbook_rows(path)), ",")
    else:
        lines = read_text(path).split("\n")
        delimiter = _find_delimiter(lines)
        table = _from_records(path, _split_records(path, lines, delimiter), delimiter)
    return _without_totals(table)


def read_table_batches(path: Path, n_rows: int) -> Iterator[tuple[Table, int]]:
    """Yield a delimited file in tables of about `n_rows` new rows, by the rules of `read_table`.

    Each table starts with the file's first rows, which determine its layout, and comes with the
    number of such repeated rows. An ambiguous decimal mark may be refused only in the last table.
    """
    delimiter = _find_delimiter(_lines(path))
    records = _split_records(path, _lines(path), delimiter)
    sample = list(islice(records, _SAMPLE_ROWS))
    ahead = deque(islice(records, _SAMPLE_ROWS))  # so that the last batch has the whole footer

    def new_records() -> Iterator[Record]:
        for _ in range(n_rows):
            if (record := next(records, None)) is None:
                while ahead:
                    yield ahead.popleft()
                return
            ahead.append(record)
            yield ahead.popleft()

    repeated, marks = 0, DecimalMarks()
    while True:
        table = replace(_from_records(path, chain(sample, new_records()), delimiter), marks=marks)
        marks.complete = not ahead
        if marks.complete:
            yield _without_totals(table), repeated
            return
        yield table, repeated
        repeated = sum(line <= sample[-1][0] for line in table.lines)


def _lines(path: Path) -> Iterator[str]:
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8-sig") as file:
        for line in file:
            if "\0" in line:
                break
            yield line.removesuffix("\n")
        else:
            return
    read_text(path)  # raises, and says where the file is not text


def _from_records(path: Path, records: Iterator[Record], delimiter: str) -> Table:
    """Build a table from rows, without the columns that have neither a name nor content."""
    header, body = _header_and_body(path, records, delimiter)
    blank = {j for j, name in enumerate(header) if not name}
    rows, lines = [], []
    for line, cells in body:
        blank = {j for j in blank if not cells[j]}
        rows.append(SEP.join(cells))
        lines.append(line)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return Table(path, list(map(composed, header)), rows, lines, delimiter).without(blank)


def _without_totals(table: Table) -> Table:
    """Leave out the last rows if they have only numbers beside a word such as "Total"."""
    totals = []
    for row in range(len(table.rows))[1:][-_FOOTER_ROWS:]:
        words = [(j, cell) for j, cell in enumerate(table.cells(row)) if cell[:1].isalpha()]
        match [(j, cell) for j, cell in words if is_word(cell)]:
            # A word that other rows have too is a class, as in "poor, average, good".
            case [(j, word)] if _TOTAL.fullmatch(word) and table.text(j).count(word) == 1:
                totals.append(row)
                message = f"left out the row {word!r} as a summary. If it is data, rename it."
                warn(f"{table.where_row(row)}: {message}")
    kept = [row for row in range(len(table.rows)) if row not in totals]
    return replace(table, rows=[table.rows[i] for i in kept], lines=[table.lines[i] for i in kept])


def _from_columns(path: Path, columns: list[tuple[str, list[str]]]) -> Table:
    rows = list(map(SEP.join, zip(*(cells for _, cells in columns), strict=True)))
    if not rows:
        raise InputError(f"{path} has no rows.")
    header = [composed(name) for name, _ in columns]
    return Table(path, header, rows, list(range(1, len(rows) + 1)), ",")


def _find_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that splits most of the first rows into the same number of cells."""
    sample = list(islice(filter(str.strip, lines), _SAMPLE_ROWS))

    def regularity(delimiter: str) -> int:
        counts: Counter[int] = Counter()
        with suppress(csv.Error):  # The wrong delimiter leaves stray quotes or an overlong cell.
            for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True, strict=True):
                counts[len(row)] += len(row) > 1
        return max(counts.values(), default=0)

    return max(_DELIMITERS, key=regularity)


def _split_records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Yield the line number and the trimmed cells of each row that is not blank."""
    ended = (line + "\n" for line in lines)
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: a quote is misplaced or left open ({error}). "
            'Put quotes round whole cells, and write a quote inside one as "".'
        ) from None


def _header_and_body(
    path: Path, records: Iterator[Record], delimiter: str
) -> tuple[list[str], Iterator[Record]]:
    """Return the header, and the rows below it cut or padded to its width. Titles are skipped."""
    sample = list(islice(records, _SAMPLE_ROWS))
    widths, records = [_width(row) for _, row in sample], chain(sample, records)
    if not widths:
        raise InputError(f"{path} is empty.")

    # A title fills the first cell or so of a table that is much wider.
    line, header = next(pair for pair in records if 2 * _width(pair[1]) > np.median(widths))
    while _is_above_header(header, [row for number, row in sample if number > line]):
        line, header = next(records)
    if delimiter == "\t" and header[0] and np.median(widths[1:] or [0]) == len(header) + 1:
        header.insert(0, "")  # R's write.table gives the row names no cell in the header.
    return header, _body_rows(path, records, header, delimiter)


def _body_rows(
    path: Path, records: Iterator[Record], header: list[str], delimiter: str
) -> Iterator[Record]:
    named = _width(header)
    for number, row in records:
        if len(row) < named or _width(row) > len(header):
            raise InputError(
                f"{path}, line {number} has {len(row)} cells, but the header has {named}. "
                f"Give every row a cell for each column, and quote text that holds {delimiter!r}."
            )
        row[len(header) :] = [""] * (len(header) - len(row))  # Cuts or pads.
        yield number, row


def _is_above_header(row: list[str], below: list[list[str]]) -> bool:
    """Return whether `row` only groups columns: it has gaps, and the real header follows."""
    if len(below) < 2:
        return False
    names, *rest = below
    return (
        sum(map(bool, row[1:])) < len(names) - 1
        and all(map(is_word, names[1:]))
        and len(set(names)) == len(names)
        and any(all(map(is_number, column)) for column in list(zip(*rest, strict=False))[1:])
    )


def _width(row: list[str]) -> int:
    """Count the cells up to the last one that is filled."""
    return next(j + 1 for j in reversed(range(len(row))) if row[j])
