import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import load

QUICK = ["-o", "m.tk", "-p", "2", "-C", "1"]


@pytest.fixture
def fitted(run, table):
    table.to_csv("train.csv", index=False)
    return run("fit", "train.csv", *QUICK)


def test_fit_prints_classes_first_and_a_command_last(fitted):
    lines = fitted.out.splitlines()
    assert lines[0] == "60 rows, 3 labels"
    assert [line.split() for line in lines[2:5]] == [
        [c, "20"] for c in ("007", "=cmd()", "[/bold]")
    ]
    assert lines[-1].startswith("  taxokern evaluate ")
    assert "The only view is train." in fitted.out


def test_fit_names_the_informative_view(run, table):
    table.to_csv("a.csv", index=False)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 300))).add_prefix("n")
    noise.assign(id=table["id"]).to_csv("b.csv", index=False)
    out = run("fit", "signal=a.csv", "noise=b.csv", *QUICK, "--verbose").out
    assert [line.split()[3] for line in out.splitlines() if " 2  1 " in line] == ["signal"] * 3
    assert [line.split()[0] for line in out.splitlines() if " 2  1 " in line][-1] == "[/bold]"


def test_options_reach_the_learner(run, table):
    table.to_csv("t.csv", index=False)
    grid = ["-p", "4/3,inf", "-p", "1", "-C", "0.5", "--cv", "2", "--seed", "5", "--jobs", "1"]
    run("fit", "t.csv", "-o", "m.tk", *grid, "--kernel", "t=linear", "--scale", "standard")
    expected = {"ps": [1, 4 / 3, np.inf], "Cs": [0.5], "cv": 2, "random_state": 5, "n_jobs": 1}
    expected |= {"kernel": {"t": "linear"}, "scale": "standard", "missing": "impute"}
    settings = load("m.tk").learner_.get_params()
    assert {name: settings[name] for name in expected} == expected


def test_predict_takes_another_file_name_and_column_order(fitted, run, table):
    table[["z", "id", "x", "y"]].to_csv("new.csv", index=False)
    frame = pd.read_csv(io.StringIO(run("predict", "m.tk", "new.csv", "--scores").out), dtype=str)
    scores = ["score:007", "score:=cmd()", "score:[/bold]"]
    assert list(frame)[:3] + list(frame)[-3:] == ["item", "label", "probability", *scores]
    assert frame["label"].tolist() == ["007", "'=cmd()", "[/bold]"] * 20

    assert not run("predict", "m.tk", "train.csv", "-o", "out.jsonl").out
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [[row["item"], row["label"]] for row in rows] == table[["id", "label"]].values.tolist()
    assert all(0.5 < row["probability"] <= 1 for row in rows)


def test_evaluate_counts_unseen_labels_as_errors(fitted, run, table):
    table.loc[:5, "label"] = "new"
    table.to_csv("test.csv", index=False)
    result = run("evaluate", "m.tk", "test.csv", "--json")
    assert json.loads(result.out)["accuracy"] == 0.9
    assert "never saw 'new'" in result.err
    assert "Accuracy: 90.0% on 60 rows" in run("evaluate", "m.tk", "test.csv").out


@pytest.mark.parametrize("site", [np.arange(60) // 10, [f"s{i // 10}" for i in range(60)]])
def test_label_and_group_columns_are_remembered(run, table, site):
    table = table.rename(columns={"label": "species"}).assign(site=site)
    table.to_csv("t.csv", index=False)
    table.drop(columns=["species", "site"]).to_csv("bare.csv", index=False)
    run("fit", "t.csv", "--label-column", "species", "--groups", "site", *QUICK)
    assert json.loads(run("evaluate", "m.tk", "t.csv", "--json").out)["accuracy"] == 1
    assert run("predict", "m.tk", "t.csv").out == run("predict", "m.tk", "bare.csv").out


def test_label_column_last_does_not_eat_a_feature_of_unlabelled_rows(run, table):
    table.rename(columns={"label": "species"}).to_csv("t.csv", index=False)
    table.drop(columns="label").to_csv("bare.csv", index=False)
    run("fit", "t.csv", "--label-column", "last", *QUICK)
    assert run("predict", "m.tk", "t.csv").out == run("predict", "m.tk", "bare.csv").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "train.csv", "-o", "./train.csv"], "one of the inputs"),
        (["fit", "a=train.csv", "-o", "train.csv"], "one of the inputs"),
        (["fit", "train.csv", "-o", "nowhere/m.tk"], "Cannot write nowhere"),
        (["fit", "train.csv", "-o", "."], "is a folder"),
        (["fit", "train.csv", "-o", "m.tk", "-p", "0.5"], "-p must be at least 1"),
        (["fit", "train.csv", "-o", "m.tk", "-C", "1/0"], "-C takes numbers"),
        (["fit", "train.csv", "-o", "m.tk", "--kernel", "rbf"], "must be one of auto, chi2"),
        (["predict", "m.tk", "train.csv", "-o", "m.tk"], "one of the inputs"),
        (["predict", "m.tk", "train.csv", "-o", "out.xls"], ".csv, .xlsx or .jsonl"),
        (["predict", "train.csv", "m.tk"], "not a taxokern model file"),
        (["features", "train.csv", "-o", "f.csv"], "written as .npz"),
    ],
)
def test_bad_input_stops_before_any_work_and_loses_nothing(fitted, run, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments, status=1)
    assert message in result.err
    assert not result.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_tables_and_images_are_not_confused(fitted, run, photos, photo_model):
    assert "fitted on images" in run("predict", photo_model, "train.csv", status=1).err
    assert "fitted on tables" in run("evaluate", "m.tk", photos / "test", status=1).err


def test_a_column_that_training_left_out_is_ignored(run, table):
    table.assign(label=np.arange(60) % 3, copy=np.arange(60) % 3).to_csv("t.csv", index=False)
    run("fit", "t.csv", *QUICK)
    result = run("predict", "m.tk", "t.csv")
    assert "ignored 'copy'" in result.err
    assert pd.read_csv(io.StringIO(result.out))["label"].tolist() == [0, 1, 2] * 20


def test_a_lone_list_is_scored_by_its_concepts(run, table):
    table["label"] = ["cat;dog", "cat", "owl"] * 20
    table.to_csv("train.csv", index=False)
    table[table["label"] != "cat"].to_csv("test.csv", index=False)
    run("fit", "train.csv", "-o", "m.tk", "-p", "2", "-C", "1")
    summary = json.loads(run("evaluate", "m.tk", "test.csv", "--json").out)
    assert (list(summary["classes"]), summary["mean_ap"]) == (["cat", "dog", "owl"], 1)
