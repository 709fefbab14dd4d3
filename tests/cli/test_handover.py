"""predict with --columns, --sort-into and -o FILE.xlsx. The gallery is tested with the pages."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from taxokern import ImageFeatures, MKLClassifierCV, Taxonomy
from taxokern.features import FeatureSpec
from taxokern.model import Model, _predictions, save

ODD = {"[red]": "../up", "green": "NUL", "blue": "_unknown"}
FOLDERS = {"[red]": "__up", "green": "NUL_", "blue": "_unknown~"}
RANKS = {"path": ["cool", "cool", "warm"], "tribe": [None, "=t", None]}


def fit(photos, path, labels, taxonomy=None):
    images = sorted(photos.glob("train/*/*.png"))
    y = labels(pd.Series([image.parent.name for image in images]))
    features = ImageFeatures([FeatureSpec("HoC", "rgb")], cache=False)
    model = Model(MKLClassifierCV([2], Cs=[10]), features=features, taxonomy=taxonomy)
    save(model.fit(images, y), path)
    return path


@pytest.fixture(scope="module")
def odd_model(photos, tmp_path_factory):
    taxonomy = Taxonomy.from_paths(pd.DataFrame(RANKS | {"species": ["_unknown", "NUL", "../up"]}))
    path = tmp_path_factory.mktemp("model") / "odd.tk"
    return fit(photos, path, lambda names: names.map(ODD).to_numpy(str), taxonomy)


def files_in(folder):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows_of(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


def test_photos_are_copied_once_and_stay_inside(run, photos, odd_model, monkeypatch):
    monkeypatch.setattr(_predictions, "_BATCH_IMAGES", 4)
    shutil.copytree(photos / "test", "new")
    shutil.copy(photos / "train/green/5.png", "new/0.png")
    Path("new/broken.png").write_text("no image")
    Path("new/gone.png").symlink_to("nowhere")
    before = files_in(".")
    command = "predict", odd_model, "new", "--unknown-rate", 0, "--sort-into", "new/out"
    first = run(*command)
    assert "Copied 8 photos into 4 folders" in first.err
    assert "did not copy, 1 file: 'new/gone.png'" in first.err
    rows, copies = rows_of(first).query("copy != ''"), files_in("new/out")
    assert copies == {row.copy: before[row.item] for row in rows.itertuples()}
    for row in rows.itertuples():
        expected = "_unreadable" if row.error else FOLDERS.get(Path(row.item).parent.name, "NUL_")
        assert row.copy.startswith(expected)
    after = files_in(".")
    assert after == before | {f"new/out/{name}": data for name, data in copies.items()}

    again = run(*command)
    assert (again.out, files_in(".")) == (first.out, after)
    assert "Left out 8 photos already sorted" in again.err
    assert "found 8 there already" in again.err
    assert "earlier file" not in again.err

    changed = run(*command[:3], *command[5:], "--unknown-rate", 1)
    assert "also holds 7 earlier files" in changed.err
    assert len(files_in("new/out/_unknown")) == 7


def test_coarse_answers_have_folders_and_fewer_ranks(run, photos, odd_model):
    def predict(*options):
        common = "--unknown-rate", 0, "--columns", "ranks", "--sort-into", "out"
        return rows_of(run("predict", odd_model, photos / "test", *common, *options))

    rows = predict().drop_duplicates("label").set_index("label").iloc[:, -3:]
    assert rows.T.to_dict("list") == {
        "../up": ["warm", "", "../up"],
        "_unknown": ["cool", "", "_unknown"],
        "NUL": ["cool", "'=t", "NUL"],
    }
    assert list(rows) == ["rank:path", "tribe", "species"]
    unsure = predict("--min-confidence", 1)
    assert set(unsure["species"]) == {""}
    assert {copy.split("/")[0] for copy in unsure["copy"]} == {"_unsure"}


def test_several_labels_give_several_copies(run, photos):
    def labels(names):
        return pd.DataFrame({"a;b": names == "green", "c": names != "[red]"}).astype(float)

    taxonomy = Taxonomy.from_paths(["pair > a;b", "pair > c", "other"])
    fit(photos, "m.tk", labels, taxonomy)
    options = "--sort-into", "out", "--columns", "ranks", "--report", "out/index.html"
    run("predict", "m.tk", photos / "test", "-o", "out/p.jsonl", *options)
    rows = list(map(json.loads, Path("out/p.jsonl").read_text().splitlines()))[::2]
    assert [row["copy"] for row in rows] == [
        ["_no-label/0.png"],
        ["c/0.png"],
        ["a;b/0.png", f"c/{rows[2]['copy'][1][2:]}"],
    ]
    assert [row["level_2"] for row in rows] == [[], ["c"], ["a;b", "c"]]
    assert "sum of the label" in Path("out/index.html").read_text()


def test_date_and_position_in_every_format(run, photos, photo_model):
    south_west = {1: "S", 2: (33.0, 51.0, 36.0), 3: "W", 4: (70.0, 30.0, 0.0)}
    cases = [
        ("2024:06:01 00:00:00", south_west),
        ("0000:00:00 00:00:00", {**south_west, GPS.GPSStatus: "V"}),
        ("    :  :     :  :  ", {1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}),
        ("2024-12-31T23:59:58", {2: south_west[2], 4: south_west[4]}),  # in which hemisphere?
    ]
    for number, (date, gps) in enumerate(cases):
        exif = Image.Exif()
        exif[Base.DateTime] = "2026:01:01 10:00:00"
        exif[IFD.Exif], exif[IFD.GPSInfo] = {Base.DateTimeOriginal: date}, gps
        Image.open(photos / "test/green/0.png").save(f"{number}.jpg", exif=exif)
    Path("4.jpg").write_text("no image")
    dates = ["2024-06-01 00:00:00", None, None, "2024-12-31 23:59:58", None]
    readers = {"csv": pd.read_csv, "xlsx": pd.read_excel}
    for suffix in "csv", "xlsx", "jsonl":
        result = run("predict", photo_model, ".", "--columns", "exif", "-o", name := f"p.{suffix}")
        assert "Of 5 photos, EXIF gives no date for 3 and no position for 4" in result.err
        rows = readers[suffix](name) if suffix in readers else pd.read_json(name, lines=True)
        assert pd.to_datetime(rows["date"]).tolist() == pd.to_datetime(dates).tolist()
        expected = [[-33.86, -70.5]] + [[np.nan, np.nan]] * 4
        np.testing.assert_allclose(rows[["latitude", "longitude"]], expected)


def test_what_cannot_work_is_refused_before_any_row(run, photos, photo_model, table):
    table.to_csv("t.csv", index=False)
    run("fit", "t.csv", "-o", "t.tk", "-p2", "-C1", "--metric", "none")
    Path("linked").mkdir()
    Path("linked/green").symlink_to(Path.cwd())
    of_photos, of_table = (photo_model, photos / "test"), ("t.tk", "t.csv")
    for arguments, message in [
        ((*of_table, "--sort-into", "out"), "--sort-into needs photos"),
        ((*of_table, "--columns", "exif"), "--columns exif needs photos"),
        ((*of_table, "--columns", "ranks"), "needs a taxonomy"),
        ((*of_table, "--columns", "gps"), "one of 'ranks', 'exif'"),
        ((*of_table, "--report", "page.pdf"), "ends in .html"),
        ((*of_table, "--report", "p.html", "--rank", 2), "--report cannot be combined"),
        ((*of_photos, "--sort-into", "t.csv"), "not a folder"),
        ((*of_photos, "--sort-into", "linked"), "is a file or a link"),
        ((*of_photos, "--sort-into", photos / "test"), "All the photos are in"),
    ]:
        result = run("predict", *arguments, status=1)
        assert (message in result.err, result.out) == (True, "")
    assert not Path("out").exists()

    run("predict", *of_table, "-o", "p.xlsx")
    assert pd.read_excel("p.xlsx", dtype=object)["label"].tolist() == table["label"].tolist()
    old, text = Path("p.xlsx").read_bytes(), Path("t.csv").read_text()
    Path("t.csv").write_text(text + "late,1,oops,1,a\n")
    assert "oops" in run("predict", *of_table, "-o", "p.xlsx", status=1).err
    assert Path("p.xlsx").read_bytes() == old
