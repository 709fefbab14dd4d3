"""Processing images in batches, on threads or on workers that cannot see this machine's files."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from taxokern._cluster import cluster_map, on_cluster
from taxokern.features._images import (
    PixelRange,
    RangedImage,
    UnreadableImageError,
    pixels_or_error,
    unreadable,
    unwrapped,
)

R = TypeVar("R")
Pixels = np.ndarray | UnreadableImageError

_CLUSTER_BATCH = 8  # images per task, so that the work outweighs the trip


def map_batches(
    function: Callable[[list[np.ndarray], list[int]], Iterable[R]],
    images: Sequence[Any],
    rows: Sequence[int],
    n_jobs: int | None,
    size: int | None = None,
    resizing: tuple[Any, ...] = (),
) -> Generator[R | UnreadableImageError, None, None]:
    """Yield each row's result, or why its image is unreadable.

    `function` takes the pixels and the rows of up to `size` images, and gives a result for each.
    """
    size = size or (_CLUSTER_BATCH if on_cluster() else 1)

    def apply(batch: list[tuple[int, _Decoder]]) -> list[R | UnreadableImageError]:
        decoded = [(row, decode()) for row, decode in batch]
        pixels = [image for _, image in decoded if isinstance(image, np.ndarray)]
        readable = [row for row, image in decoded if isinstance(image, np.ndarray)]
        results = iter(function(pixels, readable) if readable else [])
        return [next(results) if isinstance(image, np.ndarray) else image for _, image in decoded]

    batches = (
        [(row, _Decoder(images[row], row, resizing)) for row in map(int, rows[at : at + size])]
        for at in range(0, len(rows), size)
    )
    with closing(cluster_map(apply, batches, n_jobs)) as applied:
        for results in applied:
            yield from results


class _Decoder:
    """Decodes an image when called. Its pickle holds the file's bytes, or else the pixels."""

    def __init__(self, source: Any, row: int, resizing: tuple[Any, ...]) -> None:
        self._source, self._row, self._resizing = source, row, resizing

    def __call__(self) -> Pixels:
        return pixels_or_error(self._source, self._row, *self._resizing)

    def __reduce__(self) -> tuple[Any, ...]:
        source, pixel_range = unwrapped(self._source)
        if isinstance(source, str | os.PathLike):
            with suppress(OSError):  # decoding it here names the cause
                content, name = Path(source).read_bytes(), os.fspath(source)
                return partial, (
                    _decode_copy,
                    content,
                    name,
                    pixel_range,
                    self._row,
                    self._resizing,
                )
        return partial, (_decoded, self())


def _decoded(pixels: Pixels) -> Pixels:
    return pixels


def _decode_copy(
    content: bytes, name: str, pixel_range: PixelRange | None, row: int, resizing: tuple[Any, ...]
) -> Pixels:
    with TemporaryDirectory() as folder:
        copy = Path(folder, "image")
        copy.write_bytes(content)
        source = RangedImage(copy, pixel_range) if pixel_range else copy
        pixels = pixels_or_error(source, row, *resizing)
    if isinstance(pixels, UnreadableImageError):
        return unreadable(name, row, ValueError(pixels.reason))
    return pixels
