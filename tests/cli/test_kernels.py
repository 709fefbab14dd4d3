import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from taxokern import MKLClassifier, MKLClassifierCV, Views
from taxokern.kernels._internal import as_coordinates
from taxokern.model import load

RNG = np.random.default_rng(0)
IDS = np.array([f"s{row:02}" for row in range(48)])
Y = np.array(["a", "b", "c"])[np.arange(48) % 3]
POINTS = {
    "rna": RNG.normal(size=(48, 3)) + 6 * np.eye(3)[np.arange(48) % 3],
    "protein": RNG.normal(size=(48, 3)),
}
K = {name: np.exp(-cdist(x, x, "sqeuclidean") / 30) for name, x in POINTS.items()}
EVERY = np.arange(48)
TRAIN, TEST = EVERY[EVERY % 4 > 0], EVERY[EVERY % 4 == 0]
FIT = ("fit", "--precomputed", "-o", "m.tk", "-p", 2, "-C", 1)
LABELS = ("--labels", "labels.csv")


def table(name, rows, columns, file=None):
    frame = pd.DataFrame(K[name][np.ix_(rows, columns)], IDS[rows], IDS[columns])
    frame.to_csv(file := file or f"{name}.csv")
    return f"{name}={file}"


def array(name, rows, columns):
    np.save(f"{name}.npy", K[name][np.ix_(rows, columns)])
    return f"{name}.npy"


@pytest.fixture(autouse=True)
def files(run):
    labels = pd.DataFrame({"id": IDS, "label": Y, "patient": EVERY // 2})
    labels[::-1].to_csv("labels.csv", index=False)
    Path("train.txt").write_text("\n".join(IDS[TRAIN][::-1]))
    Path("test.txt").write_text("\n".join(IDS[TEST]))


@pytest.fixture(scope="module")
def expected():
    stack = np.stack(list(K.values()), axis=-1)[:, TRAIN]
    learner = MKLClassifierCV([2], Cs=[1], views="precomputed").fit(stack[TRAIN], Y[TRAIN])
    return learner.decision_function(stack[TEST])


def scores(run, *data):
    found = pd.read_csv(io.StringIO(run("predict", "m.tk", *data, "--scores").out))
    return pytest.approx(found.filter(like="score:").to_numpy(), abs=1e-3)


def test_tables_are_matched_by_id_in_any_order(run, expected):
    mixed = RNG.permutation
    kernels = table("rna", TRAIN, mixed(TRAIN)), table("protein", mixed(TRAIN), mixed(TRAIN))
    assert " rna " in run(*FIT, *kernels, *LABELS, "--verbose").out
    assert load("m.tk").learner_.view_weights().idxmax(axis=1).tolist() == ["rna"] * 3
    new = table("protein", TEST, mixed(EVERY)), table("rna", TEST, mixed(TRAIN))
    assert expected == scores(run, *new)
    result = run("evaluate", "m.tk", *new, *LABELS, "--json", "--report", "page.html")
    assert json.loads(result.out)["accuracy"] == 1
    assert "protein" in Path("page.html").read_text(encoding="utf-8")


def test_split_picks_from_kernels_over_all_rows(run, expected):
    kernels = table("rna", EVERY, EVERY[::-1]), array("protein", EVERY, EVERY)
    assert "those of rna.csv in order" in run(*FIT, *kernels, *LABELS, "--split", "train.txt").err
    assert expected == scores(run, *kernels, "--split", "test.txt")
    assert "36 of the 48 rows" in run("evaluate", "m.tk", *kernels, *LABELS).err
    for columns in (TRAIN, EVERY):
        assert expected == scores(run, array("rna", TEST, columns), array("protein", TEST, columns))


@pytest.mark.parametrize("ids", [{}, {"id": IDS}])
def test_an_archive_whose_test_rows_have_no_label(run, expected, ids):
    np.savez("all.npz", **K, **ids, label=np.where(EVERY % 4, Y, ""))
    run(*FIT, "all.npz")
    Path("test.txt").write_text("\n".join(IDS[TEST] if ids else map(str, TEST + 1)))
    assert expected == scores(run, "all.npz", "--split", "test.txt")


@pytest.mark.parametrize("taxonomy", ["tree.csv", "learn"])
def test_taxonomies_and_groups(run, taxonomy):
    Path("tree.csv").write_text("parent,child\nroot,ab\nab,a\nab,b\nroot,c\n")
    kernel = table("rna", EVERY, EVERY)
    run(*FIT, kernel, *LABELS, "--groups", "patient", "--taxonomy", taxonomy)
    assert sorted(load("m.tk").taxonomy_.leaves) == ["a", "b", "c"]
    assert json.loads(run("evaluate", "m.tk", kernel, *LABELS, "--json").out)["accuracy"] == 1


@pytest.mark.parametrize(
    "option",
    [("--method", "tom"), ("--method", "forest"), ("--landmarks", 9), ("--attributes", "a.csv")],
)
def test_what_needs_features_is_refused(run, option):
    error = run(*FIT, "rna.csv", *option, status=1).err
    assert option[0] in error
    assert "needs features" in error


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (K["rna"] + np.eye(48, k=5), "'odd' is not symmetric: see row 's00', column 's05'"),
        (1 - K["rna"], "'odd' is not positive semidefinite"),
        (np.where(np.eye(48, k=1), np.nan, 1), "odd.npy has no finite number in row 's00'"),
        (POINTS["rna"], "odd.npy has shape (48, 3)"),
        (np.eye(47), "odd.npy has 47 rows, but rna.csv has 48"),
        (np.ones((2, 48, 48)), "odd.npy has shape (2, 48, 48), but a kernel"),
        (np.eye(48, dtype=object), "odd.npy is not a plain array"),
    ],
)
def test_a_bad_kernel_is_named(run, values, message):
    np.save("odd.npy", values)
    assert message in run(*FIT, table("rna", EVERY, EVERY), "odd.npy", *LABELS, status=1).err


