"""Read when and where a photo was taken from its EXIF data."""

import datetime
import os
import re
from contextlib import suppress
from typing import IO, Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from taxokern.features._decoding import DECODING_ERRORS, read_file


class Capture(NamedTuple):
    """The time on the camera's clock, and the position in decimal degrees. None if not recorded."""

    date: datetime.datetime | None = None
    latitude: float | None = None
    longitude: float | None = None


def read_capture(path: str | os.PathLike[str]) -> Capture:
    """Return what the file records. A damaged value counts as not recorded."""
    try:
        return read_file(path, _capture)
    except DECODING_ERRORS:
        return Capture()


def _capture(image: Image.Image, _: IO[bytes]) -> Capture:
    exif = image.getexif()
    with suppress(Exception):  # Pillow raises errors of many types on damaged tags.
        return Capture(_date(exif), *_position(exif.get_ifd(IFD.GPSInfo)))
    return Capture(_date(exif))


def _date(exif: Image.Exif) -> datetime.datetime | None:
    # The plain DateTime tag tells when the file was last edited.
    for tag in Base.DateTimeOriginal, Base.DateTimeDigitized:
        with suppress(Exception):
            text = exif.get_ifd(IFD.Exif).get(tag) or exif[tag]
            year, month, day, hour, minute, second = map(int, re.findall(r"\d+", text)[:6])
            if year >= 1000:
                return datetime.datetime(year, month, day, hour, minute, second)
    return None


def _position(gps: dict[int, Any]) -> tuple[float, float] | tuple[None, None]:
    north = _degrees(gps[GPS.GPSLatitude]) * {"N": 1, "S": -1}[_letter(gps[GPS.GPSLatitudeRef])]
    east = _degrees(gps[GPS.GPSLongitude]) * {"E": 1, "W": -1}[_letter(gps[GPS.GPSLongitudeRef])]
    # A receiver without a fix writes zeros, or marks its measurement as void.
    has_fix = (north or east) and gps.get(GPS.GPSStatus) != "V"
    return (north, east) if has_fix and abs(north) <= 90 and abs(east) <= 180 else (None, None)


def _degrees(parts: Any) -> float:
    degrees, minutes, seconds = parts
    # Some cameras give the minutes with decimals, and 0/0 seconds.
    seconds = seconds if seconds.numerator else 0
    return round(float(degrees) + float(minutes) / 60 + float(seconds) / 3600, 7)


def _letter(text: str) -> str:
    return text[:1].upper()
