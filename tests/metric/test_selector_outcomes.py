import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from taxokern import FeatureSelector, InputError, Views, load, save
from taxokern.metric.selector._targets import as_real_numbers, encode

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(200, 8)), RNG.normal(size=200)


def survival(risk, rng):
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(2, len(risk))
    return pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})


OUTCOMES = {
    "classification": lambda signal, rng: signal + rng.logistic(size=len(signal)) > 0,
    "regression": lambda signal, rng: signal + rng.normal(size=len(signal)),
    "survival": survival,
}


@pytest.mark.parametrize(
    ("y", "task", "columns"),
    [
        (1e6 + 1e3 * (X[:, 2] + X[:, 3] * X[:, 4] + NOISE / 2), "regression", [2, 3, 4]),
        (np.exp(2 * X[:, 1] + NOISE), "regression", [1]),
        (np.where(X[:, :2] > [9, 1], np.nan, X[:, 5:7]), "regression", [5, 6]),
        (survival(X[:, 0] - X[:, 7], np.random.default_rng(0)), "survival", [0, 7]),
    ],
)
def test_planted_columns_are_found(y, task, columns):
    selector = FeatureSelector(n_jobs=1).fit(X, y)
    assert (selector.task_, selector.get_support(indices=True).tolist()) == (task, columns)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(200) % 40, "classification"),
        (np.arange(200.0) % 3, "classification"),
        ((np.arange(200) % 40 + 30).astype(str), "classification"),
        (np.arange(200) % 40 + 30, "regression"),
        (np.arange(200), "regression"),
        (np.arange(200) % 3 / 2, "regression"),
    ],
)
def test_numbers_are_told_from_classes(y, task):
    assert encode(y, "auto").task.name == task


@pytest.mark.parametrize("task", OUTCOMES)
def test_a_feature_must_add_to_the_covariates(task):
    table = pd.DataFrame(X, columns=[*"abcdefg", "age"]).assign(a=X[:, 7] + X[:, 0] / 3)
    y = OUTCOMES[task](1.5 * X[:, 7] + 1.2 * X[:, 3], np.random.default_rng(1))
    assert "a" in FeatureSelector(n_jobs=1).fit(table.iloc[:, :7], y).get_feature_names_out()
    selector = FeatureSelector(adjust="age", n_jobs=1).fit(table, y)
    assert selector.get_feature_names_out().tolist() == ["d", "age"]
    assert "age" not in selector._table()["feature"].tolist()


@pytest.mark.parametrize("task", OUTCOMES)
def test_what_follows_a_bent_effect_of_a_covariate_is_seldom_selected(task):
    rng, n_found = np.random.default_rng(0), 0
    for seed in range(10):
        age = rng.normal(size=(120, 1))
        genes = np.c_[age, age**2, 0 * age] + rng.normal(size=(120, 3)) * np.exp(age / 3)
        y = OUTCOMES[task]((age + age**2 / 2 - 0.5).ravel(), rng)
        selector = FeatureSelector(0.2, adjust="age", random_state=seed, n_jobs=1)
        n_found += (selector.fit(Views({"genes": genes, "age": age}), y).scores_ > 1).any()
    assert n_found <= 3


def test_residuals_are_those_of_a_cox_model_fitted_by_brute_force():
    y, age = survival(X[:40, 0], np.random.default_rng(0)), X[:40, 0]
    event, at_risk = y["event"].to_numpy(), y["time"].to_numpy() >= y[["time"]].to_numpy()

    def loss(slope):
        return np.sum(event * (np.log(at_risk @ np.exp(slope * age)) - slope * age))

    risks = np.exp(optimize.minimize_scalar(loss).x * age)
    expected = event - risks * (at_risk.T @ (event / (at_risk @ risks)))
    found = as_real_numbers(encode(y, "auto"), age[:, None])
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)


def test_an_adjusted_selector_is_saved_and_checks_its_names(tmp_path):
    views = Views({"genes": X[:, :4], "age": X[:, 4:5]})
    save(FeatureSelector(adjust=["age"]).fit(views, X[:, 1] + NOISE), tmp_path / "s.tk")
    assert load(tmp_path / "s.tk").transform(views).shape == (200, 2)
    with pytest.raises(InputError, match="no view or column 'sex'"):
        FeatureSelector(adjust="sex").fit(views, NOISE)
