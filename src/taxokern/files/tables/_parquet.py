"""Read the cells of a Parquet file as the text that pandas shows."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError

Column = tuple[str, list[str]]
_ERRORS = (AttributeError, OSError, OverflowError, TypeError, ValueError)  # from damaged metadata


def parquet_columns(path: Path) -> list[Column]:
    """Return each column's name and cells. A pandas index comes first, as in a CSV file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file).read(use_threads=False)
            table.validate(full=True)
            index = (table.schema.pandas_metadata or {}).get("index_columns", [])
            named = zip(table.column_names, table.columns, strict=True)
            ordered = sorted(named, key=lambda column: column[0] not in index)
            parts = [(name, _columns(name, values)) for name, values in ordered]
        except (pa.ArrowException, *_ERRORS) as error:
            raise InputError(
                f"{path} is damaged or not a Parquet file ({str(error).strip()}). Write it again."
            ) from None
    if opaque := [name for name, columns in parts if not columns]:
        warn(f"{path}: left out {listed(opaque)}, as bytes and nested records are not read.")
    return [column for _, columns in parts for column in columns]


def _columns(name: str, values: Any) -> list[Column]:
    from pyarrow import types

    kind, name = values.type, "" if name.startswith("__index_level_") else name.strip()
    if types.is_floating(kind):
        numbers = values.to_numpy()
        return [(name, np.where(np.isnan(numbers), "", numbers.astype(str)).tolist())]
    cells = values.to_pylist()
    if any(isinstance(cell, bytes | dict) for cell in cells):
        return []
    lists = [cell for cell in cells if isinstance(cell, list)]
    if lists and types.is_floating(getattr(kind, "value_type", kind)):  # An embedding.
        if len(widths := set(map(len, lists))) > 1:
            raise InputError(f"the lists of numbers in column {name!r} differ in length")
        return [
            (f"{name}[{j}]", [_cell_text(cell and cell[j]) for cell in cells])
            for j in range(widths.pop())
        ]
    return [(name, list(map(_cell_text, cells)))]


def _cell_text(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).replace("\0", " ").strip()
