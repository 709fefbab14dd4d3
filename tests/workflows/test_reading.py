from dataclasses import fields
from inspect import signature

import numpy as np
import pandas as pd
import pytest

from taxokern import InputError, load
from taxokern.datasets import read_dataset
from taxokern.exceptions import InputWarning
from taxokern.model import Model
from taxokern.workflows._internal import fit_model
from taxokern.workflows._options import MKLOptions, Options, ReadingOptions
from taxokern.workflows._predict import as_in_training, read_for_model

# What the first release's `fit` wrote.
FORMAT_1 = {"label_column": "kind", "groups": "site", "id_column": "sample", "drop": ["note"]}
FORMAT_1 |= {"transpose": True, "codebooks": [], "kernel_ids": ["a"]}


def fit(reading, output, on_read=lambda dataset: None):
    return fit_model(["t.csv"], output, Options(reading, mkl=MKLOptions(["2"], ["1"])), on_read)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = np.arange(24) % 2
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 3)), columns=["x", "y", "note"])
    frame["x"] += 9 * codes
    frame.insert(0, "sample", [f"s{row}" for row in range(24)])
    frame = frame.assign(site=np.arange(24) // 4, kind=np.array(["a", "b"])[codes])
    frame.to_csv("t.csv", index=False)
    return frame


def test_every_reading_option_reaches_read_dataset():
    names = {field.name for field in fields(ReadingOptions)}
    assert names - set(signature(read_dataset).parameters) == {"precomputed", "view", "sets"}


def test_given_options_win_over_recorded_ones_and_drops_add_up():
    given = ReadingOptions(split="test", id_column="id", drop=["batch"])
    assert as_in_training(Model(metadata=FORMAT_1), given) == ReadingOptions(
        split="test",
        label_column="kind",
        groups="site",
        id_column="id",
        drop=["batch", "note"],
        transpose=True,
    )


@pytest.mark.parametrize("notes", [None, {"split": "train", "labels": ["a"], "author": "me"}])
def test_a_users_own_metadata_is_no_reading_option(notes):
    assert as_in_training(Model(metadata=notes), ReadingOptions()) == ReadingOptions(drop=[])


def test_a_saved_model_reads_new_rows_as_in_training(table, tmp_path):
    reading = ReadingOptions(label_column="kind", groups="site", id_column="sample", drop=["note"])
    fit(reading, output=tmp_path / "m.tk")
    model = load("m.tk")
    assert model.metadata == {
        name: FORMAT_1[name] for name in ("label_column", "groups", "id_column", "drop")
    } | {"transpose": False, "match_ids": False} | dict.fromkeys(["label_separator", "na_values"])

    table[["kind", "y", "x", "sample"]][:4].to_csv("new.csv", index=False)
    new = read_for_model(model, ["new.csv"], ReadingOptions())
    assert new.items == ["s0", "s1", "s2", "s3"]
    np.testing.assert_allclose(new.X.to_table(), table[["x", "y"]][:4])
    assert model.predict(new.X).tolist() == new.y.tolist() == ["a", "b", "a", "b"]


def test_the_dataset_is_shown_before_its_labels_are_refused(table, tmp_path):
    table[["x", "y"]].assign(kind="a").to_csv("t.csv", index=False)
    seen = []
    with pytest.raises(InputError, match="at least two classes"):
        fit(ReadingOptions(label_column="kind"), output=tmp_path / "m.tk", on_read=seen.append)
    assert [len(dataset) for dataset in seen] == [24]


def test_a_notice_is_a_warning_and_nothing_is_printed(table, tmp_path, capsys):
    table[["sample", "x"]][:6].to_csv("t.csv", index=False)
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        fit(ReadingOptions(label_column="sample"), output=tmp_path / "m.tk")
    assert [w.category for w in caught if "label of its own" in str(w.message)] == [InputWarning]
    assert capsys.readouterr() == ("", "")
