import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.svm import SVC

from taxokern import MKLClassifier, MKLClassifierCV, Views
from taxokern.evaluation import analyze, compare
from taxokern.evaluation._analyzing._findings import Outlook, _jackknife_margin, findings
from taxokern.evaluation._analyzing._single_views import _mean_auc
from taxokern.kernels._internal import ViewKernels
from taxokern.selection._internal import encode_targets
from taxokern.selection._splits import make_folds

PLAIN = {"kernel": "gaussian", "scale": "none", "n_jobs": 1}


def signal(y, strength, seed):
    columns = np.eye(y.max() + 1)[y]
    return np.random.default_rng(seed).normal(size=columns.shape) + strength * columns


def noise(n_rows, n_columns, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


@pytest.fixture(scope="module")
def mixed():
    y = np.arange(150) % 3
    a = signal(y, 2, 1)
    blocks = {"a": a, "copy": 3 * a + 1, "b": signal(y, 1.5, 2)}
    blocks |= {"wide": noise(150, 3000, 3), "wide too": noise(150, 3000, 4)}
    X = Views(blocks, families={"a": "first", "copy": "first"})
    return X, y, analyze(X, y, **PLAIN)


def test_names_the_copy_and_the_wide_noise_views(mixed):
    X, y, result = mixed
    assert result.summary["noise"].tolist() == [False, False, False, True, True]
    assert result.summary["repeats"].dropna().to_dict() == {"copy": "a"}
    assert result.findings[0].startswith("The best view on its own is 'a'")
    assert result.findings[1].startswith("'copy' is redundant")
    assert result.findings[2].startswith("'wide', 'wide too' look like noise")
    assert abs(result.kernel_alignment.loc["wide", "wide too"]) < 0.05
    assert result.class_alignment["wide"].abs().max() < 0.05
    assert result.diversity_max.loc["a", "copy"] < 0.1 < result.diversity_mean.loc["a", "b"]
    assert result.families.tolist() == ["first", "first", "b", "wide", "wide too"]

    importances = MKLClassifierCV([2], Cs=[1], **PLAIN).fit(X, y).view_importances_.mean(axis=0)
    assert importances[3:].max() < 0.01 < importances[:3].min()


def test_the_split_gives_the_weights_of_a_real_fit(mixed):
    X, y, result = mixed
    information = (result.split["equal"] - result.split["opposite"]).to_numpy().reshape(3, 5)
    weights = MKLClassifier(p=2, C=1, **PLAIN).fit(X, y).kernel_weights_
    assert_allclose(information / np.linalg.norm(information, axis=1)[:, None], weights, atol=0.03)
    assert result.split.loc[6, ["class", "view"]].tolist() == [1, "copy"]


def test_single_scores_are_those_of_libsvm_on_held_out_rows(mixed):
    X, y, result = mixed
    targets = encode_targets(y)
    K = ViewKernels(**PLAIN).fit_stack(X, targets.matrix)[:, :, 2]
    scores = np.empty(len(y))
    for train, test in make_folds(3, targets, None, 0):
        svm = SVC(kernel="precomputed").fit(K[train][:, train], y[train] == 1)
        scores[test] = svm.decision_function(K[test][:, train])
    expected = average_precision_score(y == 1, scores)
    assert result.single_scores.loc[1, "b"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("verdict", ["likely", "unlikely"])
@pytest.mark.slow
def test_the_outlook_comes_true_on_new_rows(verdict, multilabel):
    y = np.arange(1500) % 4
    if verdict == "likely":
        blocks = {"good": signal(y, 3, 0)} | {f"n{i}": noise(1500, 3, i) for i in range(1, 21)}
    else:
        blocks = {f"v{i}": signal(y, 1.8, i) for i in range(4)}
    X = Views(blocks)
    if multilabel:
        y = np.where(noise(1500, 4, 99) > 1.3, np.nan, np.eye(4)[y])
    result = analyze(X[:160], y[:160], **PLAIN)
    assert result.outlook.verdict == verdict
    assert result.findings[-1].startswith(f"MKL is {verdict} to beat the average")

    mkl, average = (
        MKLClassifierCV(ps, Cs=[0.1, 1, 10], tol=0.01, **PLAIN)
        .fit(X[:160], y[:160])
        .score(X[160:], y[160:])
        for ps in ([1, 2, np.inf], [np.inf])
    )
    assert mkl - average > 0.02 if verdict == "likely" else mkl - average < 0.005


def test_a_shared_batch_effect_is_no_redundancy():
    y = np.arange(240) % 3
    batch = 3 * noise(240, 1, 9)
    X = Views({f"knows {k}": np.c_[batch, signal(y, 5, k)[:, k] / 5] for k in (0, 1)})
    result = analyze(X, y, **PLAIN)
    assert result.kernel_alignment.iloc[0, 1] > 0.95
    assert result.summary["repeats"].isna().all()


def test_a_view_that_knows_one_class_of_many_is_no_noise():
    y = np.arange(300) % 20
    X = Views({"all": signal(y, 3, 0), "one": noise(300, 1, 1) + 4 * (y == 7)[:, None]})
    assert not analyze(X, y, **PLAIN).summary["noise"].any()


def test_a_view_that_only_recognises_the_patient_is_noise_given_groups():
    patient = np.arange(200) // 5
    y = patient % 2
    X = Views({"real": signal(y, 2, 0), "who": noise(40, 30, 1)[patient] + 0.1 * noise(200, 30, 2)})
    assert analyze(X, y, **PLAIN).summary["noise"].tolist() == [False, False]
    assert analyze(X, y, groups=patient, **PLAIN).summary["noise"].tolist() == [False, True]


@pytest.mark.parametrize("n_sites", [2, 6])
def test_a_few_sites_do_not_turn_a_good_view_into_noise(n_sites):
    y, site = np.arange(90) % 3, np.arange(90) * n_sites // 90
    X = Views({"real": signal(y, 2, 0), "batch": noise(6, 5, 1)[site] + noise(90, 5, 2)})
    assert analyze(X, y, groups=site, **PLAIN).summary["noise"].tolist() == [False, True]


def test_large_sites_with_one_label_each_do_not_drown_the_small_ones():
    site = np.repeat(np.arange(30), [50] * 6 + [2] * 24)
    y = site % 2
    X = Views({"real": signal(y, 3, 0), "batch": noise(30, 5, 1)[site] + noise(len(y), 5, 2)})
    summary = analyze(X, y, groups=site, **PLAIN).summary
    assert summary.loc["real", ["noise", "undecided"]].tolist() == [False, False]
    assert summary.loc["batch", ["noise", "undecided"]].any()


def test_a_strong_view_on_few_groups_is_undecided_and_no_noise():
    site = np.arange(90) // 15
    X = Views({"real": signal(site % 2, 3, 0), "other": noise(90, 3, 1)})
    result = analyze(X, site % 2, groups=site, **PLAIN)
    assert result.summary["undecided"].tolist() == [True, False]
    assert result.summary["noise"].tolist() == [False, True]
    assert result.findings[-2].startswith("'real' scores well, but on too few rows or groups")


def test_the_area_under_the_curve_is_that_of_scikit_learn():
    Y = np.eye(3)[np.arange(30) % 3]
    scores = (noise(30, 3, 0) + Y).round()
    auc = _mean_auc(scores[:, :, None], Y, [(np.arange(0), np.arange(30))])
    assert auc == pytest.approx([roc_auc_score(Y, scores)])


@pytest.mark.parametrize(
    ("n_good", "strength", "n_noise", "verdicts"),
    [(1, 3, 20, ("likely", "better")), (4, 1.8, 0, ("unlikely", "no clear difference"))],
)
@pytest.mark.slow
def test_the_headline_agrees_with_compare(n_good, strength, n_noise, verdicts):
    y = np.arange(160) % 4
    blocks = {f"good {i}": signal(y, strength, i) for i in range(n_good)}
    X = Views(blocks | {f"noise {i}": noise(160, 3, 10 + i) for i in range(n_noise)})
    outlook = analyze(X, y, **PLAIN).outlook
    methods = ["best single view", "one p for all"]
    summary = compare(X, y, methods=methods, ps=[1], Cs=[1], cv=2, **PLAIN).summary
    single, average, mkl = (row for _, row in summary.iterrows())
    assert (outlook.verdict, mkl["verdict"]) == verdicts
    assert mkl["gain_low"] <= outlook.mkl - outlook.average <= mkl["gain_high"]
    assert single["low"] <= outlook.single <= single["high"]
    assert average["low"] <= outlook.average <= average["high"]
    assert (outlook.single > outlook.average) == (single["gain"] > 0)


def test_compare_loses_nothing_without_the_noise_and_the_redundant_views(mixed):
    X, y, result = mixed
    kept = result.summary.index[~result.summary["noise"] & result.summary["repeats"].isna()]
    everything, fewer = (
        compare(views, y, methods=[], n_splits=4, Cs=[1], **PLAIN).summary["mean"].item()
        for views in (X, X.select(kept.tolist()))
    )
    assert fewer > everything - 0.01


def test_shuffled_labels_leave_nothing(mixed):
    X, y, _ = mixed
    (sentence,) = analyze(X, np.random.default_rng(0).permutation(y), **PLAIN).findings
    assert sentence.startswith("No view ranks held-out rows clearly better than chance")


def test_a_constant_view_and_an_empty_concept():
    y = np.arange(60) % 2
    once = np.arange(60) == 0
    X = Views({"a": signal(y, 3, 0), "flat": np.ones((60, 2))})
    with pytest.warns(UserWarning, match="'flat'|'never'") as notices:
        result = analyze(X, pd.DataFrame({"odd": y, "never": 0, "once": once}), **PLAIN)
    assert any("Too few rows to test 'never'" in str(notice.message) for notice in notices)
    assert result.summary["noise"].tolist() == [False, True]
    assert result.single_scores.loc["never"].isna().all()
    assert result.outlook.verdict == "unlikely"
    assert result.outlook.average == pytest.approx(result.single_scores.loc["odd", "a"], abs=0.02)


def test_a_sample_keeps_rare_classes_and_fits_the_budget():
    y = np.r_[np.arange(2994) % 2, [2] * 6]
    X = Views({"a": signal(y, 3, 0)})
    with pytest.warns(UserWarning, match="sample of 60 of the 3,000 rows.*max_rows"):
        result = analyze(X, y, max_rows=60, **PLAIN)
    assert result.single_scores["a"].min() > 0.5
    assert result.single_scores.notna().all(axis=None)
    assert result.outlook is None
    with pytest.warns(UserWarning, match="max_memory"):
        assert 100 < analyze(X, y, max_memory="1MB", **PLAIN).n_rows < 300


def test_the_jackknife_of_a_mean_is_the_t_interval():
    values = np.array([1.0, 2, 3, 6])  # standard error sqrt(14 / 3 / 4); t with 3 degrees 3.182
    margin = _jackknife_margin(lambda rows: values[rows].mean(), np.arange(4))
    assert margin == pytest.approx(3.182 * (14 / 12) ** 0.5, rel=1e-3)


def test_findings_stay_short_with_many_views():
    names = [f"view {i}" for i in range(32)]
    repeats = [names[i - 1] if i % 2 else None for i in range(32)]
    summary = pd.DataFrame({"mean_ap": 0.5, "noise": np.arange(32) > 9, "repeats": repeats}, names)
    sentences = findings(
        summary.assign(undecided=False), Outlook("accuracy", 0.8, 0.81, -0.02, 0.04, 0.7)
    )
    assert len(sentences) == 10
    assert max(map(len, sentences)) < 200
    assert sentences[-1].startswith("These rows cannot tell")


@pytest.mark.parametrize(
    ("n_rows", "y", "options", "message"),
    [
        (20, np.arange(12) % 2, {}, "X has 20 rows, but y has 12"),
        (6, np.arange(6) % 2, {}, "at least 10 rows"),
        (12, list("abcdefghijkl"), {}, "No class has both rows to learn from"),
        (12, np.arange(12) % 2, {"groups": np.arange(12) % 2}, "No class has both rows"),
        (12, np.arange(12) % 2, {"max_rows": 3}, "max_rows"),
        (12, np.arange(12) % 2, {"max_memory": 100}, "budget of 100 bytes is too small"),
    ],
)
def test_bad_input(n_rows, y, options, message):
    with pytest.raises(ValueError, match=message):
        analyze(Views({"a": noise(n_rows, 2, 0), "b": noise(n_rows, 2, 1)}), y, **options)
