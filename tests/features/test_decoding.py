import io
import os
import struct
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from taxokern.datasets import read_dataset
from taxokern.features._images import content_hash, read_pixels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

PIXELS = np.random.default_rng(0).integers(256, size=(8, 12, 3), dtype=np.uint8)
MAKE, ORIENTATION, X_RESOLUTION, Y_RESOLUTION, UNIT, CAMERA = 271, 274, 282, 283, 296, 0x8769
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP"]


def photo(format, orientation=6):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({MAKE: "A camera", ORIENTATION: orientation, UNIT: 3})
    exif.update({X_RESOLUTION: 72.0, Y_RESOLUTION: 72.0, CAMERA: {0x9003: "2020:01:01 00:00:00"}})
    Image.fromarray(PIXELS).save(file, format, exif=exif.tobytes())
    return file.getvalue()


def with_entry(content, tag, kind, count, value):
    """Overwrite one tag's entry. In a PNG this breaks the chunk's checksum too."""
    order, header = ("<", b"II*\0") if b"II*\0" in content else (">", b"MM\0*")
    first = content.index(header) + 10
    entry = struct.pack(f"{order}HHI4s", tag, kind, count, value)
    at = next(at for at in range(first, len(content), 12) if content[at : at + 2] == entry[:2])
    return content[:at] + entry + content[at + 12 :]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "photo").write_bytes(content)
        return read_pixels(tmp_path / "photo", 0)

    return read


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("tag", [MAKE, X_RESOLUTION, UNIT, CAMERA])
def test_a_damaged_tag_costs_neither_the_photo_nor_its_orientation(read, format, tag):
    expected = read(clean := photo(format))
    assert expected.shape == (36, 32, 3)
    for damage in product([0, 2, 3, 4, 5, 7, 11], [0, 1, 3, 1000], [b"72\0\0", b"\xff" * 4]):
        assert_array_equal(read(with_entry(clean, tag, *damage)), expected, str(damage))


@pytest.mark.parametrize("format", FORMATS)
def test_an_unreadable_orientation_leaves_the_photo_as_it_is(read, format):
    expected = read(photo(format, orientation=1))
    for damage in product([0, 2, 3, 5], [0, 1, 1000], [b"\0" * 4, b"\xff" * 4]):
        assert_array_equal(read(with_entry(photo(format), ORIENTATION, *damage)), expected)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_without_a_header_or_with_a_digit_as_orientation(read, format):
    headless = photo(format).replace(b"MM\0*", b"junk")
    assert_array_equal(read(headless), read(photo(format, orientation=1)))
    as_text = with_entry(photo(format), ORIENTATION, 2, 2, b"6\0\0\0")
    assert_array_equal(read(as_text), read(photo(format)))


def test_an_opened_image_with_its_resolution_as_text(read):
    image = Image.open(io.BytesIO(with_entry(photo("JPEG"), X_RESOLUTION, 2, 3, b"72\0\0")))
    assert isinstance(content_hash(image, 0), bytes)
    assert_array_equal(read_pixels(image, 0), read(photo("JPEG")))


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_photo_stays_unreadable(read, format):
    with pytest.raises(ValueError, match="Cannot read"):
        read(photo(format)[:-90])


def test_heic_is_turned_once_whatever_its_name(tmp_path):
    if not os.environ.get("CI"):
        pytest.importorskip("pillow_heif")
    from pillow_heif import from_pillow

    pixels, exif = np.zeros((64, 96, 3), np.uint8), Image.Exif()
    pixels[:32, :48, 0] = pixels[32:, 48:, 2] = 255
    exif[ORIENTATION] = 6
    (tmp_path / "cat").mkdir()
    for name in "IMG_1.HEIC", "IMG_2.jpg":
        from_pillow(Image.fromarray(pixels)).save(tmp_path / "cat" / name, exif=exif.tobytes())
    first, second = read_dataset(tmp_path).X
    expected = read_pixels(np.rot90(pixels, -1), 0).astype(int)
    for path in first, second:
        assert np.abs(read_pixels(path, 0) - expected).mean() < 5
    first.write_bytes(first.read_bytes()[:-40])
    with pytest.raises(ValueError, match="Cannot read"):
        read_pixels(first, 0)


def test_heic_without_the_extra_names_it(read, monkeypatch):
    monkeypatch.setattr("taxokern.features._decoding._register_heic", lambda: False)
    with pytest.raises(ValueError, match=r'it is HEIC, which needs pip install "\.\[heic\]"'):
        read(b"\0\0\0\x18ftypheic" + bytes(40))
