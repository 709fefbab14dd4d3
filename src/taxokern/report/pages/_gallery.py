"""The page of `predict`: a count per class, and the items by answer and confidence."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from taxokern.report.pages._tables import Table, table
from taxokern.report.pages._thumbnails import Thumbnails, Tile, short_names
from taxokern.report.pages._write import write_template
from taxokern.selection._internal import MAX_COUNTED_CLASSES
from taxokern.taxonomy._internal import node_text
from taxokern.workflows._internal import BANDS, NAMED, UNNAMED, UNREADABLE, Gallery

_BAND_TITLES = (
    f"Confident: {BANDS[0]:.0%} or more",
    f"Likely: {BANDS[1]:.0%} to {BANDS[0]:.0%}",
    f"Doubtful: under {BANDS[1]:.0%}",
)


@dataclass(frozen=True)
class _Strip:
    """The items of one answer and band of confidence, of which `tiles` may be a sample."""

    title: str
    size: int
    tiles: list[Tile]


def write_gallery(
    gallery: Gallery, path: str | os.PathLike[str], title: str, n_jobs: int | None = -1
) -> None:
    """Write the page of the predictions that `gallery` has gathered."""
    summary, thumbnails = gallery.summary, Thumbnails(gallery.pixel_range)
    strips = _strips(gallery, thumbnails)
    thumbnails.render(n_jobs)
    kinds, answers = Counter[str](), Counter[str]()
    for (kind, name, _), size in gallery.sizes.items():
        kinds[kind] += size
        if kind == NAMED:
            answers[name] += size
    classes = list(map(node_text, summary.classes.tolist()))
    shown = [(name, size) for name, size in answers.most_common() if (NAMED, name) in strips]
    estimates = gallery.estimates()
    values = {
        "row": "photo" if gallery.has_images else "row",
        "gallery": gallery,
        "multilabel": summary.task.multilabel,
        "kinds": kinds,
        "classes": set(classes),
        "n_coarse": answers.total() - sum(answers[name] for name in classes),
        "n_answers": len(answers),
        "n_classes_found": len(answers.keys() & classes),
        "n_left_out": gallery.sizes.total() - len(gallery.examples),
        "estimates": estimates,
        "max_classes": MAX_COUNTED_CLASSES,
        "counts": _counts(gallery, classes, answers, estimates),
        "named": [(name, size, strips[NAMED, name]) for name, size in shown],
        "unnamed": [(kind, strips[kind, ""][0]) for kind in UNNAMED if (kind, "") in strips],
    }
    write_template(path, "gallery.html", values, title)


def _strips(gallery: Gallery, thumbnails: Thumbnails) -> dict[tuple[str, str], list[_Strip]]:
    examples = gallery.examples.sort_values("probability", ascending=False, kind="stable")
    if gallery.has_images:
        examples["item"] = short_names(examples["item"].tolist())
    strips: dict[tuple[str, str], list[_Strip]] = {}
    for (kind, name, band), group in examples.groupby(["kind", "name", "band"]):
        title = _BAND_TITLES[band] if gallery.summary.has_probabilities else ""
        tiles = [_tile(example, thumbnails) for example in group.itertuples()]
        strip = _Strip(title, gallery.sizes[kind, name, band], tiles)
        strips.setdefault((kind, name), []).append(strip)
    return strips


def _tile(example: Any, thumbnails: Thumbnails) -> Tile:
    if example.kind == UNREADABLE:
        return Tile(example.item, example.guess)
    caption = "" if example.guess == example.name else f"Best guess: {example.guess}"
    probability = None if pd.isna(example.probability) else example.probability
    return thumbnails.add(Tile(example.item, caption, probability=probability), example.image)


def _counts(
    gallery: Gallery, classes: list[str], answers: Counter[str], estimates: dict[str, np.ndarray]
) -> Table:
    sizes = np.array([answers[name] for name in classes])
    columns: dict[str, Any] = {"Answers": sizes}
    if gallery.summary.has_probabilities:
        columns["Confident"] = np.array([gallery.sizes[NAMED, name, 0] for name in classes])
    titles = {"estimate": "Estimated count", "low": "At least", "high": "At most"}
    columns |= {titles[key]: np.rint(values).astype(int) for key, values in estimates.items()}
    order = np.lexsort([-sizes, -estimates.get("estimate", sizes)])
    return table(
        {"Class": ("text", [classes[k] for k in order])}
        | {title: ("whole", values[order]) for title, values in columns.items()}
    )
