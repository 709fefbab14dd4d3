import warnings

import numpy as np
import pandas as pd
import pytest

from taxokern import InputError
from taxokern.datasets import read_dataset
from taxokern.exceptions import InputWarning

SURVIVAL = {"time": "months", "event": "dead"}
FEATURES = "id,x\na,1\nb,2\nc,4\n"


def notices(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return read_dataset(*arguments, **options), "\n".join(str(w.message) for w in caught)


@pytest.fixture
def read(write):
    return lambda text, **more: read_dataset(
        write("x.csv", FEATURES), labels=write("y.csv", text), **more
    )


def test_measurements_are_paired_by_id_and_read_as_features_are(read):
    data = read("id;w;h\nc;1,5;NA\na;-2;3\nb;1e3;\n", task="regression", label_column="W, h")
    expected = pd.DataFrame({"w": [-2, 1000, 1.5], "h": [3, np.nan, np.nan]})
    pd.testing.assert_frame_equal(data.y, expected)


@pytest.mark.parametrize("column", ["label", "last", "w"])
def test_the_one_column_beside_the_ids_is_the_target(read, column):
    data = read("id,w\na,1\nb,2\nc,3\n", task="regression", label_column=column)
    assert data.y["w"].tolist() == [1, 2, 3]


def test_named_columns_come_from_any_table_and_are_no_features(write):
    tables = [write("x.csv", "id,x,months\na,1,3\nb,2,4\n"), write("c.csv", "id,k,z\nb,0,1\na,1,2")]
    labels = write("y.csv", "id,dead,months,site\nb,TRUE,4.0,s\na,false,,t\n")
    data = read_dataset(tables, labels=labels, groups="site", folds="k", **SURVIVAL)
    assert data.X.columns == {"x": ["x"], "c": ["z"]}
    assert data.y.to_dict("list") == {"time": [3, 4], "event": [0, 1]}
    assert (data.groups.tolist(), data.folds.tolist()) == (["t", "s"], ["1", "0"])
    assert data.take([1]).folds.tolist() == ["0"]


def test_tables_must_agree_on_an_outcome(write):
    with pytest.raises(InputError, match=r"y.csv, line 2, column 'w': 'a' has '5', but 3.0"):
        read_dataset(
            write("x.csv", "id,x,w\na,1,3\nb,2,4\n"),
            labels=write("y.csv", "id,w\na,5\nb,4\n"),
            task="regression",
            label_column="w",
        )


def test_rows_without_an_outcome_are_set_aside(read):
    with pytest.warns(InputWarning, match="Left out 2 items without a time and an event: 'a', 'c'"):
        data = read("id,months,dead\na,NA,1\nb,3,0\n", **SURVIVAL)
    assert (data.items, data._unlabelled.items) == (["b"], ["a", "c"])


@pytest.mark.parametrize(
    ("event", "cells"),
    [
        ("e", "1.0 0.0 1"),
        ("e", "yes No TRUE"),
        ("e", "1:DECEASED 0:LIVING 1:DECEASED"),
        ("e=dead", "Dead Alive DEAD"),
        ("e=2", "2.0 1 2"),
        ("censorship=0", "0.0 1.0 0.0"),
    ],
)
def test_codings_of_the_event(read, event, cells):
    text = "id,t,{}\na,0,{}\nb,2,{}\nc,3,{}\n".format(event.split("=")[0], *cells.split())
    assert read(text, time="t", event=event).y["event"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("event", "row", "message"),
    [
        ("e", "-2,1", r"y.csv, line 3, column 't': the time -2 is negative"),
        ("e", "inf,1", r"line 3, column 't': 'inf' is not"),
        ("e", ">5,1", r"line 3, column 't': '>5' is not a number.*--na-values '>5'"),
        ("e", "2,2", r"y.csv, line 3, column 'e': the event '2' is not 0.*--event e=2"),
        ("e", "2,Dead", r"line 3, column 'e': the event 'Dead'.*--event e=Dead"),
        ("e", "2,0.5", r"line 3, column 'e': the event '0.5'"),
        ("e=died", "2,0", r"holds '0', '1', but not 'died'"),
        ("censorship", "2,0", r"1 means no event.*--event censorship=0"),
    ],
)
def test_bad_times_and_events(read, event, row, message):
    with pytest.raises(InputError, match=message):
        read(f"id,t,{event.split('=')[0]}\na,1,1\nb,{row}\nc,3,1\n", time="t", event=event)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "t"}, "needs both --time"),
        ({"time": "t", "event": "e", "task": "regression"}, "--task is regression"),
        ({"time": "t", "event": "e", "label_column": "e"}, "--label-column does not apply"),
        ({"time": "t", "event": "dead"}, "no column 'dead' in x.csv or y.csv.* --event"),
        ({"time": "t", "event": "e", "adjust": "T"}, "'T', which is the outcome"),
        ({"time": "t", "event": "e", "adjust": "age"}, "no column or view 'age'"),
        ({"task": "regression"}, "no column 'label'.*--label-column"),
    ],
)
def test_options_that_do_not_fit(read, options, message):
    with pytest.raises(InputError, match=message):
        read("id,t,e\na,1,1\nb,2,0\nc,3,1\n", **options)


