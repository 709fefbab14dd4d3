import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from taxokern.features import dense_sift
from taxokern.features._classical.sift import sift_on_grid


def texture(shape, seed=0):
    return gaussian_filter(np.random.default_rng(seed).random(shape), 1.0)


def slow_sift(channel, x, y, size, flat):
    """One descriptor, pixel by pixel, with Lowe's Gaussian window or its mean over each bin."""
    dy, dx = (np.pad(gradient, size, mode="edge") for gradient in np.gradient(channel))
    apart = np.angle(np.exp(1j * (np.arctan2(dy, dx)[..., None] - np.arange(8) * np.pi / 4)))
    votes = np.hypot(dx, dy)[..., None] * np.maximum(1 - abs(apart) / (np.pi / 4), 0)

    def bin_weights(length, centre):
        offsets = np.arange(length) - size - centre
        triangles = np.maximum(1 - abs(offsets / size - np.arange(-1.5, 2)[:, None]), 0)
        window = np.exp(-0.5 * (offsets / (2 * size)) ** 2)
        if flat:
            window = np.array([[window[triangle > 1e-9].mean()] for triangle in triangles])
        return triangles * window

    down, across = bin_weights(dx.shape[0], y), bin_weights(dx.shape[1], x)
    raw = np.einsum("iy,jx,yxo->ijo", down, across, votes, optimize=True).ravel()
    clamped = np.minimum(raw / np.linalg.norm(raw), 0.2)
    return clamped / np.linalg.norm(clamped)


@pytest.mark.parametrize(("step", "size"), [(6, 4), (6, 3), (6, 6), (1, 7), (5, 1), (13, 2)])
def test_matches_slow_reference(step, size):
    channel = texture((25, 31))
    positions, descriptors = dense_sift(channel, step, bin_size=size)
    expected = [slow_sift(channel, x, y, size, flat=True) for x, y in positions]
    assert_allclose(descriptors, expected, atol=1e-4)


def test_is_close_to_the_gaussian_window():
    channel = texture((40, 40))
    positions, descriptors = dense_sift(channel)
    exact = np.array([slow_sift(channel, x, y, 4, flat=False) for x, y in positions])
    assert (descriptors * exact).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("orientation", range(8))
def test_ramp_fills_one_orientation(orientation):
    y, x = np.mgrid[:30, :30]
    angle = orientation * np.pi / 4
    bins = dense_sift(x * np.cos(angle) + y * np.sin(angle))[1].reshape(-1, 16, 8)
    assert bins[..., orientation].min() > 0.2
    assert np.delete(bins, orientation, axis=2).max() < 1e-4


def test_grid():
    positions, _ = dense_sift(np.zeros((19, 25)))
    assert positions.tolist() == [[6, 6], [12, 6], [18, 6], [6, 12], [12, 12], [18, 12]]


@pytest.mark.parametrize("gain", [1e-25, 255, 1e25])
def test_ignores_brightness_and_contrast(gain):
    channel = texture((30, 30))
    assert_allclose(dense_sift(gain * (channel - 2))[1], dense_sift(channel)[1], atol=1e-4)


def test_takes_any_dtype_and_layout():
    channel = (255 * texture((30, 40))).astype(np.uint8).T
    channel.flags.writeable = False
    assert_array_equal(dense_sift(channel)[1], dense_sift(channel.tolist())[1])


def test_flat_and_tiny_channels():
    assert_array_equal(dense_sift(np.full((13, 13), 7))[1], np.zeros((1, 128)))
    for shape in [(0, 0), (1, 1), (12, 500)]:
        assert [part.shape for part in dense_sift(np.ones(shape))] == [(0, 2), (0, 128)]


def test_rooted_descriptors_fade_with_contrast():
    ramp = np.tile(np.arange(13, dtype=np.float32) / 100, (13, 1))
    plain = dense_sift(ramp)[1]
    rooted = sift_on_grid(ramp, 6, 4, root_contrast=0.01)[1]
    assert_allclose(rooted, np.sqrt(plain / plain.sum()) / 2, atol=1e-4)


@pytest.mark.parametrize(
    ("channel", "step", "message"),
    [
        (np.zeros((20, 20, 3)), 6, "one channel"),
        (np.full((20, 20), np.nan), 6, "NaN"),
        (np.zeros((20, 20)), 0, "step must be"),
        (np.zeros((20, 20)), 1.5, "step must be"),
    ],
)
def test_bad_input(channel, step, message):
    with pytest.raises(ValueError, match=message):
        dense_sift(channel, step)
