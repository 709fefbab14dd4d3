"""Write tables as an Excel workbook, in which text stays text."""

import datetime
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from taxokern._messages import count, warn
from taxokern.exceptions import InputError

# Excel's limits. The rows include the header, and a cell's length is counted in UTF-16.
_MAX_ROWS, _MAX_COLUMNS, _MAX_LENGTH = 2**20, 2**14, 2**15 - 1
_FIRST_YEAR = 1900
_NARROWEST, _WIDEST = 10, 50
# XML cannot hold these, or in the case of a carriage return reads it as a line feed.
_ILLEGAL = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# Excel reads _x0041_ as "A", unless it is split between two runs of text.
_WITHIN_ESCAPE = re.compile("(?<=_)(?=x[0-9A-Fa-f]{4}_)")
_LOOKS_LIKE_VALUE = re.compile(r"\s*[=+\-@#\d]")


def write_xlsx(parts: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """Write the rows of `parts`, which wait on disk. What a sheet cannot hold gives a warning."""
    writer = _Writer()
    try:
        for part in parts:
            writer.append(part)
        writer.book.save(file)
    finally:
        for sheet in writer.book.worksheets:
            with suppress(Exception):  # An open sheet complains when it is collected.
                sheet.close()
    writer.warn_of_changes()


class _Writer:
    def __init__(self) -> None:
        self.book = Workbook(write_only=True)
        self._sheet: Any = None
        self._n_rows = 0
        self._changed: dict[str, tuple[int, str]] = {}  # how many cells, and the first of them

    def append(self, part: pd.DataFrame) -> None:
        if self._sheet is None:
            self._start_sheet(part)
        for row in part.astype(object).where(part.notna(), None).itertuples(False, None):
            if self._n_rows == _MAX_ROWS:
                self._start_sheet(part)
            self._n_rows += 1
            self._sheet.append([self._cell(value, column) for column, value in enumerate(row, 1)])

    def warn_of_changes(self) -> None:
        if (n_sheets := len(self.book.worksheets)) > 1:
            warn(f"A sheet holds {_MAX_ROWS:,} rows, so the table runs over {n_sheets} sheets.")
        for change, (n_cells, first) in self._changed.items():
            warn(f"In {count(n_cells, 'cell')}, first {first}, {change}. A .jsonl file keeps all.")

    def _start_sheet(self, part: pd.DataFrame) -> None:
        if part.shape[1] > _MAX_COLUMNS:
            raise InputError(
                f"The table has {part.shape[1]:,} columns, and a workbook holds {_MAX_COLUMNS:,}. "
                "Write a .csv or .jsonl file."
            )
        self._sheet = self.book.create_sheet(f"Sheet{len(self.book.worksheets) + 1}")
        self._sheet.freeze_panes, self._n_rows = "A2", 1
        header = []
        for column, (name, values) in enumerate(part.head(100).items(), 1):
            texts = [] if values.dtype.kind == "f" else values.dropna()
            width = max(_NARROWEST, *(len(str(text)) + 2 for text in [name, *texts]))
            self._sheet.column_dimensions[get_column_letter(column)].width = min(width, _WIDEST)
            header.append(self._text_cell(str(name), column))
            header[-1].font = Font(name="Calibri", size=11, bold=True)
        self._sheet.append(header)

    def _cell(self, value: Any, column: int) -> Any:
        match value:
            case str():
                return self._text_cell(value, column) if value else None
            case float() if math.isinf(value):
                return str(value)
            case datetime.datetime() if value.year < _FIRST_YEAR:
                return str(value)
            case tuple() | list():
                return self._text_cell(str(value), column)
        return value

    def _text_cell(self, text: str, column: int) -> Any:
        if _ILLEGAL.search(text):
            text = _ILLEGAL.sub(lambda found: ascii(found[0])[1:-1], text)
            self._note(r"characters that a workbook cannot hold are spelled out, as \x07", column)
        if len(units := text.encode("utf-16-le")) > 2 * _MAX_LENGTH:
            text = units[: 2 * _MAX_LENGTH].decode("utf-16-le", "ignore")
            self._note(f"the text is cut to the {_MAX_LENGTH:,} characters that fit", column)
        runs = _WITHIN_ESCAPE.split(text)
        cell = WriteOnlyCell(self._sheet, CellRichText(runs) if len(runs) > 1 else text)
        cell.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error
        if _LOOKS_LIKE_VALUE.match(text):
            cell.quotePrefix = True  # so that it also stays text when it is edited
        return cell

    def _note(self, change: str, column: int) -> None:
        here = f"{self._sheet.title}!{get_column_letter(column)}{self._n_rows}"
        n_cells, first = self._changed.get(change, (0, here))
        self._changed[change] = n_cells + 1, first
