"""The page of `predict --report`."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver.common.by import By

from taxokern import ImageFeatures, MKLClassifierCV, Views
from taxokern.cli import main
from taxokern.features import FeatureSpec
from taxokern.model import Model, _predictions, save
from taxokern.workflows import _gallery

NAMES = np.array(["<script>alert(1)</script>", "=b", "c"])


def predict(folder, model, data, *options):
    save(model, folder / "m.tk")
    outputs = "-o", folder / "p.jsonl", "--report", folder / "p.html"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(list(map(str, ["predict", folder / "m.tk", data, *outputs, *options])))
    return pd.read_json(folder / "p.jsonl", lines=True)


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return page.execute_script(script, selector)


def test_a_long_table_is_counted_whole_and_shown_in_part(
    tmp_path, open_page, download, monkeypatch
):
    monkeypatch.setattr(_predictions, "_BATCH_ROWS", 250)
    monkeypatch.setattr(_gallery, "_MAX_EXAMPLES", 50)
    rng = np.random.default_rng(0)

    def draw(*sizes):
        codes = np.repeat(range(3), sizes)
        return rng.normal(size=(len(codes), 3)) + 1.8 * np.eye(3)[codes], NAMES[codes]

    X, y = draw(200, 60, 40)
    model = Model(MKLClassifierCV([2], Cs=[1], metric="none")).fit(Views({"v": X}), y)
    truth = pd.Series([50, 250, 700], ["<script>alert(1)</script>", "'=b", "c"])
    np.savez(tmp_path / "new.npz", v=draw(*truth)[0])
    rows = predict(tmp_path, model, tmp_path / "new.npz", "--unknown-rate", 0)
    page = open_page(tmp_path / "p.html")
    assert "shows 50 of 1,000 rows" in page.find_element(By.CSS_SELECTOR, ".notice").text
    assert len(texts(page, ".tiles li")) == 50
    counts = pd.read_csv(download("#counts a[download]"), index_col=0).loc[truth.index]
    assert counts["Answers"].tolist() == [(rows["label"] == name).sum() for name in NAMES]
    sure = rows["label"][rows["probability"] >= 0.9]
    assert counts["Confident"].tolist() == [(sure == name).sum() for name in NAMES]
    errors = counts.sub(truth, axis=0).abs().sum()
    assert errors["Estimated count"] < errors["Answers"]
    for place, name in enumerate(texts(page, "#answers summary b"), 1):
        items = texts(page, f"#answers details:nth-of-type({place}) .name")
        assert set(rows.set_index("item")["label"][list(map(int, items))]) == {name}


def test_every_photo_is_shown_once_without_its_folder(tmp_path, open_page):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{n}.png" for n in range(12)]
    for n, path in enumerate(paths):
        pixels = rng.integers(80, size=(24, 24, 3)) + 170 * np.eye(3)[n % 3]
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    features = ImageFeatures([FeatureSpec("HoC", "rgb")], cache=False, n_jobs=1)
    model = Model(MKLClassifierCV([2], Cs=[1]), features=features).fit(paths, np.tile(NAMES, 4))
    paths.append(tmp_path / "stranger.png")
    Image.new("RGB", (24, 24), "white").save(paths[-1])
    (tmp_path / "broken.png").write_text("no image")
    rows = predict(tmp_path, model, tmp_path, "--unknown-rate", 0.2)
    page = open_page(tmp_path / "p.html")
    assert sorted(texts(page, ".file")) == sorted(path.name for path in paths)
    assert len(texts(page, "#unknown img")) == (rows["status"] == "unknown").sum() > 0
    assert texts(page, "#unreadable .name") == ["broken.png"]
    assert not texts(page, "#answers .notice")
    assert "can be worse than the answers" in texts(page, "#counts .notice")[0]
    assert str(tmp_path) not in page.page_source
