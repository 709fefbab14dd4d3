"""`explain` and `similar` on photos, and the pages of `explain`."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

QUICK = "-p", "2", "-C", "10", "--jobs", "1"


def read(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"label": str})


def test_a_photo_gets_the_neighbours_of_its_answer_and_of_its_rival(run, photos, photo_model):
    query = photos / "train" / "green" / "3.png"
    table = read(run("explain", photo_model, query, "--top", "2"))
    assert [*table] == ["item", "role", "label", "probability", "rank", "neighbour", "distance"]
    assert table["role"].tolist() == ["answer", "answer", "rival", "rival"]
    assert table["label"].tolist() == [Path(item).parent.name for item in table["neighbour"]]
    assert (table["neighbour"][0], table["distance"][0]) == (str(query), pytest.approx(0, abs=0.01))

    best = read(run("predict", photo_model, query, "--top", "2")).iloc[0]
    assert table["label"][[0, 2]].tolist() == [best["leaf"], best["leaf_2"]]
    assert table["probability"][0] == pytest.approx(best["probability"], abs=1e-3)

    similar = read(run("similar", photo_model, query, "-n", "100"))
    assert [*similar] == ["query", "rank", "item", "label", "distance"]
    assert len(similar) == 18
    for label, lines in table.groupby("label"):
        assert (
            lines["neighbour"].tolist() == similar["item"][similar["label"] == label][:2].tolist()
        )


@pytest.mark.parametrize("method", [QUICK, ["--method", "tom"]], ids=["mkl", "tom"])
def test_the_page_shows_no_training_photo_that_has_changed(run, photos, method, monkeypatch):
    shutil.copytree(photos / "train", "train")
    Path("specs.toml").write_text('[[features]]\nfamily = "HoC"\ncolours = "rgb"\n')
    run("fit", "train", "--features", "specs.toml", "-o", "m.tk", *method)
    shutil.copy(photos / "test" / "green" / "0.png", "train/green/0.png")
    Path("train/green/1.png").unlink()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("broken.png").write_text("no image")
    query = photos / "test" / "green" / "1.png"
    result = run("explain", "../m.tk", "broken.png", query, "--top", "6", "--report", "page.html")
    assert "only the names of 2 training images" in result.err
    assert "Skipped 1 unreadable image" in result.err
    assert set(read(result)["item"]) == {str(query)}
    page = Path("page.html").read_text()
    assert "The parts that spoke for green" in page
    assert page.count('<img id="photo-') == 2 + 4 + 6


def test_rows_and_models_have_pages_too(run, table):
    table.to_csv("rows.csv", index=False)
    run("fit", "rows.csv", "-o", "m.tk", *QUICK)
    printed = run("explain", "m.tk", "rows.csv", "--report", "rows.html").out
    assert printed == run("explain", "m.tk", "rows.csv").out
    page = Path("rows.html").read_text()
    assert "first 50 of 60 rows" in page
    assert page.count("Features for and against =cmd()") == 17
    assert page.count("Distance 0.00") == 50

    assert run("explain", "m.tk", "--report", "model.html").out == run("explain", "m.tk").out
    assert "Features that matter" in Path("model.html").read_text()
    assert ".html" in run("explain", "m.tk", "--report", "rows.csv", status=1).err


def test_a_model_of_photos_has_a_page_on_its_views(run, photo_model):
    run("explain", photo_model, "--report", "model.html")
    assert "Which views are needed" in Path("model.html").read_text()
