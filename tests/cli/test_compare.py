import json
from pathlib import Path

import pandas as pd
import pytest

QUICK = ("--splits", 2, "-p", "4/3,inf", "-C", 1, "--jobs", 1, "--metric", "none")


@pytest.fixture
def tables(run, table, monkeypatch):
    monkeypatch.setattr("taxokern.evaluation._comparing._baselines._TREES", 10)
    monkeypatch.setattr("taxokern.evaluation._comparing._paths._MOST_TREES", 10)
    table[["id", "x", "label"]].to_csv("a.csv", index=False)
    table[["id", "y", "z"]].iloc[:3:-1].to_csv("b.csv", index=False)  # reversed, and 4 rows short
    return "a.csv", "b.csv"


def test_tables_give_a_table_files_and_a_page(run, tables):
    out = run("compare", *tables, *QUICK, "-o", "out", "--report", "out/page.html").out
    assert "MKL" in out.splitlines()[2]
    assert "accuracy on 2 random splits of 60 rows" in out
    assert "MKL with norm 4/3" in out
    assert "p = " not in out + Path("out/page.html").read_text("utf-8").partition("<script>")[0]
    assert "own training rows" in out
    summary = pd.read_csv("out/summary.csv", index_col="method")
    assert summary.loc["p = 4/3", "mean"] > 0.9
    assert set(pd.read_csv("out/class_tests.csv")["class"]) == {"007", "'=cmd()", "[/bold]"}
    assert "<h1>Methods compared on a.csv, b.csv</h1>" in Path("out/page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("outcome", "column"),
    [
        (("--task", "regression", "--label-column", "days", "--score", "rmse"), "observed"),
        (("--time", "days", "--event", "died"), "time"),
    ],
)
def test_own_folds_covariates_and_predictions(run, table, outcome, column):
    table[["id", "x", "y"]].to_csv("a.csv", index=False)
    more = {"days": 50 + table["x"], "died": 1, "age": table["z"], "fold": [None, 1, 2] * 20}
    table[["id"]].assign(**more).to_csv("o.csv", index=False)
    options = "--folds", "fold", "--adjust", "age", "--methods", "lasso", "--permutations", 1
    files = "-o", "out", "--predictions", "out/held.csv", "--report", "out/page.html"
    result = run("compare", "a.csv", "--labels", "o.csv", *outcome, *QUICK[2:], *options, *files)
    assert "Rows without a fold: 20 of 60" in result.err
    assert "2 given folds of 40 rows" in result.out
    assert "Permutation test" in result.out
    held = pd.read_csv("out/held.csv", dtype={"item": str}).query("method == 'MKL'")
    days = pd.Series(more["days"].to_numpy(), table["id"].astype(str))
    assert sorted(held["item"]) == sorted(days.index[days.reset_index().index % 3 > 0])
    assert held[column].tolist() == pytest.approx(days[held["item"]].tolist())
    assert "covariates alone" in pd.read_csv("out/margins.csv")["baseline"].tolist()
    assert all(len(pd.read_csv(path)) for path in Path("out").glob("*.csv"))


def test_json_is_strict(run, tables):
    methods = "--methods", "p=4/3, euclidean k-nn,", "--taxonomy", "learn"
    out = run("compare", *tables, *QUICK, *methods, "--json").out
    result = json.loads(out, parse_constant=pytest.fail)
    summary = {row["method"]: row for row in result["summary"]}
    assert list(summary) == ["average kernel", "p = 4/3", "Euclidean k-NN"]
    assert summary["average kernel"]["p_value"] is None
    assert {row["p"] for row in result["choices"]} == {4 / 3, "inf"}


def test_outputs_spare_the_inputs(run, table):
    table.to_csv("scores.csv", index=False)
    assert "one of the inputs" in run("compare", "scores.csv", "-o", ".", status=1).err
    assert "a folder" in run("compare", "scores.csv", "-o", "new.csv", status=1).err
    spoiling = "--predictions", "scores.csv"
    assert "Give --predictions another" in run("compare", "scores.csv", *spoiling, status=1).err
    assert "--folds gives" in run("compare", "scores.csv", "--folds", "x", *QUICK, status=1).err
    Path("notes.txt").write_text("mine")
    assert "ends in .html" in run("compare", "scores.csv", "--report", "notes.txt", status=1).err
    assert Path("notes.txt").read_text() == "mine"


def test_wordnet_senses_go_into_the_current_folder(run, table):
    table.assign(label=["cat", "dog", "owl"] * 20).to_csv("t.csv", index=False)
    run("compare", "t.csv", *QUICK, "--taxonomy", "wordnet", "--methods", "p=4/3", "-o", ".")
    assert "cat.n.01" in Path("wordnet.senses.csv").read_text()


def test_images_say_that_the_codebooks_are_shared(run, photos):
    out = run("compare", photos, "--split", "train", *QUICK, "--methods", "p=4/3").out
    assert "18 images" in out
    assert "codebooks were fitted once" in out
