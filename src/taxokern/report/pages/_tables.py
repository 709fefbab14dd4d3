"""The tables and heat maps of the pages, cut to a size that a browser shows without delay."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from taxokern.taxonomy._internal import node_text

MAX_CLASSES = 200  # in a figure
_MAX_TABLE_ROWS = 2000
_MAX_SAVED_CELLS = 500_000  # in one CSV file
_MAX_MAP_ROWS = 2 * MAX_CLASSES  # leaves room for the inner nodes
_N_SHADES = 8
SHORTEST_SCALE = 0.2  # so that a map of tiny values stays pale


@dataclass(frozen=True)
class Table:
    """`kinds` give each column's format: "text", "bar", or the name of a template filter."""

    titles: list[str]
    kinds: list[str]
    rows: list[tuple[Any, ...]]
    total: int  # the number of rows before it was cut
    saved: pd.DataFrame  # for the CSV file, which holds far more rows than the page shows
    kept: str  # which rows are shown if it was cut, with a place for their number


def table(columns: Mapping[str, tuple[str, Any]], keep_lowest: str | None = None) -> Table:
    """Make a table from ``{title: (kind, values)}``.

    A long one shows its first rows, or those with the lowest values in the column `keep_lowest`.
    """
    frame = pd.DataFrame({title: list(values) for title, (_, values) in columns.items()})
    ranked = frame if keep_lowest is None else frame.sort_values(keep_lowest, kind="stable")
    rows = list(ranked.head(_MAX_TABLE_ROWS).sort_index().itertuples(index=False, name=None))
    kinds = [kind for kind, _ in columns.values()]
    kept = "{} lowest-scoring" if keep_lowest else "first {}"
    saved = first_rows(ranked).sort_index()
    saved = saved.assign(**{t: 100 * saved[t] for t in columns if columns[t][0] == "points"})
    saved = saved.round({t: 6 for t in columns if columns[t][0] != "figure"})  # any unit
    return Table(list(columns), kinds, rows, len(frame), saved, kept)


def first_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return as much of `frame` as a page may carry in a CSV file."""
    return frame.head(_MAX_SAVED_CELLS // frame.shape[1])


def needs_table(needs: pd.DataFrame) -> Table:
    """Lay out the result of `view_needs`."""
    names = [name if kind == "view" else f"{name} (family)" for name, kind in needs["kind"].items()]
    figures = {"Needed": "needed", "At least": "low", "At most": "high", "Used": "used"}
    return table(
        {"View": ("text", names), "Verdict": ("text", needs["verdict"])}
        | {title: ("points", needs[column]) for title, column in figures.items()}
    )


@dataclass(frozen=True)
class HeatMap:
    """A shade and a text per cell. Shades run from -8 (orange) through 0 (blank) to 8 (blue)."""

    rows: list[str]
    columns: list[str]
    shades: list[list[int]]
    texts: list[list[str]]
    shape: tuple[int, int]  # before it was cut
    ends: tuple[str, str]  # the labels of the colour scale
    signed: bool  # whether the scale has its orange half
    saved: pd.DataFrame  # for the CSV file: the values shown, with the rows' names first
    families: tuple[tuple[str, int], ...] = ()  # each with its number of columns


def heat_map(
    frame: pd.DataFrame,
    families: Mapping[str, str] | None = None,
    *,
    text: Callable[[float], str] = lambda value: str(round(100 * value)),
    top: float | None = None,
    starred: pd.DataFrame | None = None,
) -> HeatMap:
    """Shade `frame` in proportion to its values, from 0 to `top`. NaN stays empty.

    By default `top` is the largest value, or `SHORTEST_SCALE`. `families` groups columns of views.
    """
    shape, spans = frame.shape, []
    frame = frame[by_family(frame, families)] if families else frame
    frame = frame.iloc[:_MAX_MAP_ROWS, :MAX_CLASSES]
    if families and len({families[view] for view in frame}) < frame.shape[1]:
        spans = [(name, len(list(run))) for name, run in groupby(frame, families.__getitem__)]
    values = frame.to_numpy(float)
    known = np.isfinite(values)
    top = top or float(np.abs(values[known]).max(initial=SHORTEST_SCALE))
    levels = shades(np.where(known, values, 0) / top)
    texts = np.full(values.shape, "", object)
    texts[known] = [text(value) for value in values[known].tolist()]
    if starred is not None:
        texts[known & starred.reindex_like(frame).to_numpy(bool)] += "*"
    signed = bool((levels < 0).any())
    ends = text(-top if signed else 0), text(top)
    rows, columns = (list(map(node_text, names)) for names in frame.axes)
    saved = with_row_names(values.round(6), rows, columns)
    return HeatMap(
        rows, columns, levels.tolist(), texts.tolist(), shape, ends, signed, saved, (*spans,)
    )


def with_row_names(values: np.ndarray, rows: list[str], columns: list[str]) -> pd.DataFrame:
    """Return a matrix as a table whose first column, which has no title, names the rows."""
    return pd.DataFrame(values, rows, columns).reset_index(names="", allow_duplicates=True)


def weight_map(relative_weights: pd.DataFrame, families: Mapping[str, str]) -> HeatMap:
    """Shade rows that sum to 1, so that equal weights get a middle shade and not the darkest."""
    top = max(float(relative_weights.max().max()), 2 / relative_weights.shape[1], SHORTEST_SCALE)
    return heat_map(relative_weights, families, top=top)


def by_family(views: Iterable[str], families: Mapping[str, Hashable]) -> list[str]:
    """Return `views` with each family brought together at the position of its first view."""
    groups: dict[Hashable, list[str]] = {}
    for view in views:
        groups.setdefault(families[view], []).append(view)
    return [view for group in groups.values() for view in group]


def shades(values: np.ndarray, rounding: Callable[..., np.ndarray] = np.rint) -> np.ndarray:
    """Return the shades of values from -1 to 1."""
    return (np.sign(values) * rounding(_N_SHADES * np.abs(values).clip(max=1))).astype(int)
