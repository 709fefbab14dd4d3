"""Read a table with one column per rank, in any order."""

from collections.abc import Sequence

import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number
from taxokern.taxonomy._tree import Tree

_MISSING = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"]
_LINNAEAN = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus")
    for prefix in ("super", "", "sub", "infra")
] + ["species", "subspecies"]
_MIN_NESTED = 0.8  # Homonyms put a few names under two parents. Unrelated columns put many.


def read_ranks(table: Table, ranks: Sequence[str] | None) -> Tree:
    """Build a tree from the columns `ranks`, or from those that nest if `ranks` is None."""
    frame = pd.DataFrame({j: table.text(j) for j in range(len(table.columns))}, dtype=object)
    frame = frame.mask(frame.isin(_MISSING))
    order = (
        _infer_order(table, frame) if ranks is None else [_column(table, rank) for rank in ranks]
    )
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


def _column(table: Table, rank: str) -> int:
    if (column := table.find(rank.strip())) is None:
        raise InputError(
            f"there is no column {rank!r}. Choose the ranks among {listed(table.columns, 20)}.",
            option="ranks",
        )
    return column


def _infer_order(table: Table, frame: pd.DataFrame) -> list[int]:
    headers = [name.casefold() for name in table.columns]
    textual = [j for j in frame if not all(map(is_number, frame[j].dropna()))]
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
