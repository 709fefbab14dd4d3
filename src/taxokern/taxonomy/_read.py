"""Detect a taxonomy file's format, and read the simple ones: paths, pairs, JSON and Newick."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taxokern._memory import size_text
from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files import _internal as files
from taxokern.taxonomy._lineages import read_lineages
from taxokern.taxonomy._names import STEP, name_key, new_root
from taxokern.taxonomy._node_table import CHILD, PARENT, header_key, parse_cell, read_node_table
from taxokern.taxonomy._outlines import read_outline
from taxokern.taxonomy._rank_table import LINNAEAN, read_rank_table
from taxokern.taxonomy._tree import Source, Tree, check_size, children_of, graph_from_edges

MAX_FILE_BYTES = 10**9
NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree")

_NODE = ("name", "node", "label", "class", "category", "id")
_PATH_HEADERS = (*_NODE, "path", "full path", "category path", "lineage", "taxonomy")
_TABLE_SUFFIXES = (".csv", ".tsv", *files.BINARY_SUFFIXES)
_RANK_HEADER = re.compile(
    r"(sub|super)?[ -]?(kingdom|phylum|class|order|family|genus|species|category|group|label|"
    r"name|scientific name|(specific ?)?epithet|type|coarse|fine|level|rank|l(?=\d))"
    r"[ -]?(label|\d*)"
)
_ID_PREFIX = re.compile(r"^\d+ [-\N{EN DASH}\N{EM DASH}] ")
_ONLY_NAMES = (
    "this is a list of names, not a tree. To look the classes up in WordNet, use --taxonomy "
    "wordnet (Taxonomy.from_wordnet in Python). Otherwise write 'parent,child' pairs, "
    "'A > B > C' lines or an indented outline."
)
_NEWICK = re.compile(r"(\[[^\]]*\]\s*)*\(.*\)[^\n,;]*;", re.DOTALL)
_NEWICK_TOKENS = re.compile(
    r"\[[^\]]*\]|'(?:[^']|'')*'|:(?:\[[^\]]*\]|[^(),;\[])*|[^(),;:\[']+|.", re.DOTALL
)


def read_taxonomy(path: Path, ranks: Iterable[str] | None) -> Source:
    """Return the tree in `path`, or its edges if the file links each node to a parent."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"the file is larger than {size_text(MAX_FILE_BYTES)}. "
            "Keep the part that has your classes."
        )
    text = files.composed(_text(path))
    indented = [line for line in text.split("\n") if not re.match(r"\s*(#\s|#?$)", line)]
    text, lines = text.strip(), list(map(str.strip, indented))
    if not lines:
        raise InputError("the file is empty.")
    if ranks is not None:
        names = ranks.split(",") if isinstance(ranks, str) else list(ranks)
        return read_rank_table(files.read_table(path), names)
    if path.suffix.lower() == ".json" or text.startswith("{"):
        if re.fullmatch(r"\[[^{\[]*\]", text):
            raise InputError(_ONLY_NAMES)
        # Numbers are names here, and stay as typed.
        document = files.parse_json(path, text, parse_int=str, parse_float=str)
        return _read_records(path, document) or Source(_read_json(document))
    if path.suffix.lower() in NEWICK_SUFFIXES or _NEWICK.fullmatch(text):
        return Source(_read_newick(text))

    first_rows = [set(map(header_key, re.split(r'[,;\t|"]', line))) for line in lines[:5]]
    has_header = any(
        key.startswith("parent") and key in PARENT for row in first_rows for key in row
    )
    has_ranks = any(len(row.intersection(LINNAEAN)) > 1 for row in first_rows)
    # In a table, a stray ">" belongs to a name.
    needed = len(lines) / 3 if path.suffix.lower() in _TABLE_SUFFIXES else 1
    pairs = [line.split() for line in lines]
    if not has_header and not _are_pairs(pairs) and (tree := read_outline(indented)):
        return Source(tree)
    if not has_header and sum(">" in line for line in lines) >= needed:
        return Source(_read_paths(path, lines))
    if not (has_header or has_ranks) and (tree := read_lineages(path, indented)):
        return Source(tree)
    if 2 * sum(bool(re.search(r"[,;\t|]", line)) for line in lines) > len(lines):
        return _read_columns(files.read_table(path))
    if _are_pairs(pairs):
        return _read_pairs(pairs)
    raise InputError(_ONLY_NAMES)


