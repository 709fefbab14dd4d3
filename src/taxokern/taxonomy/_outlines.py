"""Read an outline: one name per line, indented below its parent."""

import re

from taxokern.exceptions import InputError
from taxokern.taxonomy._names import last_step, parse_node
from taxokern.taxonomy._tree import Tree

# Spaces, a spreadsheet's empty cells, the lines of a drawn tree, and bullets.
_INDENT = re.compile(r"(?:[\s,;│├└─┬]|[-|`+\\]-+|[-|*+•◦▪‣·\N{EN DASH}\N{EM DASH}]+(?=\s))*")
_DRAWN = re.compile(r"[├└]─|[|`+\\]--")
_NUMBER = re.compile(r"^\d+(\.\d+)*[.)] +")
_DELIMITER = re.compile(r"[;\t|>]|,(?! ?\[?\d{4})")  # A comma before a year is an author's.
_CELLS = re.compile(r"\t|[,;][^ \d]")  # In prose, a space follows.
_FOOTER = re.compile(r"[\d,]+ (leaf|leaves|director\w+)(, [\d,]+ (inner node|file)s?)?")


def read_outline(lines: list[str]) -> Tree | None:
    """Return the tree that the indents of `lines` draw, or None if they are no outline."""
    depths, names = [], []
    for line in lines:
        name = _INDENT.sub("", line, count=1)
        if name.strip() and not _FOOTER.fullmatch(line.strip()):
            depths.append(len(line[: -len(name)].expandtabs()))
            names.append(name.rstrip().rstrip(",;:\t "))
    steps = [depth - depths[0] for depth in depths if depth > depths[0]]
    # A stray space does not make an outline, nor do the empty first cells of a table.
    is_indented = bool(steps) and (max(steps) > 1 or 2 * len(steps) >= len(names))
    is_table = 2 * sum(bool(_DELIMITER.search(name)) for name in names) > len(names)
    is_table = is_table or any(map(_CELLS.search, names))
    if not is_indented or (is_table and not any(map(_DRAWN.search, lines))):
        return None

    position: dict[tuple[int, str], int] = {}
    above: list[tuple[int, int]] = []  # The depth and position of the last line and its ancestors.
    for depth, name in zip(depths, names, strict=True):
        if above and depth < above[-1][0] and depth not in dict(above):
            raise InputError(
                f"the indent of '{name}' matches no level of the outline above it. Indent the "
                "lines of one level alike, with only spaces or only tabs."
            )
        while above and above[-1][0] >= depth:
            above.pop()
        node = (above[-1][1] if above else -1, _plain_name(name))
        above.append((depth, position.setdefault(node, len(position))))
    return Tree.from_parents([name for _, name in position], [parent for parent, _ in position])


def _plain_name(text: str) -> str:
    """Remove a cell's quotes, an item's number, and the path that a drawn homonym has."""
    if text[0] == text[-1] == '"' and len(text) > 2:
        text = text[1:-1].replace('""', '"')
    return last_step(parse_node(_NUMBER.sub("", text)))
