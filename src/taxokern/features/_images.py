"""Reading any image as 8-bit RGB pixels of a bounded size, and identifying it by its content."""

import hashlib
import math
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError, InputWarning
from taxokern.features._decoding import DECODING_ERRORS, deep_values, read_file, too_many_pixels
from taxokern.features._exif import orientation_of, upright
from taxokern.files._internal import path_text

PixelRange = tuple[float, float]  # the values of black and white

LONGEST_SIDE = 384
_SHORTEST_SIDE = 32  # room for the largest patch
_ENLARGE_UP_TO = 160
_MAX_ENLARGEMENT = 3
SLACK = 0.01  # of a range: interpolation overshoots a little

# One PIL image may be listed twice, and its lazy loading is not thread-safe.
_loading = threading.Lock()
# By id. Pillow reports damaged data once, and from then on gives the half-decoded pixels.
_damaged: dict[int, str] = {}


class RangedImage(NamedTuple):
    """An image of more than 8 bits, with the range that it is read with."""

    source: Any
    pixel_range: PixelRange


class UnreadableImageWarning(InputWarning):
    """The image in `row` could not be read, for `reason`."""

    def __init__(self, message: str, row: int = -1, reason: str = "") -> None:
        super().__init__(message)
        self.row = row
        self.reason = reason


class UnreadableImageError(InputError):
    """The image in `row` could not be read, for `reason`."""

    row: int

    def __init__(self, message: str, row: int = -1, reason: str = "") -> None:
        super().__init__(message, row=row)
        self.reason = reason


def list_images(X: Any) -> list[Any]:
    """Return a collection of images as a list, without reading any."""
    if isinstance(X, str | bytes | os.PathLike) or not isinstance(X, Iterable):
        raise TypeError(
            f"Expected a list of images; got one {type(X).__name__}. Wrap a single image in a "
            "list, and list a folder's files, as in sorted(Path(folder).glob('*.jpg'))."
        )
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.dtype.kind in "OUS":
            X = X[:, 0] if X.shape[1:] == (1,) else X
        elif X.ndim not in (3, 4) or (X.ndim == 3 and X.shape[2] in (3, 4)):
            raise InputError(
                "An array of images has shape (n, height, width) or (n, height, width, 3); got "
                f"{X.shape}. Wrap a single image in a list, and reshape flattened ones."
            )
    images = list(X)
    if not images:
        raise InputError("There are no images. Pass at least one path, PIL image or array.")
    return images


def read_pixels(
    source: Any,
    row: int,
    size: tuple[int, int] | None = None,
    resample: int = Image.Resampling.BICUBIC,
) -> np.ndarray:
    """Return the upright image as uint8 of shape (height, width, 3).

    It has its working size, or is stretched to `size`, which is (width, height).
    """
    source, pixel_range = unwrapped(source)
    _require_image(source, row)

    def decode(image: Image.Image, file: IO[bytes]) -> Image.Image:
        if pixel_range:
            return _from_array(deep_values(image, file), pixel_range)
        # Orientation may yet swap the sides, so both must stay long enough.
        image.draft(None, (max(size), max(size)) if size else _working_size(*image.size))
        image.load()
        return image

    try:
        if isinstance(source, str | os.PathLike):
            image = read_file(source, decode)
        elif isinstance(source, Image.Image):
            load_once(image := source)
            if pixel_range:
                image = _from_array(np.asarray(upright(image)), pixel_range)
        else:
            image = _from_array(np.asarray(source), pixel_range)
        return _standardise(image, size, resample)
    except DECODING_ERRORS as error:
        raise unreadable(source, row, error) from error


def unwrapped(source: Any) -> tuple[Any, PixelRange | None]:
    """Return the path, PIL image or array behind `source`, and its range if it has one."""
    return source if isinstance(source, RangedImage) else (source, None)


def _require_image(source: Any, row: int) -> None:
    """Check that `source` is a path, a PIL image or an array."""
    if not (isinstance(source, str | os.PathLike | Image.Image) or hasattr(source, "__array__")):
        raise TypeError(
            f"Image {row} is of type {type(source).__name__}. Pass a path, PIL image or array."
        )


def load_once(image: Image.Image) -> None:
    """Decode a PIL image in place. A damaged one fails on every call."""
    with _loading:
        if id(image) in _damaged:
            raise OSError(_damaged[id(image)])
        try:
            image.load()
        except OSError as error:
            if not getattr(image, "tile", None):  # nothing is left to try again
                _damaged[id(image)] = str(error)
                weakref.finalize(image, _damaged.pop, id(image))
            raise
        orientation_of(image)  # lazy too


