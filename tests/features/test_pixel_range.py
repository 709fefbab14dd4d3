import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from taxokern import ImageFeatures, InputError
from taxokern.exceptions import InputWarning
from taxokern.features import FeatureSpec
from taxokern.features._images import content_hash, read_pixels
from taxokern.features._pixel_range import with_pixel_range
from taxokern.model import load, save

pytestmark = pytest.mark.filterwarnings("error")

SPECS = [FeatureSpec("HoC", "rgb", ["2x2"]), FeatureSpec("BoW-S", tilings=["1x1"], words=4)]
RNG = np.random.default_rng(0)
# The second is dim and the third nearly black, which a range per image would hide.
TWINS = [RNG.integers(high, size=(40, 50), dtype=np.uint8) for high in (256, 90, 2)]


@pytest.fixture
def write(tmp_path):
    def write(white, dtype=np.uint16, suffix="tif", twins=TWINS, black=0):
        paths = [tmp_path / f"{white}-{i}.{suffix}" for i in range(len(twins))]
        for twin, path in zip(twins, paths, strict=True):
            values = (black + twin * ((white - black) / 255)).round().astype(dtype)
            if values.ndim == 3:
                cv2.imwrite(str(path), values[..., ::-1])
            else:
                Image.fromarray(values).save(path)
        return paths

    return write


def assert_same(views, twins):
    for name, block in twins.blocks.items():
        assert (views[name] != block).sum() == 0, name


@pytest.mark.parametrize(
    ("white", "dtype", "suffix"),
    [
        (1023, np.uint16, "png"),
        (4095, np.uint16, "tif"),
        (255, np.uint16, "pgm"),
        (255, np.int32, "tif"),
        (255, np.float32, "tif"),
        (4095, np.float32, "tif"),
    ],
)
def test_a_set_gets_the_features_of_its_8_bit_twin(write, tmp_path, white, dtype, suffix):
    paths, twins = write(white, dtype, suffix), ImageFeatures(SPECS).fit_transform(TWINS)
    with pytest.warns(InputWarning, match=f"and {white} as white.*--pixel-range"):
        views = (features := ImageFeatures(SPECS)).fit_transform(paths)
    assert_same(views, twins)
    assert views.fingerprint != twins.fingerprint
    save(features, tmp_path / "f.tk")
    loaded = load(tmp_path / "f.tk").set_params(cache=False)
    assert loaded.pixel_range_ == (0, white)
    with Image.open(paths[1]) as opened:
        assert_same(loaded.transform([paths[1], opened, TWINS[0]]), twins[[1, 1, 0]])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bit_colour_keeps_its_low_bits(write, suffix):
    twins = [RNG.integers(256, size=(40, 50, 3), dtype=np.uint8)]
    with pytest.warns(InputWarning, match="4095 as white"):
        views = ImageFeatures(SPECS).fit_transform(write(4095, suffix=suffix, twins=twins))
    assert_same(views, ImageFeatures(SPECS).fit_transform(twins))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_ranged_image_is_turned_upright(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(TWINS[0]).astype(np.uint16)).save(tmp_path / name, exif=exif)
    pixels = read_pixels(with_pixel_range(tmp_path / name, (0, 255)), 0, (224, 224))
    assert_array_equal(pixels, read_pixels(TWINS[0], 0, (224, 224)))


@pytest.mark.parametrize("pixel_range", ["auto", 65535])
def test_true_16_bit_sets_keep_the_reading_of_their_type(write, pixel_range):
    features = ImageFeatures(SPECS, pixel_range=pixel_range).fit(write(65535))
    assert features.pixel_range_ is None
    assert features.fingerprint_ == ImageFeatures(SPECS).fit(TWINS).fingerprint_
    with pytest.warns(InputWarning, match="nearly black in the pixel range 0 to 65535"):
        features.transform(write(1023))


def test_the_cache_tells_ranges_apart_only_for_deep_images(write):
    [deep, *_], [flat, *_] = write(4095), write(255, np.uint8)
    for path, n_keys in (deep, 3), (flat, 1):
        sources = [with_pixel_range(path, span) for span in (None, (0, 4095), (0, 8191))]
        assert len({content_hash(source, 0) for source in sources}) == n_keys


def test_a_given_range_may_start_below_zero(write):
    paths = write(3000, np.int32, black=-1000)
    with pytest.warns(InputWarning, match="as white"), pytest.warns(match="are clipped: 3"):
        ImageFeatures(SPECS).fit(paths)
    views = ImageFeatures(SPECS, pixel_range=(-1000, 3000)).fit_transform(paths)
    assert_same(views, ImageFeatures(SPECS).fit_transform(TWINS))


def test_brighter_new_images_are_clipped_and_counted_even_if_cached(write):
    features = ImageFeatures(SPECS, pixel_range=255).fit(write(255))
    expected = features.transform([np.minimum(2.0 * twin, 255) for twin in TWINS])
    for _ in range(2):
        with pytest.warns(InputWarning, match="outside the pixel range 0 to 255 are clipped: 1"):
            assert_same(features.transform(write(510)), expected)


def test_a_hot_pixel_that_hides_the_range_gets_a_notice():
    images = [twin.astype(np.uint16) for twin in TWINS]
    images[0][0, 0] = 65535
    with pytest.warns(InputWarning, match="nearly black.*--pixel-range"):
        ImageFeatures(SPECS).fit(images)


@pytest.mark.parametrize("given", ["12", None, 0, (5, 1), (0, np.inf), (0, 1, 2), np.nan])
def test_bad_ranges(given):
    with pytest.raises(InputError, match="The pixel range must be"):
        ImageFeatures(SPECS, pixel_range=given).fit(TWINS)
