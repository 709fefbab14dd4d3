"""The part of a model's page on the covariates, views and features that it relies on."""

from typing import Any

import pandas as pd

from taxokern.report.pages._features import feature_bars
from taxokern.report.pages._tables import Table, heat_map, needs_table, table, weight_map
from taxokern.report.pages._view_names import explain_names
from taxokern.selection._internal import Summary
from taxokern.taxonomy._internal import node_text
from taxokern.views._internal import source_column


def learned_values(
    model: Any, summary: Summary, order: list[str], all_nodes: list[str]
) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Return the values of learned.html, and the best measure of each node's use of each view.

    `order` has the names of the classes or targets, and `all_nodes` those of their groups too.
    """
    weights = _by_node_name(summary.view_weights, all_nodes)
    importances = _by_node_name(summary.view_importances, all_nodes)
    values: dict[str, Any] = {
        "method": summary.method,
        "task": summary.task.name,
        "loss": summary.task.loss_name,
        "n_classes": len(order),
        "has_taxonomy": summary.taxonomy is not None,
        "has_metrics": summary.feature_weights is not None,
    }
    if (covariates := summary.covariate_table()) is not None:
        values["covariates"] = _covariates(covariates)
        values["n_covariates"] = covariates["covariate"].map(source_column).nunique()
    features = [] if summary.feature_weights is None else list(summary.feature_weights)
    if summary.has_feature_importances:
        values["feature_charts"] = feature_bars(model.feature_importances())
        features += [
            name for chart in values["feature_charts"] for name in chart["saved"]["feature"]
        ]
    values["meanings"] = explain_names(summary.view_families, features)
    if metrics := summary.view_metrics:
        columns = {"View": ("text", metrics), "Metric and kernel": ("text", metrics.values())}
        values["view_metrics"] = table(columns)
    if (needs := summary.needs_table()) is not None and len(needs) > 1:
        values |= {"needs": needs_table(needs), "measured": summary.view_needs}
    if weights is not None:
        groups = {name: f"{name} (group)" for name in set(weights.index) - set(order)}
        values["weights"] = weight_map(weights.rename(groups), summary.view_families)
        if importances is not None:
            # Negative importances are due to chance. The tree shows importances where it can,
            # because a view of noise can have the largest weight.
            weights = importances.clip(0)
            values["importances"] = heat_map(weights.rename(groups), summary.view_families)
    return values, weights


def _covariates(lines: pd.DataFrame) -> Table:
    kinds = {name: "text" if lines[name].dtype.kind == "O" else "figure" for name in lines}
    return table({name.capitalize(): (kind, lines[name]) for name, kind in kinds.items()})


def _by_node_name(frame: pd.DataFrame | None, order: list[str]) -> pd.DataFrame | None:
    """Index a table of nodes by views with the nodes' names, in `order`. One view gives None."""
    if frame is None or frame.shape[1] == 1:
        return None
    frame = frame.set_axis([node_text(node) for node in frame.index])
    return frame.loc[[n for n in dict.fromkeys([*order, *frame.index]) if n in frame.index]]
