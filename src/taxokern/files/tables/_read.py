"""Read a table from a file, whole or in batches of rows."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from taxokern.exceptions import InputError
from taxokern.files._names import path_text
from taxokern.files._text import composed, read_utf8, unpacked_name
from taxokern.files.tables import _delimited, _typed
from taxokern.files.tables._header import COMMENT_MARKS, SAMPLE_ROWS, Hints, Layout
from taxokern.files.tables._parquet import PARQUET_SUFFIXES, is_parquet_folder
from taxokern.files.tables._table import DecimalMarks, Record, Table
from taxokern.files.tables._values import text_array
from taxokern.files.tables._workbook import workbook_rows

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
BINARY_SUFFIXES = (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, *_typed.FEATHER_SUFFIXES)
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_OTHER_FORMATS = (".json", ".mat", ".npy", ".ods", ".tar", ".tgz", ".xls")


def table_name(path: Path) -> str:
    """Return a table's name without its suffixes, such as "counts" for ``counts.tsv.gz``."""
    return composed(path_text(unpacked_name(path).stem))


def format_of(path: Path) -> str:
    """Return the suffix that tells a file's format, such as ".tsv" for ``counts.TSV.gz``."""
    return unpacked_name(path).suffix.lower()


def is_parquet(path: Path) -> bool:
    """Return whether `path` is a Parquet file or a folder of them."""
    return is_parquet_folder(path) or (path.is_file() and path.suffix.lower() in PARQUET_SUFFIXES)


def is_delimited(path: Path) -> bool:
    """Return whether `path` is delimited text that can be read twice, as a pipe cannot."""
    return path.is_file() and format_of(path) in _TEXT_SUFFIXES


def read_table(path: str | os.PathLike[str], hints: Hints | None = None) -> Table:
    """Read delimited UTF-8 text, which may be compressed, a workbook, or a typed format.

    Blank rows and columns are left out. So are titles, comments and totals, with a warning.
    Without `hints`, the table is taken to have a header.
    """
    path = Path(path)
    suffix = format_of(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} tables are not read. Save it as CSV, xlsx or Parquet.")
    if suffix in BINARY_SUFFIXES and path != unpacked_name(path):
        raise InputError(f"{path} is a compressed {suffix} file. Unpack it.")
    if suffix in _typed.TYPED_SUFFIXES or is_parquet_folder(path):
        return replace(_typed.read_typed(path), na_values=hints.na_values if hints else ())
    if suffix in WORKBOOK_SUFFIXES:
        layout = Layout(path, hints)
        table = _from_records(layout, list(layout.body(iter(workbook_rows(path)))))
    else:
        layout = Layout(path, hints, *_delimited.find_format(path))
        table = _read_delimited(layout)
    layout.announce()
    return layout.without_totals(without_blank_columns(table))


def read_table_batches(path: Path, n_rows: int, hints: Hints) -> Iterator[tuple[Table, int]]:
    """Yield every row in tables of about `n_rows` new rows, or nothing if the format forbids it.

    Each table starts with the file's first rows, so that all are read alike, and comes with the
    number of such repeated rows. An ambiguous decimal mark may be refused only in the last table.
    """
    if is_parquet(path):
        for table, repeated in _typed.read_parquet_batches(path, n_rows):
            yield replace(table, na_values=hints.na_values), repeated
    elif is_delimited(path):
        yield from _delimited_batches(path, n_rows, hints)


def _delimited_batches(path: Path, n_rows: int, hints: Hints) -> Iterator[tuple[Table, int]]:
    layout = Layout(path, hints, *_delimited.find_format(path))
    rows = layout.body(_delimited.split_records(path, layout.delimiter, layout.empty_rows))
    sample, new = list(islice(rows, SAMPLE_ROWS)), list(islice(rows, n_rows))
    repeated, marks = 0, DecimalMarks()
    while True:
        ahead = list(islice(rows, 1))
        marks.complete = not ahead
        table = without_blank_columns(_from_records(layout, sample + new))
        yield replace(table, marks=marks), repeated
        if marks.complete:
            layout.announce()
            return
        repeated, new = len(sample), ahead + list(islice(rows, n_rows - 1))


def _read_delimited(layout: Layout) -> Table:
    """Read the body at once. If it is irregular, go row by row, which also locates a fault."""
    path, delimiter = layout.path, layout.delimiter
    data = read_utf8(path)
    rows = layout.body(_delimited.split_records(path, delimiter, layout.empty_rows))
    if (first := next(rows, None)) is None:
        return _from_records(layout, [])
    start = sum(map(len, islice(io.BytesIO(data), first[0] - 1)))
    end, footer = _end_of_body(data, layout)
    if (table := _read_at_once(layout, data[start:end], first[0])) is None:
        table, footer = _from_records(layout, [first, *rows]), []
    for record in footer:
        layout.skip(record)
    return _with_bare_na(table, layout, data, start)


