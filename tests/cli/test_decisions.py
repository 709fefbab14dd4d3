import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import Taxonomy, load

QUICK = ["-o", "m.tk", "-p", "2", "-C", "1", "--jobs", "1"]
FIT = ["fit", "train.csv", "--taxonomy", "tree.txt", *QUICK]
CENTRES = {"cat": [9, 0, 0], "dog": [9, 0, 0], "hen": [0, 9, 0], "owl": [0, 9, 6], "mud": [-9] * 3}


def read(result):
    return pd.read_csv(io.StringIO(result.out))


def summary(run, *options):
    return json.loads(run("evaluate", "m.tk", "test.csv", "--json", *options).out)


def write(name, kinds, labels=None, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(kinds), 3))
    values = np.array([CENTRES[kind] for kind in kinds]) + noise * (1 if name == "train" else 0.3)
    frame = pd.DataFrame(values, columns=["x", "y", "z"]).assign(label=labels or kinds)
    frame.to_csv(f"{name}.csv", index=False)


@pytest.fixture(autouse=True)
def animals(run):
    """Nothing tells cats from dogs; hens and owls are easy."""
    write("train", ["cat", "dog", "hen", "owl"] * 20)
    write("test", ["cat", "dog", "hen", "owl"], seed=1)
    rows = ["pet,cat", "pet,dog", "bird,hen", "bird,owl"]
    Path("tree.txt").write_text("".join(f"animal > {row.replace(',', ' > ')}\n" for row in rows))
    Path("ranks.csv").write_text("\n".join(["family,species", *rows]))


def test_an_unsure_answer_is_coarse(run):
    out = run("fit", "train.csv", "--taxonomy", "ranks.csv", *QUICK, "--verbose").out
    assert "pet (inner)" in out
    frame = read(run("predict", "m.tk", "test.csv", "--min-confidence", 0.8, "--top", 2))
    assert list(frame) == [
        *("item", "label", "probability", "status", "novelty", "rank", "path", "training_rows"),
        *("leaf", "leaf_probability", "leaf_2", "leaf_2_probability"),
    ]
    assert frame["label"].tolist() == ["pet", "pet", "hen", "owl"]
    assert frame["status"].tolist() == ["coarse", "coarse", "ok", "ok"]
    assert frame["rank"].tolist() == ["family", "family", "species", "species"]
    assert frame["path"].tolist() == ["pet", "pet", "bird > hen", "bird > owl"]
    assert frame["training_rows"].tolist() == [40, 40, 20, 20]
    pet = frame.iloc[0]
    assert {pet["leaf"], pet["leaf_2"]} == {"cat", "dog"}
    assert pet["probability"] == pytest.approx(pet["leaf_probability"] + pet["leaf_2_probability"])

    scores = summary(run, "--min-confidence", 0.8, "--top", 2)
    decisions = {"rows": 4, "threshold": 0.8, "accuracy": 1, "mean_depth": 1.5}
    assert scores["decisions"] == decisions | {"leaf_share": 0.5}
    assert scores["top_accuracy"] == 1
    assert summary(run, "--target-accuracy", 0.95)["decisions"]["accuracy"] == 1
    assert "Mean depth: 1.50" in run("evaluate", "m.tk", "test.csv", "--min-confidence", 0.8).out


def test_scores_worked_on_paper(run):
    run(*FIT)
    # Right, a sibling, the other family, and a coarse label.
    write("test", ["hen", "hen", "owl", "owl"], ["hen", "owl", "cat", "bird"])
    scores = summary(run)
    assert (scores["accuracy"], scores["unseen_rows"]) == (0.5, 0)
    assert scores["hierarchical_precision"] == pytest.approx(4 / 8)
    assert scores["hierarchical_recall"] == pytest.approx(4 / 7)
    assert scores["hierarchical_f1"] == pytest.approx(8 / 15)
    assert scores["mistake_height"] == 1.5
    assert scores["accuracy_by_class_size"] == {
        "20-99": {"classes": 3, "rows": 3, "accuracy": pytest.approx(1 / 3)}
    }
    confidence = read(run("predict", "m.tk", "test.csv"))["probability"][:3].mean()
    assert scores["calibration_error"] == pytest.approx(confidence - 1 / 3)
    assert "decisions" not in scores


