"""Helpers for the plots: figure sizes, labels that fit, and heat maps."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from taxokern.report.pages._tables import SHORTEST_SCALE, by_family
from taxokern.selection._internal import node_index
from taxokern.taxonomy._internal import node_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
BLUE, GREY = COLOURS[0], "0.45"
# For users' text, which is not TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_LARGEST_FONT, _SMALLEST_FONT = 9.0, 5.0
_LINE_SPACING = 1.15
_LONGEST_NAME = 40


def label_of(name: Any) -> str:
    """Return a name on one line. A long one loses its middle, as names differ most at the ends."""
    text, half = " ".join(node_text(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def axis_inches(n: int) -> float:
    """Return the length of an axis with n labels."""
    return float(np.interp(n, [2, 10, 40, 300], [1.8, 3.6, 7.5, 35]))


def label_inches(names: Iterable[Any]) -> float:
    """Estimate the width of the longest label."""
    return 0.075 * max(len(label_of(name)) for name in names)


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def points_per_item(axis: "Axis", n: int) -> float:
    """Return the space, in points, for each of n items along `axis`."""
    box = axis.axes.bbox
    pixels = box.width if axis is axis.axes.xaxis else box.height
    return 72 * pixels / axis.axes.figure.dpi / n


def font_and_step(room: float) -> tuple[float, int]:
    """Return a font size for lines `room` points apart, and n if only every nth line fits."""
    size = float(np.clip(room / _LINE_SPACING, _SMALLEST_FONT, _LARGEST_FONT))
    return size, ceil(_SMALLEST_FONT * _LINE_SPACING / room)


def name_ticks(axis: "Axis", names: Sequence[Any], **style: Any) -> None:
    size, step = font_and_step(points_per_item(axis, len(names)))
    labels = [label_of(name) for name in names[::step]]
    axis.set_ticks(range(0, len(names), step), labels, fontsize=size, **style, **LITERAL)
    axis.set_tick_params(length=0 if step == 1 else 2)


def heat_map(
    table: pd.DataFrame,
    ax: "Axes | None",
    colour_label: str,
    *,
    limit: float | None = None,
    signed: bool = False,
    texts: np.ndarray | None = None,
    groups: Mapping[Any, Hashable] | None = None,
    square: bool = False,
) -> "Axes":
    """Draw `table` in colours from 0, or from -limit if `signed`, to `limit`. NaN is grey.

    Cells that are large enough show `texts`, by default their values. Columns that `groups` maps
    to one value stand together between lines, and so do the rows if the table is `square`.
    """
    if groups:
        order = node_index(by_family(table, groups))
        table = table.reindex(index=order if square else None, columns=order)
    values, (n_rows, n_columns) = table.to_numpy(float), table.shape
    known = values[~np.isnan(values)]
    largest = np.abs(known).max(initial=0) if signed else known.max(initial=SHORTEST_SCALE)
    limit = limit or float(largest) or 1.0
    width = axis_inches(n_columns) + label_inches(table.index) + 1.6
    ax = axes_or_new(ax, width, axis_inches(n_rows) + label_inches(table.columns) + 0.8)
    image = ax.imshow(
        values,
        cmap="RdBu" if signed else "Blues",
        vmin=-limit if signed else 0,
        vmax=limit,
        aspect="auto",
        origin="upper",
        interpolation="nearest",
    )
    ax.set_facecolor("0.8")
    ax.grid(False)
    # A full-height colour bar on a tall map would also be very wide.
    shrink = min(1, 300 / points_per_item(ax.yaxis, 1))
    ax.figure.colorbar(image, ax=ax, label=colour_label, shrink=shrink, anchor=(0, 1), pad=0.02)

    cell_width = 0.8 * points_per_item(ax.xaxis, n_columns)  # the labels will take the rest
    name_ticks(ax.yaxis, table.index.tolist())
    upright = 72 * label_inches(table.columns) > cell_width
    name_ticks(ax.xaxis, table.columns.tolist(), rotation=90 * upright)

    if texts is None:
        texts = np.where(np.isnan(values), "", np.char.mod("%.2f", values.round(2) + 0.0))
    fits = (
        cell_width > 4.5 * np.char.str_len(texts).max() and points_per_item(ax.yaxis, n_rows) > 11
    )
    if fits and values.size <= 1000:
        for (row, column), text in np.ndenumerate(texts):
            dark = abs(values[row, column]) > 0.67 * limit and (signed or values[row, column] > 0)
            colour = "white" if dark else "black"
            ax.text(column, row, text, color=colour, size=7, ha="center", va="center")
    sizes = [len(list(run)) for _, run in groupby(table, groups.__getitem__)] if groups else [1]
    if max(sizes) > 1:
        for edge in np.cumsum(sizes)[:-1] - 0.5:
            ax.axvline(edge, color=GREY, linewidth=0.7)
            if square:
                ax.axhline(edge, color=GREY, linewidth=0.7)
    return ax
