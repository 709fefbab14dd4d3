"""Identifying an image by its content, whatever its name or folder."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from taxokern._threads import thread_map
from taxokern.features._images.reading import (
    DECODING_ERRORS,
    UnreadableImageError,
    load_once,
    require_image,
    unreadable,
)

Content = bytes | UnreadableImageError


def content_hash(source: Any, row: int) -> Content:
    """Return the SHA-256 of a file's bytes or of an image's pixels, or why there is none."""
    require_image(source, row)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        if isinstance(source, Image.Image):
            load_once(source)
            palette = source.getpalette("RGBA"), source.info.get("transparency")
            form = source.mode, source.size, source.getexif().get(ExifTags.Base.Orientation)
            return hashlib.sha256(repr((form, palette)).encode() + source.tobytes()).digest()
        array = np.asarray(source)
        return hashlib.sha256(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).digest()
    except DECODING_ERRORS as error:
        return unreadable(source, row, error)


def content_hashes(images: Sequence[Any], rows: Sequence[int], n_jobs: int | None) -> list[Content]:
    """Return the `content_hash` of the images in `rows`."""
    return list(thread_map(lambda row: content_hash(images[row], row), rows, n_jobs))
