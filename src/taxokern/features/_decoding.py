"""Decode image files, whatever the state of their metadata."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from taxokern.exceptions import InputError
from taxokern.features._exif import upright, without_descriptions

T = TypeVar("T")

MAX_JPEG_PIXELS = 300_000_000
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
_HEIC_BRANDS = (b"ftyphei", b"ftyphev")


def read_file(path: str | os.PathLike[str], read: Callable[[Image.Image, IO[bytes]], T]) -> T:
    """Return ``read(image, file)`` for the opened image, or raise one of `DECODING_ERRORS`.

    Pillow reads tags such as the resolution as it goes, and raises errors of many types on damaged
    ones. A file that fails is therefore tried once more without them.
    """
    with Path(path).open("rb") as file:
        try:
            return read(_open(file), file)
        except (InputError, Image.DecompressionBombError, MemoryError):
            raise
        except Exception as error:
            file.seek(0)
            with suppress(Exception):
                copy = io.BytesIO(without_descriptions(file.read()))
                return read(_open(copy), copy)
            if isinstance(error, DECODING_ERRORS):
                raise
            raise OSError(f"it is damaged ({error})") from error


def _open(file: IO[bytes]) -> Image.Image:
    """Open an image. JPEGs may exceed Pillow's pixel limit, as they are decoded scaled down."""
    try:
        image = JpegImageFile(file)
    except SyntaxError:  # another format
        return _open_other(file)
    if image.width * image.height > MAX_JPEG_PIXELS:
        raise InputError(too_many_pixels(MAX_JPEG_PIXELS))
    return image


def _open_other(file: IO[bytes]) -> Image.Image:
    with suppress(UnidentifiedImageError):
        return Image.open(file)
    file.seek(4)
    if not _register_heic() and file.read(8).startswith(_HEIC_BRANDS):  # often named .jpg
        raise InputError('it is HEIC, which needs pip install ".[heic]" in the taxokern checkout')
    return Image.open(file)


@cache
def _register_heic() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener()
    return True


def too_many_pixels(limit: int) -> str:
    """Return why an image of more than `limit` pixels is not read."""
    return f"it has more than {limit / 1e6:.0f} million pixels, and must be scaled down"


def is_deep_grey(image: Image.Image) -> bool:
    """Return whether `image` has one channel of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def is_deep_colour(image: Image.Image) -> bool:
    """Return whether a file, opened but not decoded, has several channels of 16 bits."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and ";16" in str(getattr(image, "tile", ""))


def deep_values(image: Image.Image, file: IO[bytes]) -> np.ndarray:
    """Return the upright values of a file of more than 8 bits per channel."""
    if is_deep_grey(image):
        image.load()
        return np.asarray(upright(image))
    # Of 16-bit colour, Pillow keeps only the high byte.
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 3:
        raise OSError("its 16-bit colours cannot be decoded")
    channels = [Image.fromarray(values[..., i]) for i in (2, 1, 0, 3)[: len(image.mode)]]
    if image.format == "PNG":  # OpenCV has already turned a TIFF
        for channel in channels:
            channel.info = image.info
    return np.dstack([np.asarray(upright(channel)) for channel in channels])
