"""The page of `taxokern check`: doubtful labels, and duplicates side by side."""

import os
from typing import Any

import numpy as np

from taxokern.report.pages._tables import table
from taxokern.report.pages._thumbnails import Thumbnails, Tile, short_names
from taxokern.report.pages._write import write_template
from taxokern.workflows._internal import Findings

_MAX_LABEL_TILES, _MAX_PAIRS = 1000, 500


def write_check_page(
    found: Findings, path: str | os.PathLike[str], title: str, n_jobs: int | None
) -> None:
    """Write the `Findings` as one self-contained HTML file."""
    images, thumbnails = found.images, Thumbnails(found.pixel_range)
    names = np.array(short_names(found.items.tolist()), object) if images else found.items

    def tile(row: int, caption: str) -> Tile:
        return thumbnails.add(Tile(names[row], caption), images[row] if images else None)

    values: dict[str, Any] = {"found": found, "doubtful_tiles": [], "pairs": []}
    if (doubtful := found.doubtful) is not None:
        values["doubtful"] = table(
            {
                "Item": ("text", names[doubtful["row"]]),
                "Labelled": ("text", doubtful["label"]),
                "Label's probability": ("percent", doubtful["label_probability"]),
                "Looks like": ("text", doubtful["predicted"]),
                "Its probability": ("percent", doubtful["probability"]),
            }
        )
        for line in doubtful.head(_MAX_LABEL_TILES if images else 0).itertuples():
            caption = (
                f"Labelled {line.label} ({line.label_probability:.0%})\n"
                f"Looks like {line.predicted} ({line.probability:.0%})"
            )
            values["doubtful_tiles"].append(tile(line.row, caption))

    pairs = found.duplicates.assign(differ=found.conflicts)
    pairs = pairs.sort_values("differ", ascending=False, kind="stable")
    values["duplicates"] = table(
        {
            "Item": ("text", names[pairs["row"]]),
            "Label": ("text", found.labels[pairs["row"]]),
            "Duplicate of": ("text", names[pairs["other"]]),
            "Its label": ("text", found.labels[pairs["other"]]),
            "Score": ("number", pairs["score"]),
        }
    )
    for pair in pairs.head(_MAX_PAIRS if images else 0).itertuples():
        tiles = [tile(row, found.labels[row]) for row in (pair.other, pair.row)]
        values["pairs"].append((pair, tiles))
    thumbnails.render(n_jobs)
    write_template(path, "check.html", values, title)