def unreadable(source: Any, row: int, cause: Exception) -> UnreadableImageError:
    """Return an error that names the image and explains `cause`."""
    if isinstance(cause, UnidentifiedImageError):
        reason = "not an image in a known format"
    elif isinstance(cause, Image.DecompressionBombError):
        reason = too_many_pixels(2 * (Image.MAX_IMAGE_PIXELS or 0))
    else:
        reason = getattr(cause, "strerror", None) or str(cause)
    name = path_text(source) if isinstance(source, str | os.PathLike) else "the image in row {row}"
    return UnreadableImageError(f"Cannot read {name}: {reason}.", row, reason)


def pixels_or_error(source: Any, row: int, *resizing: Any) -> np.ndarray | UnreadableImageError:
    """Call `read_pixels`, and return its error instead of raising it."""
    try:
        return read_pixels(source, row, *resizing)
    except UnreadableImageError as error:
        return error


def note_unreadable(
    error: UnreadableImageError, errors: list[UnreadableImageError], on_error: str
) -> None:
    """Add `error` to `errors`, or raise it if `on_error` says so."""
    if on_error == "raise":
        error.args = (f"{error.args[0]} Repair it or leave it out.",)
        raise error
    errors.append(error)


def _standardise(image: Image.Image, size: tuple[int, int] | None, resample: int) -> np.ndarray:
    if 0 in image.size:
        raise InputError("it has no pixels")
    image = upright(image)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey to white
        image = _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    image = image.resize(size or _working_size(*image.size), resample, reducing_gap=2)
    return np.asarray(image.convert("RGB"))


def _working_size(width: int, height: int) -> tuple[int, int]:
    longest = max(width, height)
    enlarged = max(longest, min(_MAX_ENLARGEMENT * longest, _ENLARGE_UP_TO))
    scale = min(enlarged, LONGEST_SIDE) / longest
    return max(round(scale * width), _SHORTEST_SIDE), max(round(scale * height), _SHORTEST_SIDE)


def _from_array(array: np.ndarray, pixel_range: PixelRange | None = None) -> Image.Image:
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or array.size == 0:
        raise InputError(
            f"its shape is {array.shape}, but must be (height, width), or (height, width, 3 or 4)"
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"its values are of type {array.dtype}, but must be numbers")
    if array.dtype == np.uint8:
        return Image.fromarray(array)

    low, high = float(array.min()), float(array.max())
    black, white = pixel_range or (0, usual_white(array.dtype, high))
    fits = pixel_range or -SLACK <= low / white <= high / white <= 1 + SLACK
    if not (fits and math.isfinite(high - low)):
        fix = ", unless the model is fitted with --pixel-range" if math.isfinite(high - low) else ""
        raise InputError(
            f"its values run from {low:g} to {high:g}, but must lie in 0 to 1 or 0 to 255{fix}"
        )
    levels = np.multiply(array - black if black else array, 255 / (white - black), dtype=np.float32)
    if pixel_range and array.shape[2:] == (4,):  # The range is that of the colours, not of alpha.
        opaque = usual_white(array.dtype, float(array[..., 3].max()))
        levels[..., 3] = array[..., 3] * (255 / opaque)
    return Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))


def usual_white(dtype: np.dtype, high: float) -> int:
    """Return the value of white in an array whose largest value is `high`, if no range is set."""
    if dtype.type is np.uint16:
        return 65535
    return 1 if dtype.kind in "bf" and high <= 1 + SLACK else 255


def content_hash(source: Any, row: int) -> bytes | UnreadableImageError:
    """Return the SHA-256 of a file's bytes or of an image's pixels, or why there is none."""
    if isinstance(source, RangedImage):
        content, ending = content_hash(source.source, row), repr(source.pixel_range).encode()
        return hashlib.sha256(content + ending).digest() if isinstance(content, bytes) else content
    _require_image(source, row)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        if isinstance(source, Image.Image):
            load_once(source)
            palette = source.getpalette("RGBA"), source.info.get("transparency")
            form = source.mode, source.size, orientation_of(source)
            return hashlib.sha256(repr((form, palette)).encode() + source.tobytes()).digest()
        array = np.asarray(source)
        return hashlib.sha256(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).digest()
    except DECODING_ERRORS as error:
        return unreadable(source, row, error)


def content_hashes(
    images: Sequence[Any], rows: Sequence[int], n_jobs: int | None
) -> list[bytes | UnreadableImageError]:
    """Return the `content_hash` of the images in `rows`."""
    hashes = thread_map(lambda row: content_hash(images[row], row), rows, n_jobs)
    return list(track(hashes, "Reading images", len(rows), minor=True))
