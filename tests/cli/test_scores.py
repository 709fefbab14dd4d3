"""What `fit`, `evaluate` and `predict` show of the named scores, regression and survival."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from taxokern import load
from taxokern.cli import main

QUICK = "-p", "2", "-C", "1", "--metric", "none", "--jobs", "1", "--groups", "patient"
OUTCOMES = {
    "classes": ("--label-column", "diagnosis"),
    "one": ("--task", "regression", "--label-column", "item"),
    "two": ("--task", "regression", "--label-column", "item,weight"),
    "survival": ("--time", "months", "--event", "dead", "--adjust", "age"),
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Fits a model of each kind. Returns a command's words for a model and the test files."""
    root, rng, n = tmp_path_factory.mktemp("cohort"), np.random.default_rng(0), 160
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"]).rename_axis("id")
    age, end = rng.normal(60, 10, n), rng.uniform(5, 40, n)
    death = rng.exponential(15 * np.exp(-X["a"] - (age - 60) / 20))
    y = X[[]].assign(
        patient=np.arange(n) // 2,
        age=age,
        diagnosis=np.where(X["a"] + rng.normal(size=n) > 0, "AD", "control"),
        item=10 * X["a"] + 3 * rng.normal(size=n),
        weight=(X["b"] + rng.normal(size=n)).mask(np.arange(n) % 9 == 0),
        months=np.ceil(np.minimum(death, end)),
        dead=1 * (death < end),
    )
    for part, rows in ("train", slice(100)), ("test", slice(100, None)):
        (root / part).mkdir()
        X.iloc[rows].to_csv(root / part / "x.csv")
        y.iloc[rows].to_csv(root / part / "y.csv")

    def files(part):
        return [str(root / part / "x.csv"), "--labels", str(root / part / "y.csv")]

    def words(kind):
        if not (model := root / f"{kind}.tk").exists():
            with pytest.raises(SystemExit, match=r"^0$"):
                main(["fit", *files("train"), *OUTCOMES[kind], *QUICK, "-o", str(model)])
        return [model, *files("test")]

    words.y, words.training = y.iloc[100:].reset_index(), files("train")
    return words


def predicted(run, *words):
    return pd.read_csv(io.StringIO(run("predict", *words).out))


def test_two_classes_are_scored_for_the_one_that_is_no_control(run, cohort):
    scores = json.loads(run("evaluate", *cohort("classes"), "--json").out)
    table, ill = predicted(run, *cohort("classes")[:2]), cohort.y["diagnosis"] == "AD"
    said = table["leaf"] == "AD"
    chances = table["leaf_probability"].where(said, 1 - table["leaf_probability"])
    assert (scores["positive_class"], scores["groups"]) == ("AD", 30)
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(ill, chances))
    assert scores["f1"] == pytest.approx(metrics.f1_score(ill, said))
    assert all(low < scores[name] < high for name, (low, high) in scores["intervals"].items())
    out = run("evaluate", *cohort("classes")).out
    assert f"With AD as the positive class:\n  AUROC: {scores['auroc']:.3f} (95% interval" in out
    other = json.loads(run("evaluate", *cohort("classes"), "--json", "--positive", "control").out)
    assert other["sensitivity"] == scores["specificity"]
    assert other["f1"] == pytest.approx(metrics.f1_score(~ill, ~said))
    assert "'AD'" in run("evaluate", *cohort("classes"), "--positive", "ad", status=1).err


@pytest.mark.parametrize("options", [(), ("--coverage", "0.5")])
def test_evaluate_scores_what_predict_writes(run, cohort, options):
    scores = json.loads(run("evaluate", *cohort("two"), "--json", *options).out)
    table = predicted(run, *cohort("two")[:2], *options)
    assert scores["nominal_coverage"] == (0.5 if options else 0.9)
    assert scores["coverage"] == pytest.approx(scores["nominal_coverage"], abs=0.15)
    for name, found in scores["targets"].items():
        true = cohort.y[name].dropna()
        value, low, high = (table[f"{c}:{name}"][true.index] for c in ("prediction", "low", "high"))
        assert found["rows"] == len(true)
        assert found["r2"] == pytest.approx(metrics.r2_score(true, value))
        assert found["coverage"] == pytest.approx(true.between(low, high).mean())


def test_a_single_target_has_plain_columns_whatever_its_name(run, cohort):
    assert list(predicted(run, *cohort("one")[:2])) == ["item", "prediction", "low", "high"]


def test_survival_is_predicted_at_the_times_asked_for(run, cohort):
    peer = pytest.importorskip("sksurv.metrics")
    table = predicted(run, *cohort("survival"), "--times", "6,12.5")
    assert list(table) == ["item", "risk", "median_time", "survival:6", "survival:12.5"]
    assert (table["survival:6"] > table["survival:12.5"]).all()
    assert ((table["median_time"] <= 12.5) == (table["survival:12.5"] <= 0.5)).all()
    scores = json.loads(run("evaluate", *cohort("survival"), "--json").out)
    y = cohort.y
    expected = peer.concordance_index_censored(y["dead"] == 1, y["months"], table["risk"])[0]
    assert scores["harrell_c"] == pytest.approx(expected)
    assert scores["events"] == y["dead"].sum()
    assert scores["ibs"] < scores["ibs_without_model"]


@pytest.mark.parametrize(
    ("kind", "expected"), [("two", "R²"), ("survival", r"hazard ratio\nage .*Uno's C")]
)
def test_fit_shows_held_out_scores_and_no_word_of_classes(run, cohort, tmp_path, kind, expected):
    options = *OUTCOMES[kind], *QUICK, "-v", "--report", "fit.html"
    out = run("fit", *cohort.training, *options, "-o", "m.tk").out
    assert re.search(expected, out, re.DOTALL)
    assert "Held-out scores on 100 rows, 50 groups" in out
    out += run("evaluate", *cohort(kind), "--report", "test.html").out
    run("explain", "m.tk", "--report", "model.html")
    for page in "fit.html", "test.html", "model.html":
        html = (tmp_path / page).read_text("utf-8")
        assert ("data:image/svg+xml" in html) == (page != "model.html")
        out += re.sub(r"<(style|script)>.*?</\1>|<.*?>", "", html, flags=re.DOTALL)
    assert not re.search(r"\bclass(es)?\b|log loss|accuracy", out, re.IGNORECASE)
    assert load("m.tk").learner_._summarize().performance.n_rows == 100


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("one", "--top 2", "--top is for classification, but .* is for regression"),
        ("one", "--times 3", "--times is for survival"),
        ("one", "--coverage 90", "between 0 and 1"),
        ("one", "--rank 3", "--rank is for classification"),
        ("one", "--report a.html", "--report is for classification"),
        ("classes", "--coverage 0.8", "--coverage is for regression"),
        ("survival", "--times soon", "--times takes numbers"),
        ("survival", "--times 365", "follow-up ends at time"),
    ],
)
def test_options_that_do_not_suit_the_model_are_refused(run, cohort, kind, options, message):
    words = cohort(kind)[: 4 if kind == "survival" else 2]
    assert re.search(message, run("predict", *words, *options.split(), status=1).err)
