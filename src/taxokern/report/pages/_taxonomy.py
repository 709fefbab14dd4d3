"""The taxonomy on a model's page, with each node's score, main views or features, and examples."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from taxokern.report.pages._classes import ClassResults
from taxokern.report.pages._tables import MAX_CLASSES
from taxokern.report.pages._thumbnails import Tile
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, lineage, node_text

_MAX_NODES = 3 * MAX_CLASSES
_MAX_DEPTH = 40  # browsers and Jinja limit nesting
_MAX_OPEN_NODES = 24  # sets how many levels start expanded
_N_EXAMPLES = _N_RELIED_ON = 3


@dataclass
class ShownNode:
    name: str
    n_classes: int
    score: tuple[str, float] | None
    examples: list[Tile]
    expanded: bool
    relies_on: dict[str, float] = field(default_factory=dict)
    n_features: int = 0
    children: list["ShownNode"] = field(default_factory=list)
    n_hidden_children: int = 0


def nested_nodes(
    tree: Taxonomy,
    classes: ClassResults,
    view_weights: pd.DataFrame | None,
    feature_weights: pd.DataFrame | None,
    example: Callable[[str], Tile | None],
) -> ShownNode:
    """Return the root, with only the top levels of a huge tree. `example` illustrates a class."""
    names, depth = [node_text(node) for node in tree.nodes], depths(tree.parents)
    below = lineage(tree.parents).T.tocsr()
    is_leaf, scored = np.diff(below.indptr) == 1, set(classes.names)
    kept = np.sort(np.argsort(depth, kind="stable")[:_MAX_NODES])
    open_depth = max(1, (np.bincount(depth).cumsum() <= _MAX_OPEN_NODES).sum() - 1)
    weights = view_weights if feature_weights is None else feature_weights
    weights_of = {} if weights is None else {node_text(n): row for n, row in weights.iterrows()}

    shown: dict[int, ShownNode] = {}
    for at in kept[depth[kept] <= _MAX_DEPTH].tolist():
        name, under = names[at], np.sort(below.indices[below.indptr[at] : below.indptr[at + 1]])
        present = [names[node] for node in under if names[node] in scored]
        picks = np.unique(np.linspace(0, len(present) - 1, min(_N_EXAMPLES, len(present))).round())
        examples = [tile for i in picks if (tile := example(present[int(i)]))]
        score = classes.node_score(name, present)
        shown[at] = ShownNode(name, is_leaf[under].sum(), score, examples, depth[at] < open_depth)
        if (row := weights_of.get(name)) is not None:
            shown[at].relies_on = row[row >= 0.005].nlargest(_N_RELIED_ON).to_dict()
            shown[at].n_features = 0 if feature_weights is None else (row > 0).sum()
    for at, parent in enumerate(tree.parents.tolist()):
        if parent in shown and at in shown:
            shown[parent].children.append(shown[at])
        elif parent in shown:
            shown[parent].n_hidden_children += 1
    return shown[0]
