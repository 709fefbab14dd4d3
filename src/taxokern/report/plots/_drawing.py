"""What the plots share: figures of a fitting size, labels that fit, and heat maps.

Matplotlib is imported on first use, so that writing a page does not wait for it.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from taxokern.taxonomy._internal import node_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
GREY = "0.45"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text from a user

_LARGEST_FONT, _SMALLEST_FONT = 9.0, 5.0
_LEADING = 1.15
_LONGEST_NAME = 40


def label_of(name: Any) -> str:
    """One line. A long name loses its middle, as names tend to differ at either end."""
    text, half = " ".join(node_text(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def inches_for(n: int) -> float:
    """The length of an axis with n labels."""
    return float(np.interp(n, [2, 10, 40, 300], [1.8, 3.6, 7.5, 35]))


def inches_of(names: Iterable[Any]) -> float:
    """About the width of the longest label."""
    return 0.075 * max(len(label_of(name)) for name in names)


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def points_each(axis: "Axis", n: int) -> float:
    """The room for each of n things along `axis`."""
    box = axis.axes.bbox
    pixels = box.width if axis is axis.axes.xaxis else box.height
    return 72 * pixels / axis.axes.figure.dpi / n


def font_and_step(room: float) -> tuple[float, int]:
    """A font size for lines `room` points apart, and the step at which they then fit."""
    size = float(np.clip(room / _LEADING, _SMALLEST_FONT, _LARGEST_FONT))
    return size, ceil(_SMALLEST_FONT * _LEADING / room)


def name_ticks(axis: "Axis", names: Sequence[Any], **style: Any) -> None:
    size, step = font_and_step(points_each(axis, len(names)))
    labels = [label_of(name) for name in names[::step]]
    axis.set_ticks(range(0, len(names), step), labels, fontsize=size, **style, **PLAIN)
    axis.set_tick_params(length=0 if step == 1 else 2)


def heat_map(
    table: pd.DataFrame,
    ax: "Axes | None",
    meaning: str,
    *,
    limit: float | None = None,
    signed: bool = False,
    texts: np.ndarray | None = None,
) -> "Axes":
    """Colours run from 0, or -limit if `signed`, to `limit`. NaN is grey.

    Where cells are large enough they show `texts`, by default their values.
    """
    values, (n_rows, n_columns) = table.to_numpy(float), table.shape
    known = values[~np.isnan(values)]
    limit = limit or float((np.abs(known) if signed else known).max(initial=0)) or 1.0
    width = inches_for(n_columns) + inches_of(table.index) + 1.6
    ax = axes_or_new(ax, width, inches_for(n_rows) + inches_of(table.columns) + 0.8)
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
    # A bar as long as a map of 200 rows would be as wide as a column of it.
    shrink = min(1, 300 / points_each(ax.yaxis, 1))
    ax.figure.colorbar(image, ax=ax, label=meaning, shrink=shrink, anchor=(0, 1), pad=0.02)

    cell_width = 0.8 * points_each(ax.xaxis, n_columns)  # the labels will take their share
    name_ticks(ax.yaxis, table.index.tolist())
    upright = 72 * inches_of(table.columns) > cell_width
    name_ticks(ax.xaxis, table.columns.tolist(), rotation=90 * upright)

    if texts is None:
        texts = np.where(np.isnan(values), "", np.char.mod("%.2f", values.round(2) + 0.0))
    fits = cell_width > 4.5 * np.char.str_len(texts).max() and points_each(ax.yaxis, n_rows) > 11
    if fits and values.size <= 1000:
        for (row, column), text in np.ndenumerate(texts):
            dark = abs(values[row, column]) > 0.67 * limit and (signed or values[row, column] > 0)
            colour = "white" if dark else "black"
            ax.text(column, row, text, color=colour, size=7, ha="center", va="center")
    return ax


def family_order(families: Sequence[str]) -> np.ndarray:
    """An order that brings each family together, where its first member stands."""
    return np.argsort(pd.factorize(np.array(families, object))[0], kind="stable")


def divide(ax: "Axes", groups: Sequence[Any], *, rows: bool = False) -> None:
    """Draw a line between runs of equal `groups`: of the columns, and perhaps of the rows too."""
    sizes = [len(list(run)) for _, run in groupby(groups)]
    if max(sizes) > 1:
        for edge in np.cumsum(sizes)[:-1] - 0.5:
            ax.axvline(edge, color=GREY, linewidth=0.7)
            if rows:
                ax.axhline(edge, color=GREY, linewidth=0.7)
