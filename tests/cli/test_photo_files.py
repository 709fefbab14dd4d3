import base64
import io
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from taxokern.model import load

QUICK = "--features", "colours.toml", "-p", "2", "-C", "10"


@pytest.fixture(autouse=True)
def _colours(run):
    Path("colours.toml").write_text('[[features]]\nfamily = "HoC"\n')


def write_photos(folders, names, white=255):
    """The first class is dark and the second bright."""
    rng, paths = np.random.default_rng(0), []
    for level, folder in zip((0.2, 0.7), folders, strict=True):
        Path(folder).mkdir(parents=True)
        for name in names:
            values = white * (level + 0.3 * rng.random((24, 24)))
            paths.append(Path(folder, name))
            Image.fromarray(values.astype("u1" if white == 255 else "u2")).save(paths[-1])
    return paths


def test_names_that_are_not_utf_8_are_written_as_in_urls(run):
    names = ["1.png", "2.png", "caf\udce8.png", "caf\udce9.png"]
    try:
        paths = write_photos(["d\udce9/a", "d\udce9/th\udce9"], names)
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names.")
    labels = ["a"] * 4 + ["th%E9"] * 4
    run("fit", "d\udce9", "-o", "m.tk", *QUICK)
    run("features", "d\udce9", "-o", "f.npz", "--model", "m.tk")
    run("predict", "m.tk", "d\udce9", "-o", "p.jsonl")
    tables = [pd.DataFrame(map(json.loads, Path("p.jsonl").read_text().splitlines()))]
    tables += [
        pd.read_csv(io.StringIO(run("predict", "m.tk", d).out)) for d in ("d\udce9", "f.npz")
    ]
    for table in tables:
        assert list(map(unquote_to_bytes, table["item"])) == list(map(os.fsencode, paths))
        assert table["label"].tolist() == labels

    tables[0][["item", "label"]][::-1].to_csv("labels.csv", index=False)
    shown = run("evaluate", "m.tk", "d\udce9", "--labels", "labels.csv", "--report", "r.html")
    assert "Accuracy: 100.0%" in shown.out
    assert "caf%E9.png" in Path("r.html").read_text()


def test_the_pixel_range_follows_the_model(run):
    write_photos(["d/dim", "d/lit"], [f"{i}.png" for i in range(4)], white=4095)
    assert "4095 as white" in run("fit", "d", "-o", "m.tk", *QUICK).err
    run("features", "d/dim", "-o", "f.npz", "--model", "m.tk", "--no-labels")
    assert set(pd.read_csv(io.StringIO(run("predict", "m.tk", "f.npz").out))["label"]) == {"dim"}
    run("evaluate", "m.tk", "d", "--report", "r.html")
    thumbnails = re.findall(r"webp;base64,([\w+/=]+)", Path("r.html").read_text())
    means = [np.mean(Image.open(io.BytesIO(base64.b64decode(data)))) for data in thumbnails]
    assert (min(means), max(means)) == pytest.approx((0.35 * 255, 0.85 * 255), abs=5)

    write_photos(["new/dim", "new/lit"], ["1.png"], white=8000)
    assert "0 to 4095 are clipped: 1." in run("predict", "m.tk", "new").err
    assert "as white" not in run("fit", "d", "-o", "m.tk", "--pixel-range", "9,5000", *QUICK).err
    assert load("m.tk").features_.pixel_range_ == (9, 5000)
    refused = run("features", "d", "-o", "f.npz", "--model", "m.tk", "--pixel-range", 9, status=1)
    assert "is taken from the model" in refused.err
    assert "BLACK,WHITE" in run("fit", "d", "-o", "m.tk", "--pixel-range", "1,2,3", status=1).err


def test_a_model_does_not_record_ignored_folders(run):
    write_photos(["d/dim", "d/lit"], [f"{i}.png" for i in range(4)])
    for name in "unsorted", "old":
        shutil.copytree("d/dim", f"d/{name}")
    ignore = "--ignore-folder", "unsorted", "--ignore-folder", "old"
    assert "8 images, 2 labels" in run("fit", "d", "-o", "m.tk", *ignore, *QUICK).out
    assert len(run("predict", "m.tk", "d").out.splitlines()) == 1 + 16
    assert len(run("predict", "m.tk", "d", *ignore).out.splitlines()) == 1 + 8
