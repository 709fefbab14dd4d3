"""The estimators for measurements and survival times, and covariates for every task."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from taxokern import (
    InputError,
    MKLClassifier,
    MKLClassifierCV,
    MKLRegressorCV,
    MKLSurvivalCV,
    Views,
)
from taxokern.exceptions import ReliabilityWarning

QUICK = {"ps": [4 / 3], "Cs": [0.3, 3], "metric": "none", "n_jobs": 1}
ONE = {"ps": [2], "Cs": [2], "metric": "none", "normalize": False}
KINDS = [MKLClassifierCV, MKLRegressorCV, MKLSurvivalCV]


def cohort(n=200, seed=0):
    """A risk from one gene and from age. The view "echo" only repeats age."""
    rng = np.random.default_rng(seed)
    age, genes = rng.normal(60, 10, n), rng.normal(size=(n, 4))
    tables = {
        "clinical": pd.DataFrame({"age": age, "sex": rng.integers(2, size=n)}),
        "genes": pd.DataFrame(genes, columns=list("abcd")),
        "echo": pd.DataFrame(age[:, None] + rng.normal(0, 2, (n, 2)), columns=["e", "f"]),
    }
    return Views(tables), 0.1 * (age - 60) - genes[:, 1]


def outcome(kind, risk, seed=0):
    rng = np.random.default_rng(seed + 100)
    if kind is MKLSurvivalCV:
        time, end = rng.exponential(np.exp(-risk)), rng.uniform(1, 6, len(risk))
        return pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    values = risk + rng.normal(0, 0.5, len(risk))
    return values > 0 if kind is MKLClassifierCV else values


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@parametrize_with_checks([MKLRegressorCV(ps=[4 / 3], Cs=[10], cv=2, n_jobs=1)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_regressor_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_one_kernel_gives_kernel_ridge():
    X, risk = cohort(80)
    y, kernel = outcome(MKLRegressorCV, risk) + 1e4, rbf_kernel(X["genes"])
    model = MKLRegressorCV(views="precomputed", **ONE).fit(kernel[:60, :60, None], y[:60])
    centred = KernelCenterer().fit(kernel[:60, :60]).transform(kernel[:, :60])
    peer = KernelRidge(0.5, kernel="precomputed").fit(centred[:60], y[:60] - y[:60].mean())
    expected = peer.predict(centred[60:]) + y[:60].mean()
    assert_allclose(model.predict(kernel[60:, :60, None]), expected, rtol=0, atol=1e-4)


def test_one_linear_kernel_gives_the_cox_model_of_scikit_survival():
    X, risk = cohort(120)
    y, table = outcome(MKLSurvivalCV, risk), np.c_[X["clinical"], X["genes"]]
    y = Surv.from_arrays(y["event"], np.ceil(2 * y["time"]), "dead", "months")  # with ties
    model = MKLSurvivalCV(kernel="linear", scale="none", adjust="clinical", tol=1e-6, **ONE)
    model.fit(X.select(["clinical", "genes"]), y)
    peer = CoxPHSurvivalAnalysis(np.r_[0, 0, [0.5] * 4], ties="efron").fit(table, y)
    expected = peer.predict(table)
    found = model.predict(X.select(["clinical", "genes"]))
    assert_allclose(found, expected - expected.mean(), atol=2e-3)
    assert_allclose(model.covariate_coef_.loc["risk", ["age", "sex"]], peer.coef_[:2], atol=1e-3)
    assert model.score(X.select(["clinical", "genes"]), y) == pytest.approx(
        peer.score(table, y), abs=1e-3
    )


@pytest.mark.parametrize("kind", KINDS)
def test_importances_are_what_a_view_adds_beyond_the_covariates(kind):
    X, risk = cohort(300)
    y = outcome(kind, risk)
    plain = kind(**QUICK).fit(X.select(["genes", "echo"]), y).view_needs()
    model = kind(adjust=["age", "sex"], **QUICK).fit(X, y)
    needs, top = model.view_needs(), model.feature_importances().iloc[0]
    assert plain.loc["echo", "verdict"] == needs.loc["genes", "verdict"] == "needed"
    assert needs.loc["echo", "needed"] < 0.02
    assert model.view_names_ == ["genes", "echo"]
    assert top["feature"] == "b"
    assert top["direction"] * (1 if kind is MKLClassifierCV else -1) > 0.5
    assert model.covariate_coef_["age"].item() > 0.05

    for by in "view", "feature":
        parts = model.explain(X[:5], *[True][: kind is MKLClassifierCV], by=by)
        assert_allclose(parts.sum(axis=1), scores(model, X[:5]), atol=1e-5)
        assert parts["covariates"].to_numpy().any()


@pytest.mark.parametrize("kind", KINDS)
def test_covariates_have_no_penalty_so_their_units_do_not_matter(kind):
    X, risk = cohort(100)
    y, other = outcome(kind, risk), Views({**X.blocks, "clinical": X["clinical"] * [1e-4, 50] + 7})
    first, second = (scores(kind(adjust="clinical", **QUICK).fit(V, y), V) for V in (X, other))
    assert_allclose(first, second, atol=1e-3)


def test_a_covariate_may_be_a_column_that_no_view_names():
    X, risk = cohort(60)
    table = pd.DataFrame(X.to_table(), columns=[c for cs in X.columns.values() for c in cs])
    model = MKLRegressorCV(views={"genes": list("abcd")}, adjust="age", **QUICK).fit(table, risk)
    assert model.covariate_coef_["age"].item() == pytest.approx(0.1, abs=0.01)
    assert model.score(table, risk) > 0.95


@pytest.mark.parametrize("kind", KINDS[1:])
def test_landmarks_come_close_to_the_exact_kernels(kind):
    X, risk = cohort()
    exact, rough = (
        kind(landmarks=count, adjust="sex", **QUICK).fit(X, outcome(kind, risk))
        for count in (None, 60)
    )
    assert np.corrcoef(exact.predict(X), rough.predict(X))[0, 1] > 0.98
    assert rough.feature_importances()["feature"][0] in ("b", "age")


def test_intervals_cover_new_rows_also_without_a_view():
    (X, risk), (new, new_risk) = cohort(300), cohort(2000, seed=1)
    model = MKLRegressorCV(missing="impute", **QUICK).fit(X, outcome(MKLRegressorCV, risk))
    y, widths = outcome(MKLRegressorCV, new_risk, seed=1), []
    for rows in new, Views(new.blocks, absent={"genes": np.ones(2000, bool)}):
        low, high = model.predict_interval(rows, 0.9).T
        assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.95
        widths.append(np.mean(high - low))
    assert widths[1] > 1.5 * widths[0]
    with pytest.warns(ReliabilityWarning, match="too few for a coverage of 0.999"):
        assert np.isinf(model.predict_interval(new[:1], 0.999)).all()


def test_several_targets_are_fitted_each_on_its_known_rows():
    X, _ = cohort(100)
    y = pd.DataFrame({"first": X["genes"][:, 0], "second": 1e6 * X["clinical"][:, 0]})
    model = MKLRegressorCV(**QUICK).fit(X, y.mask(np.arange(200).reshape(-1, 2) % 7 == 0))
    assert model.score(X, y) > 0.9
    assert model.score(X, y[["second", "first"]]) == model.score(X, y)
    by_target = [r2_score(y["first"][9:], model.predict(X)[9:, 0]), 0]
    by_target[1] = r2_score(y["second"], model.predict(X)[:, 1])
    assert model.score(X, y.assign(first=y["first"][9:])) == pytest.approx(np.mean(by_target))
    assert model.predict_interval(X).shape == (100, 2, 2)
    assert model.view_weights().loc["first"].idxmax() == "genes"
    assert_allclose(model.explain(X, "second").sum(axis=1), model.predict(X)[:, 1])


def test_survival_curves_match_the_truth():
    (X, risk), (new, new_risk) = cohort(400), cohort(300, seed=1)
    model = MKLSurvivalCV(**QUICK).fit(X, outcome(MKLSurvivalCV, risk))
    curves = model.predict_survival_function(new, [0, 0.5, 2, 99])
    assert (
        np.abs(curves[[0.5, 2]] - np.exp(-np.outer(np.exp(new_risk), [0.5, 2]))).mean(axis=None)
        < 0.07
    )
    assert (curves[0] == 1).all()
    assert curves[99].isna().all()


def test_a_lasso_finds_a_few_columns_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(190, 300))
    y = X[:, :5] @ [2, -2, 1, 1, -1] + rng.normal(0, 0.3, 190)
    model = MKLRegressorCV(ps=[2]).fit(X[:90], y[:90])
    assert "lasso" in model.view_metrics_["all"]
    assert model.score(X[90:], y[90:]) > 0.95
    assert set(model.feature_importances()["feature"][:5]) == {f"x{j}" for j in range(5)}


@pytest.mark.parametrize("kind", KINDS[1:])
def test_shuffled_outcomes_show_nothing(kind):
    X, risk = cohort(120)
    model = kind(ps=[4 / 3]).fit(X, outcome(kind, np.random.default_rng(0).permutation(risk)))
    assert model.cv_scores_.max() < 0.05
    assert "needed" not in model.view_needs()["verdict"].tolist()


def test_an_indefinite_kernel_is_reported():
    kernel = np.eye(20) - 3 * np.diag(np.arange(20) == 0)
    with pytest.warns(ConvergenceWarning, match="positive semidefinite"):
        MKLRegressorCV(views="precomputed", **ONE).fit(kernel[:, :, None] + 5, np.arange(20.0))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_category_is_set_against_the_commonest_and_a_new_one_is_a_gap(kind):
    X, risk = cohort(120)
    stage = np.arange(120) % 4 % 3
    levels = pd.DataFrame(np.eye(3)[stage], columns=[f"stage == {name}" for name in "abc"])
    y = outcome(kind, risk + stage)

    def with_stage(columns):
        return Views({"genes": X["genes"], "stage": columns})

    model, peer = (
        kind(adjust="stage", missing="impute", **QUICK).fit(with_stage(columns), y)
        for columns in (levels, levels.iloc[:, 1:])
    )
    assert_allclose(model.covariate_coef_, np.c_[0, peer.covariate_coef_], atol=0.01)
    unknown = model.predict(with_stage(levels.mask(np.c_[[stage == 2] * 3].T)))
    new = levels.assign(**{"stage == c": 0.0})
    assert_allclose(model.predict(with_stage(new)), unknown, atol=1e-5)


def test_few_events_get_a_warning():
    X, risk = cohort(40)
    y = outcome(MKLSurvivalCV, risk).assign(event=np.arange(40) < 6)
    with pytest.warns(ReliabilityWarning, match="only 6 events in 40 rows"):
        MKLSurvivalCV(**QUICK).fit(X, y)


@pytest.mark.parametrize("names", [np.arange(-11, 11), [f"250.{j}" for j in range(10, 32)]])
def test_numbers_with_several_rows_each_are_classes(names):
    model = MKLClassifier().fit(cohort(66)[0], np.repeat(names, 3))
    assert model.classes_.tolist() == list(names)


def test_labels_may_be_named_time_and_event():
    X, risk = cohort(40)
    y = pd.DataFrame({"time": risk > 0, "event": X["genes"][:, 0] > 0}).astype(int)
    assert MKLClassifierCV(**QUICK).fit(X, y).predict(X).shape == (40, 2)


TIMES = pd.DataFrame({"time": np.arange(12.0), "event": [1, 0] * 6})


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MKLSurvivalCV(), TIMES.assign(time=TIMES["time"] - 1), "time is -1 at row 0"),
        (MKLSurvivalCV(), TIMES.assign(event=TIMES["event"] + 1), "event is 2 at row 0"),
        (MKLSurvivalCV(), TIMES.assign(event="dead"), "event must be a number, but is 'dead'"),
        (MKLSurvivalCV(), TIMES.assign(event=0), "every row is censored"),
        (MKLSurvivalCV(), TIMES["time"], "columns `time` and `event`"),
        (MKLSurvivalCV(), TIMES.assign(time=pd.to_timedelta(range(12), "D")), "or a duration"),
        (MKLClassifier(), TIMES, "Use MKLSurvivalCV"),
        (MKLClassifierCV(), TIMES, "Use MKLSurvivalCV"),
        (MKLClassifierCV(), -np.minimum(np.arange(90), 30), "use MKLRegressorCV"),
        (MKLRegressorCV(), TIMES, "Use MKLSurvivalCV"),
        (MKLRegressorCV(), list("abc") * 4, "must be a number, but is 'a' at row 0"),
        (MKLRegressorCV(), [1, None] * 6, "6 of 12 rows, first at row 1"),
        (MKLRegressorCV(adjust="weight"), range(12), "no view or column 'weight'"),
        (MKLRegressorCV(adjust=[0]), range(12), "names of views or columns"),
        (MKLRegressorCV(adjust=["genes", "echo"]), range(12), "6 covariates are too many"),
        (MKLRegressorCV(adjust=["genes", "echo", "age", "sex"]), range(12), "none is left"),
    ],
)
def test_bad_input_gets_a_clear_error(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(cohort(12)[0], y)
