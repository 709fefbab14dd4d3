"""Plots of results: predictions against the true labels, an `Analysis` and a `Comparison`."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve
from sklearn.utils.validation import check_consistent_length

from taxokern._messages import listed
from taxokern.evaluation._internal import Unit, label_of
from taxokern.exceptions import InputError
from taxokern.report.plots import _drawing as draw
from taxokern.selection import average_precision
from taxokern.selection._internal import indicator_matrix, label_array, node_index
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taxokern.evaluation import Analysis, Comparison

_DASHES = "-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))  # one per highlighted curve


def plot_confusion(
    y_true: Any, y_pred: Any, *, taxonomy: Taxonomy | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot a confusion matrix. Numbers are counts, and colour is the fraction of the true class.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    taxonomy : Taxonomy, optional
        Sets the order of the classes, with lines between its top branches. A label may be an
        inner node. Labels outside the taxonomy, such as a background, come last.
    ax : Axes, optional
        By default, a new figure of a suitable size.
    """
    check_consistent_length(y_true, y_pred)
    truth, predicted = _label_list(y_true), _label_list(y_pred)
    if {isinstance(name, Real) for name in truth}.isdisjoint(
        isinstance(name, Real) for name in predicted
    ):
        raise InputError("One of y_true and y_pred holds numbers and the other text. Convert one.")
    found, branches = {*truth, *predicted}, None
    names = sorted(found, key=lambda name: (0, name) if isinstance(name, Real) else (1, str(name)))
    if taxonomy is not None:
        branches = _top_branches(taxonomy, names)
        names = list(branches)
    index, counts = node_index(names), np.zeros((len(names), len(names)), int)
    code_of = {name: code for code, name in enumerate(names)}
    np.add.at(counts, ([code_of[a] for a in truth], [code_of[b] for b in predicted]), 1)
    totals = counts.sum(axis=1, keepdims=True)
    fractions = pd.DataFrame(counts / np.where(totals > 0, totals, np.nan), index, index)
    label, texts = "fraction of the true class", np.where(counts > 0, counts.astype(str), "")
    ax = draw.heat_map(fractions, ax, label, limit=1, texts=texts, groups=branches, square=True)
    ax.set(xlabel="predicted class", ylabel="true class")
    return ax


