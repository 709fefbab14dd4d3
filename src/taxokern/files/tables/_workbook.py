"""Read the cells of a workbook as the text that Excel shows."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from taxokern._memory import size_text
from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.files._archive import TooLargeError, unpacked_size
from taxokern.files.tables._table import Record

MAX_UNPACKED_BYTES = 2 * 10**9
MAX_CELLS = 10**8
_DIGITS_FORMAT = re.compile(r"(0+)(?:\.(0+))?")


def workbook_rows(path: Path) -> list[Record]:
    """Return the number and cells of each filled row. Only one visible sheet may have content."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and drop-down lists.
        try:
            with ZipFile(file) as archive:
                size = unpacked_size(archive, path)
            if size > MAX_UNPACKED_BYTES:
                raise TooLargeError(
                    f"{path} unpacks to {size_text(size)}, and a workbook may have "
                    f"{size_text(MAX_UNPACKED_BYTES)}. Save the table as CSV or Parquet."
                )
            sheets, blanks = _sheets(file, path)
            formula = _first_formula(file, blanks) if blanks else None
        except TooLargeError:
            raise
        except Exception as error:  # openpyxl passes on whatever zip, zlib or XML raise.
            raise InputError(
                f"{path} is damaged, has a password or is not an Excel workbook ({error}). "
                "Save it again as .xlsx or CSV."
            ) from None
    if len(sheets) > 1:
        raise InputError(
            f"{path} has several sheets with content: {listed(sheets)}. "
            "Save the one to read as a file of its own."
        )
    if formula:
        raise InputError(
            f"{path}, cell {formula}: the formula has no stored result. "
            "Open the file in a spreadsheet and save it again."
        )
    rows = next(iter(sheets.values()), [])
    width = max((len(cells) for _, cells in rows), default=0)
    # A table may start in any column, and a row ends at its last filled cell.
    start = min((next(j for j, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return [(number, (cells + [""] * (width - len(cells)))[start:]) for number, cells in rows]


def _sheets(file: IO[bytes], path: Path) -> tuple[dict[str, list[Record]], set[tuple[str, str]]]:
    """Return the rows of each sheet with content, and the cells stored without a value."""
    sheets: dict[str, list[Record]] = {}
    blanks, n_rows, width = set(), 0, 0
    for title, number, row in _stored_rows(file, results=True):
        cells = [_cell_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            sheets.setdefault(title, []).append((number, cells))
            # Rows are padded to the longest, so one stray cell can make a small file huge.
            n_rows, width = n_rows + 1, max(width, len(cells))
            if n_rows * width > MAX_CELLS:
                raise TooLargeError(
                    f"{path} is {width:,} columns wide, and has more than {MAX_CELLS:,} cells. "
                    "Clear any stray cell to the right of the table, or save it as CSV or Parquet."
                )
        for cell in row:
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                blanks.add((title, cell.coordinate))
    return sheets, blanks


def _first_formula(file: IO[bytes], among: set[tuple[str, str]]) -> str | None:
    for title, _, row in _stored_rows(file, results=False):
        for cell in row:
            if cell.data_type == "f" and (title, cell.coordinate) in among:
                return cell.coordinate
    return None


def _stored_rows(file: IO[bytes], *, results: bool) -> Iterator[tuple[str, int, tuple[Any, ...]]]:
    from openpyxl import load_workbook

    with closing(load_workbook(file, read_only=True, data_only=results)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs state too small a size.
                for number, row in enumerate(sheet.iter_rows(), start=1):
                    yield sheet.title, number, row


def _cell_text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).upper()
        case int(value) | float(value):
            return _number(value, cell.number_format)
        case datetime.datetime() as value:
            return str(value).removesuffix(" 00:00:00")
        case value:
            return str(value).strip()


def _number(value: float, number_format: str) -> str:
    """Format 7 as "007" or "7.0" if the cell does. Digits that the format hides are kept."""
    if digits := _DIGITS_FORMAT.fullmatch(number_format or ""):
        shown = f"{value:0{len(number_format)}.{len(digits[2] or '')}f}"
        if float(shown) == value:
            return shown
    return str(value).removesuffix(".0")