def _are_pairs(rows: list[list[str]]) -> bool:
    """Return whether each row's two words are a parent and a child, and not one name."""
    if any(len(row) != 2 for row in rows):
        return False
    # "polar bear" and "brown bear" are names: in a tree, some parent is also a child.
    linked = {a for a, _ in rows} & {b for _, b in rows}
    return header_key(rows[0][0]) in PARENT + CHILD or bool(linked)


def _text(path: Path) -> str:
    """Return the text from which the format is detected. A binary table gives its rows."""
    if path.suffix.lower() not in files.BINARY_SUFFIXES:
        return files.read_text(path)
    table = files.read_table(path)
    return "\n".join(map("\t".join, [table.columns, *map(table.cells, range(len(table)))]))


def _read_paths(path: Path, lines: list[str]) -> Tree:
    if path.suffix.lower() in _TABLE_SUFFIXES and len(lines) > 1:
        table = files.read_table(path)
        column = max(range(len(table.columns)), key=lambda j: "".join(table.text(j)).count(">"))
        header, lines = table.columns[column], table.text(column)
        if ">" in header or name_key(header) not in _PATH_HEADERS:
            lines.insert(0, header)
    lines = [" ".join(line.split()) for line in lines]
    if 2 * sum(bool(_ID_PREFIX.match(line)) for line in lines) > len(lines):
        lines = [_ID_PREFIX.sub("", line) for line in lines]
    # If every path has spaces round ">", a bare ">" belongs to a name, as in "age > >50".
    spaced = all(STEP in line for line in lines if ">" in line)
    return Tree.from_paths(map(str.strip, line.split(STEP if spaced else ">")) for line in lines)


def _read_columns(table: files.Table) -> Source:
    if len(table.columns) != 2:
        return read_node_table(table) or read_rank_table(table, None)
    if all(_RANK_HEADER.fullmatch(name_key(header)) for header in table.columns):
        return read_rank_table(table, None)
    return _read_pairs([table.columns, *map(list, zip(table.text(0), table.text(1), strict=True))])


def _read_pairs(rows: list[list[str]]) -> Source:
    """Read two columns. The parents are those that the header names, or that repeat more."""
    first, second = map(header_key, rows[0])
    if first in PARENT or second in PARENT:
        rows, child_first = rows[1:], second in PARENT
    elif first in CHILD or second in CHILD:
        rows, child_first = rows[1:], first in CHILD
    else:
        child_first = len({a for a, _ in rows}) > len({b for _, b in rows})
        if len(rows) > 2 and not any(name in row for row in rows[1:] for name in rows[0]):
            warn(
                f"The taxonomy's first line, {listed(rows[0])}, is read as a pair of nodes. "
                "If it is a header, name the columns 'parent' and 'child'."
            )
    if len(rows) > 1 and not any(map(all, rows)):
        raise InputError("no line has both a parent and a child. Fill in both columns.")
    pairs = (reversed(row) if child_first else row for row in rows)
    return Source(graph_from_edges(map(parse_cell, pair) for pair in pairs))


def _read_records(path: Path, document: Any) -> Source | None:
    """Read a JSON list with one object per node, if the objects name their parents."""
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        return None
    if any("children" in row for row in document):
        return None
    columns = {
        key: [row[key] if isinstance(row.get(key), str) else "" for row in document]
        for key in dict.fromkeys(key for row in document for key in row)
    }
    return read_node_table(files.Table.from_text(path, columns)) if columns else None


def _read_json(document: Any) -> Tree:
    """Read objects nested by name, lists of them, or ``{"name": ..., "children": [...]}``."""
    pending: list[tuple[Any, int]] = [(document, -1)]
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


def _read_newick(text: str) -> Tree:
    """Read one Newick tree. Branch lengths, support values and comments are left out."""
    names: list[str] = [""]
    parents, at, ended = [-1], 0, False
    for token in map(str.strip, _NEWICK_TOKENS.findall(text)):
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
        elif at == len(names) - 1 or not all(map(files.is_number, token.split("/"))):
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
