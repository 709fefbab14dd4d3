"""What `fit`, `compare` and `analyze` say they read, and `predict`'s output as a label file."""

import numpy as np
import pandas as pd
import pytest

from taxokern.datasets import read_dataset

FEW = ("--methods", "MKL,logistic regression", "--metric", "none")
QUICK = "-p", "2", "-C", "1"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def visits():
    """Three nearly equal rows for each of 40 patients, whose labels are unrelated to them."""
    rng, ids = np.random.default_rng(0), [f"={i}p" for i in range(40)]
    values = rng.normal(size=(40, 8)).repeat(3, axis=0) + rng.normal(0, 0.01, (120, 8))
    features = pd.DataFrame(values).add_prefix("x").assign(sample_id=np.repeat(ids, 3))
    features.to_csv("x.csv")
    labels = pd.DataFrame({"sample_id": ids, "label": ["a", "b"] * 20})
    labels[::-1].reset_index(drop=True).to_csv("y.csv")
    return "x.csv", "--labels", "y.csv"


@pytest.mark.parametrize(
    "command",
    [("fit", "-o", "m.tk", *QUICK), ("compare", "--splits", "2", *FEW, *QUICK), ("analyze",)],
)
def test_commands_say_what_they_read(run, visits, command):
    result = run(*command, *visits)
    assert result.out.startswith("120 rows")
    assert {
        "Ids: column 'sample_id' of x.csv.",
        "Labels: column 'label' of y.csv, joined on 'sample_id'. "
        "40 of its 40 rows match 40 of 40 ids.",
        "Left out: 'column 1' of x.csv.",
        "Views: x (120 rows, 8 columns).",
        "Groups: 40, each kept in one fold.",
    } <= {*result.err.splitlines()}


def test_repeated_ids_do_not_raise_the_score(run, visits):
    run("compare", *visits, "--splits", "4", *FEW, *QUICK, "-o", "out")
    assert pd.read_csv("out/summary.csv")["mean"].max() < 0.75


@pytest.mark.parametrize("ids", [None, [f"=r{i}" for i in range(30)]])
def test_predictions_serve_as_labels_in_any_order(run, ids):
    truth = ["a", "b"] * 15
    table = pd.DataFrame({"x": np.arange(30) % 2 + np.arange(30) / 300}, ids).rename_axis("id")
    table.to_csv("new.csv", index=ids is not None)
    table.assign(label=truth).to_csv("t.csv", index=ids is not None)
    run("fit", "t.csv", "-o", "m.tk", *QUICK)
    run("predict", "m.tk", "new.csv", "-o", "p.csv")
    pd.read_csv("p.csv").sort_values("label").to_csv("p.csv", index=False)
    assert read_dataset("new.csv", labels="p.csv").y.tolist() == truth
