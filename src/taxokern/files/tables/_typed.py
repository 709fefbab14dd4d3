"""Read the formats whose columns have names and types: Parquet, Feather and JSON Lines."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError, InputWarning
from taxokern.files._text import composed, read_utf8, unpacked_name
from taxokern.files.tables._header import SAMPLE_ROWS
from taxokern.files.tables._parquet import PARQUET_SUFFIXES, UNNAMED_INDEX, Frame, ParquetTable
from taxokern.files.tables._table import Table
from taxokern.files.tables._values import TEXT, text_array

FEATHER_SUFFIXES = (".feather",)
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES, *JSON_LINES_SUFFIXES)
# What pyarrow raises for damaged metadata.
_ERRORS = (AttributeError, KeyError, OSError, OverflowError, TypeError, ValueError)


def read_typed(path: Path) -> Table:
    """Read a file or a Parquet folder. A pandas index comes first, as in a CSV file."""
    suffix = unpacked_name(path).suffix.lower()
    with _reporting_damage(path):
        if suffix in JSON_LINES_SUFFIXES:
            stored, index = _read_json_lines(path), list[str]()
        elif suffix in FEATHER_SUFFIXES:
            stored, index = _read_feather(path)
        else:
            parquet = ParquetTable(path)
            stored, index = parquet.read(), parquet.index
        return _as_table(path, stored, index, list(range(1, len(stored) + 1)))


def parquet_shape(path: Path) -> tuple[int, int]:
    """Return the numbers of rows and of values in a row, from a file's or folder's metadata."""
    with _reporting_damage(path), warnings.catch_warnings(action="ignore", category=InputWarning):
        parquet = ParquetTable(path)
        n_rows = sum(frame.n_rows for frame in parquet.frames.values())
        return n_rows, -(-parquet.n_values // max(n_rows, 1))


def read_parquet_batches(path: Path, n_rows: int) -> Iterator[tuple[Table, int]]:
    """Yield the batches of a Parquet file or folder, as `read_table_batches` does."""
    with _reporting_damage(path):
        parquet, done, repeated = ParquetTable(path), 0, list[int]()
        for stored in parquet.batches(max(n_rows, SAMPLE_ROWS)):
            lines = list(range(done + 1, done + len(stored) + 1))
            if not done:
                rows = _telling_rows(stored)
                sample = stored.take(rows)
            both = pa.concat_tables([sample, stored]) if done else stored
            yield _as_table(path, both, parquet.index, repeated + lines), len(repeated)
            done, repeated = done + len(stored), [row + 1 for row in rows]


def _telling_rows(stored: pa.Table) -> list[int]:
    """Return the first rows, and for each column of lists the first row that shows their width."""
    lists = (values for values in stored.columns if types.is_nested(values.type))
    filled = {max(pc.index(values.is_valid(), True).as_py(), 0) for values in lists}
    return sorted(filled.union(range(min(SAMPLE_ROWS, len(stored)))))


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, *_ERRORS) as error:
        suffix = unpacked_name(path).suffix.lower()
        kind = "JSON Lines" if suffix in JSON_LINES_SUFFIXES else "Parquet"
        kind = "Feather" if suffix in FEATHER_SUFFIXES else kind
        raise InputError(
            f"{path} is damaged or not a {kind} table ({str(error).strip()}). Write it again."
        ) from None


def _as_table(path: Path, stored: pa.Table, index: list[str], lines: list[int]) -> Table:
    stored.validate(full=True)
    named = zip(stored.column_names, stored.columns, strict=True)
    ordered = sorted(named, key=lambda column: column[0] not in index)
    parts = [(name, _plain_columns(name, values)) for name, values in ordered]
    if opaque := [name for name, columns in parts if not columns]:
        warn(f"{path}: left out {listed(opaque)}, as bytes and nested records are not read.")
    columns = [column for _, columns in parts for column in columns]
    if not (columns and len(stored)):
        raise InputError(f"{path} has no rows.")
    header = [composed(name) for name, _ in columns]
    return Table(path, header, [values for _, values in columns], lines, has_index=bool(index))


def _read_feather(path: Path) -> tuple[pa.Table, list[str]]:
    """Return a Feather file's table, and the names of the columns of its index."""
    with pa.OSFile(os.fsencode(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    frame = Frame(table.schema, len(table))
    return frame.completed(table), frame.index


def _read_json_lines(path: Path) -> pa.Table:
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    data = read_utf8(path)
    whole = ReadOptions(use_threads=False, block_size=min(len(data) + 1, 2**30))
    table = read_json(pa.BufferReader(data), whole)
    # Text that looks like a date stays as it was typed.
    if dates := [(field.name, TEXT) for field in table.schema if types.is_timestamp(field.type)]:
        as_text = ParseOptions(explicit_schema=pa.schema(dates))
        table = read_json(pa.BufferReader(data), whole, as_text).select(table.column_names)
    return table


def _plain_columns(name: str, values: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Return a column as numbers or text, an embedding as several, and bytes or records as none."""
    kind, name = values.type, "" if name.startswith(UNNAMED_INDEX) else name.strip()
    if types.is_floating(kind) or types.is_integer(kind):
        return [(name, values)]
    if types.is_dictionary(kind):
        return _plain_columns(name, values.cast(kind.value_type))
    if types.is_string(kind) or kind == TEXT:
        return [(name, values.cast(TEXT))]
    if types.is_floating(getattr(kind, "value_type", kind)) and values.null_count < len(values):
        if len(widths := pc.list_value_length(values).drop_null().unique()) > 1:
            raise InputError(f"The lists of numbers in column {name!r} differ in length.")
        known = pc.list_flatten(values).to_numpy().reshape(len(values) - values.null_count, -1)
        matrix = np.full((widths[0].as_py(), len(values)), np.nan, known.dtype)
        matrix[:, values.is_valid().to_numpy()] = known.T
        return [(f"{name}[{j}]", pa.chunked_array([row])) for j, row in enumerate(matrix)]
    if types.is_struct(kind) or kind in (pa.binary(), pa.large_binary()):  # even if all are empty
        return []
    cells = values.to_pylist()
    if any(isinstance(cell, bytes | dict) for cell in cells):
        return []
    return [(name, text_array(list(map(_cell_text, cells))))]


def _cell_text(value: object) -> str:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
