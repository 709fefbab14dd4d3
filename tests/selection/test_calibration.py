import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from taxokern.selection.tasks._calibration import fit_sigmoid, fit_temperature


def class_scores(n=200, k=4):
    rng = np.random.default_rng(0)
    codes = rng.integers(k, size=n)
    return rng.normal(size=(n, k)) + 1.5 * np.eye(k)[codes], codes, rng.integers(4, size=n)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_weighted_sigmoid_is_logistic_regression_on_repeated_rows(unit):
    scores, codes, weight = class_scores()
    scores, y = scores[:, 0], (codes == 0) * 1.0
    slope, offset = fit_sigmoid(scores * unit, y, weight)

    scores, y = scores.repeat(weight), y.repeat(weight)
    target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((1 - y).sum() + 2))
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(y)), np.append(target, 1 - target)
    )
    assert_allclose([slope * unit, offset], [peer.coef_[0, 0], peer.intercept_[0]], rtol=1e-5)


@pytest.mark.parametrize(
    ("scores", "y", "weight", "expected"),
    [
        ([-1, 1], [0, 1], [1e5, 3], [1 / 100002, 4 / 5]),
        ([-1, 1, -np.inf, 9], [0, 1, 1, np.nan], [1, 1, 1, 1], [1 / 3, 2 / 3]),
        ([1, -1], [0, 1], [1, 1], [1 / 2, 1 / 2]),
        ([0.1, 0.1], [0, 1], [2, 1], [7 / 18, 7 / 18]),
        ([-1, 2], [0, 0], [1, 1], [1 / 4, 1 / 4]),
        ([-1, 2], [0, 1], [0, 0], [1 / 2, 1 / 2]),
    ],
    ids=["separable", "left out", "reversed", "constant", "one class", "no rows"],
)
def test_sigmoid_on_paper(scores, y, weight, expected):
    slope, offset = fit_sigmoid(np.array(scores), np.array(y), np.array(weight))
    assert slope >= 0
    assert_allclose(expit(slope * np.array(scores[:2]) + offset), expected, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_weighted_temperature_agrees_with_a_search_on_repeated_rows(unit):
    scores, codes, weight = class_scores()
    sharpness, loss = fit_temperature(scores * unit, codes, weight)

    scores, codes = scores.repeat(weight, axis=0), codes.repeat(weight)
    doubt = 1 / (len(codes) + 2)
    target = np.where(np.eye(4)[codes], 1 - doubt, doubt / 3)
    best = minimize_scalar(lambda b: -(target * log_softmax(b * scores, axis=1)).sum()).x
    assert sharpness * unit == pytest.approx(best)
    assert loss == pytest.approx(log_loss(codes, softmax(best * scores, axis=1)))


def test_temperature_of_separable_scores_follows_the_rule_of_succession():
    sharpness, loss = fit_temperature(np.eye(3), np.arange(3), np.ones(3))
    assert_allclose(softmax(sharpness * np.eye(3)[0]), [0.8, 0.1, 0.1])
    assert loss == pytest.approx(-np.log(0.8))


@pytest.mark.parametrize("scores", [np.ones((3, 3)), -np.eye(3)], ids=["constant", "reversed"])
def test_useless_scores_give_even_odds(scores):
    sharpness, loss = fit_temperature(scores, np.arange(3), np.ones(3))
    assert sharpness > 0
    assert loss == pytest.approx(np.log(3), abs=0.01)


def test_a_class_that_was_not_learned_is_left_out():
    scores, codes, weight = class_scores()
    scores[:, 3] = -np.inf
    scores.flags.writeable = False
    rows = codes < 3
    assert_allclose(
        fit_temperature(scores, codes, weight),
        fit_temperature(scores[rows, :3], codes[rows], weight[rows]),
    )
    assert fit_temperature(scores[~rows], codes[~rows], weight[~rows]) == (1, 0)


@pytest.mark.parametrize("seed", range(40))
def test_sigmoid_is_stationary_on_few_wild_and_lopsided_rows(seed):
    rng = np.random.default_rng(seed)
    y = (np.arange(10) < rng.integers(1, 5)) * 1.0
    scores, weight = rng.standard_t(1, 10) + 10 * y, rng.choice([1e-3, 1, 1e3]) ** y
    slope, offset = fit_sigmoid(scores, y, weight)
    target = np.where(y, 1 - 1 / (weight @ y + 2), 1 / (weight @ (1 - y) + 2))
    residuals = weight * (expit(slope * scores + offset) - target) / weight.sum()
    assert abs(residuals.sum()) < 1e-9
    assert abs(residuals @ scores) < 1e-8 or slope == 0
