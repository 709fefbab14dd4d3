"""Tell numbers from words and missing cells, and decimal marks from thousands separators."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from taxokern.exceptions import InputError
from taxokern.files._text import is_number

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "false": "0"}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number, nor true or false, nor missing."""
    return not (
        is_number(cell)
        or cell.lower() in _WORDS
        or cell.lower().lstrip("+-") in ("inf", "infinity")
        or is_number(cell.replace("\N{MINUS SIGN}", "-"))
    )


def is_missing(cell: str) -> bool:
    """Return whether a cell of a text column is missing. There, "none" is an ordinary value."""
    return cell.lower() in _MISSING and cell.lower() != "none"


def as_float(cell: str) -> float:
    """Parse a cell that uses a decimal point. True and false are 1 and 0, and missing is NaN."""
    return float(_WORDS.get(cell.lower()) or cell.replace("\N{MINUS SIGN}", "-"))


@dataclass
class DecimalMarks:
    """The evidence about a file's decimal mark, collected over all batches of its rows.

    The usual mark is a comma if the delimiter is ";", and otherwise a point. The other mark is
    accepted if it is the only one in the file, and in some number cannot separate thousands.
    """

    complete: bool = True  # False while more rows will follow
    _has_usual: bool = False
    _proven: bool = False
    _message: str = ""

    def check(self, delimiter: str, cells_with: Callable[[str], Iterator[tuple[str, str]]]) -> None:
        """Check more rows. `cells_with(mark)` yields the place and text of numbers with `mark`."""
        usual, other = (",", ".") if delimiter == ";" else (".", ",")
        for place, cell in cells_with(other):
            self._message = self._message or (
                f"{place}: the {other!r} in {cell!r} may mark decimals or thousands. "
                f"Use {usual!r} for all decimals, and no thousands separator."
            )
            self._proven = self._proven or not _MAYBE_THOUSANDS.fullmatch(cell)
            if self._proven:
                break
        if self._message or not self.complete:
            self._has_usual = self._has_usual or any(cells_with(usual))
        if self._message and (self._has_usual or (self.complete and not self._proven)):
            raise InputError(self._message)
