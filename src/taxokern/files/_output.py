"""Write results as CSV that is safe to open in a spreadsheet, or as exact JSON Lines."""

import json
import math
import re
from typing import Any, BinaryIO

import pandas as pd

from taxokern.files._text import is_number

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def write_csv(frame: pd.DataFrame, file: BinaryIO, header: bool = True, sep: str = ",") -> None:
    """Write `frame` as UTF-8, with an apostrophe before text that would run as a formula."""
    safe = frame.set_axis(range(frame.shape[1]), axis="columns")  # Names may repeat.
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].astype(object).map(_escape_formula)
    names = [_escape_formula(name) for name in frame.columns]
    text = safe.to_csv(sep=sep, index=False, header=names if header else False, lineterminator="\n")
    file.write(_encode(text))


def write_jsonl(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write one JSON object per row. Text and numbers are exact; NaN and infinity become null."""
    for record in frame.to_dict(orient="records"):
        values = {name: _json_value(value) for name, value in record.items()}
        file.write(_encode(json.dumps(values, ensure_ascii=False) + "\n"))


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _escape_formula(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return f"'{cell}"
    return cell


def _json_value(cell: Any) -> Any:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _encode(text: str) -> bytes:
    # A file name need not be valid Unicode.
    return text.encode("utf-8", errors="backslashreplace")
