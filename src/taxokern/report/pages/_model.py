"""The parts of a model's page."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.metric._internal import BaseTree
from taxokern.mkl._internal import BaseMKL
from taxokern.model import KernelForest, Model
from taxokern.model._internal import short_hashes
from taxokern.report.pages._classes import Classes, Concepts, OneLabel
from taxokern.report.pages._tables import heat_map, table, weight_map
from taxokern.report.pages._taxonomy import branches
from taxokern.report.pages._thumbnails import ICON_SIDE, Album, Tile, short_names
from taxokern.taxonomy._internal import fit_labels, node_text

_SUSPECTS = 48
_TILES = 1800  # in all galleries
_TILES_A_STRIP = 8
_METHODS = {
    BaseMKL: "multiple kernel learning",
    BaseTree: "a tree of metrics",
    KernelForest: "a kernel forest",
}


@dataclass(frozen=True)
class Gallery:
    """A class's telling rows, and how many mistakes of each kind there are in all."""

    name: str
    score: float
    best: list[Tile]
    false_alarms: list[Tile]
    misses: list[Tile]
    n_false_alarms: int
    n_misses: int


def model_page(result: Evaluation, n_jobs: int | None) -> dict[str, Any]:
    """What model.html shows."""
    model, learner, album = result.model, result.model.learner_, Album()
    tree, nodes = fit_labels(model.taxonomy_, model.classes_)
    order = [node_text(name) for name in model.classes_[np.argsort(nodes, kind="stable")].tolist()]
    classes = (OneLabel if "accuracy" in result.scores else Concepts)(result, order)
    rows, weights = _Rows(result, classes, album), _weights(learner, order, tree.nodes)
    shown = classes.shown()
    strip = min(_TILES_A_STRIP, _TILES // (3 * len(shown) or 1))
    methods = [name for kind, name in _METHODS.items() if isinstance(learner, kind)]
    parts = {
        "scores": result.scores,
        "method": methods[0] if methods else type(learner).__name__,
        "n_classes": len(model.classes_),
        "has_images": result._images is not None,
        "has_taxonomy": model.taxonomy_ is not None,
        "has_metrics": isinstance(learner, BaseTree),
        "classes": classes.table(),
        "galleries": [rows.gallery(name, strip) for name in shown],
        "weights": None,
        "importances": None,
        "root": None,
    }
    if weights is not None:
        groups = {name: f"{name} (group)" for name in set(weights.index) - set(order)}
        parts["weights"] = weight_map(weights.rename(groups), _families(learner))
        if (importances := _importances(learner, weights)) is not None:
            parts["importances"] = heat_map(importances.rename(groups), families=_families(learner))
            weights = importances  # a view of noise can have the largest weight
    if isinstance(classes, OneLabel):
        parts |= {"confusion": classes.confusion(), "mistakes": classes.commonest_mistakes()}
    else:
        parts["curves"] = [classes.curve(name) for name in shown]
    if parts["has_taxonomy"] or parts["has_metrics"]:
        node_scores = result.scores.get("nodes", {})
        parts["root"] = branches(tree, learner, classes, node_scores, weights, rows.example)
    parts |= _suspects(model, album, n_jobs)
    album.develop(n_jobs)
    return parts


class _Rows:
    """Makes tiles of the rows that were scored."""

    def __init__(self, result: Evaluation, classes: Classes, album: Album) -> None:
        self._images, self._classes, self._album = result._images, classes, album
        self._names = result._items if self._images is None else short_names(result._items)
        self._known = set(result._predictions.classes.tolist())
        self._examples: dict[str, Tile] = {}

    def gallery(self, name: str, size: int) -> Gallery:
        classes, truth = self._classes, self._classes.truth(name)

        def tile(row: int, missed: bool = False) -> Tile:
            if not isinstance(classes, OneLabel):
                caption = "missed" if missed else "right" if truth[row] else "wrong"
            elif missed:
                caption = f"taken for {classes.answers[row]}"
            else:
                caption = "right" if truth[row] else f"is {classes.labels[row]}"
            wrong = missed or not truth[row]
            made = Tile(self._names[row], caption, classes.probability(row, name), wrong)
            return self._album.add(made, None if self._images is None else self._images[row])

        ranked, alarms, misses = classes.telling_rows(name)
        return Gallery(
            name,
            classes.score(name),
            [tile(row) for row in ranked[:size]],
            [tile(row) for row in alarms[:size]],
            [tile(row, missed=True) for row in misses[:size]],
            len(alarms),
            len(misses),
        )

    def example(self, name: str) -> Tile | None:
        """The best-ranked image that has the label."""
        if self._images is None or name not in self._known:
            return None
        if name not in self._examples:
            ranked = self._classes.telling_rows(name)[0]
            row = ranked[self._classes.truth(name)[ranked] == 1][0]
            self._examples[name] = self._album.add(Tile(name), self._images[row], ICON_SIDE)
        return self._examples[name]


def _weights(learner: Any, classes: list[str], nodes: list[Any]) -> pd.DataFrame | None:
    """The view weights by node name: first the classes, then the inner nodes."""
    if not hasattr(learner, "view_weights"):
        return None
    weights = learner.view_weights()
    if weights.shape[1] == 1:
        return None
    weights.index = pd.Index([node_text(node) for node in weights.index])
    order = dict.fromkeys([*classes, *map(node_text, nodes), *weights.index])
    return weights.loc[[name for name in order if name in weights.index]]


def _importances(learner: Any, weights: pd.DataFrame) -> pd.DataFrame | None:
    """The held-out importances, in the order of `weights`. Those below 0 are chance."""
    learner = learner.learner_ if isinstance(learner, KernelForest) else learner
    if not hasattr(learner, "view_importances_"):
        return None
    names = [node_text(node) for node in learner.problem_names_]
    return (
        pd.DataFrame(learner.view_importances_, names, weights.columns).loc[weights.index].clip(0)
    )


def _families(learner: Any) -> dict[str, str] | None:
    if isinstance(learner, KernelForest):
        learner = learner.learner_
    if isinstance(learner, BaseMKL):
        return dict(zip(learner.view_names_, learner.view_families_, strict=True))
    if isinstance(learner, BaseTree) and learner.reducer_ is not None:
        return {view: learner.reducer_.families_.get(view, view) for view in learner.feature_views_}
    return None


def _suspects(model: Model, album: Album, n_jobs: int | None) -> dict[str, Any]:
    """The suspect training rows as a table and, if their images are still there, as tiles."""
    if not hasattr(model, "suspects"):
        return {"suspects": None}
    found = model.suspects(_SUSPECTS)
    names = paths = [str(item) for item in found["item"]]
    labels, answers = (list(map(node_text, found[key])) for key in ("label", "predicted"))
    intact = np.zeros(len(paths), bool)
    if model.image_hashes_ is not None and paths:
        # By content, since another file may have taken the place of one that moved.
        names, intact = (
            short_names(paths),
            np.isin(short_hashes(paths, n_jobs), model.image_hashes_),
        )
    tiles = [
        (album.add(Tile(name, answer, probability), path if there else None), label)
        for name, path, there, label, answer, probability in zip(
            names, paths, intact, labels, answers, found["probability"], strict=True
        )
    ]
    columns = {
        "Training row": ("text", names),
        "Labelled": ("text", labels),
        "Looks like": ("text", answers),
        "Probability": ("bar", found["probability"]),
        "Probability of the label": ("percent", found["label_probability"]),
    }
    return {
        "suspects": table(columns),
        "suspect_tiles": tiles if intact.any() else [],
        "moved": 0 if model.image_hashes_ is None else int((~intact).sum()),
    }
