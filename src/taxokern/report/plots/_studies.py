"""Plots of an `Analysis` and of a `Comparison`."""

from typing import TYPE_CHECKING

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
    table = analysis.class_alignment if classes else analysis.kernel_alignment
    label = "alignment with the class" if classes else "alignment between kernels"
    return draw.heat_map(table, ax, label, groups=analysis.families.to_dict(), square=not classes)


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
    return draw.heat_map(table, ax, label, groups=analysis.families.to_dict(), square=True)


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
