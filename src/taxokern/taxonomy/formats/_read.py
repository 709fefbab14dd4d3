"""Tell a taxonomy file's format, and read it."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from taxokern._memory import size_text
from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.files._internal import BINARY_SUFFIXES, Table, composed, read_table, read_text
from taxokern.taxonomy._edges import Graph, graph_of
from taxokern.taxonomy._names import STEP, Node, name_key, parse_node
from taxokern.taxonomy._tree import Tree
from taxokern.taxonomy.formats._nested import NEWICK_SUFFIXES, read_json, read_newick
from taxokern.taxonomy.formats._ranks import read_ranks

Edges: TypeAlias = tuple[Graph, dict[Node, str]]  # With the ranks of the nodes.

MAX_FILE_BYTES = 10**9

_PARENT = ("parent", "parent name", "parent id", "hypernym", "broader", "source", "from")
_CHILD = ("child", "child name", "child id", "hyponym", "narrower", "target", "to")
_OWN_NAME = ("name", "node", "label", "class", "category", "id")
_PATH_TITLES = (*_OWN_NAME, "path", "full path", "category path", "lineage", "taxonomy")
_TABLES = (".csv", ".tsv", *BINARY_SUFFIXES)
_RANK_TITLE = re.compile(
    r"(sub|super)?[ -]?(kingdom|phylum|class|order|family|genus|species|category|group|label|"
    r"name|scientific name|type|coarse|fine|level|rank|l(?=\d))[ -]?(label|\d*)"
)
_ID_PREFIX = re.compile(r"^\d+ [-\N{EN DASH}\N{EM DASH}] ")
_DEFUSED = re.compile(r"^'(?=\s*[=+\-@])")  # How our CSV files keep a name from being a formula.
_ONLY_NAMES = (
    "this is a list of names, not a tree. To look the classes up in WordNet, use --taxonomy "
    "wordnet (Taxonomy.from_wordnet in Python). Otherwise write 'parent,child' pairs or "
    "'A > B > C' lines."
)


def read_taxonomy(path: Path, ranks: Iterable[str] | None) -> Tree | Edges:
    """The tree in `path`, or its edges if it lists pairs."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"the file is larger than {size_text(MAX_FILE_BYTES)}. "
            "Keep the part that has your classes."
        )
    text = composed(_text(path)).strip()
    if not text:
        raise InputError("the file is empty.")
    if ranks is not None:
        names = ranks.split(",") if isinstance(ranks, str) else list(ranks)
        return read_ranks(read_table(path), names)
    if path.suffix.lower() == ".json" or text.startswith("{"):
        if re.fullmatch(r"\[[^{\[]*\]", text):
            raise InputError(_ONLY_NAMES)
        return read_json(text)
    if path.suffix.lower() in NEWICK_SUFFIXES or (text.startswith("(") and text.endswith(");")):
        return read_newick(text)

    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not re.match(r"#(\s|$)", line)]
    if not lines:
        raise InputError("the file is empty.")
    has_header = any({*re.split(r'\s*[,;\t"]\s*', line.lower())} & {"parent"} for line in lines[:5])
    # In a table, a stray ">" belongs to a name.
    needed = len(lines) / 3 if path.suffix.lower() in _TABLES else 1
    if not has_header and sum(">" in line for line in lines) >= needed:
        return _paths(path, lines)
    if 2 * sum(bool(re.search(r"[,;\t|]", line)) for line in lines) > len(lines):
        return _table(read_table(path))
    pairs = [line.split() for line in lines]
    if all(len(pair) == 2 for pair in pairs):
        # "polar bear" and "brown bear" are names: in a tree, some parent is also a child.
        linked = {a for a, _ in pairs} & {b for _, b in pairs}
        if name_key(pairs[0][0]) in _PARENT + _CHILD or linked:
            return _pairs(pairs)
    raise InputError(_ONLY_NAMES)


