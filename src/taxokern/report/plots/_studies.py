"""Plots of an `Analysis` and of a `Comparison`."""

from typing import TYPE_CHECKING

import pandas as pd

from taxokern.report._families import by_family
from taxokern.report.plots import _drawing as draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taxokern.evaluation import Analysis, Comparison


def plot_alignment(
    analysis: "Analysis", *, classes: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Plot the centred alignment between the views' kernels as a heat map, grouped by family.

    Parameters
    ----------
    analysis : Analysis
        From `taxokern.evaluation.analyze`.
    classes : bool, default=False
        Show each kernel's alignment with each class instead.
    ax : Axes, optional
        By default, a new figure of a suitable size.
    """
    if classes:
        table, label = analysis.class_alignment, "alignment with the class"
    else:
        table, label = analysis.kernel_alignment, "alignment between kernels"
    return _by_view(table, analysis.families, ax, label, square=not classes)


def plot_diversity(
    analysis: "Analysis", *, maximum: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Plot a heat map of how much two views differ in which rows they classify correctly.

    Parameters
    ----------
    analysis : Analysis
    maximum : bool, default=False
        Show the maximum over the classes, not the mean.
    ax : Axes, optional
    """
    table = analysis.diversity_max if maximum else analysis.diversity_mean
    label = f"diversity, {'maximum' if maximum else 'mean'} over classes"
    return _by_view(table, analysis.families, ax, label, square=True)


def plot_comparison(
    comparison: "Comparison", *, gain: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Plot each method's mean score and its 95% interval, with a dashed line at the baseline.

    Parameters
    ----------
    comparison : Comparison
        From `taxokern.evaluation.compare`.
    gain : bool, default=False
        Show the gain over the baseline instead. These intervals are paired by split, so use them
        to judge whether a method is better.
    ax : Axes, optional
    """
    summary, baseline = comparison.summary, comparison.baseline
    columns = ["gain", "gain_low", "gain_high"] if gain else ["mean", "low", "high"]
    points = 100 * summary[columns].astype(float)
    if gain:
        points.loc[baseline] = 0.0
    middle, low, high = points.to_numpy().T
    rows = range(len(points))
    ax = draw.axes_or_new(ax, 6.5, 1 + 0.3 * len(points))
    ax.axvline(points[columns[0]][baseline], color=draw.GREY, linestyle="--", linewidth=0.8)
    ax.hlines(rows, low, high, color=draw.BLUE)
    ax.plot(middle, rows, "o", color=draw.BLUE)
    draw.name_ticks(ax.yaxis, points.index.tolist())
    unit = f"gain in points over the {baseline}" if gain else "percent"
    ax.set(xlabel=f"{comparison.metric}, {unit}", ylim=(len(points) - 0.5, -0.5))
    return ax


def _by_view(
    table: pd.DataFrame, families: pd.Series, ax: "Axes | None", label: str, *, square: bool
) -> "Axes":
    family_of = families.to_dict()
    views = by_family(families.index, family_of)
    ax = draw.heat_map(table.loc[views] if square else table, ax, label, families=family_of)
    if square:
        draw.add_dividers(ax, [family_of[view] for view in views], rows=True)
    return ax
