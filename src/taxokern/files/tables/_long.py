"""Read a long table in parts, straight into the matrix that will hold its features.

Read at once, a table takes several times as much memory as its numbers.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from taxokern._memory import release_memory, require_memory
from taxokern._progress import track
from taxokern.exceptions import InputWarning
from taxokern.files._precision import float_type, is_large
from taxokern.files._text import open_bytes
from taxokern.files.tables import _delimited, _read, _typed
from taxokern.files.tables._header import NAME_OF_IDS, Hints, Layout
from taxokern.files.tables._table import DecimalMarks, Packed, Table

_FEWEST_ROWS = 10_000
_PART_CELLS = 2**21
_BYTES_PER_CELL, _COPIES_OF_TEXT = 30, 4  # when a table is read at once
_BYTES_PER_ROW, _BYTES_PER_TEXT = 200, 32  # for the ids and labels, and for each other cell


class _Length(NamedTuple):
    rows: int  # of text, an estimate
    most_rows: int
    text_bytes: int = 0  # once they are unpacked


def read_long_table(path: Path, hints: Hints) -> Table | None:
    """Return what `read_table` would, or None unless the table is too long to be read at once.

    The first rows decide which columns hold only numbers.
    """
    if is_parquet := _read.is_parquet(path):
        length = _Length(n_rows := _typed.parquet_shape(path)[0], n_rows)
    else:
        length = measure_text(path) if _read.is_delimited(path) else _Length(0, 0)
    if length.rows < _FEWEST_ROWS:
        return None
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # They will come again.
        width = len(next(_read.read_table_batches(path, 1, hints))[0].columns)
    if not is_large(bytes_at_once(length.rows, length.rows * width, length.text_bytes), 3 / 4):
        return None

    size = max(_PART_CELLS // width, 1)
    if is_parquet:
        batches = _read.read_table_batches(path, size, hints)
        return _joined((_without_first(*batch) for batch in batches), length, hints)
    layout = Layout(path, hints, *_delimited.find_format(path))
    table = _joined(_read.delimited_parts(layout, size), length, hints)
    layout.announce()
    return layout.without_totals(table)


def bytes_at_once(n_rows: int, n_cells: int, text_bytes: int = 0) -> int:
    """Return what the rows and cells of a table take while it is read at once."""
    return _BYTES_PER_ROW * n_rows + _BYTES_PER_CELL * n_cells + _COPIES_OF_TEXT * text_bytes


def measure_text(path: Path) -> _Length:
    """Count the rows and bytes of a file without holding it."""
    n_ends = n_row_ends = n_quotes = n_bytes = 0
    with open_bytes(path) as file:
        while data := file.read(2**20):
            text = np.frombuffer(data, np.uint8)
            feeds, returns = text == ord("\n"), text == ord("\r")
            returns[:-1] &= ~feeds[1:]
            ends, quotes = np.flatnonzero(feeds | returns), np.flatnonzero(text == ord('"'))
            n_row_ends += int(np.sum((n_quotes + np.searchsorted(quotes, ends)) % 2 == 0))
            n_ends, n_quotes, n_bytes = (
                n_ends + len(ends),
                n_quotes + len(quotes),
                n_bytes + len(data),
            )
    return _Length(n_row_ends + 1, n_ends + 1, n_bytes)


def _without_first(table: Table, n_rows: int) -> Table:
    arrays = [array.slice(n_rows) for array in table.arrays]
    return replace(table, arrays=arrays, lines=table.lines[n_rows:])


def _joined(parts: Iterator[Table], length: _Length, hints: Hints) -> Table:
    first = next(parts)
    path, numeric = first.path, _numeric_columns(first, hints)
    others = {j: list[pa.Array]() for j in sorted({*range(len(first.columns))} - {*numeric})}
    is_double = any(first.arrays[j].type not in (pa.float16(), pa.float32()) for j in numeric)
    dtype = float_type(path, length.rows * len(numeric), is_double=is_double)
    per_row = np.dtype(dtype).itemsize * len(numeric) + _BYTES_PER_TEXT * len(others)
    require_memory(length.rows * (per_row + _BYTES_PER_ROW), f"Reading {path}")

    # What is never written to takes no memory.
    matrix, lines = np.empty((len(numeric), length.most_rows), dtype), list[int]()
    marks, na_values = DecimalMarks(complete=False), first.na_values
    n_parts = -(-length.rows // len(first))
    for part in track(chain([first], parts), f"Reading {path.name}", n_parts):
        with np.errstate(over="ignore"):  # The fit refuses an infinity, and says where it is.
            values = replace(part, marks=marks).numbers(numeric).T
            matrix[:, len(lines) : len(lines) + len(part)] = values
        for j, chunks in others.items():  # Copied, so that they do not keep the whole part alive.
            chunks.append(pa.concat_arrays(part.arrays[j].chunks))
        lines += part.lines
        na_values = min(na_values, part.na_values, key=len)
    marks.complete = True
    marks.check(first.delimiter, lambda _: iter(()))
    release_memory()

    packed = Packed.of(matrix[:, : len(lines)])
    arrays = dict(zip(numeric, packed.arrays, strict=True))
    arrays |= {j: pa.chunked_array(chunks) for j, chunks in others.items()}
    in_order = [arrays[j] for j in sorted(arrays)]
    table = replace(first, arrays=in_order, lines=lines, na_values=na_values, packed=packed)
    return _read.without_blank_columns(table) if table.delimiter else table


def _numeric_columns(table: Table, hints: Hints) -> list[int]:
    """Return the columns of numbers, without those that may be ids, labels or groups."""
    columns = [
        j
        for j, name in enumerate(table.columns)
        if name and name.casefold() not in hints.names and not NAME_OF_IDS.fullmatch(name)
    ]
    columns = sorted({*columns} - {*table.text_columns(columns)})
    values = replace(table, marks=DecimalMarks(complete=False)).numbers(columns)
    has_fractions, is_empty = (values % 1 > 0).any(axis=0), np.isnan(values).all(axis=0)
    ends = 0, len(table.columns) - 1
    return [
        j
        for at, j in enumerate(columns)
        if not is_empty[at] and (has_fractions[at] or j not in ends)
    ]
