"""Read a long delimited table a few rows at a time, by the rules of `read_table`."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from taxokern.files._text import read_text
from taxokern.files.tables._numbers import DecimalMarks
from taxokern.files.tables._records import SAMPLE_ROWS, Record, find_delimiter, split_records
from taxokern.files.tables._table import Table, from_records, without_totals


def table_parts(path: Path, n_rows: int) -> Iterator[tuple[Table, int]]:
    """Tables of about `n_rows` new rows, each with the number of old rows that come first.

    Every part starts with the file's first rows, which settle its layout. The decimal mark is
    judged on all parts together, so an ambiguous one may be refused only in the last.
    """
    delimiter = find_delimiter(_lines(path))
    records = split_records(path, _lines(path), delimiter)
    sample = list(islice(records, SAMPLE_ROWS))
    ahead = deque(islice(records, SAMPLE_ROWS))  # so that the last part has all of a footer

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
        table = replace(from_records(path, chain(sample, new_records()), delimiter), marks=marks)
        marks.complete = not ahead
        if marks.complete:
            yield without_totals(table), repeated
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