def test_twins_of_the_outcome_are_left_out_or_named():
    rng = np.random.default_rng(0)
    months, dead = rng.exponential(30, 60).round(2), rng.integers(2, size=60)
    table = {"months": months, "dead": dead, "good": months + rng.normal(0, 15, 60)}
    table |= {"days": np.where(dead, (months * 30.44).round(), np.nan), "log": np.log(months)}
    table |= {"cens": 1 - dead, "state": np.array(["A", "D"])[dead], "PFS_months": rng.random(60)}
    pd.DataFrame(table).to_csv("t.csv", index=False)
    data, said = notices("t.csv", **SURVIVAL)
    assert data.X.columns == {"t": ["good", "log", "PFS_months"]}
    assert "left out 'cens', 'state', a copy of the event" in said
    assert "left out 'days', the time again" in said
    assert "'log' ranks the rows as the time does" in said
    assert "'PFS_months' is named like a record of follow-up" in said
    assert "good" not in said


def test_covariates_are_gathered_and_found_again(write):
    features = write("x.csv", "id,x,age\na,1,50\nb,2,\nc,4,70\n")
    labels = write("y.csv", "id,label,sex\nc,u,M\nb,v,F\na,u,NA\n")
    data = read_dataset(features, labels=labels, adjust="age,sex")
    assert data.X.columns == {"x": ["x"], "(covariates)": ["age", "sex == F", "sex == M"]}
    expected = [[50, np.nan, np.nan], [np.nan, 1, 0], [70, 0, 1]]
    np.testing.assert_array_equal(data.X["(covariates)"], expected)

    as_trained = {"adjust": "age,sex", "columns": data.X.columns, "labelled": False}
    new = [write("more.csv", "id,note,sex,age\nq,1,M,33\n"), write("new.csv", "id,x\nq,9\n")]
    np.testing.assert_array_equal(read_dataset(new, **as_trained).X.to_table(), [[9, 33, 0, 1]])
    assert read_dataset(features, labels=labels, **as_trained).X.columns == data.X.columns
    with pytest.raises(InputError, match="adjusted for 'sex', which these files lack"):
        read_dataset(features, **as_trained)


def test_archives_bring_their_own_outcomes_and_covariates():
    for name, start in ("a", 0), ("b", 2):
        rows = np.arange(start, start + 2)
        np.savez(name, x=np.c_[rows, rows], months=rows + 0.5, dead=rows % 2, age=rows + 50)
    data = read_dataset(["a.npz", "b.npz"], adjust="age", **SURVIVAL)
    assert data.y.to_dict("list") == {"time": [0.5, 1.5, 2.5, 3.5], "event": [0, 1, 0, 1]}
    assert data.X["(covariates)"].ravel().tolist() == [50, 51, 52, 53]
    with pytest.raises(InputError, match="no array 'x' with one number per row"):
        read_dataset("a.npz", task="regression", label_column="x")


def test_photos_take_measurements_from_a_label_file(write, touch):
    touch("p/a.png", "p/b.png")
    labels = write("y.csv", "kg,file\n2.5,b.png\n1,a.png\n")
    data = read_dataset("p", labels=labels, task="regression", label_column="kg")
    assert data.y["kg"].tolist() == [1, 2.5]


def test_negative_numbers_with_several_rows_each_are_classes(write):
    rows = "".join(f"{row},{row % 22 - 11}\n" for row in range(66))
    data, said = notices(write("x.csv", f"x,label\n{rows}"))
    assert len(set(data.y)) == 22
    assert "from -11 to 10 are read as classes" in said
