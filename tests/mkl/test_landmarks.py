import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from taxokern import MKLClassifier, MKLClassifierCV, Taxonomy, Views, load, save
from taxokern._memory import budget_bytes
from taxokern.kernels._internal import Nystrom
from taxokern.mkl._internal import SolverSettings

pytestmark = pytest.mark.slow

QUICK = {"ps": [1, 2], "Cs": [0.3, 3]}


def digits():
    table, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).normal(size=(len(y), 5))
    X = Views({"top": table[:, :32], "bottom": table[:, 32:], "noise": noise})
    return X[::2], y[::2], X[1::2], y[1::2]


@pytest.mark.parametrize("p", [1, 4 / 3, 2, np.inf])
def test_the_objective_is_the_convex_optimum(p):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3, 4)).astype(np.float32) / 2
    features[:, 2] /= 3
    labels = features[:, 0, 0] + features[:, 1, 1] / 2 + rng.normal(size=80) / 4 > 0.3
    costs, signs = rng.choice([0, 0.1, 0.2], 80), 2 * labels - 1
    nystrom = Nystrom(None, features, None, None)
    solver = SolverSettings.of(p, 1, tol=1e-6).bind(nystrom, 1, 1)
    [found] = solver.solve_batch(labels[None], costs[None])

    constant, reach = signs @ costs / costs.sum(), 3 ** (1 - 1 / p)
    w, b, c = cp.Variable((3, 4)), cp.Variable(3, nonneg=True), cp.Variable()
    scores = sum(features[:, m] @ w[m] for m in range(3)) + c
    penalty = sum(cp.quad_over_lin(w[m], b[m]) for m in range(3)) + cp.square(c - constant) / reach
    loss = costs @ cp.square(cp.pos(1 - cp.multiply(signs, scores)))
    cp.Problem(cp.Minimize(penalty / 2 + loss), [cp.norm(b, p) <= 1]).solve()
    np.testing.assert_allclose(found.scores[0, 0], scores.value, atol=5e-3)
    np.testing.assert_allclose(found.weights[0, 0], b.value, atol=1e-2)
    assert (found.weights[0, 0, 2] == 0) == (p == 1)


def test_features_reproduce_the_kernel_when_every_row_is_a_landmark():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    kernel = np.exp(-((rows[:, None] - rows) ** 2).sum(axis=2))
    stack = np.stack([kernel, rows @ rows.T, 0 * kernel], axis=2).astype(np.float32)
    features = Nystrom.of(np.arange(40), stack, [stack[:25], stack[25:]], 40, 1).features
    centring = np.eye(40) - 1 / 40
    for view in range(3):
        expected = centring @ stack[:, :, view] @ centring
        np.testing.assert_allclose(features[:, view] @ features[:, view].T, expected, atol=2e-3)


def test_landmarks_come_near_the_exact_fit_and_survive_the_model_file(tmp_path):
    X, y, X_test, y_test = digits()
    tree = Taxonomy.from_paths([("odd" if digit % 2 else "even", digit) for digit in range(10)])
    exact = MKLClassifierCV(taxonomy=tree, **QUICK).fit(X, y)
    model = clone(exact).set_params(landmarks=200).fit(X, y)
    assert (exact.n_landmarks_, model.n_landmarks_) == (None, 200)
    assert model.score(X_test, y_test) > exact.score(X_test, y_test) - 0.015
    assert model.view_importances_[:, 2].max() < 0.05 < model.view_importances_[:, :2].mean()
    probabilities = model.predict_proba(X_test)
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(X_test, y_test), abs=0.02)
    np.testing.assert_allclose(model.predict_proba(X_test[:1]), probabilities[:1], atol=1e-5)
    np.testing.assert_allclose(model.explain(X, 3).iloc[:, :3].mean(), 0, atol=1e-3)
    save(model, tmp_path / "model.tk")
    np.testing.assert_array_equal(load(tmp_path / "model.tk").predict_proba(X_test), probabilities)


def test_a_pilot_chooses_for_concepts_with_unknown_labels(monkeypatch):
    monkeypatch.setattr("taxokern.mkl.engine._search.PILOT_ROWS", 240)
    X, y, X_test, y_test = digits()
    concepts, truth = (np.column_stack([d < 5, d % 2, d == 8]) * 1.0 for d in (y, y_test))
    concepts[::7, 0] = np.nan
    model = MKLClassifierCV(landmarks=150, **QUICK).fit(X, concepts)
    assert model.score(X_test, truth) > 0.95
    assert model.C_[0] == 3


