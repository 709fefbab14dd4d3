"""`compare` as a paper needs it: own folds and estimators, any task, and the permutation test."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from taxokern import InputError, MKLClassifierCV, MKLRegressorCV, MKLSurvivalCV, Views
from taxokern.evaluation import compare
from taxokern.evaluation._comparing import _baselines, _table_methods
from taxokern.evaluation._comparing._compare import targets_for
from taxokern.evaluation._comparing._permutations import Shuffler, p_value
from taxokern.evaluation._comparing._score_table import Design, margins
from taxokern.exceptions import ReliabilityWarning

QUICK = {"ps": [2], "Cs": [1], "cv": 2, "metric": "none", "n_jobs": 1}
N, RNG = 72, np.random.default_rng(0)
A, B, AGE = RNG.normal(size=(N, 3)), RNG.normal(size=(N, 3)), RNG.normal(size=N)
X = Views({"a": A, "b": B, "clinical": pd.DataFrame({"age": AGE})})
MEASURED = 10 * (2 * A[:, 0] + AGE + 0.3 * RNG.normal(size=N)) + 100
LABELS = np.where(MEASURED + 10 * RNG.normal(size=N) > 100, "ill", "healthy")
TIMES = pd.DataFrame({"time": RNG.exponential(np.exp(5 - MEASURED / 15)), "event": B[:, 2] < 0.8})
FOLD = np.arange(N) % 2


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    monkeypatch.setattr(_baselines, "_TREES", 15)


def lines_of(result, method):
    return result.predictions[result.predictions["method"] == method].sort_values("row")


@pytest.mark.parametrize(
    ("kind", "y", "column", "settings"),
    [
        (MKLClassifierCV, LABELS, "predicted", {"metric": "diagonal"}),
        (MKLRegressorCV, MEASURED, "predicted", {"adjust": ["age"]}),
        (MKLSurvivalCV, TIMES, "risk", {}),
    ],
)
def test_mkl_is_the_model_that_fit_makes(kind, y, column, settings):
    task, train = "regression" if kind is MKLRegressorCV else None, np.arange(N) >= 24
    folds = np.where(train, "train", "Test")
    result = compare(X, y, task=task, methods=["mkl"], folds=folds, **QUICK | settings)
    model = kind(**QUICK | settings).fit(X[train], y[train])
    expected = model.predict(X[~train]).tolist()
    assert lines_of(result, "MKL")[column].tolist() == pytest.approx(expected)
    assert result.fit_method == "MKL"


def test_own_estimators_are_scored_as_scikit_learn_scores_them():
    own = {"mine": LogisticRegression(), "svm": SVC()}
    result = compare(X, LABELS, methods=[], estimators=own, folds=FOLD, score="auroc", **QUICK)
    for (name, model), how in zip(own.items(), ("predict_proba", "decision_function"), strict=True):
        peer = cross_val_predict(model, X.to_table(), LABELS, cv=PredefinedSplit(FOLD), method=how)
        peer = peer.reshape(N, -1)[:, -1]
        np.testing.assert_allclose(lines_of(result, name)["score:ill"], peer)
        by_fold = [roc_auc_score(LABELS[k == FOLD], peer[k == FOLD]) for k in (0, 1)]
        expected = np.mean(by_fold), np.std(by_fold, ddof=1), roc_auc_score(LABELS, peer)
        assert tuple(result.summary.loc[name, ["mean", "sd", "pooled"]]) == pytest.approx(expected)
    assert not hasattr(own["mine"], "coef_")
    assert result.margins.index.tolist() == ["average kernel", "mine", "svm"]


def test_the_predictions_give_back_every_score():
    result = compare(X, LABELS, folds=FOLD, score="f1", **QUICK)
    assert result.positive == "ill"
    for (split, method), lines in result.predictions.groupby(["split", "method"]):
        assert lines["observed"].tolist() == LABELS[split == FOLD].tolist()
        score = result.scores.set_index(["split", "method"])["score"][split, method]
        assert score == pytest.approx(f1_score(lines.observed, lines.predicted, pos_label="ill"))
        np.testing.assert_allclose(lines["score:ill"] + lines["score:healthy"], 1, atol=1e-6)
    assert not any("p = " in sentence for sentence in result.verdicts)


def test_a_baseline_that_wins_is_named_first_and_a_lower_error_is_better():
    settings = QUICK | {"Cs": [0.01], "methods": ["lasso"], "folds": np.arange(N) % 4}
    result = compare(
        X, MEASURED, task="regression", score="rmse", estimators=[Ridge(1e6)], **settings
    )
    lines, lead = lines_of(result, "lasso"), result.margins.loc["lasso"]
    assert result.summary.loc["lasso", "pooled"] == pytest.approx(
        root_mean_squared_error(MEASURED, lines["predicted"])
    )
    assert (lead["verdict"], lead["losses"]) == ("worse", 4)
    assert result.summary.loc["lasso", "gain"] > 0
    assert result.verdicts[0].startswith(
        f"A baseline beats MKL: lasso is better by {-lead.lead:.2f}"
    )


def test_regression_has_the_covariates_alone_and_every_target():
    y = pd.DataFrame({"days": MEASURED, "weight": np.where(np.arange(N) < 5, np.nan, B[:, 0])})
    result = compare(X, y, task="regression", adjust="clinical", folds=FOLD, **QUICK)
    peer = cross_val_predict(LinearRegression(), AGE[:, None], MEASURED, cv=PredefinedSplit(FOLD))
    np.testing.assert_allclose(lines_of(result, "covariates alone")["predicted:days"], peer)
    by_target = result.class_scores.set_index(["split", "method", "class"])["score"]
    assert by_target[0, "covariates alone", "days"] == pytest.approx(
        r2_score(MEASURED[::2], peer[::2])
    )
    assert (result.margins["lead"].idxmax(), len(result.margins)) == ("covariates alone", 6)


@pytest.mark.parametrize(("score", "low", "high"), [(None, 0.62, 1), ("ibs", 0, 0.2)])
def test_every_survival_method_learns_the_risk(score, low, high):
    result = compare(X, TIMES, folds=FOLD, score=score, **QUICK)
    assert {"lasso Cox", "forest on Cox residuals", "boosted Cox"} < {*result.margins.index}
    assert result.summary["mean"].between(low, high).all()
    assert result.summary["pooled"].isna().all()


def test_classes_are_adjusted_for_one_column_of_a_view():
    mixed = Views({"table": pd.DataFrame(A).assign(age=AGE)})
    result = compare(mixed, LABELS, adjust="age", methods=["MKL"], folds=FOLD, **QUICK)
    plain, folds = LogisticRegression(C=1e9, tol=1e-9), PredefinedSplit(FOLD)
    peer = cross_val_predict(plain, AGE[:, None], LABELS, cv=folds, method="predict_proba")
    np.testing.assert_allclose(lines_of(result, "covariates alone")["score:ill"], peer[:, 1], 1e-3)
    assert result.margins.loc["covariates alone", "wins"] == 2


def test_equal_scores_in_every_split_get_no_margin():
    scores = pd.DataFrame({"MKL": np.linspace(0.7, 0.8, 10)}).eval("same = MKL")
    long = scores.reset_index(names="split").melt("split", None, "method", "score")
    row = margins(long, Design(1 / 3, 1 / 88)).loc["same"]
    assert row[["lead", "lead_low", "lead_high", "p_value", "wins"]].tolist() == [0, 0, 0, 1, 0]


@pytest.mark.parametrize("empty", [np.nan, None, " "])
def test_rows_without_a_fold_are_left_out_with_a_notice(empty):
    folds = [empty] * 12 + ["10", 9.0, 10, "9.0"] * 15
    with pytest.warns(UserWarning, match="Rows without a fold: 12 of 72. They are left out"):
        result = compare(X, LABELS, methods=[], folds=folds, **QUICK)
    alone = compare(X[12:], LABELS[12:], methods=[], folds=1 - FOLD[12:], **QUICK)
    pd.testing.assert_frame_equal(result.scores, alone.scores)
    assert result.n_rows == 60
    assert result.predictions.groupby("fold")["row"].min().to_dict() == {"10": 12, "9": 13}


def test_folds_that_divide_a_group_or_never_test_a_row_get_a_warning():
    groups, settings = np.arange(N) // 2, QUICK | {"methods": []}
    with pytest.warns(ReliabilityWarning, match="divide 36 of 36 groups"):
        compare(X, LABELS, groups=groups, folds=FOLD, **settings)
    with pytest.warns(UserWarning, match="trained on, but never tested: 6 of 72"):
        compare(X, LABELS, folds=np.where(groups < 3, -1, FOLD), **settings)
    result = compare(X, LABELS, groups=groups, folds=GroupKFold(2), **settings)
    tests = [test.tolist() for _, test in GroupKFold(2).split(A, groups=groups)]
    assert result.predictions.groupby("split")["row"].agg(list).tolist() == tests


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": [0, 1]}, "2 values, but there are 72 rows"),
        ({"folds": np.zeros(N)}, "two or more folds"),
        ({"folds": "fold"}, "folds must be a number of folds, a splitter"),
        ({"folds": [(range(40), range(30, 72))]}, "tests on 10 rows that it also trains on"),
        ({"folds": LABELS}, "Fold ill has no rows to test, or none to learn from"),
        ({"folds": FOLD, "n_splits": 3}, "Leave out n_splits"),
        ({"cv": GroupKFold(2)}, "Give your own splits as folds="),
        ({"score": "r2"}, "no score 'r2'"),
        ({"y": MEASURED}, 'use task="regression"'),
        ({"task": "ranking"}, "task must be one of"),
        ({"methods": [SVC()]}, "Give your own as estimators="),
        ({"estimators": {"lasso": SVC()}}, "the name of another method"),
        ({"estimators": [SVC]}, "must be a scikit-learn estimator"),
        ({"y": TIMES, "estimators": [SVC()]}, "is a classifier, but the task is survival"),
        ({"y": TIMES, "taxonomy": "learn"}, "survival has none"),
    ],
)
def test_bad_input(settings, message):
    with pytest.raises(InputError, match=message):
        compare(X, **{"y": LABELS} | settings)


def test_no_warning_advises_what_compare_lacks(monkeypatch):
    def hasty(**settings):
        return LogisticRegression(**settings | {"max_iter": 1})

    monkeypatch.setattr(_table_methods, "LogisticRegression", hasty)
    methods, own = ["logistic regression"], [hasty()]
    with warnings.catch_warnings(record=True, action="always") as caught:
        compare(X, LABELS, methods=methods, estimators=own, folds=FOLD, **QUICK)
    ours, theirs = (str(w.message) for w in caught if w.category is ConvergenceWarning)
    assert "max_iter" not in ours
    assert "lbfgs failed to converge" in theirs


def test_shuffled_outcomes_score_at_chance_and_real_ones_do_not():
    result = compare(
        X, MEASURED, task="regression", methods=[], folds=FOLD, permutations=4, **QUICK
    )
    assert max(result.permutation_scores) < 0.1 < 0.5 < result.summary.loc["MKL", "mean"]
    assert result.permutation_p_value == pytest.approx(1 / 5)


def test_groups_swap_whole_or_with_groups_of_their_size():
    groups, rng = np.repeat(np.arange(12), [2, 3, 4] * 4), np.random.default_rng(0)
    for y, swaps_sizes in (1.0 * groups, True), (np.arange(36.0), False):
        source = Shuffler(targets_for(y, "regression"), groups, None, np.arange(2, 36)).draw(rng)
        givers = pd.Series(groups[source]).groupby(groups)
        assert (givers.nunique() == 1).all()
        assert sorted(givers.first()) == list(range(12))
        assert source[:2].tolist() == [0, 1]
        assert (sorted(source) != list(range(36))) == swaps_sizes


def false_alarms(draw, respected):
    """Return the share of 80 null studies in which a correlation gets a p-value of 0.1 or less."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(80):
        x, y, shuffler = draw(rng, respected)
        found = [abs((x - x.mean()) @ y[shuffler.draw(rng)]) for _ in range(9)]
        alarms += p_value(abs((x - x.mean()) @ y), np.array(found)) <= 0.1 + 1e-9
    return alarms / 80


