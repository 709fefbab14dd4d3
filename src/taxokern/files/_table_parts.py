"""Read a long delimited table a few rows at a time, by the rules of `read_table`."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from taxokern.files._table import (
    _DELIMITERS,
    _SAMPLE_ROWS,
    Table,
    _from_records,
    _records,
    _regularity,
    _without_totals,
)
from taxokern.files._text import read_text


def table_parts(path: Path, n_rows: int) -> Iterator[tuple[Table, int]]:
    """Tables of about `n_rows` new rows, each with the number of old rows that come first.

    Every part starts with the file's first rows, which settle its layout and its decimal mark.
    """
    head = list(islice(filter(str.strip, _lines(path)), _SAMPLE_ROWS))
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(head, candidate))
    records = _records(path, _lines(path), delimiter)
    sample = list(islice(records, _SAMPLE_ROWS))
    ahead = deque(islice(records, _SAMPLE_ROWS))  # so that the last part has all of a footer

    def new_records() -> Iterator[tuple[int, list[str]]]:
        for _ in range(n_rows):
            if (record := next(records, None)) is None:
                while ahead:
                    yield ahead.popleft()
                return
            ahead.append(record)
            yield ahead.popleft()

    repeated = 0
    while True:
        table = _from_records(path, chain(sample, new_records()), delimiter)
        if not ahead:
            yield _without_totals(table), repeated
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
