"""The page of `taxokern explain` in a browser."""

import numpy as np
import pandas as pd
from PIL import Image
from selenium.webdriver.common.by import By

from taxokern import ImageFeatures, MKLClassifier
from taxokern.datasets import Dataset
from taxokern.features import FeatureSpec
from taxokern.model import Model
from taxokern.report._internal import write_answers_page
from taxokern.workflows._internal import for_page


def test_the_page_shows_its_photos_and_saves_the_neighbours(tmp_path, open_page, download):
    rng, paths = np.random.default_rng(0), [tmp_path / f"<i>{row}.png" for row in range(6)]
    for row, path in enumerate(paths):
        pixels = rng.integers(80, size=(24, 24, 3), dtype=np.uint8)
        pixels[..., row % 2] += 170
        Image.fromarray(pixels).save(path)
    features = ImageFeatures([FeatureSpec("HoC", "rgb", ["1x1"])], cache=False, n_jobs=1)
    model = Model(MKLClassifier(), features=features).fit(paths, ["<b>red", "green"] * 3)
    explanation = for_page(model, Dataset([str(paths[0])], paths[:1]), 2, 2, None)
    write_answers_page(tmp_path / "page.html", "Why", model, explanation, 1)

    page = open_page(tmp_path / "page.html")
    headings = [heading.text for heading in page.find_elements(By.TAG_NAME, "h4")]
    assert headings == ["Answer: <b>red", "Rival: green"]
    images = page.find_elements(By.CSS_SELECTOR, ".explained img")
    assert [image.get_property("naturalWidth") > 0 for image in images] == [True] * 6
    saved = pd.read_csv(download("#answers > .downloads a"))
    assert saved["neighbour"][0] == saved["item"][0] == "<i>0.png"
    assert saved["role"].tolist() == ["answer", "answer", "rival", "rival"]
