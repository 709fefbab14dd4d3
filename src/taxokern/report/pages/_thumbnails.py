"""Single rows on a page, each shown by an embedded thumbnail or by its name."""

import base64
import io
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any

import numpy as np
from PIL import Image

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.features._internal import pixels_or_error, with_pixel_range

_PIXEL_BUDGET = 40_000_000  # for all thumbnails, as if they were square
_LONGEST_SIDE = 384  # larger than a tile, because a click enlarges it


@dataclass
class Tile:
    """One row. `Thumbnails.render` sets `data` if the row has an image that can be read."""

    name: str
    caption: str = ""  # may have several lines
    wrong: bool | None = None  # True gives the caption a cross, and False a tick
    probability: float | None = None
    data: str | None = None


@dataclass
class _Job:
    image: Any
    side: int
    tiles: list[Tile]


class Thumbnails:
    """Collects a page's images first, because their size depends on how many there are."""

    def __init__(self, pixel_range: tuple[float, float] | None = None) -> None:
        self._pixel_range = pixel_range
        self._waiting: dict[Hashable, _Job] = {}

    def add(self, tile: Tile, image: Any, side: int = _LONGEST_SIDE) -> Tile:
        """Queue a thumbnail of `image` for `tile`, unless `image` is None. Repeats cost nothing."""
        if image is not None:
            key = os.fspath(image) if isinstance(image, str | os.PathLike) else id(image)
            job = self._waiting.setdefault(key, _Job(image, side, []))
            job.side = max(job.side, side)
            job.tiles.append(tile)
        return tile

    def render(self, n_jobs: int | None) -> None:
        """Read the queued images, and give each tile its thumbnail."""
        if not (jobs := list(self._waiting.values())):
            return
        scale = min(1.0, (_PIXEL_BUDGET / sum(job.side**2 for job in jobs)) ** 0.5)

        def make(job: _Job) -> str | None:
            return _thumbnail(with_pixel_range(job.image, self._pixel_range), int(scale * job.side))

        made = track(thread_map(make, jobs, n_jobs), "Making thumbnails", len(jobs))
        for data, job in zip(made, jobs, strict=True):
            for tile in job.tiles:
                tile.data = data


def short_names(paths: Sequence[str]) -> list[str]:
    """Return `paths` without their common folders, which the page should not reveal."""
    folders = [path.split(os.sep)[:-1] for path in paths]  # noqa: PTH206
    common = takewhile(lambda steps: len(set(steps)) == 1, zip(*folders, strict=False))
    shared = sum(len(steps[0]) + 1 for steps in common)
    return [path[shared:] for path in paths]


def short_names_of_sets(*sets: Sequence[str]) -> list[list[str]]:
    """Shorten each set of paths, but keep as many folders as tell the sets and their files apart.

    Unlike `short_names` of all paths, this reveals little of sets that lie far from each other.
    """
    paths = [path for paths in sets for path in paths]
    together, apart = short_names(paths), [short_names(paths) for paths in sets]
    tails = [name for names in apart for name in names]
    folders = [name.removesuffix(tail) for name, tail in zip(together, tails, strict=True)]
    for depth in count(1):
        kept = {folder: os.sep.join(folder.split(os.sep)[-depth - 1 :]) for folder in set(folders)}  # noqa: PTH118, PTH206
        names = [kept[folder] + tail for folder, tail in zip(folders, tails, strict=True)]
        if len(set(kept.values())) == len(kept) and len(set(names)) == len(set(paths)):
            break
    remaining = iter(names)
    return [list(islice(remaining, len(paths))) for paths in sets]


def _thumbnail(source: Any, side: int) -> str | None:
    pixels = pixels_or_error(source, 0)
    if not isinstance(pixels, np.ndarray):
        return None
    image, stream = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(stream, "WEBP", quality=70, method=2)
    return "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()