def test_rows_labelled_with_an_inner_node_are_used(run):
    kinds = ["cat", "dog", "hen", "owl"] * 20
    write("train", kinds, ["pet"] * 2 + kinds[2:])
    run(*FIT)
    assert load("m.tk").classes_.tolist() == ["cat", "dog", "hen", "owl"]
    assert (
        read(run("predict", "m.tk", "test.csv", "--min-confidence", 0.8))["training_rows"][0] == 40
    )


@pytest.mark.parametrize("taxonomy", ["tree.txt", "wordnet", "learn"])
def test_background_is_no_class_and_is_flagged(run, taxonomy):
    kinds = ["cat", "dog", "hen", "owl", "mud"] * 16
    write("train", kinds, [kind.replace("mud", "zorgle") for kind in kinds])
    run("fit", "train.csv", "--taxonomy", taxonomy, "--background", "zorgle", *QUICK)
    assert sorted(load("m.tk").taxonomy_.leaves) == ["cat", "dog", "hen", "owl"]

    write("test", ["hen", "mud", "mud", "owl"], ["hen", "zorgle", "yeti", "yeti"])
    frame = read(run("predict", "m.tk", "test.csv"))
    assert frame["status"].tolist() == ["ok", "unknown", "unknown", "ok"]
    assert set(read(run("predict", "m.tk", "test.csv", "--unknown-rate", 0))["status"]) == {"ok"}
    scores = summary(run)
    assert scores["flagged_unknown"] == {"known": 0, "unseen": 0.5, "background": 1}
    assert [scores[key] for key in ("rows", "unseen_rows", "background_rows")] == [3, 2, 1]
    assert scores["accuracy"] == scores["semantic_similarity"] == pytest.approx(1 / 3)
    assert "never seen: 2 rows, 50.0% flagged" in run("evaluate", "m.tk", "test.csv").out

    write("test", ["mud"] * 2, ["zorgle"] * 2)
    assert summary(run, "--min-confidence", 0.5)["accuracy"] is None
    assert "Background: 2 rows, 100.0%" in run("evaluate", "m.tk", "test.csv").out


def test_a_learned_tree_is_printed_exported_and_read_again(run):
    assert "cat and dog" in run("fit", "train.csv", "--taxonomy", "learn", *QUICK).out
    run("taxonomy", "m.tk", "-o", "tree.txt")
    assert Taxonomy.read("tree.txt").children("cat and dog") == ["cat", "dog"]
    before = run("predict", "m.tk", "test.csv").out
    run(*FIT)
    assert run("predict", "m.tk", "test.csv").out == before
    assert "fit DATA --taxonomy learn" in run("taxonomy", "learn", "train.csv", status=1).err


def test_a_forest_of_two_taxonomies(run):
    assert "cat and dog" in run(*FIT, "--method", "forest", "--taxonomy", "learn").out
    assert {"metric 1: bird", "metric 2: cat and dog"} < set(load("m.tk").learner_.view_weights())
    frame = read(run("predict", "m.tk", "test.csv", "--min-confidence", 0.8, "--unknown-rate", 0))
    assert frame["label"].tolist() == ["pet", "pet", "hen", "owl"]
    assert summary(run, "--choose", "similar")["nodes"]["bird"] == {"rows": 2, "accuracy": 1}


