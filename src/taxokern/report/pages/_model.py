"""The values on a model's page: what the model relies on, and its taxonomy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.report.pages._classes import ClassResults, MulticlassResults, MultilabelResults
from taxokern.report.pages._features import feature_bars
from taxokern.report.pages._rows import (
    RowNames,
    confusion_cells,
    galleries,
    notice_tables,
    suspects,
)
from taxokern.report.pages._tables import MAX_CLASSES, heat_map, needs_table, table, weight_map
from taxokern.report.pages._thumbnails import Thumbnails, Tile
from taxokern.report.pages._view_names import explain_names
from taxokern.selection._internal import MULTICLASS, MULTILABEL
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, fit_labels, lineage, node_text

_RESULTS: dict[type, Any] = {
    type(MULTICLASS): MulticlassResults,
    type(MULTILABEL): MultilabelResults,
}
_ICON_SIDE = 64
_MAX_NODES = 3 * MAX_CLASSES
_MAX_DEPTH = 40  # browsers and Jinja limit nesting
_MAX_OPEN_NODES = 24  # sets how many levels start expanded
_N_EXAMPLES = _N_RELIED_ON = 3


def model_page(result: Evaluation, n_jobs: int | None) -> tuple[str, dict[str, Any]]:
    """Return the name of the template for this task, and its values."""
    model, summary = result.model, result._predictions.summary
    thumbnails = Thumbnails(None if model.features_ is None else model.features_.pixel_range_)
    tree, nodes = fit_labels(model.taxonomy_, model.classes_)
    order = [node_text(name) for name in model.classes_[np.argsort(nodes, kind="stable")].tolist()]
    classes = _RESULTS[type(result._task)](result, order)
    all_nodes = [*order, *map(node_text, tree.nodes)]
    weights = _by_node_name(summary.view_weights, all_nodes)
    importances = _by_node_name(summary.view_importances, all_nodes)
    names = RowNames(result)
    values: dict[str, Any] = classes.figures(names.scored)
    values |= {
        "scores": result.scores,
        "method": summary.method,
        "n_classes": len(model.classes_),
        "has_images": result._images is not None,
        "has_taxonomy": model.taxonomy_ is not None,
        "has_metrics": summary.feature_weights is not None,
        "galleries": galleries(result, names.scored, classes, thumbnails),
        "notices": notice_tables(result, names),
    }
    if "confusion" in values:
        rows, matrix = values["rows"], values["confusion"]
        values["cells"] = confusion_cells(rows, matrix, result._images, thumbnails)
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

    @cache
    def example(name: str) -> Tile | None:
        """Return the image with this label that scores highest."""
        if result._images is None or name not in classes.column_of:
            return None
        ranked = classes.ranked_rows(name)
        row = ranked[classes.truth(name)[ranked] == 1][0]
        return thumbnails.add(Tile(name), result._images[row], _ICON_SIDE)

    if values["has_taxonomy"] or values["has_metrics"]:
        values["root"] = nested_nodes(tree, classes, weights, summary.feature_weights, example)
        columns = pd.Index(["node", "parent", "classes", "score", "kind of score", "relies on"])
        values["nodes"] = pd.DataFrame(values["root"].lines(), columns=columns)
    if summary.has_suspects:
        values |= suspects(model, names.training, thumbnails, n_jobs)
    thumbnails.render(n_jobs)
    return classes.template, values


def _by_node_name(frame: pd.DataFrame | None, order: list[str]) -> pd.DataFrame | None:
    """Index a table of nodes by views with the nodes' names, in `order`. One view gives None."""
    if frame is None or frame.shape[1] == 1:
        return None
    frame = frame.set_axis([node_text(node) for node in frame.index])
    return frame.loc[[n for n in dict.fromkeys([*order, *frame.index]) if n in frame.index]]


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

    def lines(self, parent: str | None = None) -> Iterator[tuple[Any, ...]]:
        """Yield this node and those below it as the rows of a table."""
        kind, score = self.score or (None, None)
        yield self.name, parent, self.n_classes, score, kind, "; ".join(map(str, self.relies_on))
        for child in self.children:
            yield from child.lines(self.name)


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
