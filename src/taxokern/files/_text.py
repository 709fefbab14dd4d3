"""Read text files, and compare the names in them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from taxokern._messages import warn
from taxokern.exceptions import InputError

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_MAX_WARNINGS = 5


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Replace ``~`` with the home folder. `Path.expanduser` fails on Excel's ``~$name.xlsx``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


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
    """Read a file that lists one name per line."""
    return [composed(line.strip()) for line in read_text(path).split("\n") if line.strip()]


def is_number(text: str) -> bool:
    """Return whether `text` is a plain number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def warn_of_twins(source: object, names: Iterable[str], kind: str) -> None:
    """Warn of names that may be two spellings of one name, such as "cat" and "Cat."."""
    spellings: dict[str, str] = {}
    messages = []
    for name in sorted(names):
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (first := spellings.setdefault(key.removesuffix(".0").rstrip("."), name)) != name:
            messages.append(f"{source}: {first!r} and {name!r} are two {kind}.")
    for message in messages[:_MAX_WARNINGS]:
        warn(f"{message} If they are the same, spell them alike.")


def composed(text: str) -> str:
    """Return `text` in Unicode form NFC. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)
