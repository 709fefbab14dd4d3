from pathlib import Path

import numpy as np
import pandas as pd
import pytest

QUICK = ("-o", "m.tk", "-p2", "-C1")


@pytest.mark.parametrize("options", [[], ["--ranks", "family,species"]])
def test_a_workbook_is_a_taxonomy_and_no_model(run, options):
    ranks = pd.DataFrame({"family": ["cats", "cats", "owls"], "species": ["lion", "lynx", "owl"]})
    ranks.to_excel("tree.xlsx", index=False)
    assert "3 leaves" in run("taxonomy", "tree.xlsx", *options).out


def test_every_command_can_be_told_how_a_table_lies(run, table):
    table.to_csv("train.csv", index=False)
    run("fit", "train.csv", *QUICK)
    table.rename(columns={"id": "sample"}).drop(columns="label").assign(note=1).to_csv(
        "new.csv", index=False
    )
    table[["id", "label"]][::-1].rename(columns={"id": "sample"}).to_csv("l.csv", index=False)
    options = "--labels", "l.csv", "--id-column", "sample", "--drop", "note"
    result = run("evaluate", "m.tk", "new.csv", *options)
    assert "Accuracy: 100.0%" in result.out
    assert not result.err

    table.assign(label=["a", "b"] * 30).set_index("id").T.to_csv("turned.csv")
    Path("tree.txt").write_text("top > a\ntop > b\ntop > c\n")
    assert "2 leaves" in run("taxonomy", "tree.txt", "turned.csv", "--transpose").out


def test_kernels_and_features_are_not_mistaken_for_each_other(run, table):
    table.to_csv("table.csv", index=False)
    X = table.set_index("id")[["x", "y", "z"]]
    (X @ X.T).to_csv("kernel.csv")
    np.save("stack.npy", np.ones((2, 60, 60)))
    labelled = "--labels", "table.csv", *QUICK
    assert "If it is a kernel, add --precomputed" in run("fit", "kernel.csv", *labelled).err
    assert "with --precomputed" in run("fit", "stack.npy", *labelled, status=1).err
    for name, message in ("stack.npy", "but a kernel has shape"), ("table.csv", "as features do"):
        assert message in run("fit", name, "--precomputed", *labelled, status=1).err


def test_ids_taken_for_labels_are_pointed_out(run, table):
    table[:6].to_csv("t.csv", index=False)
    assert "a label of its own" in run("fit", "t.csv", "--label-column", "id", *QUICK).err


def test_a_tilde_is_the_home_folder_or_part_of_a_name(run, table, monkeypatch, tmp_path):
    Path("~$t.xlsx").write_bytes(b"\5Excel's lock file")
    assert "not an Excel workbook" in run("fit", "~$t.xlsx", *QUICK, status=1).err
    monkeypatch.setenv("HOME", str(tmp_path))
    table.to_csv("t.csv", index=False)
    assert "one of the inputs" in run("fit", "x=~/t.csv", "-o", "t.csv", status=1).err
