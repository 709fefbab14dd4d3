"""The nearest training rows, against distances computed from scikit-learn's kernels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances

from taxokern import MKLClassifier, MKLClassifierCV, Taxonomy, Views, load, save
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.model import KernelForest, Model
from taxokern.model._internal import NamedClassifier, NeighbourSearch

QUICK = {"ps": [2], "Cs": [10], "n_jobs": 1}
CODES = np.arange(60) % 3
LABELS = np.array(["cat", "dog", "owl"])[CODES]
TABLE = np.random.default_rng(0).normal(size=(60, 4)) + 4 * np.eye(4)[CODES]


def all_distances(model, X):
    distances = np.full((len(X), len(model.items_)), np.inf)
    for row, nearest in enumerate(NeighbourSearch(model).nearest(X, len(model.items_))):
        rows, values = zip(*nearest, strict=True)
        assert list(values) == sorted(values)
        distances[row, list(rows)] = values
    return distances


def test_distances_are_those_of_the_weighted_kernels(tmp_path):
    counts = np.random.default_rng(1).poisson(1 + 3 * np.eye(6)[CODES]).astype(float)
    blocks = {"a": TABLE, "b": counts, "c": sparse.csr_array(counts), "d": counts}
    X = Views(blocks, kernels={"a": "gaussian", "b": "chi2", "c": "linear", "d": "intersection"})
    learner = MKLClassifier(C=10, scale="none", width={"a": 20, "b": 9})
    save(Model(learner).fit(X, LABELS), tmp_path / "m.tk")
    model = load(tmp_path / "m.tk")
    assert len(model.learner_.support_) < 60

    kernels = [
        np.exp(-euclidean_distances(TABLE, squared=True) / 20),
        np.exp(additive_chi2_kernel(counts) / 9),
        counts @ counts.T,
        np.minimum(counts[:, None], counts).sum(axis=2),
    ]
    weights = model.learner_.view_weights().mean()
    K = sum(w * k / (k.diagonal().mean() - k.mean()) for w, k in zip(weights, kernels, strict=True))
    expected = K.diagonal()[:, None] + K.diagonal() - 2 * K
    assert_allclose(all_distances(model, X) ** 2, expected, atol=1e-4)


def test_a_learned_metric_finds_neighbours_of_the_class_among_noise():
    noise = np.random.default_rng(2).normal(size=(60, 200))
    X, alike = Views({"x": np.c_[TABLE, noise]}), {}
    for metric in "none", "diagonal":
        model = Model(MKLClassifierCV(**QUICK, metric=metric, landmarks=20)).fit(X, LABELS)
        order = all_distances(model, X).argsort(axis=1)
        assert order[:, 0].tolist() == [*range(60)]  # also the rows that are no landmarks
        alike[metric] = np.mean(CODES[order[:, 1:6]] == CODES[:, None])
    assert alike["diagonal"] > 0.95 > 0.8 > alike["none"]


def test_rows_are_compared_on_the_views_that_both_have():
    rows = np.arange(60)
    X = Views({"a": TABLE[:, :2], "b": TABLE[:, 2:]}, absent={"a": rows < 5, "b": rows >= 55})
    distances = all_distances(Model(MKLClassifierCV(**QUICK, missing="impute")).fit(X, LABELS), X)
    assert np.isinf(distances).sum() == 50
    assert np.isinf(distances[:5, 55:]).all()
    assert_allclose(distances, distances.T, atol=1e-3)
    assert distances.diagonal().max() < 0.01


def test_a_large_model_keeps_its_rare_classes_whole_and_says_so(monkeypatch):
    monkeypatch.setattr("taxokern.mkl._neighbours.EXTRA_BYTES", 12 * 4 * 8)
    X, y = Views({"x": TABLE}), np.where(np.arange(60) < 5, "rare", "common")
    model = Model(MKLClassifier(landmarks=8)).fit(X, y)
    with pytest.warns(FallbackWarning, match="Searched 20 of the 60 training rows"):
        assert np.isfinite(all_distances(model, X)[:, :5]).all()


def test_a_node_limits_the_search_to_its_rows():
    tree = Taxonomy.from_paths(["pet > cat", "pet > dog", "owl"])
    X = Views({"x": TABLE})
    for learner in MKLClassifierCV(**QUICK), KernelForest(**QUICK, landmarks=10):
        search = NeighbourSearch(Model(learner, taxonomy=tree).fit(X, LABELS), "pet")
        [nearest] = search.nearest(X[[1]], 100)
        assert nearest[0][0] == 1
        assert sorted(search.labels.text(row) for row, _ in nearest) == 20 * ["cat"] + 20 * ["dog"]


def test_a_row_of_multilabel_data_has_all_its_labels():
    y = pd.DataFrame({"furry": CODES < 2, "loud": CODES == 1}, dtype=float)
    search = NeighbourSearch(Model(MKLClassifierCV(**QUICK)).fit(Views({"x": TABLE}), y))
    assert [search.labels.text(row) for row in range(3)] == ["furry", "furry;loud", ""]
    assert search.limits is None


def test_with_names_the_rows_that_mkl_never_saw_shift_no_positions(monkeypatch):
    monkeypatch.setattr("taxokern.model._name_scores.embed_texts", lambda *_: np.eye(4)[2:] / 20)
    tree = Taxonomy.from_paths(["cat", "dog", "bird > owl", "bird > hen"])
    X, y = Views({"siglip-pooled": TABLE}), np.where(CODES == 2, "bird", LABELS)
    learner = NamedClassifier({"owl": "owl", "hen": "hen"}, MKLClassifierCV(**QUICK))
    distances = all_distances(Model(learner, taxonomy=tree).fit(X, y), X)
    assert distances.argmin(axis=1)[CODES < 2].tolist() == np.flatnonzero(CODES < 2).tolist()
    with pytest.raises(InputError, match="by their names alone"):
        NeighbourSearch(Model(learner).fit(X, None))


def test_a_first_release_model_searches_its_support_vectors():
    folder = Path(__file__).parents[1] / "fixtures" / "format-1"
    model = load(folder / "images.tk")
    with np.load(folder / "inputs.npz") as inputs:
        X = model.inputs(inputs["images"])
    with pytest.warns(FallbackWarning, match="kept only support vectors"):
        search = NeighbourSearch(model)
    truth = ["cat", "dog", "car", "bus"]  # in turn, both in training and here
    for row, nearest in enumerate(search.nearest(X, 100)):
        assert sorted(found for found, _ in nearest) == model.learner_.support_.tolist()
        assert nearest[0][0] % 4 == row % 4
    labels = [search.labels.text(row) for row in range(48)]
    assert all(label in ("", truth[row % 4]) for row, label in enumerate(labels))
    assert set(labels) >= set(truth)
