"""Detect a taxonomy file's format, and read it: paths, pairs, JSON, Newick or a table of ranks."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from taxokern._memory import size_text
from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files import _internal as files
from taxokern.taxonomy._names import STEP, Node, name_key, new_root, parse_node
from taxokern.taxonomy._tree import Graph, Tree, check_size, children_of, graph_from_edges

Edges: TypeAlias = tuple[Graph, dict[Node, str]]  # With the ranks of the nodes.

MAX_FILE_BYTES = 10**9
NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree")

_PARENT = ("parent", "parent name", "parent id", "hypernym", "broader", "source", "from")
_CHILD = ("child", "child name", "child id", "hyponym", "narrower", "target", "to")
_NODE = ("name", "node", "label", "class", "category", "id")
_PATH_HEADERS = (*_NODE, "path", "full path", "category path", "lineage", "taxonomy")
_TABLE_SUFFIXES = (".csv", ".tsv", *files.BINARY_SUFFIXES)
_RANK_HEADER = re.compile(
    r"(sub|super)?[ -]?(kingdom|phylum|class|order|family|genus|species|category|group|label|"
    r"name|scientific name|type|coarse|fine|level|rank|l(?=\d))[ -]?(label|\d*)"
)
_ID_PREFIX = re.compile(r"^\d+ [-\N{EN DASH}\N{EM DASH}] ")
_ONLY_NAMES = (
    "this is a list of names, not a tree. To look the classes up in WordNet, use --taxonomy "
    "wordnet (Taxonomy.from_wordnet in Python). Otherwise write 'parent,child' pairs or "
    "'A > B > C' lines."
)
_NEWICK_TOKENS = re.compile(r"\[[^\]]*\]|'(?:[^']|'')*'|:[^(),;\[]*|[^(),;:\[']+|.", re.DOTALL)
_MISSING = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"]
_LINNAEAN = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus")
    for prefix in ("super", "", "sub", "infra")
] + ["species", "subspecies"]
_MIN_NESTED = 0.8  # Homonyms put a few names under two parents. Unrelated columns put many.


def read_taxonomy(path: Path, ranks: Iterable[str] | None) -> Tree | Edges:
    """Return the tree in `path`, or its edges if the file lists pairs."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"the file is larger than {size_text(MAX_FILE_BYTES)}. "
            "Keep the part that has your classes."
        )
    text = files.composed(_text(path)).strip()
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not re.match(r"#(\s|$)", line)]
    if not lines:
        raise InputError("the file is empty.")
    if ranks is not None:
        names = ranks.split(",") if isinstance(ranks, str) else list(ranks)
        return _read_ranks(files.read_table(path), names)
    if path.suffix.lower() == ".json" or text.startswith("{"):
        if re.fullmatch(r"\[[^{\[]*\]", text):
            raise InputError(_ONLY_NAMES)
        return _read_json(path, text)
    if path.suffix.lower() in NEWICK_SUFFIXES or (text.startswith("(") and text.endswith(");")):
        return _read_newick(text)

    has_header = any({*re.split(r'\s*[,;\t"]\s*', line.lower())} & {"parent"} for line in lines[:5])
    # In a table, a stray ">" belongs to a name.
    needed = len(lines) / 3 if path.suffix.lower() in _TABLE_SUFFIXES else 1
    if not has_header and sum(">" in line for line in lines) >= needed:
        return _read_paths(path, lines)
    if 2 * sum(bool(re.search(r"[,;\t|]", line)) for line in lines) > len(lines):
        return _read_columns(files.read_table(path))
    pairs = [line.split() for line in lines]
    if all(len(pair) == 2 for pair in pairs):
        # "polar bear" and "brown bear" are names: in a tree, some parent is also a child.
        linked = {a for a, _ in pairs} & {b for _, b in pairs}
        if name_key(pairs[0][0]) in _PARENT + _CHILD or linked:
            return _read_pairs(pairs)
    raise InputError(_ONLY_NAMES)


def _text(path: Path) -> str:
    """Return the text from which the format is detected. A binary table gives its rows."""
    if path.suffix.lower() not in files.BINARY_SUFFIXES:
        return files.read_text(path)
    table = files.read_table(path)
    return "\n".join(map(",".join, [table.columns, *map(table.cells, range(len(table.rows)))]))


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


def _read_columns(table: files.Table) -> Tree | Edges:
    headers = [name_key(header) for header in table.columns]
    columns = [table.text(j) for j in range(len(headers))]
    if len(headers) == 2:
        rows = [table.columns, *map(list, zip(*columns, strict=True))]
        is_ranks = all(map(_RANK_HEADER.fullmatch, headers))
        return _read_ranks(table, None) if is_ranks else _read_pairs(rows)

    cells = dict(zip(headers, columns, strict=True))
    parents = next((cells[header] for header in _PARENT if header in cells), None)
    if parents is None:
        return _read_ranks(table, None)
    children = next((cells[header] for header in _CHILD if header in cells), None)
    if children is None:
        # With one row per node, most parents have a row too. In GBIF's exports, most do not.
        above = set(parents) - {""}
        linked = (j for j, name in enumerate(headers) if name in _NODE)
        own = next((j for j in linked if 2 * len(above & set(columns[j])) >= len(above)), None)
        if own is None:
            return _read_ranks(table, None)
        children = columns[own]
        if headers[own] == "id" and "name" in cells:
            # The path "id > name" keeps nodes with the same name apart.
            named = {i: f"{i}{STEP}{name}" for i, name in zip(children, cells["name"], strict=True)}
            parents, children = ([named.get(i, i) for i in ids] for ids in (parents, children))
    nodes = [_node(child) for child in children]
    ranks = {node: rank for node, rank in zip(nodes, cells.get("rank", []), strict=False) if rank}
    return graph_from_edges(zip(map(_node, parents), nodes, strict=True)), ranks


