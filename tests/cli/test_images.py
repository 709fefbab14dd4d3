import io
import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from taxokern import load
from taxokern.workflows import _demo

QUICK = ["-o", "m.tk", "-p", "2", "-C", "10"]


@pytest.fixture
def damaged(photos, tmp_path):
    """The training images, and one that is cut short."""
    folder = shutil.copytree(photos / "train", tmp_path / "damaged")
    (folder / "blue" / "cut.png").write_bytes((folder / "blue" / "0.png").read_bytes()[:100])
    return folder


def test_predict_and_evaluate(run, photos, photo_model):
    frame = pd.read_csv(io.StringIO(run("predict", photo_model, photos / "test").out))
    assert list(frame)[:3] + list(frame)[-1:] == ["item", "label", "probability", "error"]
    assert frame["label"].tolist() == [Path(item).parent.name for item in frame["item"]]
    assert load(photo_model).predict(frame["item"]).tolist() == frame["label"].tolist()
    summary = json.loads(run("evaluate", photo_model, photos, "--split", "test", "--json").out)
    assert (summary["accuracy"], summary["rows"]) == (1, 6)


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate", "features"])
def test_unreadable_images_are_named_and_counted(run, damaged, photo_model, command):
    arguments = {"fit": [damaged, *QUICK], "features": [damaged, "-o", "f.npz"]}
    arguments = [command, *arguments.get(command, [photo_model, damaged])]
    assert "cut.png" in run(*arguments, "--strict", status=1).err
    assert list(Path().iterdir()) == [Path("damaged")]
    result = run(*arguments)
    assert "cut.png" in result.err
    assert "Skipped 1 unreadable image;" in result.err


def test_predict_keeps_the_row_of_an_unreadable_image(run, damaged, photo_model):
    frame = pd.read_csv(io.StringIO(run("predict", photo_model, damaged).out), index_col="item")
    cut = frame.index.str.endswith("cut.png")
    assert len(frame) == 19
    assert frame["label"].isna().tolist() == frame["error"].notna().tolist() == cut.tolist()
    assert (frame["status"] == "error").tolist() == cut.tolist()
    assert ",6,blue," in run("predict", photo_model, damaged).out

    run("predict", photo_model, damaged / "blue" / "cut.png", "-o", "out.jsonl")
    row = json.loads(Path("out.jsonl").read_text())
    assert row["label"] is row["probability"] is None
    assert row["status"] == "error"
    assert "truncated" in row["error"]


def test_an_image_is_never_overwritten(run, damaged):
    assert "one of the inputs" in run("fit", damaged, "-o", damaged / "blue/0.png", status=1).err


def test_multilabel(run, photos):
    concepts = {"[red]": "warm;pure", "green": "pure", "blue": "cold"}
    images = sorted((photos / "train").glob("*/*.png"))
    rows = [(path.relative_to(photos / "train"), concepts[path.parent.name]) for path in images]
    pd.DataFrame(rows, columns=["image", "labels"]).to_csv("labels.csv", index=False)
    data = [photos / "train", "--labels", "labels.csv"]
    assert run("fit", *data, *QUICK).out.startswith("18 images, 3 concepts")

    summary = json.loads(run("evaluate", "m.tk", *data, "--json").out)
    assert (summary["mean_ap"], summary["ap_definition"]) == (pytest.approx(1), "step")
    assert "11-point AP  envelope AP  step AP" in run("evaluate", "m.tk", *data).out
    red = photos / "test" / "[red]" / "0.png"
    assert ",pure;warm," in run("predict", "m.tk", red).out
    run("predict", "m.tk", red, "-o", "out.jsonl")
    row = json.loads(Path("out.jsonl").read_text())
    assert (row["label"], len(row["probability"])) == (["pure", "warm"], 2)


def test_features_give_the_result_of_their_images(run, photos, photo_model):
    run("features", photos, "--split", "train", "-o", "train.npz")
    run("features", photos, "--split", "test", "-o", "test.npz", "--model", "train.codebooks.tk")
    run("fit", "train.npz", *QUICK)
    pairs = [("m.tk", "test.npz"), (photo_model, "test.npz"), (photo_model, photos / "test")]
    frames = [pd.read_csv(io.StringIO(run("predict", *pair, "--scores").out)) for pair in pairs]
    for frame in frames[:2]:
        pd.testing.assert_frame_equal(frame, frames[2].drop(columns="error"), atol=1e-4)

    run("features", photos / "test", "--no-labels", "-o", "own.npz")
    for model in ("m.tk", photo_model):
        assert "other codebooks" in run("predict", model, "own.npz", status=1).err


def test_demo_and_the_commands_it_suggests(run, monkeypatch):
    sample = _demo._sample()
    assert len(sample) == 2000
    few = {
        name: image
        for name, image in sample.items()
        if Path(name).parent.name in ("bag", "sandal", "trouser") and int(Path(name).stem) < 9
    }
    monkeypatch.setattr(_demo, "_sample", lambda: few)
    lines = run("demo", "-o", "my demo").out.splitlines()
    scores = {}
    for method in ("best single view", "average of", "lp-norm MKL", "tree of metrics"):
        (row,) = [line for line in lines if line.startswith(method)]
        scores[method] = accuracy, _, similarity = row.split()[-3:]
        assert float(similarity.rstrip("%")) >= float(accuracy.rstrip("%")) > 70
    assert any(line.startswith("With --target-accuracy 0.95") for line in lines)
    page = Path("my demo/report.html").read_text("utf-8")
    assert f">{scores['lp-norm MKL'][0]}</dd>" in page
    assert "data:image/webp" in page
    similar, evaluate, predict, _ = (shlex.split(line)[1:] for line in lines[-4:])
    report = run(*evaluate).out
    assert f"Accuracy: {scores['lp-norm MKL'][0]}" in report
    assert f"Semantic similarity: {scores['lp-norm MKL'][2]}" in report
    assert "my demo/images/train/bag/" in run(*similar).out
    run(*predict)
    assert len(pd.read_csv("my demo/predictions.csv")) == 27


def test_demo_leaves_other_files_alone(run):
    Path("images").mkdir()
    Path("images/mine.png").touch()
    assert "not one of the demo's files" in run("demo", "-o", ".", status=1).err
    assert list(Path().rglob("*.png")) == [Path("images/mine.png")]


def test_a_test_folder_with_one_of_two_namesakes(run, photos):
    shutil.copytree(photos / "train/green", "old/bird/crane")
    shutil.copytree(photos / "train/blue", "old/machine/crane")
    shutil.copytree(photos / "test/green", "new/bird/crane")
    run("fit", "old", "-o", "m.tk", "-p", "2", "-C", "10")
    summary = json.loads(run("evaluate", "m.tk", "new", "--json").out)
    assert summary["classes"] == {"bird > crane": {"rows": 2, "accuracy": 1}}
