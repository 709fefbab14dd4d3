from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t as student
from sklearn.metrics import log_loss

from taxokern import InputError, MKLClassifierCV, MKLRegressorCV, Views
from taxokern.kernels._internal import Nystrom
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection._internal import HeldOutScores, encode_targets, rise_in_loss


def fit(X, y, p=1, groups=None, **options):
    model = MKLClassifierCV([p], Cs=[1], metric="none", n_jobs=1, **options)
    return model.fit(X, y, groups=groups)


def twins(n=300):
    """The label needs `own` and one of two near copies."""
    rng = np.random.default_rng(0)
    shared, own, noise = rng.normal(size=(3, n, 1))
    blocks = {"a": shared, "b": shared + 0.01 * rng.normal(size=(n, 1)), "own": own, "noise": noise}
    y = (shared + own + 0.3 * rng.normal(size=(n, 1)))[:, 0] > 0
    return Views(blocks, families={"a": "twins", "b": "twins"}), y


@pytest.mark.parametrize("p", [1, 4 / 3, np.inf])
@pytest.mark.parametrize("landmarks", [False, True])
def test_a_subset_is_solved_as_if_the_other_kernels_were_not_there(p, landmarks):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(120, 3, 4)) / 2).astype(np.float32)
    labels = 1.0 * (features[:, :, 0] @ [3, 1, 1] + 0.3 * rng.normal(size=120) > 0)
    costs, kept = 1.0 * (np.arange(120) < 90), np.array([[0, 1, 1], [1, 0, 1], [0, 0, 1]], bool)

    def solver(views):
        some = np.ascontiguousarray(features[:, views])
        stack = np.ascontiguousarray(np.einsum("iml,jml->ijm", some, some))
        kernels = Nystrom(None, some, None, None) if landmarks else stack
        return SolverSettings.of([p], [1], 1e-4).bind(kernels, views.sum(), 1)

    whole = solver(np.ones(3, bool))
    (start,), coef = whole.solve_batch(labels[None], costs[None]), np.zeros(120)
    coef[start.rows] = start.coef[0, 0]
    found = whole.solve_subsets(labels, costs, coef, start.weights[0, 0], kept, 3)
    for scores, views in zip(found, kept, strict=True):
        (expected,) = solver(views).solve_batch(labels[None], costs[None])
        assert_allclose(scores, expected.scores[0, 0], atol=0.06)


@pytest.mark.parametrize("options", [{}, {"p": 2}, {"landmarks": 40}])
def test_a_twin_is_not_needed_but_its_family_is(options):
    table = fit(*twins(), **options).view_needs()
    assert set(table.index[table["verdict"] == "needed"]) == {"twins", "own"}
    assert table.loc["twins", "kind"] == "family"
    busier = table["used"][["a", "b"]].idxmax()
    assert "stand in" in table.loc[busier, "verdict"]
    assert abs(table.loc[busier, "needed"]) < 0.03 < 0.1 < table.loc[busier, "used"]


def test_the_interval_holds_a_real_refit_on_other_rows():
    X, y = twins(2300)

    def loss(X):
        model = fit(X[:300], y[:300])
        return model, log_loss(y[300:], model.predict_proba(X[300:])) / np.log(2)

    (model, whole), (_, without) = loss(X), loss(X.select(["a", "b", "noise"]))
    low, high = model.view_needs().loc["own", ["low", "high"]]
    assert 0.2 < low < without - whole < high < low + 0.4


def test_the_interval_on_paper():
    rises, blind = np.array([0.1, 0.1, 0.3, 0.3]), np.ones(4)
    margin = np.hypot(student.ppf(0.975, 3) * rises.std(ddof=1) / 2 * np.sqrt(2.5), 0.005)
    assert_allclose(
        rise_in_loss(rises, blind, np.arange(4), 1.5), [0.2, 0.2 - margin, 0.2 + margin]
    )
    copied = rise_in_loss(rises.repeat(5), blind.repeat(5), np.arange(4).repeat(5), 1.5)
    assert_allclose(copied, [0.2, 0.2 - margin, 0.2 + margin])
    assert np.isnan(rise_in_loss(rises, blind, np.zeros(4, int), 1.5)).all()