def plot_precision_recall(
    y_true: Any,
    scores: Any,
    *,
    labels: Sequence[Any] | np.ndarray | None = None,
    highlight: Sequence[Any] | None = None,
    ap_definition: str = "step",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot a precision-recall curve for each class that has positive rows.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        One label per row, or a matrix of 0, 1 and NaN (unknown).
    scores : array-like of shape (n, k), or (n,) for the second of two classes
        From `decision_function` or `predict_proba`.
    labels : sequence of length k, optional
        The classes of the columns of `scores`, usually the model's `classes_`. By default, the
        sorted values of `y_true`, or its columns.
    highlight : list of up to five classes, optional
        These are coloured and named, and the others are grey. By default, five that are evenly
        spaced from the best average precision to the worst.
    ap_definition : {"step", "11-point", "envelope"}
    ax : Axes, optional
    """
    names, truth, scores = as_matrices(y_true, np.asarray(scores, float), labels)
    precisions = average_precision(truth, scores, definition=ap_definition)
    ranked, named = pick_curves(names, precisions, highlight)
    ax, lines = draw.axes_or_new(ax, 5.5, 4.5), {}
    for k in ranked:
        known = ~np.isnan(truth[:, k])
        precision, recall, _ = precision_recall_curve(truth[known, k], scores[known, k])
        (lines[k],) = ax.step(recall, precision, where="post", color="0.8", linewidth=0.6)
    mean = 100 * np.nanmean(precisions)
    name_curves(
        ax,
        [lines[k] for k in named],
        [f"{100 * precisions[k]:.1f}  {draw.label_of(names[k])}" for k in named],
        "average precision" + (f" (mean of {len(ranked)}: {mean:.1f})" if len(ranked) > 1 else ""),
        "lower left" if mean > 50 else "upper right",
    )
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
    return ax


def pick_curves(
    names: list[Any], values: np.ndarray, highlight: Sequence[Any] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes that have a score, from the best down, and those of them to name."""
    ranked = np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if not len(ranked):
        raise InputError(f"y_true has no row of {listed(names)}. Check the type of the labels.")
    if highlight is None:
        named = ranked[np.unique(np.linspace(0, len(ranked) - 1, len(_DASHES)).round().astype(int))]
    else:
        named = np.array([k for k in ranked if names[k] in list(highlight)], int)
        if not len(set(highlight)) == len(named) <= len(_DASHES):
            raise InputError(
                f"highlight takes a list of up to {len(_DASHES)} of the classes that have "
                f"positives, {listed([names[k] for k in ranked])}; got {highlight!r}.",
                option="highlight",
            )
    return ranked, named


def name_curves(
    ax: "Axes",
    lines: list[Any],
    texts: list[str],
    title: str | None,
    place: Any,
    colours: Sequence[str] = draw.COLOURS,
) -> None:
    """Give each line a colour and a dash pattern of its own, and name it in the legend."""
    for line, colour, dashes in zip(lines, colours, _DASHES, strict=False):
        line.set(color=colour, linestyle=dashes, linewidth=1.8, zorder=3)
    legend = ax.legend(
        lines, texts, title=title, loc=place, fontsize=8, title_fontsize=8, handlelength=3
    )
    for text in legend.get_texts():
        text.set(**draw.LITERAL)


def _label_list(y: Any) -> list[Any]:
    labels = np.asarray(y)
    if labels.ndim != 1 or not len(labels):
        raise InputError(
            f"A confusion matrix takes one label per row; got the shape {labels.shape}. "
            "For multi-label data, use plot_precision_recall."
        )
    return labels.tolist()


def _path(taxonomy: Taxonomy, label: Any) -> list[int]:
    """Return the node numbers down to `label`. A label outside the tree sorts after all others."""
    try:
        return taxonomy.index([*taxonomy.ancestors(label), label]).tolist()
    except InputError:
        return [len(taxonomy.nodes)]


def _top_branches(taxonomy: Taxonomy, labels: list[Any]) -> dict[Any, tuple[int, ...]]:
    """Map labels, in the taxonomy's order, to their paths down to the first fork between them."""
    paths = sorted(((label, _path(taxonomy, label)) for label in labels), key=lambda pair: pair[1])
    inside = [path for _, path in paths if path[0] == 0] or [[]]
    shared = sum(a == b for a, b in zip(inside[0], inside[-1], strict=False))
    return {label: tuple(path[: shared + 1]) for label, path in paths}


def as_matrices(
    y_true: Any, scores: np.ndarray, classes: Any
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """Return the k class names, and the true labels and the scores, both as (n, k)."""
    labels = label_array(y_true)
    names = None if classes is None else [plain(name) for name in classes]
    if labels.ndim == 1:
        names = np.unique(labels).tolist() if names is None else names
        names = names[1:] if scores.ndim == 1 and len(names) == 2 else names
        truth = np.column_stack([labels == name for name in names]).astype(float)
    elif isinstance(y_true, pd.DataFrame):
        names = y_true.columns.tolist() if names is None else names
        truth = indicator_matrix(y_true.reindex(columns=names))
    else:
        truth = indicator_matrix(labels)
        names = list(range(truth.shape[1])) if names is None else names
    scores = scores.reshape(len(scores), -1)
    if scores.shape != truth.shape or len(names) != truth.shape[1]:
        raise InputError(
            f"scores has the shape {scores.shape}, but there are {len(truth)} rows of the "
            f"{len(names)} classes {listed(names)}. Name its columns with labels=model.classes_."
        )
    return names, truth, scores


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
    unit = Unit.of(comparison)
    points = unit.factor * summary[columns].astype(float)
    if gain:
        points.loc[baseline] = 0.0
    middle, low, high = points.to_numpy().T
    rows = range(len(points))
    ax = draw.axes_or_new(ax, 6.5, 1 + 0.3 * len(points))
    ax.axvline(points[columns[0]][baseline], color=draw.GREY, linestyle="--", linewidth=0.8)
    ax.hlines(rows, low, high, color=draw.BLUE)
    ax.plot(middle, rows, "o", color=draw.BLUE)
    draw.name_ticks(ax.yaxis, list(map(label_of, points.index)))
    what = f", gain{' in' * bool(unit.points)}{unit.points} over the {baseline}"
    what = what if gain else ", percent" * bool(unit.points)
    ax.set(xlabel=comparison.metric + what, ylim=(len(points) - 0.5, -0.5))
    return ax
