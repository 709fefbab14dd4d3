"""Read a Parquet file or folder as Arrow tables, whole or in batches, with its pandas index."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files.tables._values import text_array

PARQUET_SUFFIXES = (".parquet", ".pq")
UNNAMED_INDEX = "__index_level_"
_BUFFER_BYTES = 2**14  # per column. Without a buffer, a whole row group is read at once.


def is_parquet_folder(path: Path) -> bool:
    """Return whether `path` is a folder of Parquet files and nothing else, as Spark writes."""
    if not path.is_dir():
        return False
    found = (file.suffix.lower() in PARQUET_SUFFIXES for file in _files_in(path))
    return next(found, False) and all(found)


def _files_in(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        if file.is_file() and not any(n[0] in "._" for n in file.relative_to(folder).parts):
            yield file


class Frame:
    """What one file's rows have beside their stored columns.

    Attributes
    ----------
    index : list of str
        The columns of the pandas index.
    ranges : dict of str to range
        An index of evenly spaced numbers, which pandas stores as metadata only.
    constants : dict of str to str
        The columns that subfolders such as ``site=A`` give.
    """

    def __init__(self, schema: pa.Schema, n_rows: int) -> None:
        self.schema, self.n_rows = schema, n_rows
        self.ranges, self.constants = dict[str, range](), dict[str, str]()
        match index := (schema.pandas_metadata or {}).get("index_columns", []):
            case [{"name": name, "start": start, "stop": stop, "step": step}]:
                is_default = name is None and (start, step) == (0, 1)
                numbers = range(start, stop, step)
                if not (is_default or name in schema.names or len(numbers) != n_rows):
                    self.ranges[UNNAMED_INDEX + "0__" if name is None else str(name)] = numbers
                self.index = list(self.ranges)
            case _:
                self.index = [name for name in index if name in schema.names]

    @property
    def names(self) -> set[str]:
        return {*self.schema.names, *self.ranges, *self.constants}

    def completed(self, rows: pa.Table, first: int = 0) -> pa.Table:
        """Return the file's `rows`, which start at row `first`, with all columns."""
        for name, numbers in self.ranges.items():
            own = numbers[first : first + len(rows)]
            rows = rows.append_column(name, pa.array(np.arange(own.start, own.stop, own.step)))
        for name, cell in self.constants.items():
            rows = rows.append_column(name, text_array([cell] * len(rows)))
        return rows


class ParquetTable:
    """A Parquet file, or the rows of a folder's files. Only their metadata are read at first."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        files = sorted(_files_in(path), key=_natural_order) if path.is_dir() else [path]
        self.frames: dict[Path, Frame] = {}
        self.n_values = 0
        for file in files:
            with pa.OSFile(os.fsencode(file)) as source:
                stored = pq.ParquetFile(source)
                self.frames[file] = Frame(stored.schema_arrow, stored.metadata.num_rows)
                groups = map(stored.metadata.row_group, range(stored.num_row_groups))
                chunks = (group.column(j) for group in groups for j in range(group.num_columns))
                self.n_values += sum(chunk.num_values for chunk in chunks)
        self.index = max((frame.index for frame in self.frames.values()), key=len)
        if path.is_dir():
            self._join_parts(path)

    def read(self) -> pa.Table:
        """Return all rows."""
        return _stacked(list(self._pieces(None)))

    def batches(self, n_rows: int) -> Iterator[pa.Table]:
        """Yield `n_rows` rows at a time, with the columns and types of `read`."""
        pending = _stacked([f.completed(f.schema.empty_table()) for f in self.frames.values()])
        for piece in self._pieces(n_rows):
            pending = _stacked([pending, piece])
            while len(pending) >= n_rows:
                yield pending.slice(0, n_rows)
                pending = pending.slice(n_rows)
        if len(pending):
            yield pending

    def _pieces(self, n_rows: int | None) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        for file, frame in self.frames.items():
            with pa.OSFile(os.fsencode(file)) as source:
                if n_rows is None:
                    yield frame.completed(pq.ParquetFile(source).read())
                    continue
                first = 0
                stored = pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
                for batch in stored.iter_batches(n_rows, use_threads=False):
                    yield frame.completed(pa.Table.from_batches([batch]), first)
                    first += len(batch)

    def _join_parts(self, folder: Path) -> None:
        lead = next(iter(self.frames))
        for file, frame in self.frames.items():
            if len(self.index) == 1 and self.index[0] not in frame.names:  # Its range starts at 0.
                frame.ranges[self.index[0]] = range(frame.n_rows)
            for part in file.relative_to(folder).parent.parts:
                name, _, value = part.partition("=")
                if value and name not in frame.names:
                    is_empty = value == "__HIVE_DEFAULT_PARTITION__"
                    frame.constants[name] = "" if is_empty else unquote(value)
            if odd := frame.names ^ self.frames[lead].names:
                raise InputError(
                    f"{file} and {lead} differ in the columns {listed(sorted(odd))}, so they are "
                    "not parts of one table. If they are views, name each file instead of the "
                    "folder."
                )
        if len(self.frames) > 1:
            names = listed((file.relative_to(folder) for file in self.frames), 3)
            warn(
                f"{folder}: read the rows of {names} as one table. For one part only, name its "
                "file."
            )


def _natural_order(file: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """Concatenate rows. Only tables of one schema may repeat a column's name."""
    are_alike = all(table.schema.equals(tables[0].schema) for table in tables)
    return pa.concat_tables(tables, promote_options="none" if are_alike else "permissive")
