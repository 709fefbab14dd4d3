"""How much memory it takes to read a whole table, and to turn its cells into numbers."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from taxokern.files._archive import DAMAGE, unpacked_size
from taxokern.files.tables import _delimited, _long, _read, _typed
from taxokern.files.tables._header import SAMPLE_ROWS

_COPIES_OF_OTHERS = 5
_BYTES_PER_COLUMN, _BYTES_PER_PARQUET_COLUMN = 2000, 8000


def memory_to_read(path: Path) -> int:
    """Return the peak in bytes. It is 0 for a pipe, which cannot be read twice."""
    if _read.is_parquet(path):
        n_rows, width = _typed.parquet_shape(path)
        return _long.bytes_at_once(n_rows, n_rows * width) + _BYTES_PER_PARQUET_COLUMN * width
    if not path.is_file():
        return 0
    if _read.format_of(path) in _read.WORKBOOK_SUFFIXES:
        with suppress(*DAMAGE, OSError), ZipFile(path) as archive:  # The reader names any damage.
            return _COPIES_OF_OTHERS * unpacked_size(archive, path)
        return 0
    n_rows, _, n_bytes = _long.measure_text(path)
    if _read.format_of(path) in _typed.TYPED_SUFFIXES:
        return _COPIES_OF_OTHERS * n_bytes
    lines = islice(_delimited.read_lines(path), 2 * SAMPLE_ROWS)
    width = 1 + max((max(map(s.count, "\t;,|")) or s.count(" ") for s in lines), default=0)
    n_cells = min(n_rows * width, n_bytes)
    return _long.bytes_at_once(n_rows, n_cells, n_bytes) + _BYTES_PER_COLUMN * width
