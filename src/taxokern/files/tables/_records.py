"""Split text into rows of cells, and find the header and the body among such rows."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from taxokern.exceptions import InputError
from taxokern.files._text import is_number
from taxokern.files.tables._numbers import is_word

SAMPLE_ROWS = 25
# In order of preference: commas also occur inside the numbers of tables split by the others.
_DELIMITERS = "\t;,|"

# A row's line in the file, and its cells.
Record = tuple[int, list[str]]


def find_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that splits most of the first rows into the same number of cells."""
    sample = list(islice(filter(str.strip, lines), SAMPLE_ROWS))

    def regularity(delimiter: str) -> int:
        counts: Counter[int] = Counter()
        with suppress(csv.Error):  # The wrong delimiter leaves stray quotes or an overlong cell.
            for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True, strict=True):
                counts[len(row)] += len(row) > 1
        return max(counts.values(), default=0)

    return max(_DELIMITERS, key=regularity)


def split_records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Yield the line number and the trimmed cells of each row that is not blank."""
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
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


def header_and_body(
    path: Path, records: Iterator[Record], delimiter: str
) -> tuple[list[str], Iterator[Record]]:
    """Return the header, and the rows below it cut or padded to its width. Titles are skipped."""
    sample = list(islice(records, SAMPLE_ROWS))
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
