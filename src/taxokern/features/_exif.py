"""Read the orientation from EXIF data that may be damaged, and take damaged tags out of a file."""

import re
import struct
import zlib
from contextlib import suppress

from PIL import ExifTags, Image

_ORIENTATION = ExifTags.Base.Orientation
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# EXIF data are a TIFF directory: a header, and 12 bytes per tag.
_HEADER = re.compile(rb"II\*\x00|MM\x00\*")
_ENTRY = "HHI4s"  # the tag, its type, its count, and its value or that value's offset
_TEXT, _SHORT = 2, 3
_FORMATS = {1: "B", _TEXT: "B", _SHORT: "H", 4: "I"}
# The tags without which the pixels of a TIFF file cannot be decoded.
_PIXEL_TAGS = frozenset(
    {*range(254, 267), 273, 277, 278, 279, 284, 292, 293, 317, 320, *range(322, 326), 338, 339, 347}
    | {*range(512, 533)}
)

_Entry = tuple[int, int, int, bytes]


def upright(image: Image.Image) -> Image.Image:
    """Return a decoded image, turned as its orientation says.

    `ImageOps.exif_transpose` also rewrites all other tags, and fails on a damaged one.
    """
    turn = _TO_UPRIGHT.get(orientation_of(image) or 1)
    return image if turn is None else image.transpose(turn)


def orientation_of(image: Image.Image) -> int | None:
    """Return the orientation of a decoded image, from 1 to 8, if one can be read."""
    with suppress(Exception):  # Pillow raises errors of many types on damaged tags.
        if (orientation := image.getexif()[_ORIENTATION]) in range(1, 9):
            return int(orientation)
    # Pillow stops at the first damaged tag, and the camera's make comes before the orientation.
    exif = image.info.get("exif")
    if image.format != "HEIF" and isinstance(exif, bytes) and (directory := _directory(exif)):
        order, _, entries = directory
        return _orientation_in(entries, order)
    return None


def without_descriptions(content: bytes) -> bytes:
    """Return an image file whose EXIF data hold only the orientation and what decoding needs."""
    data = bytearray(content)
    if directory := _directory(content):
        order, start, entries = directory
        kept = [entry for entry in entries if entry[0] in _PIXEL_TAGS]
        if orientation := _orientation_in(entries, order):
            kept.append((_ORIENTATION, _SHORT, 1, struct.pack(f"{order}HH", orientation, 0)))
        packed = [struct.pack(order + _ENTRY, *entry) for entry in sorted(kept)]
        new = b"".join([struct.pack(f"{order}H", len(kept)), *packed, bytes(4)])
        new = new[: 2 + 12 * len(entries)]
        data[start : start + len(new)] = new
    if content.startswith(b"\x89PNG") and (start := content.find(b"eXIf")) > 0:
        end = start + 4 + int.from_bytes(content[start - 4 : start])
        data[end : end + 4] = zlib.crc32(data[start:end]).to_bytes(4)
    return bytes(data)


def _directory(data: bytes) -> tuple[str, int, list[_Entry]] | None:
    """Return the byte order, the position and the whole entries of the first directory."""
    if not (header := _HEADER.search(data)):
        return None
    order = "<" if header[0].startswith(b"II") else ">"
    try:
        start = header.start() + struct.unpack_from(f"{order}I", data, header.end())[0]
        (n_entries,) = struct.unpack_from(f"{order}H", data, start)
    except struct.error:
        return None
    end = start + 2 + 12 * min(n_entries, (len(data) - start - 2) // 12)
    return order, start, list(struct.iter_unpack(order + _ENTRY, data[start + 2 : end]))


def _orientation_in(entries: list[_Entry], order: str) -> int | None:
    for tag, kind, _, value in entries:
        if tag == _ORIENTATION and kind in _FORMATS:
            number = struct.unpack_from(order + _FORMATS[kind], value)[0]
            number -= ord("0") if kind == _TEXT else 0
            return number if 1 <= number <= 8 else None
    return None
