import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import load

TOM = ["--method", "tom", "-o", "m.tk"]
FIT = ["fit", "train.csv", "--taxonomy", "tree.txt"]


def read(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.fixture(autouse=True)
def animals(run):
    """`wings` tells birds from pets, `bark` dogs from cats, and `hoot` owls from hens."""
    labels = np.tile(["cat", "dog", "hen", "owl"], 20)
    signal = np.column_stack([labels > "e", labels == "dog", labels == "owl", labels == ""])
    values = signal * [20, 8, 8, 0] + np.random.default_rng(0).normal(size=signal.shape)
    frame = pd.DataFrame(values, columns=["wings", "bark", "hoot", "noise"]).assign(label=labels)
    frame.insert(0, "id", [f"r{row}" for row in range(len(frame))])
    frame[:64].to_csv("train.csv", index=False)
    frame[64:].to_csv("test.csv", index=False)
    leaves = ["pet > cat", "pet > dog", "bird > hen", "bird > owl", "bird > emu"]
    Path("tree.txt").write_text("".join(f"animal > {leaf}\n" for leaf in leaves))
    return frame


@pytest.mark.parametrize("metric", ["full", "diagonal"])
def test_fit_names_the_feature_of_each_node(run, metric):
    out = run(*FIT, *TOM, "--metric", metric).out
    for node, feature in (("animal", "wings"), ("pet", "bark"), ("bird", "hoot")):
        (row,) = [line.split() for line in out.splitlines() if line.startswith(node)]
        assert row[2] == "100.0%"
        assert row[6 if metric == "diagonal" else 3] == feature
    assert ("selected" in out) == (metric == "diagonal")


def test_scores_are_probabilities(run, animals):
    run(*FIT, *TOM)
    frame = read(run("predict", "m.tk", "test.csv", "--scores"))
    assert frame["label"].tolist() == animals["label"][64:].tolist()
    scores = frame.filter(like="score:")
    assert scores.sum(axis=1).tolist() == pytest.approx([1] * 16)
    assert scores.max(axis=1).tolist() == frame["probability"].tolist()


def test_the_papers_rule_has_no_scores(run, animals):
    run(*FIT, *TOM, "--rule", "paper")
    frame = read(run("predict", "m.tk", "test.csv"))
    assert list(frame) == ["item", "label"]
    assert frame["label"].tolist() == animals["label"][64:].tolist()
    assert "--rule soft" in run("predict", "m.tk", "test.csv", "--scores", status=1).err


@pytest.mark.parametrize("method", [TOM, ["-o", "m.tk", "-p", "2", "-C", "10"]], ids=["tom", "mkl"])
def test_evaluate_scores_by_the_tree(run, animals, method):
    run(*FIT, *method)
    # A cat, a dog, a hen and an owl: right, a sibling, right, and outside the taxonomy.
    animals[64:68].assign(label=["cat", "cat", "hen", "yeti"]).to_csv("new.csv", index=False)
    summary = json.loads(run("evaluate", "m.tk", "new.csv", "--json").out)
    siblings = load("m.tk").taxonomy_.similarity("cat", "dog")
    assert 0 < siblings < 1
    assert summary["semantic_similarity"] == pytest.approx((1 + siblings + 1 + 0) / 4)
    assert summary["nodes"] == {
        "animal": {"rows": 3, "accuracy": 1},
        "pet": {"rows": 2, "accuracy": 0.5},
        "bird": {"rows": 1, "accuracy": 1},
    }

    animals[67:68].assign(label="emu").to_csv("new.csv", index=False)
    assert f"Semantic similarity: {siblings:.1%}" in run("evaluate", "m.tk", "new.csv").out


def test_similar_rows(run, animals):
    run(*FIT, *TOM)
    frame = read(run("similar", "m.tk", "train.csv", "-n", "2"))
    nearest = frame[frame["rank"] == 1]
    assert nearest["item"].tolist() == nearest["query"].tolist() == animals["id"][:64].tolist()
    assert nearest["distance"].max() < 0.01

    frame = read(run("similar", "m.tk", "test.csv", "--at", "Bird", "-n", "100"))
    assert len(frame) == 16 * 32
    assert set(frame["label"]) == {"hen", "owl"}
    assert frame["label"].tolist() == animals.set_index("id")["label"][frame["item"]].tolist()
    for node in ("owl", "fish"):
        assert "'pet'" in run("similar", "m.tk", "test.csv", "--at", node, status=1).err


def test_similar_images_after_one_was_skipped(run, photos):
    folder = shutil.copytree(photos / "train", Path("photos"))
    (folder / "[red]" / "00.png").write_bytes(b"no image")
    assert "views" in run("fit", folder, *TOM).out
    assert load("m.tk").learner_.node_metrics_[0].shape[1] == 32
    query = folder / "green" / "3.png"
    frame = read(run("similar", "m.tk", folder / "[red]" / "00.png", query))
    assert set(frame["query"]) == {frame["item"][0]} == {str(query)}
    assert frame["label"].tolist() == [Path(item).parent.name for item in frame["item"]]


@pytest.mark.parametrize("method", [TOM, ["-o", "m.tk", "-p", "2", "-C", "10"]], ids=["tom", "mkl"])
def test_attributes(run, method):
    table = Path("attributes.csv")
    table.write_text("class,flies,loyal,nocturnal\ncat,0,0,0\ndog,0,1,0\nhen,1,0,0\nowl,1,0,1\n")
    out = run(*FIT, *method, "--attributes", table).out
    assert ("loyal" if method is TOM else "attributes") in out
    table.unlink()
    assert json.loads(run("evaluate", "m.tk", "test.csv", "--json").out)["accuracy"] == 1


def test_multilabel_data_are_refused(run, animals):
    animals.assign(label=["cat|dog", "hen"] * 40).to_csv("train.csv", index=False)
    assert "needs one label per row" in run(*FIT, *TOM, status=1).err
