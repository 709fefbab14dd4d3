import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from taxokern.features._histograms import count_features, stack_rows
from taxokern.features._photo import Photo
from taxokern.features._specs import Spec


def block(pixels, spec):
    row = count_features(Photo(pixels), [spec], {})
    return stack_rows([row], [spec], np.zeros(1, bool))[spec.block_names[0]][0]


def test_colour_histogram_of_three_bands():
    pixels = np.repeat(np.uint8([[0, 0, 0], [255, 0, 0], [255, 255, 255]]), 20 * 40, axis=0)
    counts = block(pixels.reshape(60, 40, 3), Spec("HoC", "opponent", ((3, 1),))).reshape(3, 3, 15)
    assert counts.argmax(axis=2)[1:].tolist() == [[7, 14, 7], [7, 14, 7]]
    assert counts.argmax(axis=2)[0, ::2].tolist() == [0, 14]
    assert_array_equal(counts.max(axis=2), np.full((3, 3), 10 * 20))


def test_gradient_histogram_finds_an_edge_in_its_tile():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[48:] = 255
    counts = block(pixels, Spec("HoG", "grey", ((2, 2),))).reshape(2, 2, 24)
    assert np.argwhere(counts).tolist() == [[1, 0, 6], [1, 1, 6]]  # at the bottom, pointing down


def test_colour_patches_against_brute_force():
    pixels = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)
    levels = (pixels.mean(axis=2) / 255 * 15 - 0.5).clip(0, 14)
    votes = np.maximum(1 - abs(levels[..., None] - np.arange(15)), 0)
    positions, descriptors = Photo(pixels).descriptors("BoW-C", "grey")
    expected = [
        votes[y - 13 : y + 14, x - 13 : x + 14].mean(axis=(0, 1)) for x, y in positions.astype(int)
    ]
    assert len(positions) == 6
    assert_allclose(descriptors**2, expected, atol=1e-5)


def test_grey_pixels_have_no_colour_gradients():
    grey = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    photo = Photo(np.dstack([grey] * 3))
    assert not photo.descriptors("BoW-S", "red-green")[1].any()
    assert not photo.descriptors("BoW-S", "yellow-blue")[1].any()
