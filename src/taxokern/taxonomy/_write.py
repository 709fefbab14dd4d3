"""Write a tree to a file, or draw it."""

import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.files._internal import atomic_write, write_csv
from taxokern.taxonomy._names import STEP, Node, node_text, parse_node
from taxokern.taxonomy._read import NEWICK_SUFFIXES
from taxokern.taxonomy._tree import Tree, children_of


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
            f"{path}: the suffix is not that of a taxonomy format. "
            "Use .csv or .tsv (pairs), .txt (paths), .json or .nwk (Newick)."
        )
    text = writers[path.suffix.lower()](tree)
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))


def draw_tree(nodes: Sequence[Node], parents: Sequence[int]) -> str:
    """Draw the tree with one line per node, in ASCII if standard output lacks box characters."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    has_boxes = b"?" not in "├└│─".encode(encoding, "replace")
    fork, end, stem = ("├── ", "└── ", "│   ") if has_boxes else ("|-- ", "`-- ", "|   ")
    last_child = {parent: node for node, parent in enumerate(parents)}
    lines, indents = [node_text(nodes[0])], [""]
    for node, parent in enumerate(parents[1:], start=1):
        is_last = last_child[parent] == node
        lines.append(indents[parent] + (end if is_last else fork) + node_text(nodes[node]))
        indents.append(indents[parent] + ("    " if is_last else stem))
    return "\n".join(lines)


def _pairs(tree: Tree, delimiter: str = ",") -> str:
    _require_plain_names(tree)
    nodes = list(map(node_text, tree.unique_names(range(len(tree.names)), np.array(tree.parents))))
    frame = pd.DataFrame({"parent": ["", *(nodes[i] for i in tree.parents[1:])], "child": nodes})
    if any(tree.ranks):
        frame["rank"] = [rank or "" for rank in tree.ranks]
    elif len(frame) > 1:
        frame = frame[1:]  # The root needs a row only for its rank, or when it is alone.
    write_csv(frame, buffer := io.BytesIO(), sep=delimiter)
    return buffer.getvalue().decode()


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
    def node(name: str, children: list[str]) -> str:
        return f"{json.dumps(name, ensure_ascii=False)}: {{{', '.join(children)}}}"

    return f"{{{_nested_text(tree, node)}}}\n"


def _newick(tree: Tree) -> str:
    def node(name: str, children: list[str]) -> str:
        return (f"({','.join(children)})'" if children else "'") + name.replace("'", "''") + "'"

    return f"{_nested_text(tree, node)};\n"


def _nested_text(tree: Tree, format_node: Callable[[str, list[str]], str]) -> str:
    """Format each node from its name and its children's text, bottom up and without recursion."""
    texts: dict[int, str] = {}
    for node, children in reversed(list(enumerate(children_of(tree.parents)))):
        texts[node] = format_node(str(tree.names[node]), [texts.pop(child) for child in children])
    return texts[0]
