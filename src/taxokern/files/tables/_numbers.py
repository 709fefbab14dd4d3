"""Tell numbers from words and missing cells, and a decimal mark from a mark of thousands."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from taxokern.exceptions import InputError
from taxokern.files._text import is_number

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "false": "0"}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def is_word(cell: str) -> bool:
    """Whether `cell` is neither a number, nor true or false, nor missing."""
    return not (
        is_number(cell)
        or cell.lower() in _WORDS
        or cell.lower().lstrip("+-") in ("inf", "infinity")
        or is_number(cell.replace("\N{MINUS SIGN}", "-"))
    )


def is_missing(cell: str) -> bool:
    """Whether a cell of a text column is missing. There, "none" is an answer like any other."""
    return cell.lower() in _MISSING and cell.lower() != "none"


def as_float(cell: str) -> float:
    """A cell with a decimal point as a number. True and false are 1 and 0, and missing is NaN."""
    return float(_WORDS.get(cell.lower()) or cell.replace("\N{MINUS SIGN}", "-"))


@dataclass
class DecimalMarks:
    """What a file's numbers have shown so far. The parts of one file share it, and its verdict.

    Point and comma are both read as decimal marks. The one that is unusual beside the file's
    delimiter must be the only one, and must somewhere stand where it cannot mark thousands.
    """

    complete: bool = True  # False while more rows will follow
    _has_usual: bool = False
    _proven: bool = False
    _doubt: str = ""

    def check(self, delimiter: str, cells_with: Callable[[str], Iterator[tuple[str, str]]]) -> None:
        """Judge more rows. `cells_with(mark)` yields the place and text of their numbers."""
        usual, other = (",", ".") if delimiter == ";" else (".", ",")
        for place, cell in cells_with(other):
            self._doubt = self._doubt or (
                f"{place}: the {other!r} in {cell!r} may mark decimals or thousands. "
                f"Use {usual!r} for all decimals, and no thousands mark."
            )
            self._proven = self._proven or not _MAYBE_THOUSANDS.fullmatch(cell)
            if self._proven:
                break
        if self._doubt or not self.complete:
            self._has_usual = self._has_usual or any(cells_with(usual))
        if self._doubt and (self._has_usual or (self.complete and not self._proven)):
            raise InputError(self._doubt)
