"""The fit on very many rows, scaled down to a few thousand."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from taxokern import MKLClassifierCV, MKLRegressorCV, Taxonomy, Views
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.kernels._internal import Nystrom
from taxokern.mkl import _many_rows
from taxokern.mkl.engine import _plan
from taxokern.selection._internal import Readout, encode_targets, fit_mixing

pytestmark = [
    pytest.mark.filterwarnings("ignore::taxokern.exceptions.FallbackWarning"),
    pytest.mark.slow,
]
QUICK = {"ps": [2], "Cs": [1], "landmarks": 40}


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(_plan, "_MANY_ROWS", 1000)
    monkeypatch.setattr(_plan, "_HELD_OUT_ROWS", 900)
    monkeypatch.setattr(_many_rows, "FOLD_ROWS", 1000)
    monkeypatch.setattr("taxokern.metric.views._choice._TRIAL_ROWS", 100)


def classes_in_a_row(n_rows, seed):
    """One-vs-rest scores cannot pick out the classes in the middle."""
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=n_rows)
    rows = rng.normal(size=(n_rows, 30))
    rows[:, 0] += 3 * y
    return rows @ np.random.default_rng(0).normal(size=(30, 30)), y


def test_classes_in_a_row_are_told_apart_as_by_logistic_regression():
    (X, y), (X_test, y_test) = classes_in_a_row(4000, 1), classes_in_a_row(4000, 2)
    with pytest.warns(FallbackWarning, match="all 4,000 rows.* 1,000 rows and holds out 300"):
        model = MKLClassifierCV(**QUICK).fit(X, y)
    peer = LogisticRegression(solver="newton-cholesky").fit(X, y)
    assert model.view_metrics_ == {"all": "whitening, linear kernel"}
    assert model.score(X_test, y_test) > peer.score(X_test, y_test) - 0.01
    probabilities = model.predict_proba(X_test)
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(X_test, y_test), abs=0.05)
    parts = model.explain(X_test[:5], label=2)
    assert np.isfinite(parts.to_numpy()).all()


def test_a_curved_boundary_keeps_its_kernel_and_threads_change_nothing():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.digitize(np.linalg.norm(X, axis=1), [1.2, 1.8])
    one, two = (MKLClassifierCV(n_jobs=n, **QUICK).fit(X[:2000], y[:2000]) for n in (1, 2))
    assert "linear" not in one.view_metrics_["all"]
    assert one.score(X[2000:], y[2000:]) > 0.93
    np.testing.assert_array_equal(one.predict_proba(X[2000:]), two.predict_proba(X[2000:]))


def test_a_taxonomy_two_views_and_a_class_without_weight():
    (X, y), (X_test, y_test) = classes_in_a_row(3000, 1), classes_in_a_row(1000, 2)
    tree = Taxonomy.from_paths([("low" if code < 2 else "high", code) for code in range(5)])
    model = MKLClassifierCV(taxonomy=tree, class_weight={4: 0}, **QUICK)
    model.fit(Views({"signal": X, "noise": X[::-1, :3]}), y)
    predicted = model.predict(Views({"signal": X_test, "noise": X_test[::-1, :3]}))
    assert 4 not in predicted
    assert np.mean((predicted == y_test)[y_test < 4]) > 0.87


def test_regression_on_features_in_16_bits_matches_least_squares():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(2500, 20)), rng.normal(size=20)
    y = X @ coef + rng.normal(size=2500)
    model = MKLRegressorCV(**QUICK).fit(X[:2000], y[:2000])
    expected = X[2000:] @ np.linalg.lstsq(X[:2000], y[:2000])[0]
    assert np.std(model.predict(X[2000:]) - expected) < 0.1


def test_a_sample_of_a_fold_keeps_a_rare_class():
    y = np.r_[np.zeros(50_000), np.ones(50_000), np.full(6, 2)]
    rows = np.arange(len(y))
    folds = [(rows[rows % 2 == side], rows[rows % 2 != side]) for side in (0, 1)]
    sampled = _many_rows.sample_folds(folds, encode_targets(y).to_problems(), 200)
    for (train, test), (all_train, all_test) in zip(sampled, folds, strict=True):
        assert (np.sum(y[train] == 2), len(test)) == (3, 100)
        assert np.isin(train, all_train).all()
        assert np.isin(test, all_test).all()
    held_out, groups = np.concatenate([test for _, test in sampled]), rows // 10
    assert not np.isin(groups[_many_rows.spare_rows(sampled, groups)], groups[held_out]).any()


def test_features_in_16_bits_keep_their_first_8():
    rows = np.random.default_rng(0).normal(size=(1500, 3))
    stack = np.exp(-((rows[:, None] - rows[:20]) ** 2).sum(axis=2))[:, :, None].astype(np.float32)
    full, half = (
        Nystrom.of(np.arange(20), stack[:20], [stack], 1500, 1, halved) for halved in (False, True)
    )
    assert 2 * half.features.nbytes == full.features.nbytes
    values, some = half.values(slice(None)), np.array([1400, 3, 7])
    np.testing.assert_allclose(values, full.features, rtol=2**-7, atol=1e-3)
    for count in 2, 12:  # by a compiled loop, and by BLAS
        expected = values[:count, 0] @ values[some, 0].T
        np.testing.assert_allclose(half.take(some).scores(values[:count]), expected, atol=1e-6)


def test_mixing_is_softmax_regression():
    rng = np.random.default_rng(0)
    scores = (rng.normal(size=(5000, 4)) + 3).astype(np.float32)
    log_odds = (scores - 3) @ rng.normal(size=(4, 3))
    codes, weights = (log_odds + rng.gumbel(size=(5000, 3))).argmax(axis=1), rng.random(5000) + 1
    start = Readout(sparse.eye_array(3, 4, format="csr"), np.zeros(3))
    found = softmax(fit_mixing(start, scores, codes, weights, 1)(scores), axis=1)
    peer = LogisticRegression(C=1e4, tol=1e-8).fit(scores.astype(float), codes, weights)
    np.testing.assert_allclose(found, peer.predict_proba(scores), atol=0.01)


def test_a_million_rows_get_more_landmarks_than_columns_on_any_machine():
    for threads in 1, 2, 64:
        sizes = _plan.Sizes(10**6, 1, 50, 160_000, 75, 25, threads, 384 * 4 * 10**6, 8 * 10**6)
        assert _plan.plan_fit(sizes, "4GB", None, True).landmarks > 384 + 32
        with pytest.raises(InputError, match="Even 32 landmarks") as error:
            _plan.plan_fit(sizes, "2GB", None, True)
        advised = str(error.value).split(") to ")[1].split(",")[0]
        assert _plan.plan_fit(sizes, advised, None, True).landmarks >= 32
