"""Read the names of classes, each with the text that describes it."""

import re
from pathlib import Path

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    BINARY_SUFFIXES,
    Hints,
    Table,
    format_of,
    read_names,
    read_table,
    warn_of_twins,
)

_LABELS = ("label", "class", "name", "species")
_DESCRIPTION = "description"
_HEADINGS = (*_LABELS, _DESCRIPTION)
_LINES_TO_HEADER = 10
_REMARK = re.compile(r"#+( .*)?|sep=.?")  # the second is Excel's note of the delimiter
_FORMS = "Give one name a line, or a table with the columns label and description."


def read_class_names(path: Path) -> dict[str, str]:
    """Return the description of each label. A label that has none describes itself."""
    suffix = format_of(path)
    if suffix in BINARY_SUFFIXES or _has_header(lines := read_names(path)):
        names = _from_table(read_table(path, Hints(names=_HEADINGS, every_row=True)))
    elif lines and (suffix in (".csv", ".tsv") or any("\t" in line for line in lines)):
        names = _from_table(read_table(path, Hints(header=range(0))))
    else:
        names = {line: line for line in lines}
    if remarks := [name for name in names if _REMARK.fullmatch(name)]:
        warn(f"{path}: skipped {listed(remarks, 3)}, as remarks are not names.")
        names = {name: text for name, text in names.items() if name not in remarks}
    if not names:
        raise InputError(f"{path} is empty. {_FORMS}", option="--names")
    warn_of_twins(path, names, "classes")
    return names


def _has_header(lines: list[str]) -> bool:
    cells = (cell for line in lines[:_LINES_TO_HEADER] for cell in re.split(r"[,;\t|]", line))
    return any(cell.strip(' "#').casefold() in _HEADINGS for cell in cells)


def _from_table(table: Table) -> dict[str, str]:
    column, described = table.find(*_LABELS), table.find(_DESCRIPTION)
    if column is None and len(table.columns) > 1:
        message = f"{table.path} has {len(table.columns)} columns, and none is headed label."
        raise InputError(f"{message} {_FORMS}", option="--names")
    if column is None:  # a list without a header, whose first name a workbook makes a heading
        first = [] if table.headerless or described is not None else table.columns
        return {name: name for name in [*first, *table.text(0)]}
    if described is None and (others := table.columns[:column] + table.columns[column + 1 :]):
        warn(f"{table.path}: ignored {listed(others)}. To use a column, head it {_DESCRIPTION}.")

    names: dict[str, str] = {}
    texts = table.text(column if described is None else described)
    for row, (label, text) in enumerate(zip(table.text(column), texts, strict=True)):
        if not label:
            raise InputError(f"{table.where(row, column)}: give a label.", option="--names")
        text = label if not text or table.is_surely_missing(text) or text == "NA" else text
        if names.setdefault(label, text) != text:
            raise InputError(
                f"{table.where_row(row)}: {label!r} is described both as {names[label]!r} and as "
                f"{text!r}. Keep one description.",
                option="--names",
            )
    return names
