import json
from pathlib import Path

import pandas as pd
import pytest

QUICK = ("--splits", 2, "-p", "4/3,inf", "-C", 1, "--jobs", 1)


@pytest.fixture
def tables(run, table):
    table[["id", "x", "label"]].to_csv("a.csv", index=False)
    table[["id", "y", "z"]].iloc[:3:-1].to_csv("b.csv", index=False)  # reversed, and 4 rows short
    return "a.csv", "b.csv"


def test_tables_give_a_table_files_and_a_page(run, tables):
    out = run("compare", *tables, *QUICK, "-o", "out", "--report", "out/page.html").out
    assert "60 rows, 2 views, 2 splits" in out
    assert "one p for all (as fit)" in out
    assert "own training rows" in out
    summary = pd.read_csv("out/summary.csv", index_col="method")
    assert summary.loc["p = 4/3", "mean"] > 0.9
    assert set(pd.read_csv("out/class_tests.csv")["class"]) == {"007", "'=cmd()", "[/bold]"}
    assert "<h1>Methods compared on a.csv, b.csv</h1>" in Path("out/page.html").read_text("utf-8")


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
