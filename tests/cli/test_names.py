"""`fit --names`, with a made-up SigLIP that knows the three colours."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taxokern.features._backbones.onnx_network import GraphFile
from taxokern.features._internal import Backbone
from taxokern.model import _name_scores

COLOURS = ("red", "green", "blue")
QUICK = ("-p", 2, "-C", 1, "--metric", "none")


@pytest.fixture(autouse=True)
def _made_up_siglip(monkeypatch, run):
    def extract(backbone, images, rows, **_):
        for row in rows:
            pixels = images[row] if isinstance(images[row], np.ndarray) else Image.open(images[row])
            colour = np.asarray(pixels).mean(axis=(0, 1))
            yield dict.fromkeys(backbone.widths, np.r_[colour, np.zeros(765)].astype(np.float16))

    def embed(texts, n_jobs):
        return 0.1 * np.eye(3, 768)[[[c in text for c in COLOURS].index(True) for text in texts]]

    monkeypatch.setattr(GraphFile, "require", lambda _: None)
    monkeypatch.setattr(Backbone, "extract", extract)
    monkeypatch.setattr(_name_scores, "embed_texts", embed)
    Path("names.txt").write_text("[red]\ngreen\nblue\n")
    Path("tree.txt").write_text("warm > [red]\ncold > green\ncold > blue\n")


def accuracy(run, photos, *options):
    scores = run("evaluate", "m.tk", photos / "test", "--json", "--report", "r.html", *options)
    return json.loads(scores.out)["accuracy"]


def test_a_pile_without_labels_gives_a_model(run, photos):
    pile = photos / "train" / "green"
    out = run("fit", pile, "--names", "names.txt", "--taxonomy", "tree.txt", "-o", "m.tk").out
    assert out.startswith("6 images, 0 labels\n")
    assert "not calibrated" in out
    assert "taxokern predict m.tk" in out
    predicted = run("predict", "m.tk", pile)
    assert predicted.out.count(",green,") >= 6
    assert "not calibrated" in predicted.err
    assert accuracy(run, photos, "--prior", "uniform") == 1
    assert "cold" in run("taxonomy", "m.tk").out
    methods = run("explain", "m.tk", "--methods").out
    assert "No label was used" in methods
    assert "with 8-bit integers" in methods
    assert "matches images with names" in run("explain", "m.tk", status=1).err
    explained = run("explain", "m.tk", pile / "0.png", "--report", "why.html")
    assert ",answer,green," in explained.out
    assert "no training images" in explained.err
    assert "The parts that spoke for green" in Path("why.html").read_text()


def test_class_folders_and_a_class_without_photos(run, photos):
    fit = ("fit", photos / "train", "--names", "names.txt", "--ignore-folder", "blue", *QUICK)
    out = run(*fit, "--taxonomy", "tree.txt", "-v", "-o", "m.tk").out
    assert "Known by name alone, and not in any held-out score: 'blue'." in out
    assert "Held-out accuracy: 100" in out
    assert accuracy(run, photos) == 1
    assert "held-out log loss chose" in run("explain", "m.tk", "--methods").out
    assert "'blue' have none" in run(*fit, "--taxonomy", "learn", "-o", "m.tk", status=1).err


def test_folders_that_are_not_named_are_no_labels(run, photos):
    for trip, colour in ("may", "green"), ("june", "blue"):
        shutil.copytree(photos / "train" / colour, Path("trips", trip))
    result = run("fit", "trips", "--names", "names.txt", "-o", "m.tk")
    assert "The folders 'june', 'may' are not read as labels" in result.err
    assert accuracy(run, photos) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--features", "fast"), "--names needs the features siglip"),
        (("--method", "tom"), "--names applies only to --method mkl"),
        (("--attributes", "tree.txt"), "does not go with --names"),
        (("-C", 1), "-C needs labels"),
    ],
)
def test_options_that_do_not_go_with_names(options, message, run, photos):
    fit = ("fit", photos / "train" / "green", "--names", "names.txt", "-o", "m.tk")
    assert message in run(*fit, *options, status=1).err
