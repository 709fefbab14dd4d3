import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._classical.photo import Photo
from taxokern.features._classical.specs import COLOUR_SETS, FeatureSpec


def block(pixels, spec):
    extractor = Handcrafted([spec])
    return extractor.views([extractor.count(pixels)])[spec.block_names[0]][0]


def test_colour_histogram_of_three_bands():
    pixels = np.repeat(np.uint8([[0, 0, 0], [255, 0, 0], [255, 255, 255]]), 20 * 40, axis=0)
    counts = block(pixels.reshape(60, 40, 3), FeatureSpec("HoC", "opponent", ((3, 1),))).reshape(
        3, 3, 15
    )
    assert counts.argmax(axis=2)[1:].tolist() == [[7, 14, 7], [7, 14, 7]]
    assert counts.argmax(axis=2)[0, ::2].tolist() == [0, 14]
    assert_array_equal(counts.max(axis=2), np.full((3, 3), 10 * 20))


def test_gradient_histogram_finds_an_edge_in_its_tile():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[48:] = 255
    counts = block(pixels, FeatureSpec("HoG", "grey", ((2, 2),))).reshape(2, 2, 24)
    assert np.argwhere(counts).tolist() == [[1, 0, 6], [1, 1, 6]]  # at the bottom, pointing down


def test_colour_patches_against_brute_force():
    pixels = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)
    levels = (pixels.mean(axis=2) / 255 * 15 - 0.5).clip(0, 14)
    votes = np.maximum(1 - abs(levels[..., None] - np.arange(15)), 0)
    positions, descriptors = Photo(pixels).features("BoW-C", "grey")
    expected = [
        votes[y - 13 : y + 14, x - 13 : x + 14].mean(axis=(0, 1)) for x, y in positions.astype(int)
    ]
    assert len(positions) == 6
    assert_allclose(descriptors**2, expected, atol=1e-5)


def test_grey_pixels_have_no_colour_gradients():
    grey = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    photo = Photo(np.dstack([grey] * 3))
    assert not photo.features("BoW-S", "red-green")[1].any()
    assert not photo.features("BoW-S", "yellow-blue")[1].any()


@pytest.mark.parametrize("channel", ["red-normalised", "blue-normalised", "yellow-blue-normalised"])
def test_black_and_grey_are_neutral_in_normalised_channels(channel):
    grey = np.random.default_rng(0).choice(np.uint8([0, 0, 1, 200]), size=(40, 40))
    assert not Photo(np.dstack([grey] * 3)).features("BoW-S", channel)[1].any()


def test_normalised_channels_follow_their_formulas():
    photo = Photo(np.full((32, 32, 3), (204, 102, 51), np.uint8))
    names = COLOUR_SETS["normalised-rgb"] + COLOUR_SETS["normalised-opponent"][1:]
    shares = np.array([0.8, 0.4, 0.2]) + 0.1 / 3
    opponents = np.array([0.4 / 2**0.5, 0.8 / 6**0.5]) / (1.5 / 3**0.5)
    expected = [*(shares / 1.5 - 1 / 3), *opponents]
    assert_allclose([photo._channel(name)[0, 0] for name in names], expected, rtol=1e-5)


def hue_histogram(colour):
    return Photo(np.full((32, 32, 3), colour, np.uint8)).features("BoW-C", "hue")[1][0] ** 2


def test_hue_is_circular_and_weighted_by_grey():
    red = np.zeros(15)
    red[1:3] = 0.75 / 3, 0.25 / 3  # 30 degrees from the red-green axis is bin 1.25
    assert_allclose(hue_histogram((255, 0, 0)), red, atol=1e-4)
    assert_allclose(hue_histogram((0, 255, 0)), np.roll(red, 5), atol=1e-4)
    assert_allclose(hue_histogram((0, 0, 51)), np.roll(red, 10) / 5, atol=1e-4)
    assert np.flatnonzero(hue_histogram((200, 0, 120)) > 1e-4).tolist() == [0, 14]


def test_colourless_pixels_favour_no_hue():
    assert_allclose(hue_histogram((153, 153, 153)), np.full(15, 0.6 / 15), rtol=1e-5)
    assert not hue_histogram((0, 0, 0)).any()
