"""Read a table with one column per rank, such as family, genus and species."""

from collections.abc import Sequence

import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files import _internal as files
from taxokern.taxonomy._lineages import lineage_separator
from taxokern.taxonomy._node_table import header_key
from taxokern.taxonomy._scientific import is_epithet, lineage_steps
from taxokern.taxonomy._tree import Source, Synonyms, Tree, mostly_nested

_MISSING = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"]
LINNAEAN = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus")
    for prefix in ("super", "", "sub", "infra")
] + ["species", "subspecies"]
_EPITHETS = ("epithet", "specificepithet", "speciesepithet")
_FULL_NAMES = ("scientificname", "canonicalname", "binomial", "latinname", "taxon", "name")


def read_rank_table(table: files.Table, ranks: Sequence[str] | None) -> Source:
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
    elif separator := lineage_separator(lineages := table.text(order[0])):
        rows = zip(lineages, frame[order].itertuples(False, None), strict=True)
        return Source(Tree.from_paths([*lineage_steps(x, separator), *row[1:]] for x, row in rows))
    paths = _fill_gaps(frame[order])
    tree = Tree.from_paths(paths.itertuples(False, None), names)
    return Source(tree, synonyms=_full_names(table, paths))


def _full_names(table: files.Table, paths: pd.DataFrame) -> Synonyms:
    """Pair each row's full name with its node, where the lowest rank holds only an epithet."""
    headers = list(map(header_key, table.columns))
    column = next((headers.index(name) for name in _FULL_NAMES if name in headers), None)
    if column is None or column in paths:
        return ()
    rows = zip(table.text(column), paths.itertuples(False, None), strict=True)
    steps = ((name, tuple(filter(pd.notna, row))) for name, row in rows)
    return list({(name, path[-2:]): None for name, path in steps if path and is_epithet(path[-1])})


def _infer_order(table: files.Table, frame: pd.DataFrame) -> list[int]:
    headers = [name.casefold() for name in table.columns]
    if not {"species", *_FULL_NAMES} & set(map(header_key, headers)):
        headers = ["species" if header_key(name) in _EPITHETS else name for name in headers]
    textual = [j for j in frame if not all(map(files.is_number, frame[j].dropna()))]
    # A taxon's parent and its rank describe a row; they are not ranks themselves.
    columns = [
        j for j in textual if headers[j] not in ("parent", "rank", "taxonrank", "taxon_rank")
    ]
    order = sorted(
        (j for j in columns if headers[j] in LINNAEAN), key=lambda j: LINNAEAN.index(headers[j])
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
    return mostly_nested(list(pairs.itertuples(False, None)))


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
