"""Labels in their several forms, from `fit` to `evaluate`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern.model import load

CLASSES = np.array(["cat", "dog", "empty"])[np.arange(60) % 3]
FIT = ("fit", "x.csv", "-o", "m.tk")


@pytest.fixture
def files(run, table):
    table.drop(columns="label").to_csv("x.csv", index=False)
    pd.get_dummies(CLASSES, dtype=int).set_index(table["id"]).to_csv("hot.csv")
    Path("attributes.csv").write_text(
        "class,purrs,notes,barks\ncat,1,mostly,0\ndog,0,,1\nempty,0,,0\n"
    )

    def write(name, labels, rows=slice(None)):
        table[["id"]].assign(label=np.resize(labels, 60))[rows].to_csv(name, index=False)

    return write


def scores(run, *arguments):
    return json.loads(run("evaluate", "m.tk", "x.csv", "--json", "--labels", *arguments).out)


def test_labels_can_be_repeated(run, files):
    files("a.csv", CLASSES, slice(20))
    files("b.csv", CLASSES, slice(20, None))
    assert "60 rows, 3 labels" in run(*FIT, "--labels", "a.csv", "--labels", "b.csv").out
    run("fit", "x.csv", "--labels", "a.csv", "--labels", "b.csv", "-o", "b.csv", status=1)
    assert len(pd.read_csv("b.csv")) == 40


@pytest.mark.parametrize(
    "option",
    [
        ("--single-label",),
        ("--method", "tom"),
        ("--method", "forest"),
        ("--taxonomy", "learn"),
        ("--attributes", "attributes.csv"),
    ],
)
def test_options_that_need_single_labels_take_indicator_columns(run, files, option):
    result = run(*FIT, "--labels", "hot.csv", *option)
    assert "60 rows, 3 labels" in result.out
    assert ("needs one label per row" in result.err) == (len(option) > 1)
    assert ("'notes' as remarks" in result.err) == ("--attributes" in option)
    assert scores(run, "hot.csv")["accuracy"] == 1


def test_indicator_columns_stay_multi_label_otherwise(run, files):
    assert "add --single-label" in run(*FIT, "--labels", "hot.csv").err
    assert scores(run, "hot.csv")["mean_ap"] == 1


def test_compare_with_a_taxonomy_takes_indicator_columns(run, files):
    Path("tree.txt").write_text("all > pet > cat\nall > pet > dog\nall > empty\n")
    quick = ("--splits", 2, "-p", 2, "-C", 1, "--methods", "p=2")
    result = run("compare", "x.csv", "--labels", "hot.csv", "--taxonomy", "tree.txt", *quick)
    assert "--taxonomy needs one label per row" in result.err


def test_rows_without_any_label_can_be_the_background(run, files):
    pd.read_csv("hot.csv").drop(columns="empty").to_csv("two.csv", index=False)
    result = run(*FIT, "--labels", "two.csv", "--background", "nothing")
    assert "read as that background (20 rows)" in result.err
    assert "60 rows, 3 labels" in result.out
    assert "Left out" not in run("evaluate", "m.tk", "x.csv", "--labels", "two.csv").err


def test_camera_traps(run, files):
    document = {
        "images": [{"id": f"u{i}", "file_name": f"r{i}.jpg", "location": i % 5} for i in range(60)],
        "categories": [{"id": i, "name": name} for i, name in enumerate([*CLASSES[:3], "unused"])],
        "annotations": [{"image_id": f"u{i}", "category_id": i % 3} for i in range(60)],
    }
    Path("c.json").write_text(json.dumps(document))
    run(*FIT, "--labels", "c.json", "--background", "empty", "--groups", "location")
    assert load("m.tk").classes_.tolist() == ["cat", "dog"]
    assert scores(run, "c.json")["accuracy"] == 1


@pytest.mark.parametrize("option", [(), ("--label-separator", ";")])
def test_test_labels_are_split_as_in_training(run, files, option):
    files("train.csv", ["x", "x, NOS;y", "y"])
    run(*FIT, "--labels", "train.csv", *option)
    assert load("m.tk").metadata["label_separator"] == ";"
    files("test.csv", ["x", "x, NOS", ""])
    found = scores(run, "test.csv")["classes"]
    assert {name: found[name]["rows"] for name in found} == {"x": 20, "x, NOS": 20}


@pytest.mark.parametrize(("first", "option"), [("x", ("--label-separator", "none")), ("other", ())])
def test_classes_with_punctuation_stay_whole_in_test_data(run, files, first, option):
    files("train.csv", [first, "x, NOS", "y"])
    run(*FIT, "--labels", "train.csv", *option)
    files("test.csv", ["x", "x, NOS", "y"])
    assert scores(run, "test.csv")["classes"]["x, NOS"]["rows"] == 20


@pytest.mark.parametrize("option", [(), ("--method", "tom", "--taxonomy", "tree.txt")])
def test_a_single_label_model_gets_accuracy_and_mean_ap_on_indicator_columns(run, files, option):
    files("single.csv", CLASSES)
    Path("tree.txt").write_text("pet > cat\npet > dog\nnone > empty\n")
    run(*FIT, "--labels", "single.csv", *option)
    pd.read_csv("hot.csv").drop(columns="empty").to_csv("two.csv", index=False)
    found = scores(run, "two.csv")
    assert (found["accuracy"], found["mean_ap"], found["rows"]) == (1, 1, 60)
    assert found["classes"]["cat"]["accuracy"] == found["classes"]["cat"]["ap"]["step"] == 1
    assert found["decisions"]["recall"] == 1
    result = run("evaluate", "m.tk", "x.csv", "--labels", "two.csv", "--report", "page.html")
    assert "Accuracy: 100.0% on 40 rows" in result.out
    assert "Mean AP (step): 100.0% on 60 rows" in result.out
    assert "leaves out 20 rows without a label" in result.err
