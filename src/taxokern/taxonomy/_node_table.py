"""Read a table with one row per node and a column of parents, as Darwin Core and NCBI have."""

import re

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files import _internal as files
from taxokern.taxonomy._names import Node, last_step, parse_node
from taxokern.taxonomy._tree import Source, graph_from_edges

# Headers, as `header_key` spells them.
_IDS = ("id", "taxonid", "taxid", "uid", "key", "taxonkey", "nameusageid", "nodeid", "code")
_NAMES = ("name", "scientificname", "canonicalname", "taxonname", "nametxt", "label", "title")
_NODES = (*_IDS, *_NAMES, "node", "class", "category")
_PARENTS = ("parent", "parentname", "parentnameusage", *(f"parent{name}" for name in _IDS))
PARENT = (*_PARENTS, "hypernym", "broader", "source", "from")
CHILD = ("child", "childname", "childid", "hyponym", "narrower", "target", "to")
_ACCEPTED = ("acceptednameusageid", "acceptedid", "acceptedkey", "acceptednameusage")
_NOT_ACCEPTED = re.compile("synonym|misapplied", re.IGNORECASE)


def header_key(header: str) -> str:
    """Return a header without its namespace, case and separators: "dwc:taxon_ID" is "taxonid"."""
    return re.sub(r"^(dwc|col):|[\s_.+-]", "", header.casefold())


def parse_cell(cell: str) -> Node:
    """Return the name or path in a cell."""
    return parse_node(files.unescape_formula(cell))


def read_node_table(table: files.Table) -> Source | None:
    """Return the edges from each row's parent to its node, or None if no two columns link rows."""
    cells = {header_key(name): table.text(j) for j, name in enumerate(table.columns)}

    def first(*headers: str) -> list[str]:
        return next((cells[header] for header in headers if header in cells), [])

    if not (link := _link(table, cells)):
        cells |= _by_usual_headers(cells)
        if not (link := _link(table, cells)):
            return None
    parents, own = link
    ids, names = cells[own], first(*_NAMES) if own in _IDS else []
    # The path (id, name) keeps nodes with the same name apart.
    nodes = [(i, name or i) for i, name in zip(ids, names, strict=True)] if names else []
    nodes = nodes or list(map(parse_cell, ids))
    node_of: dict[str, Node] = {}
    for i, node in zip(ids, nodes, strict=True):
        if i and node_of.setdefault(i, node) != node:
            twins = listed(map(last_step, [node_of[i], node]))
            raise InputError(f"{twins} have the same id, '{i}'. Give each node its own.")
    # pandas writes 1 as 1.0 in a column that has an empty cell, such as the root's parent.
    node_of = {f"{i}.0": node for i, node in node_of.items() if i.isdecimal()} | node_of
    by_name = {name: node for name, node in zip(names, nodes, strict=False) if name} | node_of

    blank = [""] * len(ids)
    statuses, targets = first("taxonomicstatus", "status") or blank, first(*_ACCEPTED) or blank
    accepted: dict[Node, Node] = {}
    for node, above, status, target in zip(nodes, parents, statuses, targets, strict=True):
        # The Catalogue of Life lists a synonym's accepted name as its parent.
        target = target or (above if _NOT_ACCEPTED.search(status) else "")
        if by_name.get(target, node) != node:
            accepted[node] = by_name[target]

    edges, absent = [], set()
    for cell, node in zip(parents, nodes, strict=True):
        if (parent := node_of.get(cell)) is None:
            parent = "" if names and table.is_missing(cell) else parse_cell(cell)
            absent.add(parent)
        if node not in accepted:
            edges.append((accepted.get(parent, parent), node))
    if names and (absent := absent - {"", "0", "-1"}):
        missing = listed(sorted(absent, key=str))
        warn(f"{table.path}: the parents {missing} have no row, and are named by their ids.")
    ranks = zip(nodes, first("rank", "taxonrank"), strict=False)
    return Source(
        graph_from_edges(edges),
        {node: rank for node, rank in ranks if rank},
        [(last_step(node), last_step(target)) for node, target in accepted.items()],
    )


def _by_usual_headers(cells: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return columns such as ITIS's tsn, parent_tsn and complete_name as id, parent and name."""
    for own, parent in ((h, p) for h in cells for p in (f"parent{h}", f"{h}parent") if p in cells):
        if own.endswith("name"):
            return {"name": cells[own], "parent": cells[parent]}
        names = [h for h in cells if h in _NAMES] or [
            h for h in cells if h.endswith("name") and "parent" not in h
        ]
        if len(names) == 1:
            return {"id": cells[own], "parent": cells[parent], "name": cells[names[0]]}
    return {}


def _link(table: files.Table, cells: dict[str, list[str]]) -> tuple[list[str], str] | None:
    """Return the column of parents, and the header of the column that it refers to."""
    for parents in (cells[header] for header in PARENT if header in cells):
        if child := next((header for header in CHILD if header in cells), None):
            return parents, child
        # With one row per node, most parents have a row too. In GBIF's exports, most do not.
        above = {cell.removesuffix(".0") for cell in parents if not table.is_missing(cell)}
        for header in (header for header in cells if header in _NODES):
            own = {cell.removesuffix(".0") for cell in cells[header]}
            if 2 * len(above & own) >= len(above) > 0:
                return parents, header
    return None
