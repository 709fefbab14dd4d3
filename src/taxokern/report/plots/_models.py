"""Plots of what a fitted model has learned."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from taxokern.exceptions import InputError
from taxokern.metric._internal import BaseTree, inner_position
from taxokern.model import KernelForest, Model
from taxokern.report.plots._drawing import (
    BLUE,
    GREY,
    PLAIN,
    axes_or_new,
    divide,
    family_order,
    font_and_step,
    heat_map,
    inches_for,
    label_of,
    points_each,
)
from taxokern.selection._internal import node_index
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, fit_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INDENT = 3  # letters a level


def plot_view_weights(model: Any, *, importances: bool = False, ax: "Axes | None" = None) -> "Axes":
    """A heat map of the views' weights, by class or node. Views are grouped by family.

    Parameters
    ----------
    model : fitted Model, MKL classifier, KernelForest or tree of metrics
    importances : bool, default=False
        Show `view_importances_` instead: what each class relies on, by held-out loss.
    ax : Axes, optional
        By default, a new figure of a fitting size.
    """
    learner = _learner(model)
    if not hasattr(learner, "view_weights"):
        raise TypeError(f"{type(learner).__name__} has no view weights. Give MKL or a tree.")
    table, meaning = learner.view_weights(), "share of the weight"
    if importances:
        if not hasattr(learner, "view_importances_"):
            raise InputError("Importances need held-out rows. Fit MKLClassifierCV or KernelForest.")
        table = pd.DataFrame(learner.view_importances_, table.index, table.columns)
        meaning = "held-out importance"
    if hasattr(learner, "taxonomy_"):
        table = table.iloc[np.argsort(learner.taxonomy_.index(table.index), kind="stable")]
    families = np.array(getattr(learner, "view_families_", table.columns))
    order = family_order(families.tolist())
    ax = heat_map(table.iloc[:, order], ax, meaning)
    divide(ax, families[order].tolist())
    return ax


def plot_metric(
    model: Any, node: Hashable = None, *, top: int = 30, ax: "Axes | None" = None
) -> "Axes":
    """A heat map of ``metrics_[node]``, on the features with the largest share of its distances.

    Parameters
    ----------
    model : fitted TreeOfMetrics or TreeOfMetricsCV, or a Model that holds one
    node : inner node, default=the root
    top : int, default=30
        The most features to show. They stay in their own order.
    ax : Axes, optional
    """
    tree = _learner(model)
    if not isinstance(tree, BaseTree):
        raise TypeError(f"plot_metric takes a tree of metrics; got {type(tree).__name__}.")
    check_scalar(top, "top", Integral, min_val=1)
    position = 0 if node is None else inner_position(tree.taxonomy_, node)
    shares = tree._feature_weights().to_numpy()[position]
    shown = np.sort(np.argsort(-shares, kind="stable")[:top])
    factor = tree.node_metrics_[position][shown]  # all of a wide table's M would not fit in memory
    matrix = (factor @ factor.T if factor.ndim == 2 else np.diag(factor)) / tree.unit_**2
    names = [tree.feature_names_[feature] for feature in shown]
    ax = heat_map(pd.DataFrame(matrix, names, names), ax, "entry of the metric", signed=True)
    part = f": {top} of {len(shares):,} features" if top < len(shares) else ""
    ax.set_title(label_of(tree.taxonomy_.internal_nodes[position]) + part, **PLAIN)
    return ax


def plot_taxonomy(
    source: Any, *, scores: Mapping[Any, float] | pd.Series | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The tree as an indented outline, with a line for each node.

    Parameters
    ----------
    source : Taxonomy, or a fitted model
        With a model, a node also names the view that it relies on most, or its main feature.
    scores : mapping or Series of node to fraction, optional
        Shown beside those nodes, as in ``tom.node_accuracy(X, y)["accuracy"]``.
    ax : Axes, optional
    """
    tree, notes = (source, {}) if isinstance(source, Taxonomy) else _tree_and_notes(source)
    known = {node: x for node, x in ({} if scores is None else scores).items() if not np.isnan(x)}
    figures = dict(zip(tree.index(known).tolist(), known.values(), strict=True))
    labels = [
        label_of(node)
        + (f"  {100 * figures[at]:.0f}%" if at in figures else "")
        + (f"  [{label_of(notes[at])}]" if at in notes else "")
        for at, node in enumerate(tree.nodes)
    ]
    parents = tree.parents
    is_leaf = np.bincount(parents[1:], minlength=len(parents)) == 0
    x, y, n_lines = _INDENT * depths(parents), np.arange(len(parents)), len(parents)
    n_letters = max(x + [len(label) + 2 for label in labels])
    ax = axes_or_new(ax, max(3, 0.1 * n_letters), inches_for(n_lines))
    size, step = font_and_step(points_each(ax.yaxis, n_lines))
    size = min(size, max(5, points_each(ax.xaxis, n_letters) / 0.6))

    ax.hlines(y[1:], x[parents[1:]], x[1:], color=GREY, linewidth=0.7)
    ax.vlines(x[parents[1:]], y[parents[1:]], y[1:], color=GREY, linewidth=0.7)
    for at in np.flatnonzero(y % step == 0):
        colour, weight = ("black", "normal") if is_leaf[at] else (BLUE, "bold")
        style = {"color": colour, "weight": weight, "size": size, "va": "center", **PLAIN}
        ax.annotate(labels[at], (x[at], y[at]), (4, 0), textcoords="offset points", **style)
    ax.scatter(x[~is_leaf], y[~is_leaf], s=size, color=BLUE, zorder=2)
    ax.set(xlim=(-1, n_letters), ylim=(n_lines - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _learner(model: Any) -> Any:
    check_is_fitted(model)
    return _learner(model.learner_) if isinstance(model, Model | KernelForest) else model


def _tree_and_notes(model: Any) -> tuple[Taxonomy, dict[int, str]]:
    """A model's compact tree, and by the number of a node, what it uses most."""
    learner = _learner(model)
    tree = getattr(learner, "taxonomy_", None)
    if tree is None:
        tree, _ = fit_labels(getattr(model, "taxonomy_", None), learner.classes_)
    if isinstance(learner, BaseTree):
        uses = pd.DataFrame(
            learner._feature_weights().to_numpy(),
            node_index(tree.internal_nodes),
            learner.feature_names_,
        )
    elif len(getattr(learner, "view_names_", ())) > 1 and hasattr(learner, "view_importances_"):
        nodes = node_index(learner.problem_names_)
        uses = pd.DataFrame(learner.view_importances_, nodes, learner.view_names_)
    else:
        return tree, {}
    uses = uses[uses.max(axis=1) > 0]
    return tree, dict(zip(tree.index(uses.index).tolist(), uses.idxmax(axis=1), strict=True))
