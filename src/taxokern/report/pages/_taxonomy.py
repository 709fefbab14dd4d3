"""The taxonomy as nested branches, each with its score, what it relies on, and examples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from taxokern.report.pages._classes import Classes, Concepts
from taxokern.report.pages._tables import MAX_CLASSES
from taxokern.report.pages._thumbnails import Tile
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, node_text

_MAX_NODES = 3 * MAX_CLASSES
_MAX_DEPTH = 40  # browsers and Jinja limit nesting
_OPEN_NODES = 24  # as many levels start unfolded as fit in this
_EXAMPLES = 3
_RELIES_ON = 3


@dataclass
class Branch:
    """A node. `measure` names its `score`; `hidden` counts the children that were left out."""

    name: str
    n_classes: int
    relies_on: list[tuple[str, float]]
    examples: list[Tile]
    unfolded: bool
    measure: str = ""
    score: float | None = None
    n_features: int | None = None
    hidden: int = 0
    children: list["Branch"] = field(default_factory=list)


def branches(
    tree: Taxonomy,
    learner: Any,
    classes: Classes,
    node_scores: dict[str, Any],
    weights: pd.DataFrame | None,
    example: Callable[[str], Tile | None],
) -> Branch:
    """The root. Of a huge tree it holds the top levels. `example` shows a class, if it can."""
    names, depth = [node_text(node) for node in tree.nodes], depths(tree.parents)
    below = lineage(tree.parents).T.tocsr()
    is_leaf, scored = np.diff(below.indptr) == 1, set(classes.names)
    kept = np.sort(np.argsort(depth, kind="stable")[:_MAX_NODES])
    open_depth = max(1, (np.bincount(depth).cumsum() <= _OPEN_NODES).sum() - 1)
    has_features = hasattr(learner, "selected_features")
    metrics = {node_text(node): node for node in learner.metrics_} if has_features else {}

    made: dict[int, Branch] = {}
    for at in kept[depth[kept] <= _MAX_DEPTH].tolist():
        name, under = names[at], np.sort(below.indices[below.indptr[at] : below.indptr[at + 1]])
        present = [names[node] for node in under if names[node] in scored]
        spread = np.unique(np.linspace(0, len(present) - 1, min(_EXAMPLES, len(present))).round())
        examples = [tile for i in spread if (tile := example(present[int(i)]))]
        branch = Branch(name, is_leaf[under].sum(), [], examples, depth[at] < open_depth)
        if name in metrics:
            features = learner.selected_features(metrics[name])
            branch.relies_on, branch.n_features = _largest(features), len(features)
        elif weights is not None and name in weights.index:
            branch.relies_on = _largest(weights.loc[name])
        if name in node_scores:
            branch.measure, branch.score = "right branch", node_scores[name]["accuracy"]
        elif name in scored:
            branch.measure = "AP" if isinstance(classes, Concepts) else "accuracy"
            branch.score = classes.score(name)
        elif present and isinstance(classes, Concepts):
            branch.measure, branch.score = (
                "mean AP",
                float(np.mean(list(map(classes.score, present)))),
            )
        made[at] = branch
    for at, parent in enumerate(tree.parents.tolist()):
        if parent in made and at in made:
            made[parent].children.append(made[at])
        elif parent in made:
            made[parent].hidden += 1
    return made[0]


def _largest(shares: pd.Series) -> list[tuple[str, float]]:
    return [
        (str(name), share) for name, share in shares.nlargest(_RELIES_ON).items() if share >= 0.005
    ]
