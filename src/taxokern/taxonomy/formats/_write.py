"""Write a tree to a file, or draw it."""

import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.files._internal import atomic_write, write_csv
from taxokern.taxonomy._names import STEP, Node, node_text, parse_node
from taxokern.taxonomy._tree import Tree, children_of
from taxokern.taxonomy.formats._nested import NEWICK_SUFFIXES


def write_tree(tree: Tree, path: Path) -> None:
    """Write `tree` in the format that the suffix of `path` names."""
    writers: dict[str, Callable[[Tree], str]] = {
        ".csv": _pairs,
        ".tsv": lambda tree: _pairs(tree, "\t"),
        ".txt": _paths,
        ".json": _json,
        **dict.fromkeys(NEWICK_SUFFIXES, _newick),
    }
    if path.suffix.lower() not in writers:
        raise InputError(
            f"{path}: the suffix names no taxonomy format. "
            "Use .csv or .tsv (pairs), .txt (paths), .json or .nwk (Newick)."
        )
    text = writers[path.suffix.lower()](tree)
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))


def drawing(nodes: Sequence[Node], parents: Sequence[int]) -> str:
    """One line a node, joined by branches."""
    last_child = {parent: node for node, parent in enumerate(parents)}
    lines, indents = [node_text(nodes[0])], [""]
    for node, parent in enumerate(parents[1:], start=1):
        is_last = last_child[parent] == node
        lines.append(indents[parent] + ("└── " if is_last else "├── ") + node_text(nodes[node]))
        indents.append(indents[parent] + ("    " if is_last else "│   "))
    return "\n".join(lines)


def _pairs(tree: Tree, delimiter: str = ",") -> str:
    _require_plain_names(tree)
    nodes = [node_text(n) for n in tree.identities(range(len(tree.names)), np.array(tree.parents))]
    frame = pd.DataFrame({"parent": ["", *(nodes[i] for i in tree.parents[1:])], "child": nodes})
    if any(tree.ranks):
        frame["rank"] = [rank or "" for rank in tree.ranks]
    elif len(frame) > 1:
        frame = frame[1:]  # The root needs a row only for its rank, or when it is alone.
    write_csv(frame, buffer := io.BytesIO())
    text = buffer.getvalue().decode()
    if delimiter == ",":
        return text
    safe = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return str(safe.to_csv(sep=delimiter, index=False, lineterminator="\n"))


def _paths(tree: Tree) -> str:
    _require_plain_names(tree)
    lines: list[str] = []
    for name, parent in zip(tree.names, tree.parents, strict=True):
        lines.append(f"{lines[parent]}{STEP}{name}" if parent >= 0 else str(name))
    inner = set(tree.parents)
    return "".join(f"{line}\n" for node, line in enumerate(lines) if node not in inner)


def _require_plain_names(tree: Tree) -> None:
    for name in map(str, tree.names):
        if isinstance(parse_node(name), tuple):
            raise InputError(f"The name '{name}' would be read as a path. Write .json or .nwk.")


def _json(tree: Tree) -> str:
    names = [json.dumps(str(name), ensure_ascii=False) for name in tree.names]
    text = _bracketed(tree, [f"{name}: {{" for name in names], ["}"] * len(names), ", ")
    return f"{{{text}}}\n"


def _newick(tree: Tree) -> str:
    inner = set(tree.parents)
    names = [str(name).replace("'", "''") for name in tree.names]
    opening = ["(" * (node in inner) for node in range(len(names))]
    closing = [")" * (node in inner) + f"'{name}'" for node, name in enumerate(names)]
    return _bracketed(tree, opening, closing, ",") + ";\n"


def _bracketed(tree: Tree, opening: list[str], closing: list[str], comma: str) -> str:
    below, parts = children_of(tree.parents), []
    pending: list[int | str] = [0]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
            continue
        parts.append(opening[item])
        pending.append(closing[item])
        pending += [part for child in reversed(below[item]) for part in (comma, child)][1:]
    return "".join(parts)
