"""Heat maps of photos whose class is decided by a planted patch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from taxokern import ImageFeatures, MKLClassifier
from taxokern.features import FeatureSpec
from taxokern.model import Model
from taxokern.model._internal import heat_map, hottest_fifth, masked_scores


def photo(rng, channel, top, left):
    pixels = rng.integers(100, 156, size=(24, 36, 3), dtype=np.uint8)
    pixels[top : top + 6, left : left + 9] = 255 * np.eye(3, dtype=np.uint8)[channel]
    return pixels


@pytest.fixture(scope="module")
def model():
    rng, y = np.random.default_rng(0), np.arange(18) % 3
    X = [photo(rng, channel, *rng.integers(18, size=2)) for channel in y]
    features = ImageFeatures([FeatureSpec("HoC", "rgb", ["1x1"])], cache=False, n_jobs=1)
    return Model(MKLClassifier(), features=features).fit(X, y)


@pytest.mark.parametrize(("channel", "top", "left"), [(0, 0, 27), (1, 15, 3), (2, 9, 18)])
def test_the_heat_lies_on_the_patch_that_decides(model, channel, top, left):
    heat = heat_map(model, photo(np.random.default_rng(1), channel, top, left), channel)
    patch = np.zeros(heat.shape, bool)
    patch[top : top + 6, left * 2 // 3 : left * 2 // 3 + 6] = True
    assert patch.flat[heat.argmax()]
    assert hottest_fifth(heat)[patch].mean() > 0.9


def test_an_empty_mask_leaves_the_score_as_it_is(model):
    image = photo(np.random.default_rng(1), 1, 4, 4)
    [score] = masked_scores(model, image, np.zeros((1, 3, 3), bool), 1)
    assert_allclose(score, model.decision_function([image])[0, 1], atol=1e-5)
