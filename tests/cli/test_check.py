"""`check`, and the near-duplicates that `fit` and `evaluate` notice. No real network is run."""

import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from taxokern import Views
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._backbones.onnx_network import GraphFile
from taxokern.model import load, save
from taxokern.model._copies import with_pairs_joined
from taxokern.model._near_duplicates import near_duplicates, sketch
from taxokern.model._same_photo import Photo, copy_score

QUICK = "--features", "dinov2", "-p", "2", "-C", "10", "--metric", "none", "-o", "m.tk"


def scene(seed, channel=0):
    """Return random discs of random colours, tinted by their class."""
    rng, pixels = np.random.default_rng(seed), np.zeros((160, 160, 3), np.uint8)
    for x, y, radius, *colour in rng.integers(
        [160, 160, 20, 120, 120, 120], size=(150, 6)
    ).tolist():
        cv2.circle(pixels, (x, y), radius, colour, -1)
    pixels[..., channel] += 130
    return pixels


def recropped(pixels):
    return Image.fromarray(pixels).crop((8, 4, 155, 150)).resize((120, 120))


@pytest.fixture
def _made_up_network(monkeypatch):
    class Network:
        batch_size, serial = None, staticmethod(io.BytesIO)

        def embed(self, images, preprocessing):
            small = [cv2.resize(image, (4, 4), interpolation=cv2.INTER_AREA) for image in images]
            rows = [np.resize(image, 384).astype(np.float16) for image in small]
            return [dict.fromkeys(["class", "mean", "max", "regions", "earlier"], r) for r in rows]

    monkeypatch.setattr(GraphFile, "require", lambda self: None)
    monkeypatch.setattr(Backbone, "network", lambda self, device: Network())


@pytest.fixture
def sets(run, _made_up_network):
    """train/red/0 has a crop beside it, and train/blue/1 one in test/red."""
    for channel, name in enumerate(["red", "blue"]):
        for split, numbers in ("train", range(8)), ("test", [8]):
            (folder := Path("data", split, name)).mkdir(parents=True)
            for n in numbers:
                Image.fromarray(scene(10 * channel + n, channel)).save(folder / f"{n}.png")
    recropped(scene(0)).save("data/train/red/crop.jpg")
    recropped(scene(11, 1)).save("data/test/red/leak.jpg")


def test_a_crop_is_a_copy_but_another_specimen_on_the_same_tray_is_not():
    tray, other = scene(0), scene(0)
    other[50:110, 50:110] = scene(1)[50:110, 50:110]
    photo, blank = Photo.read(tray), Photo.read(np.zeros((40, 900, 3), np.uint8))
    crop = Photo.read(recropped(tray))
    assert min(copy_score(photo, crop), copy_score(crop, photo)) > 0.8
    assert copy_score(photo, Photo.read(other)) == copy_score(photo, Photo.read(scene(1))) == 0
    assert copy_score(photo, blank) == copy_score(blank, blank) == 0


def test_features_alone_find_planted_rows_and_skip_absent_ones():
    rows = np.random.default_rng(0).normal(size=(300, 40))
    rows[200], rows[250], rows[:2] = rows[7] + 0.1, rows[9], 0
    found = near_duplicates(Views({"a": rows}, absent={"a": np.arange(300) < 2}))
    assert found[["row", "other"]].to_numpy().tolist() == [[250, 9], [200, 7]]
    assert found["score"][0] == 1


def test_stored_sketches_keep_their_meaning():
    rows = sketch(Views({"a-max": [[3.0, 4.0]], "a-mean": [[1.0, 0.0]]}))
    signs = 2 * np.random.RandomState(0).randint(2, size=(2, 256)) - 1
    np.testing.assert_allclose(rows[0], [0.6, 0.8] @ signs, atol=1e-3)


def test_pairs_join_groups_unless_that_leaves_no_folds():
    assert with_pairs_joined(list("aabcdef"), np.array([[2, 1]]), 7).tolist() == [
        0,
        0,
        0,
        1,
        2,
        3,
        4,
    ]
    with pytest.warns(UserWarning, match="fixed camera"):
        assert with_pairs_joined(None, np.array([[1, 0], [2, 1]]), 4) is None


def test_photos_within_and_between_sets(run, sets):
    Path("data/train/blue/0broken.jpg").write_text("no photo")
    result = run("check", "data", "--report", "check.html")
    found = pd.read_csv(io.StringIO(result.out))
    assert list(found) == ["kind", "item", "other", "score"]
    assert found.iloc[0, :3].tolist() == ["label", "data/test/red/leak.jpg", "blue"]
    assert sorted(map(sorted, found.iloc[1:, 1:3].to_numpy())) == [
        ["data/test/red/leak.jpg", "data/train/blue/1.png"],
        ["data/train/red/0.png", "data/train/red/crop.jpg"],
    ]
    assert "whose labels differ: 1 pair" in result.err
    page = Path("check.html").read_text("utf-8")
    assert (page.count("<img"), page.count("The labels differ")) == (5, 1)


def test_photos_without_labels(run, sets):
    result = run("check", "data/train/red")
    assert "only duplicates" in result.err
    assert "duplicate,data/train/red/crop.jpg,data/train/red/0.png" in result.out


def test_fit_groups_near_duplicates_and_evaluate_counts_them(run, sets):
    def in_training():
        result = run("evaluate", "m.tk", "data/test", "--json")
        return json.loads(result.out)["in_training"], "no longer where" in result.err

    assert "another training image: 1 of 17" in run("fit", "data/train", *QUICK).err
    model = load("m.tk")
    assert model._record["n_groups"] == 16
    assert in_training() == (1, False)

    Image.fromarray(scene(2)).save("data/test/red/again.bmp")
    Path("data/test/red/leak.jpg").unlink()
    shutil.rmtree("data/train")
    assert in_training() == (1, True)

    model._sketches = None  # as in a model of an earlier release
    save(model, "m.tk")
    assert in_training() == (0, False)


def test_a_table(run, table):
    table.loc[4, "label"] = "007"
    table.loc[60] = ["again", *table.iloc[7, 1:]]
    table.loc[61] = ["unlabelled", *table.iloc[8, 1:4], ""]
    table.to_csv("t.csv", index=False)
    run("check", "t.csv", "-o", "found.jsonl", "--report", "check.html")
    found = pd.read_json("found.jsonl", lines=True)
    assert found.iloc[:, :3].to_numpy().tolist() == [
        ["label", "r4", "=cmd()"],
        ["duplicate", "again", "r7"],
        ["duplicate", "unlabelled", "r8"],
    ]
    assert "one of the inputs" in run("check", "t.csv", "-o", "t.csv", status=1).err
    assert "kind" in run("check", "t.csv", "--label-column", "kind", status=1).err

    table.drop(columns="label").to_csv("t.csv", index=False)
    assert run("check", "t.csv").out.count("duplicate,") == 2
