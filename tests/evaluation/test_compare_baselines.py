"""Lasso, the forest, boosting and the covariates alone, against independent solvers."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

from taxokern.evaluation._comparing._losses import LogisticLoss, Loss, SurvivalLoss
from taxokern.evaluation._comparing._paths import (
    PENALTIES,
    Columns,
    boosting_path,
    lasso_path,
    tuned,
    unpenalised,
)

RNG = np.random.default_rng(0)
X, AGE = RNG.normal(size=(80, 6)), RNG.normal(size=80)
SIGNAL = X[:, 0] - X[:, 1] + AGE
MEASURED = SIGNAL + RNG.normal(size=80)
TIME, EVENT = RNG.exponential(np.exp(-SIGNAL / 2)), RNG.random(80) < 0.7
ROWS = Columns(X, np.c_[np.ones(80), AGE])


def cox(scores):
    at_risk = (TIME[:, None] <= TIME) @ np.exp(scores)
    return (np.log(at_risk) - scores) @ EVENT


LOSSES = {
    "squared": (Loss(MEASURED[:, None]), lambda f: np.sum((MEASURED - f) ** 2) / 2),
    "logistic": (
        LogisticLoss(1.0 * (MEASURED > 0)[:, None]),
        lambda f: np.logaddexp(0, -np.sign(MEASURED) * f).sum(),
    ),
    "cox": (SurvivalLoss(np.c_[TIME, EVENT]), cox),
}


def test_the_lasso_is_scikit_learns():
    rows, centred = Columns(X, np.ones((80, 1))), MEASURED - MEASURED.mean()
    path = lasso_path(rows, LOSSES["squared"][0], rows, tol=1e-10)
    for fraction, scores in zip(PENALTIES, path, strict=True):
        peer = Lasso(fraction * np.abs(centred @ X).max() / 80, tol=1e-10).fit(X, MEASURED)
        np.testing.assert_allclose(scores[:, 0], peer.predict(X), atol=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_the_lasso_spares_the_covariates_for_every_loss(name):
    loss, value = LOSSES[name]
    path = list(lasso_path(ROWS, loss, ROWS, tol=1e-12))
    penalty = PENALTIES[4] * np.abs(X.T @ loss.slopes(path[0])[0]).max()
    both = np.c_[X, -X, ROWS.covariates]  # a coefficient is the difference of two positive ones
    bounds = [(0, None)] * 12 + [(None, None)] * 2
    best = minimize(
        lambda w: value(both @ w) + penalty * w[:12].sum(), np.zeros(14), bounds=bounds, tol=1e-13
    )
    assert np.ptp(path[4][:, 0] - both @ best.x) < 2e-3
    assert 0 < np.count_nonzero(best.x[:12] > 1e-6) < 6


def test_the_covariates_alone_are_the_plain_models():
    found = {name: unpenalised(ROWS.covariates, loss)[1, 0] for name, (loss, _) in LOSSES.items()}
    expected = {
        "squared": LinearRegression().fit(AGE[:, None], MEASURED).coef_[0],
        "logistic": LogisticRegression(C=1e9, tol=1e-9).fit(AGE[:, None], MEASURED > 0).coef_[0, 0],
        "cox": minimize(lambda w: cox(w * AGE), [0.0]).x[0],
    }
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_covariate_that_separates_the_classes_gives_finite_scores():
    scores = ROWS.covariates @ unpenalised(ROWS.covariates, LogisticLoss(1.0 * (AGE > 0)[:, None]))
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores[:, 0] > 0, AGE > 0)


def test_tuning_keeps_noise_out_and_boosting_finds_a_bend():
    rng, folds = np.random.default_rng(1), list(KFold(2).split(np.arange(120)))
    rows = Columns(rng.normal(size=(200, 4)), np.ones((200, 1)))
    train, new = rows.take(slice(120)), rows.take(slice(120, None))
    bend = np.abs(rows.features[:, :1])
    assert tuned(lasso_path, train, Loss(rng.normal(size=(120, 1))), folds, new)[0].std() < 0.15
    found, _ = tuned(lambda *parts: boosting_path(*parts, 0), train, Loss(bend[:120]), folds, new)
    assert np.mean((found - bend[120:]) ** 2) < 0.2 * bend.var()
