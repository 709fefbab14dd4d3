import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from taxokern.mkl import _classifier_cv

QUICK = ["-o", "m.tk", "-p", "2", "-C", "10"]


@pytest.fixture
def train(photos, tmp_path):
    return shutil.copytree(photos / "train", tmp_path / "train")


def test_move_turn_off_and_clear(run, train, cache_folder):
    fit = ["fit", train, *QUICK]
    run(*fit, "--no-cache")
    uncached = Path("m.tk").read_bytes()
    assert "Extracting" in run(*fit, "--cache", "mine").err
    assert not list(cache_folder.iterdir())
    again = run(*fit, "--cache", "mine").err + run("predict", "m.tk", train, "--cache", "mine").err
    assert "Extracting" not in again
    assert "codebooks" not in again
    assert Path("m.tk").read_bytes() == uncached
    assert "contradicts" in run(*fit, "--cache", "mine", "--no-cache", status=1).err

    Path("mine/notes.txt").touch()
    assert "0.0 MB of at most 5,000 MB" in run("cache").out
    run("cache", "--cache", "mine", "--clear")
    assert list(Path("mine").iterdir()) == [Path("mine/notes.txt")]


def test_a_truncated_jpeg_is_named_on_every_run(run, train):
    whole = train / "blue" / "whole.jpg"
    Image.open(train / "blue" / "0.png").resize((200, 200)).save(whole)
    for name in ("cut.jpg", "cut-too.jpg"):
        whole.with_name(name).write_bytes(whole.read_bytes()[:-300])
    for _ in range(2):
        notices = run("fit", train, *QUICK).err
        assert "cut.jpg" in notices
        assert "Skipped 2 unreadable images" in notices
        assert "Copies" not in notices
        assert run("predict", "m.tk", train).out.count("is truncated") == 2
    assert "cut-too.jpg" in run("fit", train, *QUICK, "--strict", status=1).err


def test_copies(run, train, photos, monkeypatch):
    folds, make_folds = [], _classifier_cv.selection.make_folds
    monkeypatch.setattr(
        _classifier_cv.selection, "make_folds", lambda *a: folds.extend(make_folds(*a)) or folds
    )
    for letter in "ab":  # rows 0, 1 and 2 are then one image
        shutil.copy(train / "[red]" / "0.png", train / "[red]" / f"0{letter}.png")
    assert "another training image: 2 of 20" in run("fit", train, *QUICK).err
    assert sorted(len({0, 1, 2} & set(test)) for _, test in folds) == [0, 0, 3]

    test = shutil.copytree(photos / "test", "test")
    assert "training data" not in run("evaluate", "m.tk", test).err
    shutil.copy(train / "blue" / "3.png", "test/blue/leaked.png")
    result = run("evaluate", "m.tk", test, "--json")
    assert "training data: 1 of 7 images" in result.err
    assert json.loads(result.out)["in_training"] == 1


def test_a_forest_from_a_toml_file(run, train):
    Path("own.toml").write_text('[[features]]\nfamily="BoW-C"\ncodebook="forest"\nwords=40')
    assert "forest" in run("features", train, "--features", "own.toml", "-o", "f.npz").out
    run("fit", train, "--features", "own.toml", *QUICK)
    Path("own.toml").unlink()
    run("predict", "m.tk", "f.npz")


@pytest.mark.parametrize("command", ["fit", "features"])
def test_features_are_checked_before_the_data(run, command):
    result = run(command, "missing", "--features", "fast+dino", "-o", "f.npz", status=1)
    assert "no features named 'dino'" in result.err