def test_ids_that_do_not_fit(run):
    def error(*arguments):
        return run(*arguments, status=1).err

    assert "rna.csv has 's47' on one axis" in error(*FIT, table("rna", EVERY, EVERY[:-1]), *LABELS)
    kernels = table("rna", TRAIN, TRAIN), table("protein", TRAIN[::-1], TRAIN)
    assert "--labels" in error(*FIT, *kernels)
    np.save("third.npy", np.eye(36))
    assert "different orders" in error(*FIT, *kernels, "third.npy", *LABELS)
    run(*FIT, *kernels, *LABELS)
    assert "protein=FILE" in error("predict", "m.tk", table("rna", TEST, TRAIN))
    for write in (table, array):
        turned = write("rna", TRAIN, TEST), write("protein", TRAIN, TEST)
        assert "Is it transposed?" in error("predict", "m.tk", *turned)
    # Nothing says which of these rows were the training rows.
    everything = array("rna", EVERY, EVERY), array("protein", EVERY, EVERY)
    assert "48 columns, but the model has 36" in error("predict", "m.tk", *everything)


def test_analyze_and_compare_take_kernels(run):
    data = "--precomputed", table("rna", EVERY, EVERY), array("protein", EVERY, EVERY), *LABELS
    lines = [line.split() for line in run("analyze", *data).out.splitlines()]
    assert all([label, "rna", "100.0%"] in [line[:3] for line in lines] for label in "abc")
    quick = "--splits", 2, "-p", 2, "-C", 1, "--methods", "average kernel"
    assert "100.0" in run("compare", *data, *quick).out
    assert "--kernel needs features" in run("analyze", *data, "--kernel", "chi2", status=1).err


def test_coordinates_give_the_kernels_own_scores(expected):
    X = as_coordinates(Views(K))
    learner = MKLClassifierCV([2], Cs=[1], metric="none").fit(X[TRAIN], Y[TRAIN])
    np.testing.assert_allclose(learner.decision_function(X[TEST]), expected, atol=0.05)


def test_views_name_the_kernels_in_python():
    frames = {name: pd.DataFrame(values, IDS, IDS) for name, values in K.items()}
    learner = MKLClassifier(views="precomputed").fit(Views(frames), Y)
    assert learner.view_names_ == ["rna", "protein"]
    mixed = Views({name: frames[name][IDS[::-1]] for name in ["protein", "rna"]})
    stack = np.stack(list(K.values()), axis=-1)
    np.testing.assert_allclose(learner.decision_function(mixed), learner.decision_function(stack))
    with pytest.raises(ValueError, match=r"'rna' must be a dense array of shape \(48, 48\)"):
        learner.predict(Views(POINTS))
