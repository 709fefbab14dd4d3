"""Rows as a page shows them: a thumbnail inside the file, or just a name."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from PIL import Image

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.features._internal import pixels_or_error

_PIXEL_BUDGET = 14_000_000  # of all thumbnails; photos take about 0.35 bytes a pixel in the page
_LONGEST_SIDE = 176
ICON_SIDE = 64


@dataclass
class Tile:
    """One row. `data` is set by `Album.develop`, unless the row has no image that can be read."""

    name: str
    caption: str = ""
    probability: float | None = None
    wrong: bool = False
    data: str | None = None


class Album:
    """Collects a page's tiles, so that their number can set their size."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Tile, Any, int]] = []

    def add(self, tile: Tile, image: Any, side: int = _LONGEST_SIDE) -> Tile:
        """Give `tile` a thumbnail of `image` later. None is no image."""
        if image is not None:
            self._waiting.append((tile, image, side))
        return tile

    def develop(self, n_jobs: int | None) -> None:
        """Read the images."""
        if not self._waiting:
            return
        wanted = sum(side**2 for _, _, side in self._waiting)
        scale = min(1.0, (_PIXEL_BUDGET / wanted) ** 0.5)
        made = thread_map(
            lambda job: _thumbnail(job[1], int(scale * job[2])), self._waiting, n_jobs
        )
        shown = track(made, "Making thumbnails", len(self._waiting))
        for data, (tile, _, _) in zip(shown, self._waiting, strict=True):
            tile.data = data


def short_names(paths: Sequence[str]) -> list[str]:
    """`paths` without the folders that all share, which are no business of the page's reader."""
    folders = [path.split(os.sep)[:-1] for path in paths]  # noqa: PTH206
    common = takewhile(lambda steps: len(set(steps)) == 1, zip(*folders, strict=False))
    shared = sum(len(steps[0]) + 1 for steps in common)
    return [path[shared:] for path in paths]


def _thumbnail(source: Any, side: int) -> str | None:
    pixels = pixels_or_error(source, 0)
    if not isinstance(pixels, np.ndarray):
        return None
    image, stream = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(stream, "WEBP", quality=70, method=2)
    return "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()