def _text(path: Path) -> str:
    """The file's text, or a workbook's cells as lines, from which to tell the format."""
    if path.suffix.lower() not in BINARY_SUFFIXES:
        return read_text(path)
    table = read_table(path)
    return "\n".join(map(",".join, [table.columns, *map(table.cells, range(len(table.rows)))]))


def _paths(path: Path, lines: list[str]) -> Tree:
    if path.suffix.lower() in _TABLES and len(lines) > 1:
        table = read_table(path)
        column = max(range(len(table.columns)), key=lambda j: "".join(table.text(j)).count(">"))
        title, lines = table.columns[column], table.text(column)
        if ">" in title or name_key(title) not in _PATH_TITLES:
            lines.insert(0, title)
    lines = [" ".join(line.split()) for line in lines]
    if 2 * sum(bool(_ID_PREFIX.match(line)) for line in lines) > len(lines):
        lines = [_ID_PREFIX.sub("", line) for line in lines]
    # Where every path spaces its steps, a bare ">" belongs to a name, as in "age > >50".
    spaced = all(STEP in line for line in lines if ">" in line)
    return Tree.from_paths(map(str.strip, line.split(STEP if spaced else ">")) for line in lines)


def _table(table: Table) -> Tree | Edges:
    titles = [name_key(title) for title in table.columns]
    columns = [table.text(j) for j in range(len(titles))]
    if len(titles) == 2:
        rows = [table.columns, *map(list, zip(*columns, strict=True))]
        is_ranks = all(map(_RANK_TITLE.fullmatch, titles))
        return read_ranks(table, None) if is_ranks else _pairs(rows)

    cells = dict(zip(titles, columns, strict=True))
    parents = next((cells[title] for title in _PARENT if title in cells), None)
    if parents is None:
        return read_ranks(table, None)
    children = next((cells[title] for title in _CHILD if title in cells), None)
    if children is None:
        # One row a node: most parents are rows too. GBIF's parents are mostly not.
        above = set(parents) - {""}
        linked = (j for j, name in enumerate(titles) if name in _OWN_NAME)
        own = next((j for j in linked if 2 * len(above & set(columns[j])) >= len(above)), None)
        if own is None:
            return read_ranks(table, None)
        children = columns[own]
        if titles[own] == "id" and "name" in cells:
            # A path of id and name keeps two nodes of one name apart.
            named = {i: f"{i}{STEP}{name}" for i, name in zip(children, cells["name"], strict=True)}
            parents, children = ([named.get(i, i) for i in ids] for ids in (parents, children))
    nodes = [_node(child) for child in children]
    ranks = {node: rank for node, rank in zip(nodes, cells.get("rank", []), strict=False) if rank}
    return graph_of(zip(map(_node, parents), nodes, strict=True)), ranks


def _pairs(rows: list[list[str]]) -> Edges:
    """Two columns. A header says which holds the parents; else the one that repeats more."""
    first, second = map(name_key, rows[0])
    if first in _PARENT or second in _PARENT:
        rows, child_first = rows[1:], second in _PARENT
    elif first in _CHILD or second in _CHILD:
        rows, child_first = rows[1:], first in _CHILD
    else:
        child_first = len({a for a, _ in rows}) > len({b for _, b in rows})
        if len(rows) > 2 and not any(name in row for row in rows[1:] for name in rows[0]):
            warnings.warn(
                f"The taxonomy's first line, {listed(rows[0])}, is read as a pair of nodes. "
                "If it is a header, name the columns 'parent' and 'child'.",
                UserWarning,
                stacklevel=5,
            )
    if len(rows) > 1 and not any(map(all, rows)):
        raise InputError("no line has both a parent and a child. Fill in both columns.")
    pairs = (reversed(row) if child_first else row for row in rows)
    return graph_of(map(_node, pair) for pair in pairs), {}


def _node(cell: str) -> Node:
    return parse_node(_DEFUSED.sub("", cell))
