"""Turn Arrow arrays of cells into text or numbers, and tell which cells are missing."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from taxokern.files._text import composed, is_number

TEXT = pa.large_string()
# Markers for a missing value, in lower case. The first cannot be the name of a class.
SURELY_MISSING = frozenset(
    {"", "<na>", "\\n", "'--", "#null!", "#div/0!", "#num!", "#ref!", "#value!", "#n/a"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[not reported]"}
    | {"[unknown]", "[discrepancy]", "[pending]"}
)
MISSING = SURELY_MISSING | {"na", "n/a", "nan", "null"}
# Among words these are values, as "-" is beside "+".
_MISSING_NUMBER = MISSING | {"none", "n.a.", ".", "..", "?", "-", "--", "---"}
_TRUTH = {"true": "1", "false": "0"}
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number, nor true or false, nor missing."""
    lower = cell.lower().replace("\N{MINUS SIGN}", "-")
    return not (
        is_number(lower)
        or lower in _MISSING_NUMBER
        or lower in _TRUTH
        or lower.lstrip("+-") in ("inf", "infinity", "nan")
    )


def as_number(cell: str) -> float:
    """Return the number in `cell`, with a decimal point or comma, or else NaN."""
    return float(cell.replace(",", ".")) if is_number(cell) else np.nan


def text_array(cells: Sequence[str]) -> pa.ChunkedArray:
    """Return `cells` as a column."""
    return pa.chunked_array([pa.array(cells, TEXT)])


def as_text(column: pa.ChunkedArray) -> list[str]:
    """Return the cells as typed, or as pandas shows them. A cell without a value is empty."""
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy()
        return np.where(np.isnan(numbers), "", numbers.astype(str)).tolist()
    text = pc.utf8_trim_whitespace(column if column.type == TEXT else column.cast(TEXT))
    cells: list[str] = (text.fill_null("") if text.null_count else text).to_numpy().tolist()
    return cells if "".join(cells).isascii() else list(map(composed, cells))


def stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return the cells of `columns`, one column after the other, in a type that holds them all."""
    if len(types := {column.type for column in columns}) > 1:
        if TEXT in types:
            columns = [c if c.type == TEXT else text_array(as_text(c)) for c in columns]
        else:
            columns = [column.cast(pa.float64(), safe=False) for column in columns]
    return pa.chunked_array([part for column in columns for part in column.chunks], columns[0].type)


def parse_numbers(
    cells: pa.ChunkedArray, na_values: Sequence[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return text as floats, NaN for missing cells and words, and which cells are words.

    The second is None if every cell is a number with a decimal point, or missing as usual.
    """
    with suppress(pa.ArrowInvalid):
        known = _without(cells, ["", "NA", *na_values])
        return known.cast(pa.float64()).to_numpy(), None
    cells = _without(pc.utf8_trim_whitespace(cells.fill_null("")), na_values)
    cells = _without(pc.ascii_lower(cells), [*_MISSING_NUMBER])
    for old, new in (",", "."), ("\N{MINUS SIGN}", "-"):
        cells = pc.replace_substring(cells, old, new)
    for word, digit in _TRUTH.items():
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    plain = pc.match_substring_regex(cells, _PLAIN).fill_null(True)
    numbers = pc.utf8_ltrim(pc.if_else(plain, cells, None), "+").cast(pa.float64())
    return numbers.to_numpy(), ~plain.to_numpy()


def _without(cells: pa.ChunkedArray, markers: Sequence[str]) -> pa.ChunkedArray:
    marked = pc.is_in(cells, pa.array(markers, TEXT))
    return pc.if_else(marked, None, cells) if pc.any(marked).as_py() else cells