def _read_pairs(rows: list[list[str]]) -> Edges:
    """Read two columns. The parents are those that the header names, or that repeat more."""
    first, second = map(name_key, rows[0])
    if first in _PARENT or second in _PARENT:
        rows, child_first = rows[1:], second in _PARENT
    elif first in _CHILD or second in _CHILD:
        rows, child_first = rows[1:], first in _CHILD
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
    return graph_from_edges(map(_node, pair) for pair in pairs), {}


def _node(cell: str) -> Node:
    return parse_node(files.unescape_formula(cell))


def _read_json(path: Path, text: str) -> Tree:
    """Read objects nested by name, lists of them, or ``{"name": ..., "children": [...]}``."""
    # Numbers are names here, and stay as typed.
    pending: list[tuple[Any, int]] = [
        (files.parse_json(path, text, parse_int=str, parse_float=str), -1)
    ]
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


def _read_ranks(table: files.Table, ranks: Sequence[str] | None) -> Tree:
    """Build a tree from the columns `ranks`, or from those that nest if `ranks` is None."""
    frame = pd.DataFrame({j: table.text(j) for j in range(len(table.columns))}, dtype=object)
    frame = frame.mask(frame.isin(_MISSING))
    order = _infer_order(table, frame) if ranks is None else []
    for rank in ranks or []:
        if (column := table.find(rank.strip())) is None:
            raise InputError(
                f"there is no column {rank!r}. Choose the ranks among {listed(table.columns, 20)}.",
                option="ranks",
            )
        order.append(column)
    if len(set(order)) < len(order) or not order:
        message = f"the ranks are {listed(ranks or [])}. Name each column once."
        raise InputError(message, option="ranks")
    names = [table.columns[j] for j in order]
    if ranks is None:
        unused = [name for j, name in enumerate(table.columns) if j not in order]
        warn(
            f"{table.path}: read as a table of the ranks {' > '.join(names)}"
            + (f", without the columns {listed(unused)}" if unused else "")
            + ". To choose others, give --ranks (ranks= in Python)."
        )
    return Tree.from_paths(_fill_gaps(frame[order]).itertuples(False, None), names)


def _infer_order(table: files.Table, frame: pd.DataFrame) -> list[int]:
    headers = [name.casefold() for name in table.columns]
    textual = [j for j in frame if not all(map(files.is_number, frame[j].dropna()))]
    # A taxon's parent and its rank describe a row; they are not ranks themselves.
    columns = [
        j for j in textual if headers[j] not in ("parent", "rank", "taxonrank", "taxon_rank")
    ]
    order = sorted(
        (j for j in columns if headers[j] in _LINNAEAN), key=lambda j: _LINNAEAN.index(headers[j])
    )
    others = [j for j in columns if j not in order]
    if len(order) > 2:
        # Below the Linnaean ranks, add at most one column: the taxon's own name.
        lowest = order[-1]
        if headers[lowest].endswith("species"):
            return order
        finer = [j for j in others if _is_finer(frame, j, lowest)]
        finer.sort(key=lambda j: [word not in headers[j] for word in ("scientific", "name")])
        return order + finer[:1]
    # Finest first, so that the classes are placed before any column that cuts across them.
    for column in sorted(others, key=lambda j: -frame[j].nunique()):
        if any(frame[column].equals(frame[j]) for j in order):
            continue
        place = sum(_is_above(frame, j, column) for j in order)
        trial = [*order[:place], column, *order[place:]]
        if all(_nests(frame, trial[i], column) for i in range(place)[-1:]) and all(
            _nests(frame, column, lower) for lower in trial[place + 1 : place + 2]
        ):
            order = trial
    if len(order) < 2:
        raise InputError(
            f"the columns {listed(table.columns)} are not ranks that nest. Name the ranks from "
            "the top down with --ranks, or name two columns 'parent' and 'child'."
        )
    return order


def _is_above(frame: pd.DataFrame, a: int, b: int) -> bool:
    """Return whether `a` has fewer distinct names than `b`. Fewer gaps, then order, break ties."""
    both = frame[[a, b]].dropna()
    return (both[a].nunique(), -frame[a].count(), a) < (both[b].nunique(), -frame[b].count(), b)


def _is_finer(frame: pd.DataFrame, column: int, rank: int) -> bool:
    return (
        not frame[column].equals(frame[rank])
        and frame[column].nunique() >= frame[rank].nunique()
        and _nests(frame, rank, column)
    )


def _nests(frame: pd.DataFrame, upper: int, lower: int) -> bool:
    pairs = frame[[upper, lower]].dropna().drop_duplicates()
    homonyms = len(pairs) - pairs[lower].nunique()
    return len(pairs) > 0 and homonyms <= max(1, (1 - _MIN_NESTED) * len(pairs))


def _fill_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    """Fill a gap above a name where the other rows with that name agree on it."""
    frame, columns = frame.copy(), list(frame)
    for level in reversed(range(len(columns) - 1)):
        upper = columns[level]
        for lower in columns[level + 1 :]:
            if frame[upper].notna().all():
                break
            # The ranks above keep homonyms, such as a plant and an animal genus, apart.
            keys = [frame[lower], *(frame[j].fillna("") for j in columns[:level])]
            groups = frame[upper].groupby(keys)
            agreed = groups.transform("first").where(groups.transform("nunique") == 1)
            frame[upper] = frame[upper].where(frame[upper].notna(), agreed)
    return frame
