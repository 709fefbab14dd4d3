"""Split cells into lists of labels: by a separator, or as Python and JSON write them."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from taxokern._messages import warn
from taxokern.exceptions import InputError
from taxokern.files._internal import composed

NO_SEPARATOR = "none"
_SEPARATOR_NAMES = {"space": " ", "tab": "\t", r"\t": "\t"}
_LIST_ENTRY = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
# Python's tuples and sets, of which the empty ones are "()" and "set()".
_TUPLE_OR_SET = re.compile(r"""[({]('[^']*'|"[^"]*")(, ?('[^']*'|"[^"]*"))*,?[)}]|(set)?\(\)""")
_QUOTED_LIST = re.compile(
    r"""\[\s*(['"].*['"])?\s*\]|\{\s*".*\}|\[\s*\{.*\}\s*\]|""" + _TUPLE_OR_SET.pattern, re.DOTALL
)


def split_cells(
    source: Path, cells: Sequence[str], separator: str | None
) -> tuple[dict[str, frozenset[str]] | None, str | None]:
    """Return the labels in each of the distinct `cells`, and the one separator that split them.

    The labels are None if the cells are no lists. Without a `separator`, it is guessed.
    """
    if separator == "":
        message = f"--label-separator is empty. Give a text such as ';', or {NO_SEPARATOR}."
        raise InputError(message, option="label_separator")
    is_off = separator is not None and separator.lower() == NO_SEPARATOR
    written = {cell for cell in cells if _QUOTED_LIST.fullmatch(cell)}
    if not is_off and all(cell[0] + cell[-1] == "[]" for cell in cells):
        written = set(cells)
    if separator is None:
        separators = [] if written else _guess_separators(source, cells)
    else:
        separators = [] if is_off else [_SEPARATOR_NAMES.get(separator.lower(), separator)]
    if not (written or separators):
        return None, None

    lists = {c: _entries(source, c) if c in written else _pieces(c, separators) for c in cells}
    if separator is None:
        example = max(cells, key=lambda cell: (len(lists[cell]) > 1, cell in written))
        n_labels = len(frozenset().union(*lists.values()))
        advice = f" To keep each cell as one label, add --label-separator {NO_SEPARATOR}."
        advice *= not _QUOTED_LIST.fullmatch(example)
        warn(f"{source}: cells such as {example!r} are read as lists of {n_labels} labels.{advice}")
    return lists, separators[0] if len(separators) == 1 else None


def _guess_separators(source: Path, cells: Sequence[str]) -> list[str]:
    """Return what separates labels. If nothing does, point out a cell that may be a list."""
    # One name may hold punctuation, as "tench, Tinca tinca" does. So ";" separates labels only if
    # a piece recurs in another cell, and "," only if a piece is also a whole cell.
    whole, text = set(cells), "".join(cells)
    pieces = [piece for cell in cells for piece in _pieces(cell, ";")]
    if "|" in text or len(set(pieces)) < len(pieces):
        return [mark for mark in ";|" if mark in text]
    if any(_pieces(cell, ",") & whole for cell in cells if "," in cell):
        return [","]

    doubtful = [(cell, mark) for mark in ";," for cell in cells if mark in cell]
    words = {cell: _pieces(cell, " ") for cell in cells}
    is_combined = len(frozenset().union(*words.values())) < len(cells)
    doubtful += [(c, " ") for c in cells if " " in c and (is_combined or words[c] <= whole)]
    for cell, mark in doubtful[:1]:
        warn(
            f"{source}: {cell!r} is read as one label. If it lists several, add "
            f"--label-separator {mark!r}."
        )
    return []


def _pieces(cell: str, separators: Collection[str]) -> frozenset[str]:
    pieces = re.split("|".join(map(re.escape, separators)), cell) if separators else [cell]
    return frozenset(map(str.strip, pieces)) - {""}


def _entries(source: Path, cell: str) -> frozenset[str]:
    """Return the names in a list as Python, NumPy, JSON or Label Studio writes it."""
    names = None
    if '"' in cell:
        with suppress(ValueError, RecursionError):
            names = _json_names(json.loads(cell, parse_int=str, parse_float=str))
    if names is None:
        if cell.lstrip("[ ").startswith("{") and not _TUPLE_OR_SET.fullmatch(cell):
            raise InputError(
                f"{source}: cannot find labels in {cell[:80]!r}. Write a name, a list such as "
                '["cat", "dog"], or {"choices": ["cat", "dog"]}.'
            )
        entries = map("".join, _LIST_ENTRY.findall(cell.removeprefix("set")[1:-1]))
        names = [re.sub(r"\\([\\\"])", r"\1", entry) for entry in entries]
    return frozenset(composed(name.strip()) for name in names) - {""}


def _json_names(value: Any) -> list[str]:
    """Label Studio has the names under "choices", or under a key such as "rectanglelabels"."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        value = [value[key] for key in value if key.endswith(("choices", "labels"))] or None
    if not isinstance(value, list):
        raise ValueError("no labels")
    return [name for entry in value for name in _json_names(entry)]
