"""What the commands know about the tree of metrics: its options, and its explanation."""

import math
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from taxokern.cli._console import percent, say, show_table

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.metric import TreeOfMetricsCV
    from taxokern.model import Model

_SHOWN = 3


class Metric(StrEnum):
    full = "full"
    diagonal = "diagonal"


class Rule(StrEnum):
    soft = "soft"
    paper = "paper"


def build_learner(metric: Metric | None, rule: Rule | None, **settings: Any) -> "TreeOfMetricsCV":
    """The learner for the values of --metric and --rule."""
    from taxokern.metric import TreeOfMetricsCV

    return TreeOfMetricsCV(
        metric=str(metric or Metric.full), rule=str(rule or Rule.soft), missing="impute", **settings
    )


def show_nodes(model: "Model") -> None:
    """Print, for each node, how well its children are told apart, and by what."""
    from taxokern.taxonomy._internal import node_text

    tom = model.learner_
    view_weights = tom.view_weights()
    # The components of an image's views have no meaning of their own; attributes do.
    by_feature = model.features_ is None or model.attributes_ is not None
    by_view = view_weights.shape[1] > 1 or not by_feature
    selects = tom.metric == Metric.diagonal

    rows = []
    for node, (_, views) in zip(view_weights.index, view_weights.iterrows(), strict=True):
        accuracy = tom.validation_accuracy_.get(node, math.nan)
        features = tom.selected_features(node)
        row = {
            "node": node_text(node),
            "children": f"{len(tom.taxonomy_.children(node)):,}",
            "accuracy": percent(None if math.isnan(accuracy) else accuracy),
        }
        if selects:
            row["selected"] = f"{len(features):,} of {len(tom.feature_names_):,}"
        if by_view:
            row["views"] = _heaviest(views)
        if by_feature:
            row["features"] = _heaviest(features)
        rows.append(row)
    align = "lrr" + "r" * selects + "l" * (by_view + by_feature)
    say("What tells each node's children apart")
    show_table(list(rows[0]), [list(row.values()) for row in rows], align)
    say("Accuracy: of the choice among the children, on the validation rows that tuned the node.")
    note = "" if selects else " A full metric uses the others too; --metric diagonal selects."
    say(f"Shown: the {_SHOWN} largest shares of the node's distances.{note}")


def _heaviest(weights: "pd.Series") -> str:
    shares = (weights[weights > 0] / weights.sum()).nlargest(_SHOWN)
    return ", ".join(f"{name} {percent(share)}" for name, share in shares.items()) or "(none)"
