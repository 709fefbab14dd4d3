import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

QUICK = "-p", "2", "-C", "1", "--jobs", "1"


@pytest.fixture
def fitted(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 6)), columns=["<b>CDH1", *"abcde"]).round(3)
    table["copy"] = table["<b>CDH1"] + rng.normal(size=120).round(3) / 10
    table["smoker"] = rng.choice(["no", "yes"], 120)
    is_ill = table["<b>CDH1"] < 1.5 * (table["smoker"] == "yes") - 0.75
    table.assign(label=np.where(is_ill, "lobular", "ductal")).to_csv("rna.csv", index=False)
    return table, run("fit", "rna.csv", "-o", "m.tk", *QUICK).out


def test_fit_explain_and_the_page_name_the_users_columns(run, fitted):
    assert "Features that matter most for lobular against ductal" in fitted[1]
    assert "more often yes" in run("explain", "m.tk").out
    run("explain", "m.tk", "-o", "features.csv")
    table = pd.read_csv("features.csv")
    assert [*table][:6] == ["class", "view", "feature", "importance", "direction", "stability"]
    lobular = table[table["class"] == "lobular"].set_index("feature")
    assert set(lobular.index[:3]) == {"<b>CDH1", "copy", "smoker"}
    assert lobular.direction["<b>CDH1"] < -0.9
    assert lobular.group["copy"] == lobular.group["<b>CDH1"]
    run("evaluate", "m.tk", "rna.csv", "--report", "page.html")
    page = Path("page.html").read_text()
    assert "&lt;b&gt;CDH1" in page
    assert "<b>CDH1" not in page


def test_a_row_gets_the_features_for_and_against_its_answer(run, fitted):
    row = fitted[0].iloc[:1] * 0
    row.assign(**{"<b>CDH1": -2.5, "copy": -2.5, "smoker": "no"}).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(run("explain", "m.tk", "new.csv", "--top", "1").out))
    assert table.label.tolist() == ["lobular", "lobular"]
    assert table.feature[0] in ("<b>CDH1", "copy")
    assert (table.feature[1], table.value[1]) == ("smoker", "no")
    assert table.contribution[0] > 0 > table.contribution[1]


def test_models_that_cannot_explain_say_why(run, photo_model):
    old = Path(__file__).parents[1] / "fixtures" / "format-1" / "taxonomy.tk"
    assert "must be fitted again" in run("explain", old, status=1).err
    assert "fitted on images" in run("explain", photo_model, status=1).err


@pytest.mark.parametrize(("trained", "new"), [("x.csv", "x.npz"), ("x.npz", "x.csv")])
def test_rows_are_explained_if_only_one_side_names_its_columns(run, trained, new):
    X = np.random.default_rng(0).normal(size=(60, 2)).round(3)
    y = np.where(X[:, 1] > 0, "p", "q")
    np.savez("x.npz", features=X, label=y)
    pd.DataFrame(X, columns=["x1", "b"]).assign(label=y).to_csv("x.csv", index=False)
    run("fit", trained, "-o", "m.tk", *QUICK)
    table = pd.read_csv(io.StringIO(run("explain", "m.tk", new).out))
    second = table[table.feature == ("b" if trained == "x.csv" else "x1")]
    assert second.value.tolist() == X[:, 1].tolist()


def test_sets_are_fitted_even_if_no_feature_could_be_measured(run):
    Path("rna.csv").write_text("a,b,label\n1,5,p\n2,3,q\n")
    Path("sets.gmt").write_text("one\t\ta\ntwo\t\ta\tb\n")
    run("fit", "rna.csv", "--sets", "rna=sets.gmt", "-o", "m.tk", *QUICK)
    assert "no fold held out" in run("explain", "m.tk", status=1).err
