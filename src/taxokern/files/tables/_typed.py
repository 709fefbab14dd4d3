"""Read the formats whose columns have names and types: Parquet, Feather and JSON Lines."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._text import composed, read_utf8, unpacked_name
from taxokern.files.tables._table import Table
from taxokern.files.tables._values import TEXT, text_array

PARQUET_SUFFIXES = (".parquet", ".pq")
FEATHER_SUFFIXES = (".feather",)
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES, *JSON_LINES_SUFFIXES)
# What pyarrow raises for damaged metadata.
_ERRORS = (AttributeError, KeyError, OSError, OverflowError, TypeError, ValueError)
_UNNAMED_INDEX = "__index_level_"


def is_parquet_folder(path: Path) -> bool:
    """Return whether `path` is a folder of Parquet files and nothing else, as Spark writes."""
    if not path.is_dir():
        return False
    found = (file.suffix.lower() in PARQUET_SUFFIXES for file in _parts(path))
    return next(found, False) and all(found)


def read_typed(path: Path) -> Table:
    """Read a file or a Parquet folder. A pandas index comes first, as in a CSV file."""
    suffix = unpacked_name(path).suffix.lower()
    try:
        if suffix in JSON_LINES_SUFFIXES:
            stored, index = _read_json_lines(path), list[str]()
        else:
            stored, index = _read_folder(path) if path.is_dir() else _read_frame(path)
        stored.validate(full=True)
        named = zip(stored.column_names, stored.columns, strict=True)
        ordered = sorted(named, key=lambda column: column[0] not in index)
        parts = [(name, _plain_columns(name, values)) for name, values in ordered]
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, *_ERRORS) as error:
        kind = "JSON Lines" if suffix in JSON_LINES_SUFFIXES else "Parquet"
        kind = "Feather" if suffix in FEATHER_SUFFIXES else kind
        raise InputError(
            f"{path} is damaged or not a {kind} table ({str(error).strip()}). Write it again."
        ) from None
    if opaque := [name for name, columns in parts if not columns]:
        warn(f"{path}: left out {listed(opaque)}, as bytes and nested records are not read.")
    columns = [column for _, columns in parts for column in columns]
    if not (columns and len(stored)):
        raise InputError(f"{path} has no rows.")
    header = [composed(name) for name, _ in columns]
    lines = list(range(1, len(stored) + 1))
    return Table(path, header, [values for _, values in columns], lines, has_index=bool(index))


def _read_frame(path: Path) -> tuple[pa.Table, list[str]]:
    """Return a Parquet or Feather file's table, and the names of the columns of its index."""
    import pyarrow.parquet as pq

    with pa.OSFile(os.fsencode(path)) as file:
        is_feather = path.suffix.lower() in FEATHER_SUFFIXES
        table = pa.ipc.open_file(file).read_all() if is_feather else pq.ParquetFile(file).read()
    match index := (table.schema.pandas_metadata or {}).get("index_columns", []):
        # pandas stores evenly spaced numbers as metadata only.
        case [{"name": name, "start": start, "stop": stop, "step": step}]:
            is_default = name is None and (start, step) == (0, 1)
            repeats_column = name in table.column_names
            if is_default or repeats_column or len(range(start, stop, step)) != len(table):
                return table, []
            name = _UNNAMED_INDEX + "0__" if name is None else str(name)
            return table.append_column(name, pa.array(np.arange(start, stop, step))), [name]
    return table, [name for name in index if name in table.column_names]


def _parts(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        if file.is_file() and not any(n[0] in "._" for n in file.relative_to(folder).parts):
            yield file


def _read_folder(folder: Path) -> tuple[pa.Table, list[str]]:
    """Join the rows of a folder's files. A subfolder such as ``site=A`` gives a column."""
    files = sorted(_parts(folder), key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)))
    tables, indexes = map(list, zip(*map(_read_frame, files), strict=True))
    index = max(indexes, key=len)
    for k, file in enumerate(files):
        if len(index) == 1 and index[0] not in tables[k].column_names:  # Its range starts at 0.
            tables[k] = tables[k].append_column(index[0], pa.array(np.arange(len(tables[k]))))
        for name, _, value in (
            part.partition("=") for part in file.relative_to(folder).parent.parts
        ):
            if value and name not in tables[k].column_names:
                cell = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                tables[k] = tables[k].append_column(name, text_array([cell] * len(tables[k])))
        if odd := {*tables[k].column_names} ^ {*tables[0].column_names}:
            raise InputError(
                f"{file} and {files[0]} differ in the columns {listed(sorted(odd))}, so they are "
                "not parts of one table. If they are views, name each file instead of the folder."
            )
    if len(files) > 1:
        names = listed((file.relative_to(folder) for file in files), 3)
        warn(f"{folder}: read the rows of {names} as one table. For one part only, name its file.")
    return pa.concat_tables(tables, promote_options="permissive"), index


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
    kind, name = values.type, "" if name.startswith(_UNNAMED_INDEX) else name.strip()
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
    cells = values.to_pylist()
    if any(isinstance(cell, bytes | dict) for cell in cells):
        return []
    return [(name, text_array(list(map(_cell_text, cells))))]


def _cell_text(value: object) -> str:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
