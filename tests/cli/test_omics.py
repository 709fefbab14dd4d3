import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taxokern import load
from taxokern.datasets import read_dataset

FILES = ["rna.tsv", "protein.csv", "clinical.csv"]
FLAGS = ["--label-column", "subtype", "--id-column", "sample", "--groups", "site", "--transpose"]
FLAGS += ["--drop", "Description,os_*"]
QUICK = ["-o", "m.tk", "-p", "2", "-C", "1"]
CLINICAL = ["age", "sex == f", "sex == m", "therapy == None", "therapy == chemo"]
CLINICAL += ["stage == 1", "stage == 2a", "stage == 2b"]


@pytest.fixture
def study(run):
    """60 patients: genes in rows, proteins for 50 in another order, and a clinical sheet."""
    rng, codes = np.random.default_rng(0), np.arange(60) % 3
    ids = pd.Index([f"TCGA-{i:02}" for i in range(60)], name="sample")
    rna = pd.DataFrame(rng.normal(size=(60, 6)) + 8 * np.eye(6)[codes], ids)
    rna.columns = ["TP53", "ESR1", "BID", "ID1", "MARCH1", "MARCH1"]
    rna.iloc[4, 3] = np.nan
    protein = pd.DataFrame(rng.normal(size=(60, 4)) + 4 * np.eye(4)[codes], ids).add_prefix("p")
    clinical = pd.DataFrame({"age": rng.integers(30, 80, 60)}, ids).assign(
        sex=rng.choice(["f", "m", ""], 60),
        therapy=rng.choice(["None", "chemo"], 60),
        stage=["1", *rng.choice(["1", "2a", "2b"], 59)],
        barcode=[f"B{i}x" for i in range(60)],
        os_months=rng.random(60),
        site=[f"s{i // 10}" for i in range(60)],
        hospital=[f"St {i // 10}" for i in range(60)],
        pam50=np.array(["LumA", "Basal", "Her2"])[codes],
        code=np.array([7, 2, 5])[codes],
        subtype=np.array(["a", "b", "c"])[codes],
    )
    tables = {"rna": rna, "protein": protein[:50][::-1], "clinical": clinical}
    write(tables, "")
    return tables


def write(tables, prefix):
    genes = tables["rna"].T.rename_axis("gene")
    genes.insert(0, "Description", "a gene")
    genes.to_csv(f"{prefix}rna.tsv", sep="\t", na_rep="NA")
    tables["protein"].to_csv(f"{prefix}protein.csv")
    tables["clinical"].to_csv(f"{prefix}clinical.csv")
    return [prefix + file for file in FILES]


def scores(result):
    return pd.read_csv(io.StringIO(result.out), index_col="item").filter(like="score:")


def test_fit_joins_encodes_and_keeps_copies_out(run, study):
    fitted = run("fit", *FILES, *FLAGS, *QUICK)
    assert load("m.tk").columns_ == {
        "rna": list(study["rna"]),
        "protein": list(study["protein"]),
        "clinical": CLINICAL,
    }
    for notice in (
        "Transposed 'rna.tsv'.",
        "60 ids, and 50 of them are in every table",
        "protein.csv lacks 10 of the 60",
        "left out 'barcode'",
        "'hospital', a copy of the group",
        "'pam50', 'code', a copy of the label",
    ):
        assert notice in fitted.err
    assert "The kernels are exact." in fitted.out
    assert json.loads(run("evaluate", "m.tk", *FILES, "--json").out)["accuracy"] == 1


def test_features_writes_the_joined_values(run, study):
    run("features", *FILES, *FLAGS, "-o", "all.npz")
    data = read_dataset("all.npz", groups="site")
    assert data.items == list(study["rna"].index)
    assert_array_equal(data.groups, study["clinical"]["site"])
    assert_allclose(data.X["rna"], study["rna"])
    assert_allclose(data.X["protein"], study["protein"].reindex(data.items))
    assert data.X.absent["protein"].tolist() == [False] * 50 + [True] * 10
    assert_array_equal(
        data.X["clinical"][:, 1], study["clinical"]["sex"].map({"f": 1, "m": 0}).astype(float)
    )


def test_features_reads_new_tables_as_a_model_does(run, study):
    run("fit", *FILES, *FLAGS, *QUICK)
    files = write({name: table.loc[["TCGA-00"]] for name, table in study.items()}, "new_")
    run("features", *files, "--model", "m.tk", "-o", "new.npz")
    assert read_dataset("new.npz").X.columns == load("m.tk").columns_
    assert run("predict", "m.tk", "new.npz").out == run("predict", "m.tk", *files).out
    assert "holds features already" in run("features", "new.npz", "-o", "f.npz", status=1).err


def test_genes_in_rows_need_names(run, study):
    study["rna"].T.to_csv("rna.tsv", sep="\t", index=False)
    result = run("fit", *FILES, *FLAGS[:7], *QUICK, status=1)
    assert "a first column that names the features" in result.err


