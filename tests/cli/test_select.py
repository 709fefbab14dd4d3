import numpy as np
import pandas as pd


def test_select_lists_each_column_once_under_its_own_name(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
    table["colour"] = rng.choice(["red", "green", "blue"], 150)
    table["label"] = np.where(table["b"] + 2 * (table["colour"] == "red") > 0.6, "yes", "no")
    table.to_csv("t.csv", index=False)
    assert "Selected 2 of 4 features" in run("select", "t.csv", "-o", "out.csv").err
    result = pd.read_csv("out.csv", dtype=str)
    assert list(result) == ["view", "feature", "score", "selected"]
    assert sorted(result["feature"][:2]) == ["b", "colour"]
    assert result["selected"].tolist() == ["true", "true", "false", "false"]

    assert "one of the inputs" in run("select", "t.csv", "-o", "t.csv", status=1).err
    table.assign(label=rng.permutation(table["label"])).to_csv("t.csv", index=False)
    assert "Selected none" in run("select", "t.csv").err


def test_select_refuses_images(run, photos):
    assert "needs tables" in run("select", photos / "train", status=1).err
