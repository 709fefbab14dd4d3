"""Read lineages such as "k__Bacteria; p__Firmicutes", alone or in one column of a table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product, takewhile
from pathlib import Path

from taxokern._messages import listed, warn
from taxokern.taxonomy._scientific import RANK_PREFIX, lineage_steps
from taxokern.taxonomy._tree import Tree, mostly_nested

_SAMPLE_LINES = 1000
_HEADER = re.compile(r"(\w+_)?(taxon(omy)?|lineage|classification|path)", re.IGNORECASE)
_RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")
_RANK_OF_PREFIX = {f"{rank[0]}__": rank for rank in _RANKS}


def read_lineages(path: Path, lines: list[str]) -> Tree | None:
    """Return the tree of the lineages in `lines`, or None if no column holds any."""
    for delimiter, column in _columns(lines[:_SAMPLE_LINES]):
        sample = _cells(lines[:_SAMPLE_LINES], delimiter, column)
        separator = lineage_separator(sample)
        # Split at commas or not at all, a table with semicolons looks like lineages too.
        if separator and not (delimiter in ("", ",") and _has_rank_header(sample, separator)):
            break
    else:
        return None
    cells = _cells(lines, delimiter, column)
    paths = [lineage_steps(cell, separator) for cell in cells]
    tops = {steps[0] for steps in paths if len(steps) > 1}
    header = list(takewhile(lambda cell: not _is_lineage(cell, separator, tops), cells))
    if delimiter or any(header):
        warn(
            f"{path}: read as lineages"
            + (f" below the header {listed(filter(None, header))}" if any(header) else "")
            + (
                f", from column {column + 1} alone. To make another column's values the leaves, "
                "name both columns with --ranks (ranks= in Python)."
                if delimiter
                else "."
            )
        )
    tree = Tree.from_paths(paths[len(header) :])
    return replace(tree, ranks=[_RANK_OF_PREFIX.get(name[:3]) for name in tree.names])


def lineage_separator(cells: Sequence[str]) -> str | None:
    """Return what separates the steps of `cells`, or None if most of them are not lineages."""
    for separator in ";|":
        paths = [lineage_steps(cell, separator) for cell in cells if separator in cell]
        paths = [steps for steps in paths if steps]
        if 2 * len(paths) < len(cells) or not paths:
            continue
        if all(RANK_PREFIX.match(step) for step in paths[0]):
            return separator
        starts_alike = 2 * len({steps[0] for steps in paths}) <= len(paths) + 1
        edges = {edge for steps in paths for edge in pairwise(steps)}
        is_deep = any(len(steps) > 2 for steps in paths)  # Two steps are a pair.
        if starts_alike and is_deep and mostly_nested(edges):
            return separator
    return None


def _has_rank_header(cells: list[str], separator: str) -> bool:
    """Return whether the first cell with several steps starts as no other does, like a header."""
    first, *others = (cell.partition(separator)[0] for cell in cells if separator in cell)
    return not (first in others or RANK_PREFIX.match(first) or _HEADER.fullmatch(cells[0]))


def _is_lineage(cell: str, separator: str, tops: set[str]) -> bool:
    return separator in cell or cell in tops or RANK_PREFIX.match(cell) is not None


def _columns(lines: list[str]) -> Iterator[tuple[str, int]]:
    """Yield the delimiter and position of each column. The last is the whole line."""
    for delimiter in "\t,;":
        with suppress(csv.Error):
            widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
            width, n_lines = widths.most_common(1)[0]
            if width > 1 and 2 * n_lines > len(lines):
                yield from product(delimiter, range(width))
    yield "", 0


def _cells(lines: list[str], delimiter: str, column: int) -> list[str]:
    if not delimiter:
        return [line.strip().strip('"') for line in lines]
    # Line by line, so that a quote left open cannot swallow the lines below it.
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    return [row[column].strip() if column < len(row) else "" for row in rows]
