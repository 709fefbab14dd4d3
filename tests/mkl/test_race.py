"""Dropping the grid points that trail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from taxokern import MKLClassifierCV, MKLRegressorCV, Views
from taxokern.mkl.engine import _training


def classes(n_rows, n_classes, seed=0):
    """One view tells the classes apart, and two are noise."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    centres = np.random.default_rng(99).normal(size=(n_classes, 6))
    noise = {name: rng.normal(size=(n_rows, 4)) for name in "ab"}
    return Views({"signal": 1.5 * centres[y] + rng.normal(size=(n_rows, 6)), **noise}), y


@pytest.fixture
def solved(monkeypatch):
    """The number of grid points in each job."""
    counts, solve = [], _training._solve_batch

    def spy(solver, problems, jobs):
        whole = solver.Cs.size
        counts.extend(1 if j.cell else whole if j.wanted is None else j.wanted.sum() for j in jobs)
        return solve(solver, problems, jobs)

    monkeypatch.setattr(_training, "_solve_batch", spy)
    return counts


@pytest.mark.parametrize(("n_classes", "fraction"), [(3, 0.55), (12, 0.5)])
def test_a_race_solves_far_less_and_ends_as_well(n_classes, fraction, solved, monkeypatch):
    monkeypatch.setattr("taxokern.mkl.engine._race._SAMPLE_ROWS", 75)
    monkeypatch.setattr("taxokern.mkl.engine._race._ROWS_FOR_CS", {150: 2})
    monkeypatch.setattr("taxokern.mkl.engine._race._DECISIVE_ROWS", 300)
    (X, y), (new, truth) = classes(450, n_classes), classes(600, n_classes, seed=1)
    grid = {"ps": [1, 2, np.inf], "Cs": [0.01, 0.1, 1], "metric": "none"}
    models, work = [], []
    for full_grid in True, False:
        models.append(MKLClassifierCV(**grid, full_grid=full_grid)._fit_to_predict(X, y, None))
        work.append(sum(solved) - sum(work))
    full, raced = (log_loss(truth, model.predict_proba(new)) for model in models)
    assert work[0] == n_classes * (3 * 9 + 1)
    assert work[1] < fraction * work[0]
    assert raced < full + 0.01

    scores, model = models[1].cv_scores_, models[1]
    assert scores.shape == (n_classes, 3, 3)
    assert np.isfinite(scores).all()
    chosen = grid["ps"].index(model.p_[0]), grid["Cs"].index(model.C_[0])
    assert scores[0][chosen] == scores.max() == pytest.approx(models[0].cv_scores_[0][chosen], 0.01)


def test_each_target_keeps_its_own_points():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.column_stack([np.sin(2 * X[:, 0]), 0.1 * X[:, 1] + rng.normal(size=600)])
    settings = {"ps": [2], "Cs": 10.0 ** np.arange(-3, 4), "metric": "none"}
    full, raced = (MKLRegressorCV(**settings, full_grid=f).fit(X, y) for f in (True, False))
    assert raced.C_[0] > 100 * raced.C_[1]
    assert_allclose(raced.cv_scores_.max(axis=(1, 2)), full.cv_scores_.max(axis=(1, 2)), atol=0.01)


def test_with_one_view_equal_points_do_not_crowd_out_other_values_of_C():
    X, y = classes(450, 2)
    settings = {"Cs": [0.01, 0.1, 1, 10], "metric": "none"}
    full, raced = (
        MKLClassifierCV(**settings, full_grid=f)._fit_to_predict(X.select("a"), y, None)
        for f in (True, False)
    )
    alike = np.isclose(raced.cv_scores_, full.cv_scores_, atol=1e-4)[0]
    assert alike.all(axis=0).sum() >= 3
