"""Text columns as one 0/1 column per level. Their names, such as "sex == f", hold the levels."""

import warnings
from collections.abc import Sequence

import numpy as np

from taxokern._messages import TallyWarning

_MARK = " == "


def level_name(column: str, level: str) -> str:
    return f"{column}{_MARK}{level}"


def levels_of(names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return for each text column among `names`, the position of each of its levels."""
    levels: dict[str, dict[str, int]] = {}
    for position, name in enumerate(names):
        column, mark, level = name.partition(_MARK)
        if mark:
            levels.setdefault(column, {})[level] = position
    return levels


def source_column(name: str) -> str:
    """Return the column of the table from which the feature `name` was made."""
    return name.partition(_MARK)[0]


def with_levels(
    view: str, block: np.ndarray, found: Sequence[str], expected: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Return `block` and its names, with each text column encoded by the expected levels."""
    wanted, given = levels_of(expected), levels_of(found)
    parts, names, replaced = [], [], set()
    for column, levels in wanted.items():
        at = given.get(column, {})
        # A text column without any text in these rows looks like an empty column of numbers.
        sources = list(at.values()) or [j for j, name in enumerate(found) if name == column]
        if not sources or not (at or np.isnan(block[:, sources]).all()):
            continue
        warn_of_unseen(view, column, [v for v in at if v not in levels and 1 in block[:, at[v]]])
        zeros = block[:, sources[0]] * 0  # NaN where the cell is missing
        parts += [block[:, at[level]] if level in at else zeros for level in levels]
        names += [level_name(column, level) for level in levels]
        replaced.update(sources)
    if not replaced:
        return block, list(found)
    kept = [j for j in range(len(found)) if j not in replaced]
    return np.column_stack([block[:, kept], *parts]), [found[j] for j in kept] + names


def warn_of_unseen(view: str, column: str, unseen: Sequence[str]) -> None:
    if unseen:
        where = f"View {view!r}, column {column!r}: training never saw "
        effect = ". Such a row counts as having none of the known values."
        warnings.warn(TallyWarning(where, set(unseen), effect), stacklevel=2)
