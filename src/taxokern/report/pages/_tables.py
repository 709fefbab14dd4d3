"""The tables and heat maps that the templates draw, cut to a size that a browser shows at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from taxokern.report.plots._drawing import family_order
from taxokern.taxonomy._internal import node_text

MAX_CLASSES = 200  # in a figure
MAX_TABLE_ROWS = 2000
_MAX_MAP_ROWS = 2 * MAX_CLASSES  # with the inner nodes
_MAX_WRITTEN_COLUMNS = 40  # a wider map has small cells, and shows a figure on hover
_SHADES = 8


@dataclass(frozen=True)
class Table:
    """`kinds` say how each column is written: "text", "bar", or the name of a filter."""

    titles: list[str]
    kinds: list[str]
    rows: list[tuple[Any, ...]]
    total: int


def table(columns: Mapping[str, tuple[str, Any]], keep_lowest: str | None = None) -> Table:
    """From ``{title: (kind, values)}``. If too long, it keeps the lowest of one column."""
    frame = pd.DataFrame({title: list(values) for title, (_, values) in columns.items()})
    ranked = frame if keep_lowest is None else frame.sort_values(keep_lowest, kind="stable")
    rows = list(ranked.head(MAX_TABLE_ROWS).sort_index().itertuples(index=False, name=None))
    return Table(list(columns), [kind for kind, _ in columns.values()], rows, len(frame))


@dataclass(frozen=True)
class HeatMap:
    """A cell is its shade and its text. Shades run from -8 (orange) by 0 (blank) to 8 (blue)."""

    columns: list[str]
    families: list[tuple[str, int]]  # each with its number of columns
    rows: list[tuple[str, list[tuple[int, str]]]]
    shape: tuple[int, int]  # before it was cut
    ends: tuple[str, str]  # of the scale
    signed: bool  # whether the scale has its orange half

    @property
    def dense(self) -> bool:
        return len(self.columns) > _MAX_WRITTEN_COLUMNS


def hundredths(value: float) -> str:
    return str(round(100 * value))


def heat_map(
    frame: pd.DataFrame,
    *,
    text: Callable[[float], str] = hundredths,
    top: float | None = None,
    stretch: bool = False,
    families: Mapping[str, str] | None = None,
    starred: pd.DataFrame | None = None,
) -> HeatMap:
    """Shade `frame` in proportion to its values, up to `top` or the largest. NaN stays empty.

    With `stretch` the scale starts at the smallest value, if none is negative.
    """
    shape, spans = frame.shape, []
    if families is not None:
        frame = frame[by_family(list(frame.columns), families)]
    frame = frame.iloc[:_MAX_MAP_ROWS, :MAX_CLASSES]
    if families is not None and len({families[view] for view in frame}) < frame.shape[1]:
        spans = [(name, len(list(run))) for name, run in groupby(frame, families.__getitem__)]
    values = frame.to_numpy(float)
    known = np.where(np.isfinite(values), values, 0)
    top = top or float(np.abs(known).max(initial=0)) or 1.0
    lowest = float(values.min(initial=top, where=np.isfinite(values)))
    bottom = lowest if stretch and 0 < lowest < top else 0.0
    levels = shades((known - bottom) / (top - bottom)) * np.isfinite(values)
    stars = np.zeros(values.shape, bool)
    if starred is not None:
        stars = starred.reindex_like(frame).to_numpy(bool)
    rows = [
        (
            node_text(name),
            [
                (level, text(value) + "*" * star if np.isfinite(value) else "")
                for level, value, star in zip(*(part.tolist() for part in row), strict=True)
            ],
        )
        for name, *row in zip(frame.index, levels, values, stars, strict=True)
    ]
    signed = bool((levels < 0).any())
    ends = text(-top if signed else bottom), text(top)
    return HeatMap([node_text(name) for name in frame.columns], spans, rows, shape, ends, signed)


def weight_map(shares: pd.DataFrame, families: Mapping[str, str] | None) -> HeatMap:
    """Of rows that add up to 1. Equal shares get a middle shade, not the darkest."""
    top = max(float(shares.max().max()), 2 / shares.shape[1])
    return heat_map(shares, top=top, families=families)


def shades(shares: np.ndarray, rounding: Callable[..., np.ndarray] = np.rint) -> np.ndarray:
    """The shades of values from -1 to 1."""
    return (np.sign(shares) * rounding(_SHADES * np.abs(shares).clip(max=1))).astype(int)


def by_family(views: list[str], families: Mapping[str, str]) -> list[str]:
    """`views` with those of a family side by side, and otherwise in their order."""
    return [views[i] for i in family_order([families[view] for view in views])]
