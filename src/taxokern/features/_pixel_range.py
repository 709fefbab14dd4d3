"""Find one range of values, from black to white, for all images of more than 8 bits."""

import math
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from numbers import Real
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from taxokern._messages import TallyWarning, count, warn
from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.features import _decoding
from taxokern.features._images import SLACK, PixelRange, RangedImage, load_once, usual_white

_OPTION = "--pixel-range (pixel_range in Python)"
_ALWAYS_8_BITS = (".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".heic")
# No camera has 15 bits, so such values belong to 16-bit images.
_INTEGER_WHITES = tuple(2**bits - 1 for bits in (*range(8, 15), 16))
_FLOAT_WHITES = (1, 2, 4, 8, 16, 32, 64, *_INTEGER_WHITES)
_DARK = 1 / 16  # of the range
_ENOUGH_IMAGES = 16  # to tell whether a set that fills 16 bits is dark


class Levels(NamedTuple):
    """The values of one image of more than 8 bits."""

    low: float
    high: float
    bright: float  # the 99th percentile, which a hot pixel does not move
    white: int  # without a range
    is_float: bool


def check_pixel_range(given: Any) -> PixelRange | None:
    """Return the parameter `pixel_range` as two numbers, or None for "auto"."""
    if isinstance(given, str) and given == "auto":
        return None
    pair = (0, given) if isinstance(given, Real) else given
    with suppress(TypeError, ValueError):
        low, high = map(float, pair)
        if not isinstance(pair, str) and -math.inf < low < high < math.inf:
            return low, high
    raise InputError(
        "The pixel range must be 'auto', the value of white, or the values of black and white in "
        f"that order, such as 0,4095; got {given!r}.",
        option="pixel_range",
    )


def fit_pixel_range(images: Sequence[Any], given: Any, n_jobs: int | None) -> PixelRange | None:
    """Return the range to read `images` with, or None if their data types already give it."""
    chosen = check_pixel_range(given)
    levels = _measure(images, n_jobs, whole=chosen is not None)
    if not levels:
        if chosen:
            warn(f"{_OPTION} applies only to images of more than 8 bits, and there are none.")
        return chosen
    pixel_range = chosen or (0.0, _white_for(levels))
    # Floats up to 255 need a range, because a dark one alone would be taken to run from 0 to 1.
    usual = {1 if image.is_float else image.white for image in levels}
    brightest = max(image.white for image in levels)
    as_usual = pixel_range == (0, brightest) == (0, max(usual)) and not (chosen and len(usual) > 1)
    if not (chosen or as_usual):
        warn(
            f"The values of {count(len(levels), 'image')} with 16-bit or 32-bit pixels reach "
            f"{max(image.high for image in levels):g}, so all such images are read with 0 as black "
            f"and {pixel_range[1]:g} as white. Set another range with {_OPTION}."
        )
    result = None if as_usual else pixel_range
    _warn_of_misfits(levels, result, f"Set another range with {_OPTION}.")
    return result


def check_new_images(
    images: Sequence[Any], pixel_range: PixelRange | None, n_jobs: int | None
) -> None:
    """Warn if `images` do not suit the range that was found in training."""
    levels = _measure(images, n_jobs, whole=pixel_range is not None)
    fix = f"Scale them as the training images were, or fit again with {_OPTION}."
    _warn_of_misfits(levels, pixel_range, fix)


def with_pixel_range(image: Any, pixel_range: PixelRange | None) -> Any:
    """Return `image` marked to be read with `pixel_range`, if it has more than 8 bits."""
    return RangedImage(image, pixel_range) if pixel_range and _is_deep(image) else image


def _white_for(levels: list[Levels]) -> float:
    """Return the smallest customary value of white that holds all the images."""
    high = max(image.high for image in levels)
    if all(image.is_float for image in levels):
        return float(next((white for white in _FLOAT_WHITES if high <= white * (1 + SLACK)), high))
    return float(next((white for white in _INTEGER_WHITES if high <= white), high))


def _warn_of_misfits(levels: list[Levels], pixel_range: PixelRange | None, fix: str) -> None:
    clipped = dark = 0
    for image in levels:
        black, white = pixel_range or (0, image.white)
        slack = SLACK * (white - black)
        # Without a range, only 32-bit and signed files are clipped. Other images are refused.
        if pixel_range or image.white == 65535:
            clipped += image.low < black - slack or image.high > white + slack
        dark += black < image.bright < black + _DARK * (white - black)
    black, white = pixel_range or (0, max((image.white for image in levels), default=0))
    span = f"the pixel range {black:g} to {white:g}"
    if clipped:
        warn(TallyWarning(f"Images with values outside {span} are clipped: ", clipped, f". {fix}"))
    if dark > len(levels) / 2:
        warn(f"Most images with 16-bit or 32-bit pixels are nearly black in {span}. {fix}")


def _measure(images: Sequence[Any], n_jobs: int | None, whole: bool) -> list[Levels]:
    """Return the levels of the deep images. Unless `whole`, stop if they fill 16 bits."""
    candidates = [image for image in images if not _is_surely_8_bits(image)]
    levels, fills_16_bits = [], False
    with closing(thread_map(_levels_of, candidates, n_jobs)) as results:
        measured = track(results, "Finding the pixel range", len(candidates), minor=True)
        for result in filter(None, measured):
            levels.append(result)
            fills_16_bits |= result.white == 65535 >= result.high > _INTEGER_WHITES[-2]
            if fills_16_bits and not whole and len(levels) >= _ENOUGH_IMAGES:
                break
    return levels


def _is_surely_8_bits(image: Any) -> bool:
    if isinstance(image, str | os.PathLike):
        return os.fspath(image).lower().endswith(_ALWAYS_8_BITS)
    if isinstance(image, Image.Image):
        return not _decoding.is_deep_grey(image)
    dtype = np.asarray(image).dtype
    return dtype.kind not in "uif" or dtype == np.uint8


def _is_deep(image: Any) -> bool:
    if _is_surely_8_bits(image):
        return False
    try:
        return not isinstance(image, str | os.PathLike) or _decoding.read_file(image, _is_deep_file)
    except _decoding.DECODING_ERRORS:
        return False


def _is_deep_file(image: Image.Image, _: IO[bytes]) -> bool:
    return _decoding.is_deep_grey(image) or _decoding.is_deep_colour(image)


def _levels_of(image: Any) -> Levels | None:
    """Return None for an image of 8 bits, and for an unreadable one, which is reported later."""
    if not _is_deep(image):
        return None
    try:
        if isinstance(image, str | os.PathLike):
            values = _decoding.read_file(image, _decoding.deep_values)
        else:
            if isinstance(image, Image.Image):
                load_once(image)
            values = np.asarray(image)
        values = values[..., :3] if values.ndim == 3 else values
        low, high = float(values.min()), float(values.max())
    except _decoding.DECODING_ERRORS:
        return None
    if not math.isfinite(high - low):
        return None
    is_float = values.dtype.kind == "f"
    from_pillow = isinstance(image, str | os.PathLike | Image.Image)
    white = 65535 if from_pillow and not is_float else usual_white(values.dtype, high)
    sample = values.flat[:: values.size // 4099 | 1]
    return Levels(low, high, float(np.percentile(sample, 99)), white, is_float)
