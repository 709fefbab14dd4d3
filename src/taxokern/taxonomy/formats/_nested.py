"""Read trees that are written with brackets: JSON and Newick."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from taxokern.exceptions import InputError
from taxokern.files._internal import is_number, parse_json
from taxokern.taxonomy._names import new_root
from taxokern.taxonomy._tree import Tree, check_size, children_of

NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree")
_TOKENS = re.compile(r"\[[^\]]*\]|'(?:[^']|'')*'|:[^(),;\[]*|[^(),;:\[']+|.", re.DOTALL)


def read_json(path: Path, text: str) -> Tree:
    """Read objects nested by name, lists of them, or ``{"name": ..., "children": [...]}``."""
    # Numbers are names here, and stay as typed.
    pending: list[tuple[Any, int]] = [(parse_json(path, text, parse_int=str, parse_float=str), -1)]
    position: dict[tuple[int, str], int] = {}
    while pending:
        value, parent = pending.pop()
        if isinstance(value, list):
            if any(isinstance(item, list) for item in value):
                raise InputError(
                    'a list holds a list. Nest objects, as in {"animal": ["cat", "dog"]}.'
                )
            pending += [(item, parent) for item in reversed(value)]
        elif value is not None:
            for name, children in _entries(value):
                pending.append((children, position.setdefault((parent, name), len(position))))
    return Tree.from_parents([name for _, name in position], [parent for parent, _ in position])


def _entries(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, str):
        return [(value, None)]
    if not isinstance(value, dict):
        raise InputError(f"{json.dumps(value)} is not a name. Write names in quotes.")
    if isinstance(value.get("name"), str):
        return [(value["name"], value.get("children"))]
    if isinstance(value.get("children"), list) and any(
        isinstance(child, dict) for child in value["children"]
    ):
        raise InputError('an object has "children" but no "name". Name every node.')
    return list(value.items())


def read_newick(text: str) -> Tree:
    """Read one Newick tree. Branch lengths, support values and comments are left out."""
    names: list[str] = [""]
    parents, at, ended = [-1], 0, False
    for token in map(str.strip, _TOKENS.findall(text)):
        if not token or token[0] == ":" or (token[0] == "[" and len(token) > 1):
            continue
        if ended:
            raise InputError("there is more after the first Newick tree's ';'. Keep one tree.")
        if token in ("[", "'") or (token in (",", ")") and at == 0):
            raise InputError(f"the Newick tree has an unmatched {token!r}. Check its brackets.")
        if token in ("(", ","):
            parents.append(at if token == "(" else parents[at])
            at = len(names)
            names.append("")
            check_size(len(names))
        elif token == ")":
            at = parents[at]
        elif token == ";":
            ended = True
        elif token[0] == "'":
            names[at] += token[1:-1].replace("''", "'")
        elif at == len(names) - 1 or not all(map(is_number, token.split("/"))):
            names[at] += token
    if at != 0:
        raise InputError("the Newick tree has an unmatched '('. Check its brackets.")
    _name_inner_nodes(names, parents)
    return Tree.from_parents(names, parents)


def _name_inner_nodes(names: list[str], parents: list[int]) -> None:
    """Name each unnamed inner node after the first and the last leaf below it."""
    names[0] = names[0] or new_root(names)
    first, last = list(names), list(names)
    for node, children in reversed(list(enumerate(children_of(parents)))):
        if len({names[child] for child in children}) < len(children):
            twice = Counter(names[child] for child in children).most_common(1)[0][0]
            raise InputError(f"'{twice}' appears twice in one Newick bracket. Rename one.")
        if children:
            first[node], last[node] = first[children[0]], last[children[-1]]
            names[node] = names[node] or f"{first[node]} .. {last[node]}"
        elif not names[node]:
            raise InputError("a leaf of the Newick tree has no name. Name every leaf.")
