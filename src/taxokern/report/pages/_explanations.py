"""The pages of `taxokern explain`: on some answers, or on a whole model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from taxokern.features._internal import pixels_or_error, with_pixel_range
from taxokern.model import Model
from taxokern.model._internal import learns_outcomes
from taxokern.report.pages._outcomes import about_model
from taxokern.report.pages._tables import Table, table
from taxokern.report.pages._thumbnails import Thumbnails, Tile, short_names
from taxokern.report.pages._write import write_template
from taxokern.selection._internal import summary_of

if TYPE_CHECKING:
    from taxokern.workflows._internal import Answer, Explanation, Neighbour

_MAX_NEIGHBOURS = 20  # of a class
_OPACITY = 0.55


def write_answers_page(
    path: Path, title: str, model: Model, explanation: "Explanation", n_jobs: int | None
) -> None:
    """Write a page that shows each answer with its evidence."""
    answers, features = explanation.answers, model.features_
    pixel_range = None if features is None else features.pixel_range_
    has_classes = not learns_outcomes(model.learner_)
    thumbnails = Thumbnails(pixel_range)
    items = [answer.item for answer in answers]
    items += [n.item for a in answers for one in a.candidates for n in one.neighbours]
    names = dict(zip(items, items if features is None else short_names(items), strict=True))

    def section(answer: "Answer") -> dict[str, Any]:
        name, pictures, strips = names[answer.item], [], []
        if answer.image is not None:
            pictures.append(thumbnails.add(Tile(name, "The image"), answer.image))
        if answer.heat is not None:
            pixels = pixels_or_error(with_pixel_range(answer.image, pixel_range), answer.row)
            lit = _with_heat(pixels, answer.heat) if isinstance(pixels, np.ndarray) else None
            caption = f"The parts that spoke for {answer.candidates[0].label}"
            if not has_classes:
                caption = f"The parts that raised {summary_of(model).classes[0]}"
            pictures.append(thumbnails.add(Tile(name, caption), lit))
        for one in answer.candidates:
            tiles = [
                thumbnails.add(Tile(names[n.item], _caption(n)), n.image)
                for n in one.neighbours[:_MAX_NEIGHBOURS]
            ]
            strips.append((one, tiles))
        lines = answer.contributions
        return {
            "name": name,
            "answer": answer,
            "pictures": pictures,
            "strips": strips,
            "features": None
            if lines is None or lines.empty
            else _contribution_table(lines, has_classes),
        }

    sections, saved = [*map(section, answers)], explanation.table()
    thumbnails.render(n_jobs)
    values = {
        "sections": sections,
        "n_answers": explanation.n_items,
        "notices": explanation.notices,
        "row": "row" if features is None else "image",
        "multilabel": summary_of(model).task.multilabel,
        "has_classes": has_classes,
        "has_heat": any(answer.heat is not None for answer in answers),
        "saved": saved.assign(
            item=saved["item"].map(names), neighbour=saved["neighbour"].map(names)
        ),
    }
    write_template(path, "answers.html", values, title)


def write_model_page(path: Path, title: str, model: Model, methods: str) -> None:
    """Write a page on the features and views that matter to `model`, and on its `methods`."""
    values = about_model(model, summary_of(model)) | {"methods": methods.splitlines()}
    write_template(path, "explained.html", values, title)


def _with_heat(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Return the photo in grey, so that its own colours cannot pass for the positive `heat`."""
    from matplotlib import colormaps  # slow to import, and no other page needs it

    levels = Image.fromarray((heat / max(heat.max(), 1e-12)).astype(np.float32))
    stretched = np.asarray(levels.resize(pixels.shape[1::-1], Image.Resampling.BICUBIC))
    colours = colormaps["inferno"](stretched.clip(0, 1), bytes=True)[..., :3]
    return (_OPACITY * colours + (1 - _OPACITY) * pixels.mean(2, keepdims=True)).astype(np.uint8)


def _caption(neighbour: "Neighbour") -> str:
    if neighbour.outcome is None:
        return f"Distance {neighbour.distance:.2f}"
    return f"{neighbour.outcome}, at distance {neighbour.distance:.2f}"


def _contribution_table(lines: pd.DataFrame, has_classes: bool) -> Table:
    lines = lines.sort_values(["label", "contribution"], ascending=[True, False])
    effect = ("text", np.where(lines["contribution"] > 0, "for", "against").tolist())
    values = [f"{v:.6g}" if isinstance(v, float) and not np.isnan(v) else v for v in lines["value"]]
    return table(
        {
            "Feature": ("text", lines["feature"]),
            "View": ("text", lines["view"]),
            "Value": ("text", values),
            "Speaks" if has_classes else "Of": effect if has_classes else ("text", lines["label"]),
            "Log-odds" if has_classes else "Adds": ("number", lines["contribution"]),
        }
    )
