"""Rows unlike every class are unknown, and about `unknown_rate` of the others."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import roc_auc_score

from taxokern import MKLClassifierCV, Views
from taxokern.mkl._novelty import _deviations, _moments, evenly_by_class


def quick(**options):
    return MKLClassifierCV(ps=[2], Cs=[1], n_jobs=1, **options)


def flagged(model, X, **options):
    return (model.decide(X, **options).status == "unknown").mean()


def clusters(rng, y, names="ab"):
    centres = np.random.default_rng(0).normal(size=(len(names), 40, 24))
    noise = rng.normal(size=(len(names), len(y), 24))
    return Views(dict(zip(names, centres[:, y] + 0.8 * noise, strict=True)))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"kernel": "chi2", "scale": "l1"}, {"landmarks": 40}]
)
def test_rows_in_the_wrong_unit_are_unknown(options, n_classes):
    X, y = load_wine(return_X_y=True)
    model = quick(**options).fit(X[::2], y[::2] % n_classes)
    assert flagged(model, X[1::2] * 1000) == 1
    assert flagged(model, X[1::2]) < 0.15
    assert flagged(model, X[1::2] * 1000, unknown_rate=0) == 0


def test_one_view_in_the_wrong_unit_is_enough_even_if_it_is_sparse_and_useless():
    rng, y = np.random.default_rng(0), np.arange(200) % 4
    X, words = clusters(rng, y), sparse.csr_array(rng.poisson(0.1, (200, 60)) + np.eye(60)[y * 0])
    model = quick().fit(Views({**X.blocks, "words": words})[:120], y[:120])
    assert flagged(model, Views({**X.blocks, "words": words})[120:]) < 0.15
    assert flagged(model, Views({**X.blocks, "words": words * 1000})[120:]) > 0.95


@pytest.mark.parametrize("degree", [None, 1])
def test_far_rows_are_unknown_under_precomputed_kernels(degree):
    X, y = load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def kernel(rows):
        distances = np.square(rows[:, None] - X[::2]).sum(axis=2)
        return (rows @ X[::2].T if degree else np.exp(-distances / 26))[:, :, None]

    model = quick(views="precomputed").fit(kernel(X[::2]), y[::2])
    assert flagged(model, kernel(X[1::2] * 1000)) == 1
    assert flagged(model, kernel(X[1::2])) < 0.15


@pytest.mark.parametrize("landmarks", [None, 150])
def test_new_digits_and_blank_images_stand_out(landmarks):
    X, y = load_digits(return_X_y=True)
    train = np.flatnonzero(y[:900] < 7)[::2]
    model = quick(landmarks=landmarks).fit(X[train], y[train])
    new = np.setdiff1d(np.arange(900), train)
    assert roc_auc_score(y[new] >= 7, model.decide(X[new]).novelty) > 0.95
    assert flagged(model, np.array([[0] * 64, [16] * 64])) == 1


def test_a_rare_class_is_not_taken_for_a_stranger():
    rng, y = np.random.default_rng(1), np.repeat(np.arange(12), [60] * 4 + [3] * 8)
    model = quick().fit(clusters(rng, y), y)
    new = np.repeat(np.arange(4, 20), 20)
    assert roc_auc_score(new >= 12, model.decide(clusters(rng, new)).novelty) > 0.95


@pytest.mark.parametrize("absent", [[], ["a"], ["a", "c"]])
def test_the_rate_holds_for_the_views_that_a_row_has(absent):
    rng, y = np.random.default_rng(2), np.arange(1500) % 5
    model = quick(missing="impute").fit(clusters(rng, y[:500], "abc"), y[:500])
    gaps = dict.fromkeys(absent, np.ones(len(y), bool))
    known, new = (Views(clusters(rng, of, "abc").blocks, absent=gaps) for of in (y, y + 5))
    assert 0.015 < flagged(model, known) < 0.08
    assert 0.1 < flagged(model, known, unknown_rate=0.2) < 0.25
    assert flagged(model, new) > 0.8


def test_a_row_without_any_view_is_unknown():
    y = np.arange(60) % 3
    model = quick(missing="impute").fit(clusters(np.random.default_rng(0), y), y)
    assert flagged(model, Views(dict.fromkeys("ab", np.full((1, 24), np.nan)))) == 1


def test_deviations_of_sparse_and_dense_rows_follow_their_definition():
    rng = np.random.default_rng(0)
    train, new = rng.poisson(0.5, (2, 50, 6)) * np.array([1.0, 300])[:, None, None]
    z = np.abs(new - train.mean(axis=0)) / train.std(axis=0)
    expected = np.sqrt(np.mean(z.clip(max=8) ** 2, axis=1)), np.log(z.clip(20) / 20).sum(axis=1)
    for form in np.asarray, sparse.csr_array:
        moments = _moments(form(train), np.ones(50, bool))
        np.testing.assert_allclose(_deviations(form(new), *moments), expected, atol=1e-9)


def test_reference_rows_are_bounded_and_keep_the_rare_classes():
    codes = np.repeat([0, 1, 2], [500, 2, 100])
    rows = evenly_by_class(np.arange(602), codes, 42)
    assert np.bincount(codes[rows]).tolist() == [20, 2, 20]
