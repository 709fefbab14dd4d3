"""Read a table from a file, whole or in batches of rows."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from taxokern._messages import warn
from taxokern.exceptions import InputError
from taxokern.files._text import composed, read_text
from taxokern.files.tables._numbers import DecimalMarks, is_word
from taxokern.files.tables._parquet import parquet_columns
from taxokern.files.tables._records import (
    SAMPLE_ROWS,
    Record,
    find_delimiter,
    header_and_body,
    split_records,
)
from taxokern.files.tables._table import PARQUET_SUFFIXES, SEP, WORKBOOK_SUFFIXES, Table
from taxokern.files.tables._workbook import workbook_rows

_OTHER_FORMATS = (".feather", ".gz", ".json", ".jsonl", ".mat", ".npy", ".ods", ".xls", ".zip")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)( ?\(.*\))? ?:?", re.I)
_FOOTER_ROWS = 5


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header: a workbook, Parquet, or UTF-8 text with any usual delimiter.

    Blank rows, blank columns, a title above the header and totals at the bottom are left out.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} tables are not read. Save it as CSV, xlsx or Parquet.")
    if suffix in PARQUET_SUFFIXES:
        table = _from_columns(path, parquet_columns(path))
    elif suffix in WORKBOOK_SUFFIXES:
        table = _from_records(path, iter(workbook_rows(path)), ",")
    else:
        lines = read_text(path).split("\n")
        delimiter = find_delimiter(lines)
        table = _from_records(path, split_records(path, lines, delimiter), delimiter)
    return _without_totals(table)


def read_table_batches(path: Path, n_rows: int) -> Iterator[tuple[Table, int]]:
    """Yield a delimited file in tables of about `n_rows` new rows, by the rules of `read_table`.

    Each table starts with the file's first rows, which determine its layout, and comes with the
    number of such repeated rows. An ambiguous decimal mark may be refused only in the last table.
    """
    delimiter = find_delimiter(_lines(path))
    records = split_records(path, _lines(path), delimiter)
    sample = list(islice(records, SAMPLE_ROWS))
    ahead = deque(islice(records, SAMPLE_ROWS))  # so that the last batch has the whole footer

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
    header, body = header_and_body(path, records, delimiter)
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
