"""The values on a model's page: its galleries, its taxonomy and the labels to check."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.files._internal import path_from_text
from taxokern.model import Model
from taxokern.model._internal import short_hashes
from taxokern.report.pages._classes import ClassResults, MulticlassResults, MultilabelResults
from taxokern.report.pages._features import feature_bars
from taxokern.report.pages._tables import MAX_CLASSES, heat_map, needs_table, table, weight_map
from taxokern.report.pages._thumbnails import Thumbnails, Tile, short_names
from taxokern.selection._internal import MULTICLASS, MULTILABEL
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import depths, fit_labels, lineage, node_text

_RESULTS = {type(MULTICLASS): MulticlassResults, type(MULTILABEL): MultilabelResults}
_MAX_SUSPECTS = 48
_MAX_TILES = 1800  # in all galleries together
_MAX_TILES_PER_STRIP = 8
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
    values = classes.figures() | {
        "scores": result.scores,
        "method": summary.method,
        "n_classes": len(model.classes_),
        "has_images": result._images is not None,
        "has_taxonomy": model.taxonomy_ is not None,
        "has_metrics": summary.feature_weights is not None,
        "galleries": _galleries(result, classes, thumbnails),
    }
    if summary.has_feature_importances:
        values["feature_charts"] = feature_bars(model.feature_importances())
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
    if summary.has_suspects:
        values |= _suspects(model, thumbnails, n_jobs)
    thumbnails.render(n_jobs)
    return classes.template, values


def _by_node_name(frame: pd.DataFrame | None, order: list[str]) -> pd.DataFrame | None:
    """Index a table of nodes by views with the nodes' names, in `order`. One view gives None."""
    if frame is None or frame.shape[1] == 1:
        return None
    frame = frame.set_axis([node_text(node) for node in frame.index])
    return frame.loc[[n for n in dict.fromkeys([*order, *frame.index]) if n in frame.index]]


def _galleries(result: Evaluation, classes: ClassResults, thumbnails: Thumbnails) -> list[dict]:
    """Return each class's highest-scoring rows, and its worst false positives and negatives."""
    images, predictions = result._images, classes.predictions
    items = result._items if images is None else short_names(result._items)
    size = min(_MAX_TILES_PER_STRIP, _MAX_TILES // (3 * len(classes.shown) or 1))

    def strip(name: str, rows: np.ndarray, missed: bool = False) -> dict[str, Any]:
        tiles, truth = [], classes.truth(name)
        for row in rows[:size]:
            wrong = bool(missed or not truth[row])
            caption = classes.caption(row, missed=missed) if wrong else "correct"
            tile = Tile(items[row], caption, wrong)
            if predictions.probabilities is not None:
                tile.probability = float(predictions.probabilities[row, classes.column_of[name]])
            tiles.append(thumbnails.add(tile, None if images is None else images[row]))
        return {"tiles": tiles, "total": len(rows)}

    def gallery(name: str) -> dict[str, Any]:
        ranked = classes.ranked_rows(name)
        chosen = predictions.chosen[ranked, classes.column_of[name]]
        has_label = classes.truth(name)[ranked] == 1
        return {
            "name": name,
            "score": classes.score(name),
            "best": strip(name, ranked),
            "false_positives": strip(name, ranked[chosen & ~has_label]),
            "false_negatives": strip(name, ranked[has_label & ~chosen][::-1], missed=True),
        }

    return [gallery(name) for name in classes.shown]


def _suspects(model: Model, thumbnails: Thumbnails, n_jobs: int | None) -> dict[str, Any]:
    """Return the suspect training rows as a table, and as tiles if any image is still there."""
    found = model.suspects(_MAX_SUSPECTS)
    names = [str(item) for item in found["item"]]
    paths = [] if model.image_hashes_ is None else list(map(path_from_text, names))
    labels, predicted = (list(map(node_text, found[key])) for key in ("label", "predicted"))
    intact = np.zeros(len(names), bool)
    if model.image_hashes_ is not None and paths:
        names = short_names(names)
        # Compare the contents, since another file may now have the same path.
        intact = np.isin(short_hashes(paths, n_jobs), model.image_hashes_)
    captions = map("labelled {}\npredicted {}".format, labels, predicted)
    tiles = [
        thumbnails.add(Tile(names[i], next(captions), None, p), paths[i] if intact[i] else None)
        for i, p in enumerate(found["probability"])
    ]
    columns = {
        "Training row": ("text", names),
        "Label": ("text", labels),
        "Predicted": ("text", predicted),
        "Probability of the prediction": ("bar", found["probability"]),
        "Probability of the label": ("percent", found["label_probability"]),
    }
    return {
        "suspects": table(columns),
        "suspect_tiles": tiles if intact.any() else [],
        "n_moved": 0 if model.image_hashes_ is None else int((~intact).sum()),
    }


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
