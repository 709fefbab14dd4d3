import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.tree import ExtraTreeClassifier

from taxokern.features._classical.forest import draw_labels, fit_forest


def rng(seed=0):
    return np.random.default_rng(seed)


POINTS = rng().normal(size=(3000, 8)).astype(np.float32)
LABELS = (POINTS[:, 2] + POINTS[:, 6] > 0).astype(int)
CHANNELS = np.hsplit(POINTS, 2)


def test_trees_share_the_words():
    forest = fit_forest(CHANNELS, LABELS, 52, rng())
    words = forest.assign(CHANNELS)
    assert forest.n_words == 52
    assert_array_equal(np.concatenate([np.unique(tree) for tree in words]), np.arange(52))


def test_descent_matches_scikit_learn(monkeypatch):
    trees, fit = [], ExtraTreeClassifier.fit
    monkeypatch.setattr(ExtraTreeClassifier, "fit", lambda t, *a: trees.append(t) or fit(t, *a))
    words = fit_forest(CHANNELS, LABELS, 100, rng()).assign(CHANNELS)
    for ours, tree in zip(words, trees, strict=True):
        assert_array_equal(ours - ours.min(), np.unique(tree.apply(POINTS), return_inverse=True)[1])


def test_a_label_is_drawn_from_the_images_own():
    y = np.tile([[1, 0, 1], [np.nan, 1, 0], [0, np.nan, 0]], (50, 1))
    for given in (y, sparse.csr_array(y)):
        labels = draw_labels(given, 150, np.arange(150), rng())
        assert [set(labels[i::3]) for i in range(3)] == [{0, 2}, {1}, {-1}]


def test_text_labels_of_the_sampled_rows():
    assert draw_labels(["a", "b", "c", "b"], 4, np.array([1, 2, 3]), rng()).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "needs labels"), ([0, 1], "each of the 3 images"), (["a"] * 3, "two or more classes")],
)
def test_unusable_labels(y, message):
    with pytest.raises(ValueError, match=message):
        draw_labels(y, 3, np.arange(3), rng())
