import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from taxokern import MKLClassifierCV, Taxonomy, Views
from taxokern.evaluation import compare
from taxokern.evaluation._comparing import _baselines, _paths, _table_methods
from taxokern.evaluation._comparing._score_table import Design, ScoreTable, summarize
from taxokern.evaluation._comparing._splits import make_splits
from taxokern.exceptions import FallbackWarning
from taxokern.kernels._distances.histograms import HistogramPairs
from taxokern.mkl._internal import Plan
from taxokern.selection import average_precision
from taxokern.selection._internal import encode_targets

TREE = Taxonomy.from_paths(["pet > cat", "pet > dog", "ride > bus", "ride > car"])
NAMES = np.array(["bus", "car", "cat", "dog"])
SMALL = {"ps": (1, 2, np.inf), "Cs": (0.3, 3), "metric": "none", "n_jobs": 1}


@pytest.fixture(autouse=True)
def quick_metrics(monkeypatch):
    monkeypatch.setattr(_baselines, "_TREES", 8)
    monkeypatch.setattr(_paths, "_MOST_TREES", 15)
    monkeypatch.setattr(_paths, "PENALTIES", np.array([1, 0.3, 0.1]))
    rough = {"n_triplets": 100, "tol": 0.1}
    for name, settings in {
        "LMNN": {"tol": 0.1},
        "MultiMetricLMNN": {"tol": 0.1},
        "TreeOfMetrics": rough,
        "TreeOfMetricsCV": rough | {"sparsities": [0, 0.1], "disjoints": [0.1]},
    }.items():
        learner = partial(getattr(_table_methods, name), **settings)
        monkeypatch.setattr(_table_methods, name, learner)


def data(n=96, n_classes=4, strength=1.5, seed=0):
    rng, codes = np.random.default_rng(seed), np.arange(n) % n_classes
    blocks = {
        "signal": rng.normal(size=(n, 4)) + strength * np.eye(4)[codes],
        "counts": rng.poisson(3 + np.eye(9)[codes] * strength),
        "noise": rng.normal(size=(n, 4)),
    }
    return Views(blocks, families={"noise": "junk"}), NAMES[codes]


def concepts(labels):
    y = pd.get_dummies(labels).astype(float)
    return y.mask(np.random.default_rng(0).random(y.shape) < 0.1)


def splits_of(y, groups=None, n_splits=1, test_size=0.25, cv=3):
    return make_splits(encode_targets(y), groups, n_splits, test_size, cv, 0)


def test_shuffled_labels_put_every_method_at_chance():
    X, y = data(160, strength=4)
    shuffled = np.random.default_rng(0).permutation(y)
    summary = compare(X, shuffled, taxonomy=TREE, n_splits=2, test_size=0.5, cv=2, **SMALL).summary
    assert len(summary) == 17
    assert summary["mean"].between(0.25 - 0.1, 0.25 + 0.1).all()  # 3 standard errors
    assert set(summary["verdict"]) == {"baseline", "no clear difference"}

    honest = compare(X, y, taxonomy=TREE, n_splits=1, cv=2, **SMALL).summary
    assert (honest["mean"] > 0.85).all()
    assert (honest["similarity"] >= honest["mean"]).all()


def test_shuffled_concepts_put_every_method_at_chance():
    X, y = data(240, strength=4)
    shuffled = concepts(np.random.default_rng(0).permutation(y))
    result = compare(X, shuffled, n_splits=2, cv=2, **SMALL)
    assert result.metric == "mean AP"
    # A random ranking of 54 rows, a quarter of them positive, has an expected AP of 0.30.
    assert result.summary["mean"].between(0.3 - 0.08, 0.3 + 0.08).all()


def test_no_answer_depends_on_a_test_label(monkeypatch):
    X, y = data(48)
    splits, answers = splits_of(y, cv=2), []
    altered = y.copy()
    altered[splits[0].test] = np.roll(y[splits[0].test], 1)
    add = ScoreTable.add

    def same_rows(targets, *_):
        (split,) = splits
        np.testing.assert_array_equal(targets.codes[split.train], split.targets.codes)
        return splits

    monkeypatch.setattr("taxokern.evaluation._comparing._compare.make_splits", same_rows)
    monkeypatch.setattr(ScoreTable, "add", lambda *args: (answers.append(args[2]), add(*args)))
    for labels in y, altered:
        compare(X, labels, taxonomy="learn", **SMALL)
    half = len(answers) // 2
    np.testing.assert_equal(answers[:half], answers[half:])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_line_of_fit_is_what_the_estimator_does(n_classes):
    X, y = data(n_classes=n_classes)
    as_fit = "p per class" if n_classes == 2 else "one p for all"
    result, (split,) = compare(X, y, methods=[as_fit], n_splits=1, **SMALL), splits_of(y)
    assert result.fit_method == as_fit
    for method, ps in (result.fit_method, SMALL["ps"]), ("average kernel", [np.inf]):
        model = MKLClassifierCV(**SMALL | {"ps": ps})
        model.fit(X[split.train], y[split.train])
        assert result.summary.loc[method, "mean"] == model.score(X[split.test], y[split.test])
        weights = result.weights.query("method == @method")["weight"].to_numpy().reshape(-1, 3)
        np.testing.assert_allclose(weights[-1], model.view_weights().iloc[-1], atol=1e-3)