def test_multilabel_answers_and_ranking(run):
    write("train", ["cat", "hen", "owl"] * 20, ["cat|dog", "hen", "owl"] * 20)
    write("test", ["owl", "cat", "hen"], ["owl", "cat|dog", "hen"])
    assert "bird (inner)" in run(*FIT, "--verbose").out
    labels = read(run("predict", "m.tk", "test.csv"))["label"]
    assert labels.tolist() == ["owl;bird", "cat;dog;pet", "hen;bird"]
    ranking = read(run("predict", "m.tk", "test.csv", "--rank", 2))
    assert list(ranking) == ["concept", "rank", "item", "probability"]
    best = ranking[ranking["rank"] == 1].set_index("concept")["item"]
    assert best.drop("bird").to_dict() == {"cat": 2, "dog": 2, "hen": 3, "owl": 1, "pet": 2}
    assert set(ranking[ranking["concept"] == "bird"]["item"]) == {1, 3}

    result = run("evaluate", "m.tk", "test.csv", "--json")
    assert json.loads(result.out)["decisions"] == {"precision": 1, "recall": 1}
    assert "No row is labelled" not in result.err
    assert "is multi-label" in run("predict", "m.tk", "test.csv", "--top", 2, status=1).err
    learned = run("fit", "train.csv", "--taxonomy", "learn", *QUICK, status=1)
    assert "one label per row" in learned.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "tom", "--background", "cat"], "--background applies only"),
        (["--background", "emty"], "no row is labelled 'emty'"),
        (["--background=cat", "--background=dog", "--background=hen"], "two classes besides"),
        (["--taxonomy", "tree.txt", "--taxonomy", "learn"], "Only --method forest"),
        (["--method", "forest", "--kernel", "linear"], "--kernel applies only"),
    ],
)
def test_fit_refuses(run, options, message):
    assert message in run("fit", "train.csv", "-o", "m.tk", *options, status=1).err


def test_predict_refuses(run):
    run("fit", "train.csv", "--method", "tom", "--rule", "paper", "-o", "m.tk")
    predict = ["predict", "m.tk", "test.csv"]
    assert "--top needs probabilities" in run(*predict, "--top", 2, status=1).err
    assert "Leave --rank out" in run(*predict, "--rank", 2, status=1).err
    assert "calibration_error" not in summary(run)
    run(*FIT)
    both = ["--min-confidence", 0.5, "--target-accuracy", 0.9]
    assert "not both" in run(*predict, *both, status=1).err
    assert "--target-accuracy" in run(*predict, "--target-accuracy", 95, status=2).err
    assert "cannot be combined with --rank" in run(*predict, "--rank", 2, "--top", 2, status=1).err


def test_coverage_and_precision_by_depth_worked_on_paper(run):
    run("fit", "train.csv", "--taxonomy", "ranks.csv", *QUICK)
    # The answers are pet, hen, hen, owl and owl.
    write("test", ["cat", "hen", "hen", "owl", "owl"], ["cat", "hen", "owl", "cat", "bird"])
    assert summary(run, "--target-precision", 0.9)["by_depth"] == [
        {"depth": 1, "rank": "family", "rows": 5, "coverage": 1, "precision": 4 / 5},
        {"depth": 2, "rank": "species", "rows": 4, "coverage": 3 / 4, "precision": 1 / 3},
    ]
    printed = run("evaluate", "m.tk", "test.csv", "--target-precision", 0.9).out
    assert "2 species 4 75.0% 33.3%" in " ".join(printed.split())

    result = run("evaluate", "m.tk", "test.csv", "--target-precision", 1, "--json")
    assert "No threshold gave a precision of 100%" in result.err
    assert json.loads(result.out)["by_depth"][1]["coverage"] == 0


@pytest.mark.parametrize("method", ["mkl", "tom"])
def test_a_prior_from_a_file(run, method):
    run(*(FIT if method == "mkl" else ["fit", "train.csv", "-o", "m.tk", "--method", "tom"]))
    Path("prior.csv").write_text("count;species\n0;cat\n30;dog\n2;hen\n2;owl\n")
    frame = read(run("predict", "m.tk", "test.csv", "--prior", "prior.csv"))
    assert frame["label"].tolist() == ["dog", "dog", "hen", "owl"]
    classes = summary(run, "--prior", "prior.csv")["classes"]
    assert (classes["cat"]["accuracy"], classes["dog"]["accuracy"]) == (0, 1)

    predict = ["predict", "m.tk", "test.csv", "--prior"]
    assert "there is no file even" in run(*predict, "even", status=1).err
    run(*predict, "prior.csv", "-o", "prior.csv", status=1)
    Path("prior.csv").write_text("label,share\ncat,0.5\ndog,\n")
    assert "line 3, column 'share': give a share" in run(*predict, "prior.csv", status=1).err