def delimited_parts(layout: Layout, n_rows: int) -> Iterator[Table]:
    """Yield the body in parts, each read at once. From the first irregular one, go row by row."""
    rows = layout.body(_delimited.split_records(layout.path, layout.delimiter, layout.empty_rows))
    if (first := next(rows, None)) is None:
        yield _from_records(layout, [])
        return
    number, comments = first[0], list[Record]()
    lines = islice(_delimited.read_lines(layout.path), number - 1, None)
    while some := list(islice(lines, n_rows)):
        data = "".join(some).encode()
        n_quotes = data.count(b'"')
        while n_quotes % 2 and len(some) < 2 * n_rows and (line := next(lines, "")):
            some.append(line)  # A quoted cell goes on.
            data, n_quotes = data + line.encode(), n_quotes + line.count('"')
        end, footer = _end_of_body(data, layout)
        if end and (table := _read_at_once(layout, data[:end], number)) is not None:
            yield _with_bare_na(table, layout, data, 0)
        elif end:
            rest = dropwhile(lambda record: record[0] < number, chain([first], rows))  # noqa: B023
            while records := list(islice(rest, n_rows // 4 + 1)):
                yield _from_records(layout, records)
            return
        comments += [(number - 1 + line, cells) for line, cells in footer]
        number += len(some)
    for record in comments:
        layout.skip(record)


def _read_at_once(layout: Layout, data: bytes, first_line: int) -> Table | None:
    """Return the rows in `data`, or None if they are irregular."""
    split = _delimited.split_at_once(data, layout.delimiter, first_line, len(layout.names))
    table = split and _without_blank_rows(_table(layout, split[0], split[1].tolist()))
    # Read at once, a row of empty cells cannot be told from a blank line.
    if not (split and table) or (layout.keeps_empty_rows and len(table) < len(split[1])):
        return None
    return table


def _with_bare_na(table: Table, layout: Layout, data: bytes, start: int) -> Table:
    """R quotes all text, so there a bare NA is not a name. The body of `data` is from `start`."""
    if layout.quotes_text and b'"NA"' not in data and data.find(b'"', start) >= 0:
        return replace(table, na_values=[*table.na_values, "NA"])
    return table


def _end_of_body(data: bytes, layout: Layout) -> tuple[int, list[Record]]:
    """Return where the blank lines and comments at the end of a file start, and the comments."""
    end, comments = len(data), []
    while end > 0:
        start = data.rfind(b"\n", 0, end - 1) + 1
        line = data[start:end].decode()
        cells = [cell.strip() for cell in line.split(layout.delimiter)]
        if line.startswith(COMMENT_MARKS) and '"' not in line and layout.is_comment(cells):
            comments.append((data.count(b"\n", 0, start) + 1, cells))
        elif any(cells):
            break
        end = start
    return end, comments


def _from_records(layout: Layout, records: Sequence[Record]) -> Table:
    if not records:
        raise InputError(f"{layout.path} has a header but no rows.")
    lines, rows = zip(*records, strict=True)
    cells = text_array([cell for column in zip(*rows, strict=True) for cell in column])
    arrays = [cells.slice(start, len(rows)) for start in range(0, len(cells), len(rows))]
    return _table(layout, arrays, list(lines))


def _table(layout: Layout, arrays: list[pa.ChunkedArray], lines: list[int]) -> Table:
    return Table(
        layout.path,
        layout.names,
        arrays,
        lines,
        layout.delimiter,
        na_values=layout.hints.na_values if layout.hints else (),
        headerless=layout.headerless,
    )


def without_blank_columns(table: Table) -> Table:
    """Leave out the columns of text that have neither a name nor content."""
    unnamed = (j for j, name in enumerate(table.columns) if not name)
    return table.without({j for j in unnamed if _are_blank(table.arrays[j]).all()})


def _without_blank_rows(table: Table) -> Table:
    blank = np.flatnonzero(_are_blank(table.arrays[0]))
    for array in table.arrays[1:]:
        if not len(blank):
            break
        blank = blank[_are_blank(array.take(blank))]
    return table.take(np.delete(np.arange(len(table)), blank).tolist()) if len(blank) else table


def _are_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "").to_numpy()