@pytest.mark.filterwarnings("ignore:View .* missing values")
@pytest.mark.parametrize("room", [0, 1e9])
def test_concepts_with_gaps_get_the_estimators_choices_and_scores(monkeypatch, room):
    monkeypatch.setattr(
        "taxokern.evaluation._comparing._trials._plan", lambda *_: Plan(None, 96, room)
    )
    plain, labels = data()
    rng, y = np.random.default_rng(1), concepts(labels)
    holed = np.where(rng.random((96, 9)) < 0.05, np.nan, plain["counts"])
    X = Views(
        plain.blocks | {"holed": holed, "bag": sparse.csr_array(rng.poisson(1, (96, 20)))},
        kernels={"counts": "chi2", "holed": "chi2", "bag": "intersection"},
        scales={"bag": "l1"},
        products={"both": ["counts", "bag"]},
        absent={"counts": np.arange(96) % 7 == 0, "signal": np.arange(96) % 11 == 0},
    )
    methods, (split,) = None if room else ["p per class"], splits_of(y)
    result = compare(X, y, methods=methods, n_splits=1, missing="impute", **SMALL)
    model = MKLClassifierCV(missing="impute", **SMALL)
    model.fit(X[split.train], y.iloc[split.train])
    model._held_out_views = None  # compare does not recalibrate the rows that lack a view

    chosen = result.choices.loc[result.choices.groupby("class")["inner_score"].idxmax()]
    np.testing.assert_array_equal(chosen[["p", "C"]].T, [model.p_, model.C_])
    expected = average_precision(y.iloc[split.test], model.decision_function(X[split.test]))
    np.testing.assert_allclose(chosen["test_score"], expected)
    np.testing.assert_allclose(result.class_scores.query("method == 'p per class'").score, expected)
    importances = result.stability["importance"][model.view_names_]
    np.testing.assert_allclose(importances, model.view_importances_.mean(axis=0), atol=1e-3)
    assert any("computed once" in line for line in result.shared) == bool(room)


