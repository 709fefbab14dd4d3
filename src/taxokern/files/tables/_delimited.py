"""Split delimited text into cells: row by row, or all at once if its rows are regular."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, MutableSequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from taxokern.exceptions import InputError
from taxokern.files._text import is_number, open_bytes, read_utf8
from taxokern.files.tables._header import COMMENT_MARKS, SAMPLE_ROWS
from taxokern.files.tables._table import Record
from taxokern.files.tables._values import TEXT

# In order of preference: commas also occur inside the numbers of tables split by the others.
_DELIMITERS = "\t;,|"
# Each block gives every column a chunk, so a wide table needs larger blocks.
_BLOCK_BYTES_PER_COLUMN = 2**14
_WIDE_COLUMNS, _PART_CELLS = 2000, 2**18
_NEWLINE, _QUOTE = b'\n"'


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a file with their ends, by the rules of `read_utf8`."""
    with (
        suppress(UnicodeDecodeError),
        open_bytes(path) as file,
        io.TextIOWrapper(file, "utf-8-sig") as lines,
    ):
        for line in lines:
            if "\0" in line:
                break
            yield line
        else:
            return
    read_utf8(path)  # raises, and says where the file is not text


def find_format(path: Path) -> tuple[str, bool]:
    """Return the delimiter that splits the first rows most evenly, and whether they quote text."""
    filled = (line for line in read_lines(path) if line.strip())
    sample = list(islice((s for s in filled if not s.startswith(COMMENT_MARKS)), SAMPLE_ROWS))
    if len(sample) < 2:  # The marks start ids, as in "#1".
        sample = list(islice(filter(str.strip, read_lines(path)), SAMPLE_ROWS))

    def regularity(delimiter: str) -> int:
        counts: Counter[int] = Counter()
        with suppress(csv.Error):  # The wrong delimiter leaves stray quotes or an overlong cell.
            for row in _reader(sample, delimiter):
                counts[len(row)] += len(row) > 1
        return max(counts.values(), default=0)

    candidates = _DELIMITERS + " " * _spaces_may_delimit(sample)
    counts = {d: regularity(d) if any(d in line for line in sample) else 0 for d in candidates}
    delimiter = max(counts, key=counts.__getitem__)
    all_quoted = rf'("[^"]*"[{delimiter}\n])+'
    return delimiter, bool(sample and re.fullmatch(all_quoted, sample[0]))


def _spaces_may_delimit(lines: list[str]) -> bool:
    """Return whether spaces part quoted cells or numbers, and not the words of a name."""
    if len(lines) < 2:
        return False
    if lines[0].startswith('"') and '" "' in lines[0]:
        return True
    rows = [line.split(maxsplit=SAMPLE_ROWS) for line in lines]
    firsts = [row[0] for row in rows[1:]]
    return (
        len(rows[0]) > 1
        and all(any(map(is_number, row[1:])) for row in rows[1:])
        and (all(map(is_number, firsts)) or len(set(firsts)) == len(firsts))
    )


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    # Strict, so that a quote left open cannot swallow the rows below it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_records(path: Path, delimiter: str, empty_rows: MutableSequence[int]) -> Iterator[Record]:
    """Yield the line number and the trimmed cells of each row that is not blank.

    The lines that have cells, all of them empty, are added to `empty_rows`.
    """
    lines = enumerate(read_lines(path), start=1)
    for number, line in lines:
        try:
            if line.startswith(COMMENT_MARKS):  # A stray quote in a comment ends with its line.
                row = next(_reader([line], delimiter, strict=False))
            else:
                row = next(_reader(chain([line], (more for _, more in lines)), delimiter))
        except csv.Error as error:
            raise InputError(
                f"{path}, line {number}: a quote is misplaced or left open ({error}). "
                'Put quotes round whole cells, and write a quote inside one as "".'
            ) from None
        if any(cells := list(map(str.strip, row))):
            yield number, cells
        elif len(row) > 1 or line.strip():
            empty_rows.append(number)


def split_at_once(
    data: bytes, delimiter: str, first_line: int, width: int
) -> tuple[list[pa.ChunkedArray], np.ndarray] | None:
    """Return the columns of `data` and each row's line, or None unless every row is regular.

    Regular rows have `width` cells and quotes only round whole cells. For them, pyarrow gives
    the same cells as `split_records`, though not trimmed.
    """
    if delimiter == " " and any(gap in data for gap in (b"  ", b"\n ", b" \n")):
        return None
    starts = _record_starts(data, delimiter) if _QUOTE in data else None
    if _QUOTE in data and starts is None:
        return None
    if width > _WIDE_COLUMNS and (columns := _split_wide(data, delimiter, width)):
        return columns, first_line + np.arange(len(columns[0]))
    names = list(map(str, range(width)))
    block_size = int(np.clip(width * _BLOCK_BYTES_PER_COLUMN, 2**20, 2**28))
    # A copy that Arrow owns, as its threads may let go of it while Python exits.
    memoryview(buffer := pa.allocate_buffer(len(data))).cast("B")[:] = data
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=starts is not None and starts[-1] >= len(starts),
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns, first_line + (np.arange(len(table)) if starts is None else starts)


def _split_wide(data: bytes, delimiter: str, width: int) -> list[pa.ChunkedArray] | None:
    """Return the columns, or None unless each line is a row and no cell holds a quote.

    pyarrow's reader takes about 10 kB for each column. Here many columns share their buffers.
    """
    rows = []
    for line in io.BytesIO(data):
        text = pa.array([line.removesuffix(b"\n")], pa.large_binary()).view(TEXT)
        cells = pc.split_pattern(text, delimiter).values
        if _QUOTE in line:
            cells = pc.replace_substring_regex(cells, '^"([^"]*)"$', r"\1")
        if len(cells) != width or (
            _QUOTE in line and pc.any(pc.match_substring(cells, '"')).as_py()
        ):
            return None
        rows.append(cells)
    columns, step = [], max(_PART_CELLS // max(len(rows), 1), 1)
    for start in range(0, width if rows else 0, step):
        by_row = pa.concat_arrays([row[start : start + step] for row in rows])
        by_column = by_row.take(np.arange(len(by_row)).reshape(len(rows), -1).T.ravel())
        whole = pa.chunked_array([by_column])
        columns += [whole.slice(at, len(rows)) for at in range(0, len(whole), len(rows))]
    return columns


def _record_starts(data: bytes, delimiter: str) -> np.ndarray | None:
    """Return how many lines precede each row, or None if a quote is not at the edge of a cell."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]).clip(0, len(text) - 1)
    if len(quotes) % 2 or not np.isin(text[outside], [ord(delimiter), _NEWLINE, _QUOTE]).all():
        return None
    ends_row = np.searchsorted(quotes, np.flatnonzero(text[:-1] == _NEWLINE)) % 2 == 0
    return np.concatenate([[0], np.flatnonzero(ends_row) + 1])