def test_a_row_alone_scores_as_in_a_batch(run, study):
    run("fit", *FILES, *FLAGS, *QUICK)
    batch = scores(run("predict", "m.tk", *FILES, "--scores"))
    # Alone, the first one's stage looks like a number. The last one has no proteins.
    for item in ("TCGA-00", "TCGA-04", "TCGA-59"):
        files = write({name: t[t.index == item] for name, t in study.items()}, "new_")
        if item not in study["protein"].index:
            files.remove("new_protein.csv")
        alone = run("predict", "m.tk", *files, "--scores")
        assert_allclose(scores(alone), batch.loc[[item]], atol=1e-4)
    assert "No table is given for view 'protein'" in alone.err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_unseen_level_is_none_of_the_known_ones_also_in_python(run, study):
    run("fit", *FILES, *FLAGS, *QUICK)
    new = {name: table.loc[["TCGA-01"]] for name, table in study.items()}
    new["clinical"] = new["clinical"][["age"]].assign(sex="", therapy="radio", stage="2a")
    files = write(new, "")
    result = run("predict", "m.tk", *files, "--scores")
    assert "column 'therapy': training never saw 'radio'" in result.err

    model, reading = load("m.tk"), {"id_column": "sample", "drop": "Description", "labelled": False}
    X = read_dataset(files, columns=model.columns_, **reading).X
    assert_array_equal(X["clinical"][0, 1:], [np.nan, np.nan, 0, 0, 0, 1, 0])
    assert_allclose(model.decision_function(X), scores(result), atol=1e-4)

    new["rna"].to_csv("rna.csv")
    X = read_dataset(["rna.csv", *files[1:]], id_column="sample", labelled=False).X
    with pytest.warns(UserWarning, match="never saw 'radio'"):
        assert_allclose(model.decision_function(X), scores(result), atol=1e-4)


def test_labels_in_their_own_file_or_in_a_row_and_tables_from_r(run, study):
    study["clinical"][["age", "subtype"]][::-1].to_csv("labels.csv")
    study["rna"].T.to_csv("r.tsv", sep="\t", index_label=False)
    flags = ["--id-column", "sample", "--label-column", "subtype", "--transpose"]
    run("features", "r.tsv", "protein.csv", "--labels", "labels.csv", *flags, "-o", "a.npz")
    study["rna"].assign(subtype=study["clinical"]["subtype"]).T.to_csv("r.csv")
    run("features", "r.csv", "protein.csv", *flags, "-o", "b.npz")
    for data in map(read_dataset, ["a.npz", "b.npz"]):
        assert_allclose(data.X["r"], study["rna"])
        assert_allclose(data.X["protein"], study["protein"].reindex(data.items))
        assert_array_equal(data.y, study["clinical"]["subtype"])


def test_similar_reads_as_training_did(run, study):
    Path("tree.txt").write_text("x > a\nx > b\nc\n")
    run("fit", *FILES, *FLAGS, "--method", "tom", "--taxonomy", "tree.txt", "-o", "m.tk")
    files = write({name: table.loc[["TCGA-07"]] for name, table in study.items()}, "new_")
    found = pd.read_csv(io.StringIO(run("similar", "m.tk", *files, "-n", "1").out))
    assert found[["query", "item", "label"]].values.tolist() == [["TCGA-07", "TCGA-07", "b"]]


@pytest.mark.parametrize(
    "cells",
    [
        ["<0.1", *np.linspace(0.2, 9, 59)],
        ["n.d."] * 57 + [0.2, 0.3, 0.4],
        ["low", *np.arange(59) % 3],
        [f"{percent}%" for percent in range(60)],
    ],
)
def test_a_word_among_numbers_is_no_category(run, table, cells):
    table.assign(crp=cells).to_csv("t.csv", index=False)
    assert f"line 2, column 'crp': '{cells[0]}'" in run("fit", "t.csv", *QUICK, status=1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FILES, *FLAGS[:6]], "Add --transpose"),
        ([*FILES, *FLAGS[:7]], "rna.tsv, line 2, column 'Description'"),
        ([*FILES, *FLAGS, "--drop", "agee"], "no table has a column 'agee'"),
        ([*FILES[1:], *FLAGS[:2]], "add --id-column"),
        (["protein.csv", "--labels", "clinical.csv", *FLAGS[:2]], "add --id-column"),
        ([*FILES[1:], *FLAGS[:2], "--id-column", "patient"], "no column 'patient'"),
        ([*FILES[1:], *FLAGS[:7]], "Leave --transpose out"),
        (["nowhere.csv", "--memory", "4"], "such as 4GB"),
        ([*FILES, "--method", "tom", "--landmarks", "9"], "--landmarks applies only"),
    ],
)
def test_mistakes_name_their_fix(run, study, arguments, message):
    assert message in run("fit", *arguments, "-o", "m.tk", status=1).err


@pytest.mark.parametrize("method", ["mkl", "forest"])
def test_landmarks_and_memory_reach_the_learner(run, table, method):
    table.assign(label=["a", "b", "c"] * 20).to_csv("t.csv", index=False)
    Path("tree.txt").write_text("x > a\nx > b\nc\n")
    flags = ["--method", method, "--taxonomy", "tree.txt", "--landmarks", "20", "--memory", "2GB"]
    out = run("fit", "t.csv", *QUICK, *flags).out
    assert "The kernels are approximated from 20 landmark rows." in out
    assert load("m.tk").learner_.max_memory == "2GB"