def test_data_beyond_the_budget_are_compared_on_landmarks_as_fit_would():
    X, y = data(800, strength=3)
    with pytest.warns(FallbackWarning, match="approximated from") as caught:
        result = compare(X, y, n_splits=1, max_memory="5MB", **SMALL)
    assert len(caught) == 1
    assert (result.summary["mean"] > 0.9).all()
    assert result.stability["importance"].idxmax() == "signal"

    (split,), landmarks = splits_of(y), int(re.search(r"from (\d+) landmark", result.shared[-1])[1])
    model = MKLClassifierCV(landmarks=landmarks, **SMALL).fit(X[split.train], y[split.train])
    weights = result.weights.query("method == 'one p for all'")["weight"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(weights, model.view_weights(), atol=1e-3)
    assert result.summary.loc["one p for all", "mean"] == model.score(X[split.test], y[split.test])


def test_histogram_distances_are_computed_once(monkeypatch):
    calls, pairs = [], HistogramPairs

    def counted(*sides, chi2):
        calls.append(len(sides[0]))
        return pairs(*sides, chi2=chi2)

    for module in "kernels._from_views.distance_cache", "kernels._from_views.block":
        monkeypatch.setattr(f"taxokern.{module}.HistogramPairs", counted)
    X, y = data()
    compare(X, y, methods=[], n_splits=3, kernel={"counts": "chi2"}, scale="none", **SMALL)
    assert calls == [96]


def test_it_finds_the_one_view_among_noise():
    X, y = data(80, strength=6)
    noise = np.random.default_rng(1).normal(size=(12, 80, 3))
    X = Views({f"noise {i}": block for i, block in enumerate(noise)} | {"signal": X["signal"]})
    result = compare(
        X, y, methods=["Best single view", "p=1", "p per class"], n_splits=2, cv=2, **SMALL
    )
    assert result.summary["mean"].drop("average kernel").min() > 0.98
    single = result.weights.query("method == 'best single view' and weight > 0")
    assert set(single["view"]) == {"signal"}
    assert result.stability.iloc[0][["rank", "rank_sd"]].tolist() == [1, 0]
    assert result.stability["importance"].idxmax() == "signal"
    assert "The heaviest view, signal, comes first in 2 of 2 splits." in result.verdicts


def test_verdicts_allow_for_the_number_of_methods():
    wobble = np.tile([0.01, -0.01], 5)  # the corrected standard error is 0.0069
    gains = {"up": 0.05, "down": -0.05, "lucky": 0.017, "a": 0, "b": 0}
    by_method = {name: 0.8 + gain + wobble for name, gain in gains.items()}
    table = pd.DataFrame(by_method | {"average kernel": 0.8}).reset_index(names="split")
    summary = summarize(table.melt("split", None, "method", "score"), Design(1 / 3))
    assert summary.loc["lucky", "gain_low"] > 0
    unclear = ["no clear difference"] * 3
    assert summary["verdict"].tolist() == ["better", "worse", *unclear, "baseline"]


def test_classes_that_compete_still_choose_their_own_p():
    rng, codes = np.random.default_rng(0), np.arange(180) % 3
    blocks = {f"weak {i}": rng.normal(0.7 * (codes == 1)[:, None]) for i in range(8)}
    X = Views(blocks | {"strong": rng.normal(2 * (codes == 0)[:, None])})
    result = compare(X, codes, methods=["p per class"], n_splits=2, **SMALL)
    chosen = result.choices.loc[result.choices.groupby(["split", "class"])["inner_score"].idxmax()]
    assert chosen.groupby("split")["p"].nunique().max() > 1


def test_the_average_kernel_is_no_choice_unless_it_is_a_candidate():
    result = compare(*data(48), methods=["p=inf", "p per class"], n_splits=1, **SMALL | {"ps": [1]})
    assert result.summary.index.tolist() == ["average kernel", "p per class"]
    assert result.choices.groupby("p")["inner_score"].count().to_dict() == {1: 4, np.inf: 0}


def test_groups_that_carry_a_random_label_teach_nothing():
    rng, groups = np.random.default_rng(0), np.arange(180) // 3
    X = Views({"a": rng.normal(size=(60, 8))[groups] + rng.normal(0, 0.01, (180, 8))})
    settings = {"methods": [], "n_splits": 4} | SMALL
    assert compare(X, groups % 2, **settings).summary["mean"].item() > 0.8
    assert compare(X, groups % 2, groups=groups, **settings).summary["mean"].item() < 0.65


@pytest.mark.parametrize("test_size", [0.05, 0.25, 0.3, 0.4, 0.5, 0.8])
def test_splits_are_stratified_and_differ(test_size):
    y = np.repeat([0, 1], [60, 120])
    splits = splits_of(y, n_splits=10, test_size=test_size)
    assert len({split.test.tobytes() for split in splits}) == 10
    for split in splits:
        assert np.bincount(y[split.test]) == pytest.approx([60 * test_size, 120 * test_size])
        assert sorted([*split.train, *split.test]) == list(range(180))


def test_two_sites_give_two_splits():
    X, y = data(48)
    methods = ["best single view", "p per class", "logistic regression", "tree + sparsity"]
    with pytest.warns(UserWarning, match="only 2 different splits, not 10"):
        result = compare(X, y, groups=np.arange(48) // 24, taxonomy=TREE, methods=methods, **SMALL)
    assert result.scores["split"].nunique() == 2
    assert result.summary["mean"].notna().all()


def test_tiny_classes_and_a_constant_view():
    X, y = data(30, n_classes=2)
    X, y[0], y[1:3] = Views(X.blocks | {"flat": np.ones((30, 2))}), "cat", "dog"
    with pytest.warns(UserWarning, match="No split tests on 'cat'|constant") as notices:
        result = compare(X, y, taxonomy=TREE, n_splits=2, test_size=0.5, cv=2, **SMALL)
    assert len({str(notice.message) for notice in notices}) == 2
    means = result.class_tests.groupby("class")["mean"].count()
    assert means.to_dict() == {"bus": 17, "car": 17, "cat": 0, "dog": 17}
    assert not result.weights.query("view == 'flat'")["weight"].any()


def test_rows_of_an_inner_node_are_left_out():
    X, y = data(48)
    y[:4] = "pet"
    with pytest.warns(UserWarning, match="Left out the rows labelled 'pet'"):
        result = compare(X, y, taxonomy=TREE, methods=["tree"], n_splits=1, **SMALL)
    assert result.class_tests["class"].unique().tolist() == NAMES.tolist()
    assert result.stability.empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["tree"]}, "no method 'tree' .* 'p = 4/3'.* A taxonomy adds"),
        ({"max_memory": "10kB"}, "exact kernels of 72 rows .* Even 32 landmarks do not fit"),
        ({"test_size": 1}, "test_size"),
        ({"test_size": 0.99, "n_splits": 1}, "test size of 0.99 must leave some to train on"),
        ({"taxonomy": "wordnet"}, "Taxonomy.from_wordnet"),
        ({"groups": np.arange(96) % 4}, "No groups can be held out"),
        ({"y": np.eye(96)[:, :2], "taxonomy": TREE}, "one label per row"),
        ({"y": [0, 1]}, "X has 96 rows, but y has 2"),
    ],
)
def test_bad_input(settings, message):
    X, y = data()
    with pytest.raises(ValueError, match=message):
        compare(X, **{"y": y} | settings)