@pytest.mark.parametrize("within", [0, 0.3])
def test_groups_raise_no_false_alarms(within):
    groups = np.repeat(np.arange(8), [5, 7] * 4)

    def draw(rng, respected):
        x, y = rng.normal(size=(2, 8))[:, groups] + within * rng.normal(size=(2, 48))
        group_of = groups if respected else np.arange(48)
        return x, y, Shuffler(targets_for(y, "regression"), group_of, None, np.arange(48))

    assert false_alarms(draw, True) < 0.18 < 0.3 < false_alarms(draw, False)


def test_a_covariate_behind_both_raises_no_false_alarms():
    site, rows = np.repeat([-1.0, 0, 1], 12), np.arange(36)
    targets, covariates = targets_for(site, "regression"), Views({"site": site[:, None]})
    shufflers = [Shuffler(targets, rows, given, rows) for given in (None, covariates)]

    def draw(rng, respected):
        return *(site + rng.normal(size=(2, 36))), shufflers[respected]

    assert false_alarms(draw, True) < 0.18 < 0.3 < false_alarms(draw, False)


def test_survival_is_refused_what_it_cannot_use():
    with pytest.raises(InputError, match="'Ridge' knows nothing of censoring"):
        compare(X, TIMES, estimators=Ridge(), **QUICK)
    with pytest.raises(InputError, match='Use task="survival"'):
        compare(X, TIMES, task="classification", **QUICK)
    one_out = np.where(np.arange(N) < 2, np.arange(N), -1)
    with pytest.warns(UserWarning, match="never tested|too few or too alike"):
        result = compare(X, TIMES, folds=one_out, methods=["MKL"], **QUICK)
    assert result.verdicts[0].endswith("Use larger folds.")
