"""Turn a file into text, and text into one spelling."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

from taxokern.exceptions import InputError

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_MOST_TWINS = 5


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark. Line ends become ``\\n``."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the text is not UTF-8. "
            'Save it again as UTF-8 (in Excel, as "CSV UTF-8").'
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is binary or UTF-16, not UTF-8 text. Save it again as UTF-8.")
    return text


def read_names(path: Path) -> list[str]:
    """The lines of a file that lists one name a line."""
    return [composed(line.strip()) for line in read_text(path).split("\n") if line.strip()]


def is_number(text: str) -> bool:
    """Whether `text` is a plain number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def warn_of_twins(source: object, names: Iterable[str], kind: str) -> None:
    """Point out the first names that may be two spellings of one, such as "cat" and "Cat."."""
    spellings: dict[str, str] = {}
    twins = []
    for name in sorted(names):
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (twin := spellings.setdefault(key.removesuffix(".0").rstrip("."), name)) != name:
            twins.append(f"{source}: {twin!r} and {name!r} are two {kind}.")
    for message in twins[:_MOST_TWINS]:
        warnings.warn(f"{message} If one, spell them alike.", UserWarning, stacklevel=3)


def composed(text: str) -> str:
    """Spell accents one way: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)
