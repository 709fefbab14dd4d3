"""What a reader can open, copy, save and print from a model's page."""

import base64
import copy
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pypdf import PdfReader
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from taxokern import ImageFeatures, MKLClassifierCV, Views
from taxokern.evaluation import evaluate
from taxokern.features import FeatureSpec
from taxokern.features._classical.specs import COLOUR_SETS, FAST, PAPER
from taxokern.model import Model
from taxokern.report import write_report
from taxokern.report.pages._thumbnails import short_names_of_sets
from taxokern.report.pages._view_names import explain_names

FORMULA, QUOTED = "=1+1", 'grün, "<b>"'
COLOURS = {FORMULA: (200, 0, 0), QUOTED: (0, 200, 0), "blue": (0, 0, 200), "moth": (130, 130, 130)}
LONG = "a photo with a very long name that would not fit under its tile"


def make_photos(folder, labels, seed):
    rng, paths = (
        np.random.default_rng(seed),
        [folder / f"{LONG} {n}.png" for n in range(len(labels))],
    )
    folder.mkdir()
    for path, label in zip(paths, labels, strict=True):
        pixels = rng.integers(50, size=(24, 32, 3)) + COLOURS[label]
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return paths


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Photos in train/ and test/ with the same names, some wrong labels, and strangers."""
    folder = tmp_path_factory.mktemp("survey")
    labels = np.array([FORMULA, QUOTED, "blue"] * 20)
    training = make_photos(folder / "train", labels, 0)
    labels[:3] = np.roll(labels[:3], 1)
    features = ImageFeatures(FeatureSpec("HoC", "rgb"), cache=False, n_jobs=1, on_error="absent")
    model = Model(MKLClassifierCV(ps=[2], Cs=[1], n_jobs=1), features=features)
    model.fit(training, labels)
    truth = np.array([FORMULA] * 5 + [QUOTED] * 5 + ["blue"] * 3 + ["moth"] * 4 + [FORMULA])
    test = make_photos(folder / "test", truth, 1)
    test[-1].write_text("not a photo")
    truth[:2], truth[10:13], truth[5] = "blue", QUOTED, "moth"  # so that no blue one is right
    with pytest.warns(UserWarning, match="never saw|not an image"):
        result = evaluate(model, test, truth, n_jobs=1)
    write_report(result, folder / "page.html", n_jobs=1)
    return result, model.decide(test[:-1]).assign(truth=truth[:-1]), folder / "page.html"


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
    return page.execute_script(script, selector)


def find(page, selector):
    return page.find_element(By.CSS_SELECTOR, selector)


def pasted(page):
    add = "return arguments[0].appendChild(document.createElement('textarea'))"
    box = page.execute_script(add, page.find_elements(By.CSS_SELECTOR, "dialog[open]")[0])
    box.send_keys(Keys.CONTROL, "v")
    return box.get_property("value")


def test_strangers_are_scored_apart(survey, open_page):
    result, answers, path = survey
    known, flagged = answers["truth"] != "moth", answers["status"] == "unknown"
    right = answers["leaf"] == answers["truth"]
    assert 0 < flagged[~known].mean() < 1
    expected = {
        "known_accuracy": right[known].mean(),
        "known_balanced_accuracy": balanced_accuracy_score(
            *answers[known][["truth", "leaf"]].T.values
        ),
        "unknown_share": flagged.mean(),
        "open_set_accuracy": (right & ~flagged | flagged & ~known).mean(),
        "accuracy": right.mean(),
    }
    assert {key: result.scores[key] for key in expected} == pytest.approx(expected)
    page = open_page(path)
    cards = dict(zip(texts(page, ".card dt"), texts(page, ".card .figure"), strict=True))
    assert cards["Accuracy"] == f"{right[known].mean():.1%}"
    assert cards["Unknown rate"] == f"{flagged.mean():.1%}"
    assert cards["Strangers flagged"] == f"{flagged[~known].mean():.1%}"
    assert "moth" not in texts(page, "#classes td")
    caught = find(page, "#confusion .heat tbody tr:last-child td:last-child")
    assert (caught.text, caught.get_attribute("class")[0]) == (str(flagged[~known].sum()), "b")

    notices = " ".join(texts(page, "main > .notice > p"))
    assert f"could not be read. test/{LONG} 17.png" in notices
    assert f"are spelled. test/{LONG} 5.png" in notices
    assert "hoc-rgb-3x1" in texts(page, "#names dt")
    assert str(path.parent) not in page.page_source

    # The class at 0% still has best-ranked photos, but none of them has a tick.
    marks = page.execute_script(
        "return [...document.querySelectorAll('#examples details')].map(gallery => "
        "[gallery.querySelector('b').textContent, gallery.querySelectorAll('.right').length])"
    )
    assert dict(marks) == right[known].groupby(answers["truth"]).sum().to_dict()
    assert dict(marks)["blue"] == 0


def test_paths_are_short_even_if_the_model_knows_no_training_images(survey, tmp_path):
    result = copy.deepcopy(survey[0])
    result.model.image_hashes_, result.model.items_ = None, np.arange(60).astype(str)
    write_report(result, tmp_path / "page.html", n_jobs=1)
    assert str(survey[2].parent) not in (tmp_path / "page.html").read_text("utf-8")


def test_a_cell_opens_its_photos(survey, open_page):
    page = open_page(survey[2])
    assert texts(page, "#confusion .heat tbody th")[:2] == [FORMULA, "blue"]
    find(page, "#confusion .heat tbody tr:nth-child(2) td").send_keys(Keys.ENTER)
    assert find(page, "#cell-title").text == f"Labelled blue, predicted {FORMULA}"
    shown = page.find_elements(By.CSS_SELECTOR, "#cell > :not([hidden]) .file")
    names = [name.text for name in shown]
    assert sorted(names) == [f"test/{LONG} {n}.png" for n in (0, 1)]
    assert all(name.get_property("scrollWidth") <= name.size["width"] + 1 for name in shown)

    (tile := find(page, "#cell > :not([hidden]) img")).click()
    large = find(page, "#viewer img")
    assert large.get_attribute("src") == tile.get_attribute("src")
    assert large.size["height"] > 1.5 * tile.size["height"]
    ActionChains(page).send_keys(Keys.ARROW_RIGHT).perform()
    assert find(page, "#viewer .file").text == names[1]
    ActionChains(page).send_keys(Keys.ESCAPE).perform()
    find(page, "[data-copy-names]").click()
    assert pasted(page).splitlines() == names


def test_tables_and_figures_are_saved(survey, open_page, download):
    result, _, path = survey
    page = open_page(path)
    saved = download("#confusion figure .downloads a")
    assert saved.name == "confusion-matrix.csv"
    matrix = pd.read_csv(saved, index_col=0)
    assert matrix.index.tolist() == [f"'{FORMULA}", "blue", QUOTED, "moth"]
    shown = [int(n or 0) for n in texts(page, "#confusion .heat tbody td")]
    assert matrix.to_numpy().ravel().tolist() == shown

    drawing = ElementTree.parse(download("#confusion [data-save-svg]"))
    written = [text.text for text in drawing.findall(".//{*}text")]
    assert written.count(QUOTED) == 2
    assert [int(text) for text in written if text.isdigit()] == [n for n in shown if n]
    assert len(drawing.findall(".//{*}rect")) > len(shown)

    suspects, expected = pd.read_csv(download("#suspects .downloads a")), result.model.suspects()
    assert sorted(suspects["Training row"]) == [f"train/{LONG} {n}.png" for n in range(3)]
    assert np.allclose(
        suspects["Probability of the label"], expected["label_probability"], atol=1e-6
    )
    assert page.execute_script(
        "return [...document.querySelectorAll('section table')].every(table => "
        "table.closest('.scroll').parentNode.querySelector('.downloads a'))"
    )


def test_labels_to_check_are_complete_or_say_where_they_stop(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = Views({"noise": rng.normal(size=(200, 3))}), np.arange(200) % 2
    model = Model(MKLClassifierCV(ps=[2], Cs=[1], metric="none", n_jobs=1)).fit(X, y)

    def section():
        write_report(evaluate(model, X, y), tmp_path / "page.html")
        return (tmp_path / "page.html").read_text("utf-8").split('<section id="suspects">')[1]

    assert (n := len(model.suspects(1000))) > 60
    assert f"For {n} training rows" in (text := section())
    assert "and 0 are above 50 points" in text
    assert text.count("<tr>") == 1 + n
    monkeypatch.setattr("taxokern.report.pages._tables._MAX_TABLE_ROWS", 60)
    assert f"Showing the first 60 of {n} rows. The CSV file has all of them." in section()


def test_printing_keeps_a_large_figure_on_one_sheet(open_page, tmp_path):
    names = np.array([f"class{n:02}" for n in range(39)])
    X = Views({"x": np.random.default_rng(0).normal(size=(78, 2))})
    learner = make_pipeline(FunctionTransformer(lambda X: X["x"]), NearestCentroid())
    model = Model(learner).fit(X, np.tile(names, 2))
    write_report(evaluate(model, X, np.tile(names, 2)), tmp_path / "page.html")
    printed = open_page(tmp_path / "page.html").execute_cdp_cmd("Page.printToPDF", {})["data"]
    sheets = [
        sheet.extract_text() for sheet in PdfReader(io.BytesIO(base64.b64decode(printed))).pages
    ]
    (sheet,) = [text for text in sheets if "label ↓" in text]
    assert "all wrong" in sheet
    assert all(len(re.findall(name, sheet)) >= 2 for name in names)  # as a row and as a column
    assert "Save as" not in "".join(sheets)


@pytest.mark.parametrize(
    ("test", "training", "expected"),
    [
        ("/d/test/a/1 /d/test/b/1", "/d/train/a/1 /d/train/b/1", "test/a/1 train/a/1"),
        ("/d/test/img/1", "/d/train/img/1", "test/img/1 train/img/1"),
        ("/mnt/card/1", "/home/ann/secret/pile/1", "card/1 pile/1"),
        ("/d/x/test/1", "/d/test/1 /d/2", "x/test/1 test/1"),
        ("/d/a/1 /d/b/1", "/d/a/1 /d/b/2", "a/1 a/1"),
    ],
)
def test_paths_stay_apart_and_reveal_little(test, training, expected):
    names = short_names_of_sets(test.split(), training.split())
    assert [shortened[0] for shortened in names] == expected.split()


def test_every_name_that_taxokern_gives_is_explained():
    specs = [
        *FAST,
        *PAPER,
        *(FeatureSpec("BoW-C", c, codebook="forest", seed=2) for c in COLOUR_SETS),
    ]
    families = {view: spec.family for spec in specs for view in spec.view_names}
    families |= {f"dinov2-{pooling}": "dinov2" for pooling in ("class", "max", "regions")}
    meanings = explain_names(families, ["sift-grey-1x1 pc10"])
    assert meanings.keys() == {*families, *families.values(), "pc1, pc2, ..."}
    assert "3 horizontal bands" in meanings["sift-opponent-3x1"]
    assert explain_names({"rna-mean": "rna", "hog-grey": "hog-grey"}, ["npc1"]) == {}
