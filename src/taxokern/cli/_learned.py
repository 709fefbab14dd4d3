"""What `fit` prints about the views and features that a model relies on."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from taxokern._messages import count
from taxokern.cli._console import percent, points, say, show_table

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.mkl import MKLClassifierCV
    from taxokern.model import Model
    from taxokern.selection._internal import Summary

_SHOWN = 3  # views or features for one class or node
_MOST_LINES = 7  # of a table, without --verbose
_LEAST_IMPORTANCE = 0.005


def show_learned(model: "Model", verbose: bool) -> None:
    """Print a short table of the views or the nodes; if `verbose`, all of them and each class."""
    from taxokern.selection._internal import summary_of

    summary, limit = summary_of(model), None if verbose else _MOST_LINES
    if summary.view_importances is None:
        _show_nodes(model, limit)
        return
    mkl = getattr(model.learner_, "learner_", model.learner_)  # a forest holds one
    how = f"approximated from {mkl.n_landmarks_:,} landmark rows" if mkl.n_landmarks_ else "exact"
    say(f"The kernels are {how}.")
    if verbose:
        _show_views_by_class(mkl, summary)
        say()
    _show_views(summary, limit)
    _show_covariates(summary, limit)


def _show_covariates(summary: "Summary", limit: int | None) -> None:
    from taxokern.views._internal import levels_of

    if (table := summary.covariate_table()) is None:
        return
    rows = [
        [cell if isinstance(cell, str) else f"{cell:.4g}" for cell in line]
        for line in table.iloc[:limit].itertuples(index=False)
    ]
    say("\nAdjusted for these, per unit. Views and features count for what they add beyond them.")
    show_table(list(table), rows, "".join("l" if t.kind == "O" else "r" for t in table.dtypes))
    if n_hidden := len(table) - len(rows):
        say(f"and {n_hidden:,} more. --verbose lists all.")
    if levels_of(table["covariate"].tolist()):
        say("A category is set against the commonest one, whose coefficient is 0.")


def _show_views(summary: "Summary", limit: int | None) -> None:
    """Print the most needed views and families, with the metric that each view got."""
    table, needs, metrics = summary.needs_table(), summary.view_needs, summary.view_metrics
    assert table is not None
    assert needs is not None
    if len(table) == 1:
        say(f"The only view is {table.index[0]}. Its metric: {metrics[table.index[0]]}.")
        return
    is_view = table["kind"] == "view"
    views, families = table[is_view].iloc[:limit], table[~is_view].iloc[: limit and _SHOWN]
    rows = [[str(name), *_need(row), metrics[str(name)]] for name, row in views.iterrows()]
    rows += [[f"all {name}", *_need(row), ""] for name, row in families.iterrows()]
    show_table(["view", "needed", "95% interval", "used", "verdict", "metric"], rows, "lrrrll")
    if n_hidden := len(table) - len(rows):
        kinds = Counter(metrics[view] for view in table.index[is_view][len(views) :]).most_common(2)
        most = "".join(f"; {n:,} with {metric}" for metric, n in kinds)
        say(f"and {n_hidden:,} more{most}. --verbose lists all.")
    if math.isnan(needs.skill):
        say("Too few rows could be held out to tell which views are needed.")
        return
    skill, loss = points(needs.skill), summary.task.loss_name
    say(f"On held-out {loss}, a guess scores 0 points, perfection 100, and this model {skill}.")
    say("Needed: the points lost by a refit without it. Used: by switching it off, with no refit.")
    if table["verdict"].str.contains("stand in").any():
        say("Views can stand in for each other, so drop one at a time.")
    if needs.limits:
        say(f"To save time, the refits cover only {'; '.join(needs.limits)}.")


def _need(row: "pd.Series") -> list[str]:
    interval = "" if math.isnan(row["low"]) else f"{points(row['low'])} to {points(row['high'])}"
    return [points(row["needed"]), interval, points(row["used"]), row["verdict"]]


def _show_views_by_class(mkl: "MKLClassifierCV", summary: "Summary") -> None:
    """Print, per class and inner node, the views that its held-out predictions use most."""
    from taxokern.taxonomy._internal import node_text

    names, classes = [node_text(name) for name in mkl.problem_names_], summary.classes
    kind = "class" if summary.task.name == "classification" else "target"
    if len(names) < len(classes):
        names = [f"{classes[1]} against {classes[0]}"]
    names[len(classes) :] = [f"{name} (inner)" for name in names[len(classes) :]]
    if len(mkl.view_names_) == 1:
        rows = [[n, f"{p:.4g}", f"{C:.3g}"] for n, p, C in zip(names, mkl.p_, mkl.C_, strict=True)]
        show_table([kind, "p", "C"], rows, "lrr")
        return
    rows = []
    for k, name in enumerate(names):
        views = _top_views(mkl.view_names_, mkl.view_importances_[k], mkl.kernel_weights_[k])
        rows.append([name, f"{mkl.p_[k]:.4g}", f"{mkl.C_[k]:.3g}", *views[0]])
        rows += [["", "", "", *view] for view in views[1:]]
    say(f"Views that each {kind}{' and inner node' * (len(names) > len(classes))} relies on")
    show_table([kind, "p", "C", "view", "used", "weight"], rows, "lrrlrr")


def _top_views(views: list[str], importances: Any, weights: Any) -> list[list[str]]:
    if any(map(math.isnan, importances)):
        return [["(too few rows to tell)", "", ""]]
    ranked = sorted(zip(views, importances, weights, strict=True), key=lambda view: -view[1])
    return [
        [view, points(importance), f"{weight:.2f}"]
        for view, importance, weight in ranked[:_SHOWN]
        if importance >= _LEAST_IMPORTANCE
    ] or [["(no single view matters)", "", ""]]


def _show_nodes(model: "Model", limit: int | None) -> None:
    """Print, per inner node, how well its children are told apart, and by what."""
    from taxokern.taxonomy._internal import node_text

    tom = model.learner_
    view_weights = tom.view_weights()
    # The components of an image's views have no meaning of their own; attributes do.
    by_feature = model.features_ is None or model.attributes_ is not None
    by_view = view_weights.shape[1] > 1 or not by_feature
    selects = tom.metric == "diagonal"

    rows = []
    for node, views in view_weights.iloc[:limit].iterrows():
        features = tom.selected_features(node)
        row = {
            "node": node_text(node),
            "children": f"{len(tom.taxonomy_.children(node)):,}",
            "accuracy": percent(tom.validation_accuracy_.get(node)),
        }
        if selects:
            row["selected"] = f"{len(features):,} of {len(tom.feature_names_):,}"
        if by_view:
            row["views"] = _largest(views)
        if by_feature:
            row["features"] = _largest(features)
        rows.append(row)
    align = "lrr" + "r" * selects + "l" * (by_view + by_feature)
    say("What tells each node's children apart")
    show_table(list(rows[0]), [list(row.values()) for row in rows], align)
    if n_hidden := len(view_weights) - len(rows):
        say(f"and {count(n_hidden, 'more node')}. --verbose lists all.")
    say("Accuracy: how often the node picks the right child, on the rows that it was tuned on.")
    note = "" if selects else " A full metric uses the others too; --metric diagonal drops them."
    say(f"Shown: the {_SHOWN} that contribute most to the node's distances.{note}")


def _largest(weights: "pd.Series") -> str:
    fractions = (weights[weights > 0] / weights.sum()).nlargest(_SHOWN)
    return ", ".join(f"{name} {percent(value)}" for name, value in fractions.items()) or "(none)"