@pytest.mark.parametrize("n_classes", [2, 10])
def test_a_budget_is_kept_and_announced(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=6000)
    X = Views({name: rng.normal(size=(6000, 10)) + 3 * np.eye(10)[y] for name in "ab"})
    model = MKLClassifierCV(max_memory="60MB", **QUICK)
    clone(model).set_params(landmarks=8).fit(X[:99], y[:99])  # compiling takes memory of its own
    tracemalloc.start()
    with pytest.warns(UserWarning, match="budget is 60 MB. They are approximated from"):
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert model.score(X, y) > 0.98


def test_budgets_that_cannot_be_kept():
    X, y, *_ = digits()
    with pytest.raises(ValueError, match="Even 32 landmarks do not fit"):
        MKLClassifier(max_memory="100kB").fit(X, y)
    with pytest.raises(ValueError, match="give features, not kernels"):
        MKLClassifier(views="precomputed", max_memory="1MB").fit(np.eye(len(y))[..., None], y)


@pytest.mark.parametrize("landmarks", [None, 500])
def test_the_advised_budget_is_enough(landmarks):
    X, y, *_ = digits()
    model = MKLClassifier(max_memory="100kB", landmarks=landmarks)
    with pytest.raises(ValueError, match="fewer landmarks" if landmarks else "fewer rows") as error:
        model.fit(X, y)
    model.set_params(max_memory=str(error.value).split(") to ")[1].split(",")[0])
    assert model.set_params(landmarks=landmarks or 32).fit(X, y).n_landmarks_ == (landmarks or 32)


def test_a_problem_with_one_side_is_solved_at_once():
    rng = np.random.default_rng(0)
    nystrom = Nystrom(None, rng.normal(size=(300, 2, 4)).astype(np.float32), None, None)
    solver = SolverSettings.of(2, 1, max_iter=5).bind(nystrom, 1, 1)
    labels = np.repeat(np.arange(20)[:, None] % 2, 300, axis=1)
    for solution in solver.solve_batch(labels, rng.random(labels.shape)):
        assert (len(solution.rows), solution.gap.item(), abs(solution.intercept.item())) == (
            0,
            0,
            1,
        )


@pytest.mark.filterwarnings("error:These views are constant")
@pytest.mark.filterwarnings("ignore:Whether a row lacks")
@pytest.mark.parametrize("form", ["dense", "sparse", "missing"])
def test_a_view_that_few_rows_have_is_not_lost(form):
    rare, y = np.zeros((1000, 2)), np.isin(np.arange(1000), [5, 77, 200])
    rare[y] = 1
    if form == "missing":
        rare[10:][~y[10:]] = np.nan
    noise = np.random.default_rng(0).normal(size=(1000, 3))
    X = Views({"noise": noise, "rare": sparse.csr_array(rare) if form == "sparse" else rare})
    model = MKLClassifier(landmarks=20, missing="impute", C=10).fit(X, y)
    assert model.n_landmarks_ == 20
    np.testing.assert_array_equal(model.predict(X), y)


def test_a_pilot_chooses_for_more_classes_than_it_looks_at(monkeypatch):
    monkeypatch.setattr("taxokern.mkl.engine._search.PILOT_ROWS", 200)
    rng, y = np.random.default_rng(0), np.arange(700) % 70
    X = rng.normal(size=(70, 20))[y] + rng.normal(size=(700, 20)) / 2
    model = MKLClassifierCV(landmarks=50, **QUICK).fit(X[:420], y[:420])
    assert np.isfinite(model.cv_scores_).all()
    assert model.score(X[420:], y[420:]) > 0.95


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions():
    inexact = {
        f"check_sample_weight_equivalence_on_{form}_data": "holds to tol only"
        for form in ("dense", "sparse")
    }
    check_estimator(MKLClassifier(landmarks=30), expected_failed_checks=inexact)


def test_sizes():
    texts = ["4GB", "4g", "1.5 MiB", "20B", 1e6]
    assert list(map(budget_bytes, texts)) == [4e9, 4e9, 1.5 * 2**20, 20, 1e6]
    for wrong in "4", "lots", "0GB", -1, np.nan:
        with pytest.raises(ValueError, match="such as 4GB"):
            budget_bytes(wrong)
