"""The single rows on a model's page: in galleries, confusion cells, notices and labels to check."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.files._internal import path_from_text, path_text
from taxokern.model import Model
from taxokern.model._internal import short_hashes
from taxokern.report.pages._classes import ClassResults
from taxokern.report.pages._tables import HeatMap, Table, table
from taxokern.report.pages._thumbnails import Thumbnails, Tile, short_names_of_sets
from taxokern.selection._internal import MULTICLASS
from taxokern.taxonomy._internal import node_text

_MAX_TILES = 1800  # in all galleries together
_MAX_TILES_PER_STRIP = 8
_MAX_CELL_TILES = 1500  # in all cells of the confusion matrix together
_MISTAKES_PER_RIGHT_ROW = 4  # how cells share them if they do not suffice
_MAX_SUSPECT_TILES = 240
_SUSPECTS_OF_OLD_MODELS = 1000  # the first release kept no more


class RowNames:
    """What a page calls the `scored`, `skipped` and `training` rows. Paths are shortened alike."""

    def __init__(self, result: Evaluation) -> None:
        model, images = result.model, result._images or []
        test = result._items + [item for item, _ in result._skipped]
        training = model.items_.tolist()
        are_paths = all(
            isinstance(image, str | os.PathLike) and Path(path_text(image)) == Path(item)
            for image, item in zip(images, test, strict=False)
        )
        if images and are_paths:
            test = [path_text(os.path.abspath(item)) for item in test]  # noqa: PTH100 (keeps links)
        if model.folder_ is not None:
            training = [os.path.normpath(Path(model.folder_, item)) for item in training]
        training = list(map(path_text, training))
        # The ids of a table's rows stay whole.
        sets = test if images else [], [] if model.image_hashes_ is None else training
        short_test, short_training = short_names_of_sets(*sets)
        test, training = short_test or test, short_training or training
        self.scored, self.skipped = test[: len(result._items)], test[len(result._items) :]
        self.training = training


def notice_tables(result: Evaluation, names: RowNames) -> dict[str, Table]:
    """Return the rows that each notice is about."""
    reasons = [reason for _, reason in result._skipped]
    tables = {
        "skipped": table({"Image": ("text", names.skipped), "Reason": ("text", reasons)}),
        "in_training": table({"Image": ("text", [names.scored[row] for row in result._copies])}),
    }
    if isinstance(result._task, type(MULTICLASS)):
        background = map(str, result._predictions.summary.background)
        for kind, labels in ("unseen", result.scores["unseen_labels"]), ("background", background):
            rows = np.flatnonzero(np.isin(result._y, list(labels)))
            items = [names.scored[row] for row in rows]
            tables[kind] = table({"Name": ("text", items), "Label": ("text", result._y[rows])})
    return tables


def galleries(
    result: Evaluation, items: list[str], classes: ClassResults, thumbnails: Thumbnails
) -> list[dict[str, Any]]:
    """Return each class's highest-scoring rows, and its worst false positives and negatives."""
    images, predictions = result._images, classes.predictions
    size = min(_MAX_TILES_PER_STRIP, _MAX_TILES // (3 * len(classes.shown) or 1))

    def strip(name: str, rows: np.ndarray) -> dict[str, Any]:
        tiles = []
        for row in rows[:size]:
            tile = Tile(items[row], *classes.caption(row, name))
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
            "false_negatives": strip(name, ranked[has_label & ~chosen][::-1]),
        }

    return [gallery(name) for name in classes.shown]


def confusion_cells(
    rows: pd.DataFrame, matrix: HeatMap, images: list[Any] | None, thumbnails: Thumbnails
) -> list[dict[str, Any]]:
    """Return the most confident rows in each cell. The cells take turns while tiles remain."""
    rows = rows[rows["label"].isin(matrix.rows) & rows["predicted"].isin(matrix.columns)]
    if "probability" in rows:
        rows = rows.sort_values("probability", ascending=False, kind="stable")
    cells = rows.groupby(["label", "predicted"])
    turns = cells.cumcount() * np.where(rows["right"], _MISTAKES_PER_RIGHT_ROW, 1)
    kept = rows.loc[turns.sort_values(kind="stable").index[:_MAX_CELL_TILES]]
    tiles: dict[tuple[str, str], list[Tile]] = {}
    for at, row in zip(kept.index, kept.to_dict("records"), strict=True):
        tile = Tile(row["item"])
        if pd.notna(row.get("probability")):  # a flagged stranger has none
            tile.probability = row["probability"]
            tile.caption = "flagged unknown" if row.get("flagged unknown") else ""
        thumbnails.add(tile, None if images is None else images[at])
        tiles.setdefault((row["label"], row["predicted"]), []).append(tile)
    sizes = cells.size().to_dict()
    return [{"names": cell, "tiles": shown, "total": sizes[cell]} for cell, shown in tiles.items()]


def suspects(
    model: Model, training_names: list[str], thumbnails: Thumbnails, n_jobs: int | None
) -> dict[str, Any]:
    """Return the suspect training rows as a table, and the first as tiles if they are images."""
    found = model.suspects(sys.maxsize)
    rows = found["row"] if model.rows_ is None else np.searchsorted(model.rows_, found["row"])
    found["name"] = [training_names[row] for row in rows]
    found[["label", "predicted"]] = found[["label", "predicted"]].map(node_text)
    tiles, moved = [], []
    if model.image_hashes_ is not None and len(first := found.head(_MAX_SUSPECT_TILES)):
        paths = [path_from_text(item) for item in first["item"]]
        # Compare the contents, since another file may now have the same path.
        intact = np.isin(short_hashes(paths, n_jobs), model.image_hashes_)
        moved = first["name"][~intact].tolist()
        for row, path, is_intact in zip(first.itertuples(), paths, intact, strict=True):
            caption = (
                f"labelled {row.label} ({row.label_probability:.1%})\n"
                f"predicted {row.predicted} ({row.probability:.1%})"
            )
            tiles.append(thumbnails.add(Tile(row.name, caption), path if is_intact else None))
    columns = {
        "Training row": ("text", found["name"]),
        "Label": ("text", found["label"]),
        "Predicted": ("text", found["predicted"]),
        "Probability of the prediction": ("bar", found["probability"]),
        "Probability of the label": ("percent", found["label_probability"]),
    }
    return {
        "suspects": table(columns),
        "has_more_suspects": len(found) == _SUSPECTS_OF_OLD_MODELS,
        "n_clear_suspects": int((found["probability"] - found["label_probability"] > 0.5).sum()),
        "suspect_tiles": tiles if len(moved) < len(tiles) else [],
        "moved": table({"Image": ("text", moved)}),
    }
