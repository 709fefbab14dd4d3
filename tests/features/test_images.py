import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from taxokern.features._images import list_images, read_pixels

PALETTE = np.random.default_rng(0).integers(256, size=(16, 3), dtype=np.uint8)
RGB = PALETTE[np.random.default_rng(1).integers(16, size=(170, 200))]
GREY = RGB[..., 0]


def read(source):
    return read_pixels(source, 0)


def assert_reads_as(source, twin):
    """At the working size, and at a backbone's."""
    assert_array_equal(read(source), twin)
    stretched = Image.fromarray(twin).resize((112, 90), Image.Resampling.BILINEAR)
    assert_array_equal(read_pixels(source, 0, (112, 90), Image.Resampling.BILINEAR), stretched)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("RGB", "a.tif"), ("RGBA", "a.png"), ("CMYK", "a.tif"), ("P", "a.png"), ("RGB", "a.webp")],
)
def test_modes_and_formats(tmp_path, mode, name):
    image = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / name, lossless=True)
    assert_reads_as(tmp_path / name, RGB)
    assert_reads_as(image, RGB)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bit_grey(tmp_path, name):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / name)
    assert_reads_as(str(tmp_path / name), np.dstack([GREY] * 3))


def test_animation_gives_its_first_frame(tmp_path):
    frames = [Image.fromarray(RGB), Image.fromarray(255 - RGB)]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    assert_reads_as(tmp_path / "a.gif", RGB)


def test_transparent_pixels_are_white():
    assert read(np.dstack([RGB, np.zeros_like(GREY)])).min() == 255


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_orientation(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / name, exif=exif)
    assert_reads_as(tmp_path / name, RGB)


def test_array_types():
    for array in (RGB / 255, RGB.astype("f4"), RGB.astype(int), RGB.astype(np.uint16) * 257):
        assert_array_equal(read(array), RGB)
    assert_array_equal(read(GREY[..., None]), read(GREY))
    assert_array_equal(read(GREY > 99)[..., 0], 255 * (GREY > 99))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1, 1), (32, 32)), ((28, 28), (84, 84)), ((64, 64), (160, 160)), ((3, 4000), (32, 384))],
)
def test_working_size(shape, expected):
    assert read(np.zeros(shape)).shape == (*expected, 3)
    assert read_pixels(np.zeros(shape), 0, (224, 224)).shape == (224, 224, 3)


@pytest.mark.filterwarnings("error")
def test_fifty_megapixels(tmp_path):
    Image.new("L", (8000, 6250), 90).save(tmp_path / "a.jpg")
    assert_array_equal(read(tmp_path / "a.jpg"), np.full((300, 384, 3), 90))
    assert_array_equal(read_pixels(tmp_path / "a.jpg", 0, (224, 224)), np.full((224, 224, 3), 90))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 20, 20)), r"image in row 0: its shape is \(3, 20, 20\)"),
        (np.zeros((0, 20)), "its shape is"),
        (np.full((9, 9), np.nan), "from nan to nan"),
        (np.full((9, 9), -1.0), "must lie in 0 to 1 or 0 to 255"),
        (np.full((9, 9), 300), "must lie in"),
    ],
)
def test_bad_arrays(array, message):
    with pytest.raises(ValueError, match=message):
        read(array)


def test_collections_of_paths():
    names = ["a.jpg", "b.jpg"]
    for X in (iter(names), np.array(names), pd.Series(names, [5, 3]), pd.DataFrame({"p": names})):
        assert list_images(X) == names


@pytest.mark.parametrize("X", ["a.jpg", Image.fromarray(RGB), RGB, GREY])
def test_one_image_is_not_a_collection(X):
    with pytest.raises((TypeError, ValueError), match="Wrap a single image in a list"):
        list_images(X)
