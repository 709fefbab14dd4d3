"""Plots of what a fitted model has learned."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import check_number
from taxokern.exceptions import InputError
from taxokern.metric._internal import BaseTree, as_matrix, inner_position
from taxokern.model import Model
from taxokern.report.plots import _drawing as draw
from taxokern.selection._internal import summary_of
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, fit_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INDENT = 3  # letters per level


def plot_view_weights(model: Any, *, importances: bool = False, ax: "Axes | None" = None) -> "Axes":
    """Plot the views' relative weights per class or node as a heat map, grouped by family.

    Parameters
    ----------
    model : fitted Model, MKL classifier, KernelForest or tree of metrics
    importances : bool, default=False
        Show `view_importances_` instead: the rise in held-out loss without each view.
    ax : Axes, optional
        By default, a new figure of a suitable size.
    """
    summary = summary_of(model)
    if summary.view_weights is None:
        raise TypeError(f"{summary.method} has no view weights. Give MKL or a tree of metrics.")
    table = summary.view_importances if importances else summary.view_weights
    if table is None:
        message = "Importances need held-out rows. Fit MKLClassifierCV or KernelForest."
        raise InputError(message, option="importances")
    if summary.taxonomy is not None:
        table = table.iloc[np.argsort(summary.taxonomy.index(table.index), kind="stable")]
    label = "held-out importance" if importances else "relative weight"
    return draw.heat_map(table, ax, label, groups=summary.view_families)


def plot_metric(
    model: Any, node: Hashable = None, *, top: int = 30, ax: "Axes | None" = None
) -> "Axes":
    """Plot ``metrics_[node]`` as a heat map, for the features that add most to its distances.

    Parameters
    ----------
    model : fitted TreeOfMetrics or TreeOfMetricsCV, or a Model that holds one
    node : inner node, default=the root
    top : int, default=30
        The maximum number of features to show. They keep their original order.
    ax : Axes, optional
    """
    check_is_fitted(model)
    tree = model.learner_ if isinstance(model, Model) else model
    if not isinstance(tree, BaseTree):
        raise TypeError(f"plot_metric takes a tree of metrics; got {type(tree).__name__}.")
    check_number(top, "top", Integral, min_val=1)
    position = 0 if node is None else inner_position(tree.taxonomy_, node)
    weights = tree._feature_weights().iloc[position]
    shown = np.sort(np.argsort(-weights.to_numpy(), kind="stable")[:top])
    # Select first, because a wide table's whole matrix may not fit in memory.
    matrix, names = as_matrix(tree.node_metrics_[position][shown]), weights.index[shown]
    table = pd.DataFrame(matrix / tree.unit_**2, names, names)
    ax = draw.heat_map(table, ax, "entry of the metric's matrix", signed=True)
    part = f": {top} of {len(weights):,} features" if top < len(weights) else ""
    ax.set_title(draw.label_of(tree.taxonomy_.internal_nodes[position]) + part, **draw.LITERAL)
    return ax


def plot_taxonomy(
    source: Any, *, scores: Mapping[Any, float] | pd.Series | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot a taxonomy as an indented outline, with one line per node.

    Parameters
    ----------
    source : Taxonomy, or a fitted model
        With a model, each node is followed by its most important view or feature.
    scores : mapping or Series of node to fraction, optional
        Scores to show beside the nodes, such as ``tom.node_accuracy(X, y)["accuracy"]``.
    ax : Axes, optional
    """
    tree, main = (source, {}) if isinstance(source, Taxonomy) else _tree_and_main_inputs(source)
    known = {node: x for node, x in ({} if scores is None else scores).items() if not np.isnan(x)}
    score_at = dict(zip(tree.index(known).tolist(), known.values(), strict=True))
    labels = [
        draw.label_of(node)
        + (f"  {100 * score_at[at]:.0f}%" if at in score_at else "")
        + (f"  [{draw.label_of(main[at])}]" if at in main else "")
        for at, node in enumerate(tree.nodes)
    ]
    parents = tree.parents
    is_leaf = np.bincount(parents[1:], minlength=len(parents)) == 0
    x, y, n_lines = _INDENT * depths(parents), np.arange(len(parents)), len(parents)
    n_letters = max(x + [len(label) + 2 for label in labels])
    ax = draw.axes_or_new(ax, max(3, 0.1 * n_letters), draw.axis_inches(n_lines))
    size, step = draw.font_and_step(draw.points_per_item(ax.yaxis, n_lines))
    size = min(size, max(5, draw.points_per_item(ax.xaxis, n_letters) / 0.6))

    ax.hlines(y[1:], x[parents[1:]], x[1:], color=draw.GREY, linewidth=0.7)
    ax.vlines(x[parents[1:]], y[parents[1:]], y[1:], color=draw.GREY, linewidth=0.7)
    for at in np.flatnonzero(y % step == 0):
        colour, weight = ("black", "normal") if is_leaf[at] else (draw.BLUE, "bold")
        style = {"color": colour, "weight": weight, "size": size, "va": "center", **draw.LITERAL}
        ax.annotate(labels[at], (x[at], y[at]), (4, 0), textcoords="offset points", **style)
    ax.scatter(x[~is_leaf], y[~is_leaf], s=size, color=draw.BLUE, zorder=2)
    ax.set(xlim=(-1, n_letters), ylim=(n_lines - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _tree_and_main_inputs(model: Any) -> tuple[Taxonomy, dict[int, str]]:
    """Return a model's taxonomy, and the most important view or feature by node number."""
    summary = summary_of(model)
    tree = summary.taxonomy or fit_labels(None, summary.classes)[0]
    table = summary.feature_weights
    if table is None and len(summary.view_families) > 1:
        table = summary.view_importances
    if table is None:
        return tree, {}
    table = table[table.max(axis=1) > 0]
    return tree, dict(zip(tree.index(table.index).tolist(), table.idxmax(axis=1), strict=True))
