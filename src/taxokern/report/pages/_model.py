"""The values on a classifier's page, and its taxonomy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.report.pages._classes import ClassResults, MulticlassResults, MultilabelResults
from taxokern.report.pages._learned import learned_values
from taxokern.report.pages._rows import (
    RowNames,
    confusion_cells,
    galleries,
    notice_tables,
    suspects,
)
from taxokern.report.pages._scores import score_figures
from taxokern.report.pages._tables import MAX_CLASSES
from taxokern.report.pages._thumbnails import Thumbnails, Tile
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
    values, weights = learned_values(model, summary, order, all_nodes)
    names = RowNames(result)
    values |= classes.figures(names.scored)
    scored = result._task.scored(result._predictions, result._y)
    values |= score_figures(result.scores, result._predictions.classes.tolist(), scored)
    values |= {
        "scores": result.scores,
        "has_images": result._images is not None,
        "has_taxonomy": model.taxonomy_ is not None,
        "galleries": galleries(result, names.scored, classes, thumbnails),
        "notices": notice_tables(result, names),
    }
    if "confusion" in values:
        rows, matrix = values["rows"], values["confusion"]
        values["cells"] = confusion_cells(rows, matrix, result._images, thumbnails)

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
