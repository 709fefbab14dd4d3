import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from taxokern import ImageFeatures
from taxokern.features import FeatureSpec
from taxokern.features._images import UnreadableImageWarning


def stripes(n, seed):
    """Noisy stripes, upright in the odd images and level in the even ones."""
    rng = np.random.default_rng(seed)
    waves = np.sin(np.arange(28) + rng.uniform(0, 6, (n, 1, 1)))[..., None]
    images = (128 + 80 * waves + rng.uniform(-40, 40, (n, 28, 28, 3))).astype(np.uint8)
    images[::2] = images[::2].transpose(0, 2, 1, 3)
    return images


def flat(X):
    return sparse.hstack([sparse.csr_array(X[name]) for name in X.names]).toarray()


IMAGES = stripes(8, seed=0)


@pytest.fixture(scope="module")
def fitted():
    return ImageFeatures().fit(IMAGES)


def test_blocks_are_counts_with_hints(fitted):
    X = fitted.transform(IMAGES)
    assert len(X) == 8
    assert {X.families[name] for name in X.view_names} == {"BoW-S", "BoW-C", "HoG", "HoC"}
    assert X.products["hoc-opponent"] == [name for name in X.names if name.startswith("hoc")]
    for name in X.names:
        assert (X[name].dtype, X.kernels[name], X.scales[name]) == (np.uint16, "chi2", "l1")
        assert sparse.issparse(X[name]) == name.startswith(("sift", "colour-words"))


def test_tiles_add_up_to_the_whole_image(fitted):
    X = fitted.transform(IMAGES)
    bands = X["sift-opponent-3x1"].toarray().reshape(8, 3, -1)
    assert_array_equal(bands.sum(axis=1), X["sift-opponent-1x1"].toarray())


def test_result_depends_on_the_seed_but_not_on_threads_or_batch(fitted):
    expected = flat(fitted.transform(IMAGES))
    for n_jobs in (1, 3):
        assert_array_equal(flat(ImageFeatures(n_jobs=n_jobs).fit_transform(iter(IMAGES))), expected)
    assert_array_equal(flat(fitted.transform([IMAGES[5], IMAGES[2]])), expected[[5, 2]])
    assert not np.array_equal(flat(ImageFeatures(random_state=1).fit_transform(IMAGES)), expected)


def test_classifies_in_a_pipeline():
    words = FunctionTransformer(lambda X: X["sift-opponent-1x1"].toarray().astype(float))
    pipeline = clone(make_pipeline(ImageFeatures(), words, NearestCentroid()))
    assert pipeline.fit(IMAGES, [0, 1] * 4).score(stripes(10, seed=1), [0, 1] * 5) == 1


@pytest.mark.parametrize("shape", [(1, 1), (8, 8, 3), (3, 4000), (4000, 3, 3), (500, 500)])
def test_black_images_of_odd_shapes(fitted, shape):
    black = [np.zeros(shape, np.uint8)]
    for X in (fitted.transform(black), ImageFeatures().fit_transform(black)):
        assert [name for name in X.names if X[name].sum() == 0] == [
            name for name in X.names if name.startswith("hog")
        ]


def test_unreadable_images(tmp_path):
    paths = [tmp_path / name for name in ("good.png", "cut.jpg", "text.jpg", "gone.jpg")]
    for path in paths[:2]:
        Image.fromarray(IMAGES[0]).save(path)
    paths[1].write_bytes(paths[1].read_bytes()[:-150])
    paths[2].write_text("not an image")
    with pytest.raises(ValueError, match=r"cut\.jpg: .*truncated.* leave it out"):
        ImageFeatures().fit(paths)

    features = ImageFeatures(on_error="absent")
    with pytest.warns(UnreadableImageWarning) as caught:
        X = features.fit_transform(paths)
    assert [warning.message.row for warning in caught] == [1, 2, 3]
    assert caught[1].message.reason == "not an image in a known format"
    assert all(X.absent[name].tolist() == [False, True, True, True] for name in X.names)
    assert_array_equal(flat(X)[:1], flat(features.transform(IMAGES[:1])))
    assert not flat(X)[1:].any()
    with pytest.raises(ValueError, match="None of the 3 images"):
        features.fit(paths[1:])


def test_bad_calls():
    with pytest.raises(ValueError, match=r"no features named 'slow'\. Give fast, paper, dinov2"):
        ImageFeatures("slow").fit(IMAGES)
    with pytest.raises(ValueError, match="on_error must be one of 'raise', 'absent'"):
        ImageFeatures(on_error="skip").fit(IMAGES)
    with pytest.raises(ValueError, match="no images"):
        ImageFeatures().fit([])
    with pytest.raises(TypeError, match="Image 0 is of type NoneType"):
        ImageFeatures().fit([None])
    with pytest.raises(NotFittedError):
        ImageFeatures().transform(IMAGES)


@pytest.mark.parametrize("spec", [FeatureSpec("BoW-C"), FeatureSpec("HoC")], ids=["fit", "extract"])
def test_an_error_leaves_no_threads_behind(spec, tmp_path):
    (tmp_path / "text.jpg").write_text("not an image")
    before = set(threading.enumerate())
    with pytest.raises(ValueError, match="leave it out") as caught:
        ImageFeatures(spec, n_jobs=2).fit_transform([tmp_path / "text.jpg", *IMAGES])
    assert caught.tb is not None  # held, as a notebook holds the last one
    assert set(threading.enumerate()) <= before


def test_a_damaged_pil_image_is_never_used_half_decoded(tmp_path):
    path = tmp_path / "damaged.png"
    Image.fromarray(IMAGES[0]).save(path)
    data = path.read_bytes()
    start = data.index(b"IDAT") + 6
    path.write_bytes(data[:start] + b"\xff" * 20 + data[start + 20 :])
    features = ImageFeatures(FeatureSpec("BoW-C"), on_error="absent")
    with Image.open(path) as image, pytest.warns(UnreadableImageWarning, match="image in row 0"):
        X = features.fit_transform([image, *IMAGES])
    assert X.absent["colour-words-grey-1x1"].tolist() == [True] + [False] * 8


def test_views_carry_the_fingerprint_of_the_codebooks(fitted):
    assert fitted.transform(IMAGES[:2]).fingerprint == fitted.fingerprint_
