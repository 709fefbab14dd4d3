"""--view and --sets cut tables into views, and a model reads new files in the same way."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import Views
from taxokern.model import load

QUICK = ("-p", "2", "-C", "1", "--metric", "none", "--kernel", "linear", "-o", "m.tk")
CUT = ("--view", "rna=rna_*", "--view", "cnv=cnv_*", "--sets", "rna=sets.gmt")


@pytest.fixture
def wide(run):
    """Only the gene A tells the classes apart. The sets 'one' and 'two' both hold it."""
    y = np.arange(90) % 2
    columns = [*(f"rna_{gene}" for gene in "ABCDEF"), "cnv_A", "cnv_B", "age"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 9)), columns=columns).round(3)
    frame["rna_A"] += 4 * y
    frame = frame.assign(id=[f"r{row}" for row in range(90)], label=np.array(["no", "yes"])[y])
    frame.to_csv("wide.csv", index=False)
    Path("sets.gmt").write_text("one\t\tA\tB\tX\ntwo\t\tC\tA\nthree\t\tD\tE\nnone\t\tY\n")
    return frame


def test_a_model_reads_the_original_table_without_flags_or_sets(run, wide, monkeypatch):
    said = run("fit", "wide.csv", *CUT, *QUICK).err
    model = load("m.tk")
    assert model.columns_ == {
        "cnv": ["cnv_A", "cnv_B"],
        "wide": ["age"],
        "rna:one": ["rna_A", "rna_B"],
        "rna:two": ["rna_A", "rna_C"],
        "rna:three": ["rna_D", "rna_E"],
        "rna (in no set)": ["rna_F"],
    }
    assert "Sets: 3 of the 4 in sets.gmt. View 'rna' has 5 of their 7 genes" in said
    assert "No --view matches 'age'" in said
    assert "left out 1 set without a gene in view 'rna': 'none'" in said

    Path("sets.gmt").unlink()
    expected = model.predict_proba(Views({v: wide[names] for v, names in model.columns_.items()}))
    monkeypatch.setattr("taxokern.workflows._predict.batch_size", lambda model: 32)
    wide.iloc[:, ::-1].to_csv("new.csv", index=False)
    wide.to_parquet("new.parquet")
    run("features", "new.csv", "--model", "m.tk", "-o", "new.npz")
    for file in "new.csv", "new.parquet", "new.npz":
        answers = pd.read_csv(io.StringIO(run("predict", "m.tk", file).out))
        np.testing.assert_allclose(answers["probability"], expected.max(axis=1), atol=1e-3)
    scores = json.loads(run("evaluate", "m.tk", "new.csv", "--json").out)
    right = model.classes_[expected.argmax(axis=1)] == wide["label"]
    assert scores["accuracy"] == pytest.approx(right.mean())
    wide[:2].to_csv("two.csv", index=False)
    assert "rna_A" in run("explain", "m.tk", "two.csv").out

    wide.drop(columns="rna_C").to_csv("less.csv", index=False)
    assert "lacks 'rna_C'" in run("predict", "m.tk", "less.csv", status=1).err


def test_fit_names_a_gene_that_carries_several_sets(run, wide):
    assert "rna_A leads 2 of these" in run("fit", "wide.csv", *CUT, *QUICK).out

    wide[["rna_B", "rna_C"]] += 3 * (wide[["label"]] == "yes").to_numpy()
    wide.assign(rna_A=wide["rna_F"].to_numpy()[::-1]).to_csv("wide.csv", index=False)
    said = run("fit", "wide.csv", *CUT, *QUICK).out
    assert re.search(r"rna:one +2 of 3 +rna_B", said)
    assert re.search(r"rna:two +2 of 2 +rna_C", said)
    assert " leads " not in said


def test_compare_takes_the_same_flags(run, wide):
    quick = ("--splits", "2", "--methods", "p=2", "-C", "1")
    assert "rna:three (90 rows, 2 columns)" in run("compare", "wide.csv", *CUT, *quick).err


def test_the_sets_are_never_overwritten(run, wide):
    run("fit", "wide.csv", *CUT, "-o", "sets.gmt", status=1)
    assert Path("sets.gmt").read_text().startswith("one")


def test_only_tables_are_cut(run, photos):
    error = run("fit", photos, "--view", "a=*", "-o", "m.tk", status=1).err
    assert "--view applies only to feature tables" in error
