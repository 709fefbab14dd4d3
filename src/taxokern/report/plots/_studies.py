"""Plots of an `Analysis` and of a `Comparison`."""

from typing import TYPE_CHECKING

import pandas as pd

from taxokern.report.plots._drawing import (
    BLUE,
    GREY,
    axes_or_new,
    divide,
    family_order,
    heat_map,
    name_ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taxokern.evaluation import Analysis, Comparison


def plot_alignment(
    analysis: "Analysis", *, classes: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """A heat map of the centred alignment between the views' kernels, grouped by family.

    Parameters
    ----------
    analysis : Analysis
        From `taxokern.evaluation.analyze`.
    classes : bool, default=False
        Show each kernel's alignment with each class instead.
    ax : Axes, optional
        By default, a new figure of a fitting size.
    """
    if classes:
        table, meaning = analysis.class_alignment, "alignment with the class"
    else:
        table, meaning = analysis.kernel_alignment, "alignment between kernels"
    return _by_view(table, analysis.families, ax, meaning, square=not classes)


def plot_diversity(
    analysis: "Analysis", *, maximum: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """A heat map of how far two views differ in the rows that they get right.

    Parameters
    ----------
    analysis : Analysis
    maximum : bool, default=False
        Show the maximum over the classes, not the mean.
    ax : Axes, optional
    """
    table = analysis.diversity_max if maximum else analysis.diversity_mean
    meaning = f"diversity, {'maximum' if maximum else 'mean'} over classes"
    return _by_view(table, analysis.families, ax, meaning, square=True)


def plot_comparison(
    comparison: "Comparison", *, gain: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Each method's mean score and its 95% interval. The dashed line is the baseline's.

    Parameters
    ----------
    comparison : Comparison
        From `taxokern.evaluation.compare`.
    gain : bool, default=False
        Show the gain over the baseline instead. Its intervals are paired, so they are the ones
        that say whether a method is better.
    ax : Axes, optional
    """
    summary, baseline = comparison.summary, comparison.baseline
    columns = ["gain", "gain_low", "gain_high"] if gain else ["mean", "low", "high"]
    points = 100 * summary[columns].astype(float)
    if gain:
        points.loc[baseline] = 0.0
    middle, low, high = points.to_numpy().T
    rows = range(len(points))
    ax = axes_or_new(ax, 6.5, 1 + 0.3 * len(points))
    ax.axvline(points[columns[0]][baseline], color=GREY, linestyle="--", linewidth=0.8)
    ax.hlines(rows, low, high, color=BLUE)
    ax.plot(middle, rows, "o", color=BLUE)
    name_ticks(ax.yaxis, points.index.tolist())
    unit = f"points over the {baseline}" if gain else "percent"
    ax.set(xlabel=f"{comparison.metric}, {unit}", ylim=(len(points) - 0.5, -0.5))
    return ax


def _by_view(
    table: pd.DataFrame, families: pd.Series, ax: "Axes | None", meaning: str, *, square: bool
) -> "Axes":
    families = families.iloc[family_order(families.tolist())]
    table = table.loc[families.index, families.index] if square else table[families.index]
    ax = heat_map(table, ax, meaning)
    divide(ax, families.tolist(), rows=square)
    return ax
