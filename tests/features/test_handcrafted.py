import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import taxokern
from taxokern.features import FeatureSpec, ImageFeatures
from taxokern.features._classical import photo
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._classical.specs import FAST, PAPER
from taxokern.features._images import UnreadableImageError
from taxokern.features._protocol import FitOptions

IMAGES = list(np.random.default_rng(0).integers(256, size=(4, 32, 40, 3), dtype=np.uint8))
LABELS = ["a", "b", "a", "b"]
FOREST = FeatureSpec("BoW-S", "rgb", ["1x1"], words=30, codebook="forest")


def fitted(specs, images=IMAGES, y=LABELS, seed=0, **options):
    extractor = Handcrafted(specs)
    extractor.fit(images, y, FitOptions(seed, **options))
    return extractor


def views_of(extractor, images=IMAGES):
    return extractor.views(
        list(extractor.extract(images, range(len(images)), n_jobs=-1, device="cpu"))
    )


def dense(block):
    return block.toarray() if sparse.issparse(block) else block


@pytest.fixture(scope="module")
def paper():
    return fitted(PAPER)


def test_every_tiling_of_paper_counts_the_same_features(paper):
    X = views_of(paper, [*IMAGES, np.zeros((32, 32, 3), np.uint8)])
    assert len(X.view_names) == len(X.families) == 32
    assert set(X.products) == {"hog-rgb", "hog-opponent", "hoc-rgb", "hoc-opponent"}
    for spec in paper.specs:
        layers = 1 if spec.n_words else len(spec._channels)
        totals = [
            dense(X[name]).reshape(5, layers, rows * columns, -1).sum(axis=2)
            for name, (rows, columns) in zip(spec.block_names, spec.tilings, strict=True)
        ]
        assert totals[0][:4].any(axis=2).all()
        assert all(np.array_equal(total, totals[0]) for total in totals)


def test_each_channel_is_described_once(paper, monkeypatch):
    calls, sift = [], photo.sift_on_grid
    monkeypatch.setattr(photo, "sift_on_grid", lambda *a: calls.append(a) or sift(*a))
    views_of(paper, IMAGES[:1])
    assert len(calls) == 11 * 2  # channels x patch sizes


def test_unreadable_images_give_rows_of_zeros(paper, tmp_path):
    error, record = paper.extract(
        [tmp_path / "gone.jpg", IMAGES[1]], [0, 1], n_jobs=1, device="cpu"
    )
    assert isinstance(error, UnreadableImageError)
    X, whole = paper.views([None, record]), views_of(paper)
    for name in X.names:
        assert_array_equal(dense(X[name]), dense(whole[name])[[1, 1]] * [[0], [1]])
    assert paper.views([None]).shape == (1, X.shape[1])


def test_state_restores_both_kinds_of_codebook():
    specs = [FOREST, FeatureSpec("BoW-C", words=5)]
    first, second = fitted(specs), Handcrafted(specs)
    second.restore(first.state())
    assert first.fingerprint() == second.fingerprint() == fitted(specs, n_jobs=1).fingerprint()
    assert first.fingerprint() != fitted(specs, seed=1).fingerprint()
    assert first.fingerprint() != fitted(specs, y=["a", "a", "b", "b"]).fingerprint()
    for name, block in views_of(second).blocks.items():
        assert_array_equal(dense(block), dense(views_of(first)[name]))


@pytest.mark.parametrize("codebook", ["kmeans", "forest"])
def test_seeds_give_different_codebooks(codebook):
    specs = [
        FeatureSpec("BoW-S", "grey", "1x1", words=20, codebook=codebook, seed=i) for i in (0, 1)
    ]
    first, second = views_of(fitted(specs)).blocks.values()
    assert (first != second).nnz


def test_the_sample_is_bounded_and_labelled_only_for_a_forest():
    y = np.arange(5000) % 2
    rows, labels = Handcrafted([FOREST]).sample(5000, y, 0)
    assert len(rows) == 240
    assert_array_equal(labels == labels[0], y[rows] == y[rows[0]])
    assert Handcrafted(FAST).sample(5000, y, 0)[1] is None
    assert len(Handcrafted([FeatureSpec("HoG")]).sample(5000, y, 0)[0]) == 0


def test_a_forest_skips_the_label_of_an_unreadable_image(tmp_path):
    images = [tmp_path / "gone.jpg", *IMAGES]
    extractor = fitted([FOREST], images, ["b", "a", "a", "a", "a"], on_error="absent")
    assert extractor.codebooks[FOREST.stem].n_words == 5  # one class, so no tree splits
    with pytest.raises(UnreadableImageError, match=r"gone\.jpg"):
        fitted([FOREST], images, ["b", *LABELS])


def test_a_forest_survives_saving(tmp_path):
    features = ImageFeatures(FOREST, cache=False).fit(IMAGES, LABELS)
    taxokern.save(features, tmp_path / "features.tk")
    loaded, name = taxokern.load(tmp_path / "features.tk"), "sift-rgb-forest-1x1"
    assert_array_equal(
        dense(loaded.transform(IMAGES)[name]), dense(features.transform(IMAGES)[name])
    )