def test_groups_widen_the_interval():
    X, y = twins(60)
    rows, rng = np.arange(60).repeat(5), np.random.default_rng(0)
    X = Views({name: b[rows] + 1e-3 * rng.normal(size=(300, 1)) for name, b in X.blocks.items()})
    folds = [(np.flatnonzero(rows % 3 != f), np.flatnonzero(rows % 3 == f)) for f in range(3)]
    alone, grouped = (
        np.ptp(fit(X, y[rows], groups=g, cv=folds).view_needs().loc["own", ["low", "high"]])
        for g in (None, rows)
    )
    assert grouped > 2 * alone


def test_the_losses_of_a_task_are_those_by_which_it_chooses():
    rng = np.random.default_rng(0)
    for n_classes in (2, 3):
        y = rng.integers(n_classes, size=90)
        problems = encode_targets(y).to_problems()
        scores = problems.matrix + rng.normal(size=problems.matrix.shape)
        held_out = HeldOutScores(problems, np.arange(90), np.zeros(90, int), scores)
        losses, blind = problems.task.losses(held_out)
        guess = log_loss(y, np.tile(np.bincount(y) / 90, (90, 1)))
        expected = -problems.task.cv_scores(held_out)[0] / guess
        assert losses.sum() / blind.sum() == pytest.approx(expected, 1e-5)


def test_of_many_views_the_most_used_are_measured():
    blocks = np.random.default_rng(0).normal(size=(10, 150, 1))
    y = pd.DataFrame({"first": blocks[7, :, 0] > 0, "second": blocks[9, :, 0] > 0})
    model = fit(Views({f"v{i}": block for i, block in enumerate(blocks)}), y, p=2)
    table = model.view_needs()
    assert set(table.index[table["verdict"] == "needed"]) == {"v7", "v9"}
    assert (table["verdict"] == "not measured").sum() == table["needed"].isna().sum() == 6
    assert model._summarize().view_needs.limits == ["the 4 most used views or families"]


def test_landmarks_refit_a_sample(monkeypatch):
    monkeypatch.setattr("taxokern.mkl.engine._needed._TRAIN_ROWS", 120)
    model = fit(*twins(), landmarks=40)
    assert model._summarize().view_needs.limits[-1] == "120 training rows and 300 held-out rows"
    assert set(model.view_needs().index[:2]) == {"twins", "own"}


def test_a_large_fit_refits_its_first_folds(monkeypatch):
    assert not fit(*twins())._view_needs.limits
    monkeypatch.setattr("taxokern.mkl.engine._needed._ENOUGH_TEST_ROWS", 150)
    monkeypatch.setattr("taxokern.mkl.engine._needed._ENOUGH_SCORES", 150)
    model = fit(*twins())
    assert model._view_needs.limits == ["200 training rows and 200 held-out rows"]
    assert set(model.view_needs().query("verdict == 'needed'").index) == {"twins", "own"}


def test_a_view_gets_no_credit_for_the_covariates():
    # At this C, a refit on the noise alone does worse than a blind guess.
    rng = np.random.default_rng(0)
    age, gene, noise = rng.normal(size=(3, 150, 1))
    X = Views({"age": age, "gene": gene, "noise": rng.normal(size=(150, 3))})
    y = (age + gene + 0.01 * noise)[:, 0]
    model = MKLRegressorCV([1], Cs=[1e4], metric="none", adjust="age", n_jobs=1).fit(X, y)
    left_by_age = 1 - np.corrcoef(age[:, 0], y)[0, 1] ** 2
    assert model.view_needs().loc["gene", "needed"] == pytest.approx(left_by_age, abs=0.05)


def test_without_the_only_view_one_can_only_guess():
    X, y = twins()
    model = fit(X.select(["own"]), y)
    assert model.view_needs()["needed"].item() == pytest.approx(model._view_needs.skill)


def test_an_older_model_asks_for_a_new_fit():
    model = fit(*twins(60))
    assert replace(model._summarize(), view_needs=None).needs_table() is None
    model._view_needs = None
    with pytest.raises(InputError, match="Fit it again"):
        model.view_needs()
