"""The pages as a reader meets them: in headless Chromium."""

import copy
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver.common.by import By
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import confusion_matrix

from taxokern import ImageFeatures, MKLClassifierCV, Taxonomy, TreeOfMetrics, Views
from taxokern.evaluation import analyze, compare, evaluate
from taxokern.features import FeatureSpec
from taxokern.model import KernelForest, Model
from taxokern.report import write_report
from taxokern.report.pages._studies import _choices, _class_gains
from taxokern.report.pages._tables import heat_map, weight_map

MARKUP = '<script>alert("x")</script>'
NAMES = np.array(["cat", "car", MARKUP, "dog"])
TREE = Taxonomy.from_edges(
    [("all", "pet"), ("all", "<b>thing"), ("pet", "cat"), ("pet", "dog")]
    + [("<b>thing", name) for name in ("car", MARKUP)]
)
GRID = {"ps": [2], "Cs": [10], "n_jobs": 1}


@pytest.fixture
def show(open_page, tmp_path):
    def show(result):
        write_report(result, tmp_path / "page.html", n_jobs=1)
        return open_page(tmp_path / "page.html")

    return show


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
    return page.execute_script(script, selector)


def click(page, selector):
    page.find_element(By.CSS_SELECTOR, selector).click()


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).findall(".//{*}text")]


def views(codes, seed, noise=0.5):
    rng, signal = np.random.default_rng(seed), np.eye(4)[codes] if codes.ndim == 1 else codes
    blocks = {name: signal + noise * rng.normal(size=signal.shape) for name in ("a1", "<i>b", "a2")}
    return Views(blocks, families={"a1": "A", "a2": "A"})


class NearestMean(ClassifierMixin, BaseEstimator):
    """Fits thousands of classes at once."""

    def fit(self, X, y):
        self.classes_, first = np.unique(y, return_index=True)
        self.means_ = X["x"][first]
        return self

    def decision_function(self, X):
        return X["x"] @ self.means_.T - (self.means_**2).sum(axis=1) / 2


def test_a_heavy_view_of_noise_is_not_said_to_be_relied_on(show):
    rng, codes = np.random.default_rng(0), np.arange(120) % 4
    signal = np.eye(4)[codes] + 0.4 * rng.normal(size=(120, 4))
    X = Views({"signal": signal, "noise": rng.normal(size=(120, 3000))})
    model = Model(MKLClassifierCV(**GRID), taxonomy=TREE).fit(X, NAMES[codes])
    assert model.learner_.view_weights()["noise"].min() > 0.3
    page = show(evaluate(model, X, NAMES[codes]))
    assert max(map(int, texts(page, "#importances tbody td:last-child"))) <= 2
    assert min(map(int, texts(page, "#importances tbody td:first-of-type"))) > 20
    assert all("signal" in line for line in texts(page, ".tree .leaf"))


def test_a_model_with_a_taxonomy(show):
    codes = np.arange(80) % 4
    X, y = views(codes, 1, noise=0.8), NAMES[codes]
    model = Model(MKLClassifierCV(**GRID), taxonomy=TREE).fit(views(codes, 0), y)
    page = show(evaluate(model, X, y))
    order, predicted = ["cat", "dog", "car", MARKUP], model.predict(X)
    assert texts(page, ".figure")[0] == f"{np.mean(predicted == y):.1%}"

    matrix = confusion_matrix(y, predicted, labels=order)
    assert texts(page, "#confusion .heat tbody th") == order
    assert [int(n or 0) for n in texts(page, "#confusion .heat tbody td")] == list(matrix.flat)
    assert texts(page, "#weights .columns th") == ["a1", "a2", "<i>b"]
    assert texts(page, "#weights .families th") == ["A", "<i>b"]
    weights = (100 * model.learner_.view_weights().loc["cat", ["a1", "a2", "<i>b"]]).round()
    assert list(map(int, texts(page, "#weights tbody tr:first-child td"))) == weights.tolist()

    ascending = [f"{hits / 20:.1%}" for hits in sorted(matrix.diagonal())]
    assert len(set(ascending)) > 1
    for expected in (ascending, ascending[::-1]):
        click(page, "#classes th:nth-child(2)")
        assert texts(page, "#classes td:nth-child(2)") == expected
    click(page, "#classes th:first-child")
    assert texts(page, "#classes td:first-child") == [MARKUP, "car", "cat", "dog"]

    assert texts(page, ".tree b") == ["all", "pet", "cat", "dog", "<b>thing", "car", MARKUP]
    cat = page.find_element(By.CSS_SELECTOR, ".tree .leaf")
    assert cat.is_displayed()
    click(page, ".tree .branches summary")
    assert not cat.is_displayed()
    click(page, "#taxonomy [data-open=true]")
    assert cat.is_displayed()


def test_multi_label_data(show, download):
    Y = np.random.default_rng(0).random((60, 4)) < 0.3
    y = pd.DataFrame(Y, columns=NAMES, dtype=float)
    model = Model(MKLClassifierCV(**GRID), taxonomy=TREE).fit(views(Y, 0), y)
    X = views(Y, 1, noise=0.9)
    y.iloc[:5, 0] = np.nan
    result = evaluate(model, X, y, ap_definition="11-point")
    page = show(result)
    assert texts(page, ".figure")[0] == f"{result.scores['mean_ap']:.1%}"
    assert texts(page, ".curves b") == ["cat", "dog", "car", MARKUP]
    ranked = 5 + np.argsort(-model.decision_function(X)[5:, 0])[:8]
    best = ".gallery:first-of-type ul:first-of-type"
    assert texts(page, f"{best} .name") == [str(row + 1) for row in ranked]
    words = [["neither labelled nor predicted", "wrong"], ["missed", "correct"]]
    given = np.asarray(model.decide(X), int)
    assert texts(page, f"{best} p") == [words[int(Y[row, 0])][given[row, 0]] for row in ranked]
    assert "cat" in svg_texts(download("#curves [data-save-svg]"))


def test_two_classes_of_images_of_which_some_have_moved(show, tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{n}.png" for n in range(40)]
    for number, path in enumerate(paths):
        pixels = rng.integers(60, size=(24, 32, 3), dtype=np.uint8)
        pixels[..., number % 2] += 180
        Image.fromarray(pixels).save(path)
    y = np.array(["red", "green"] * 20)
    y[:3] = ["green", "red", "green"]
    features = ImageFeatures([FeatureSpec("HoC", "rgb")], cache=False, n_jobs=1)
    model = Model(MKLClassifierCV(**GRID), features=features).fit(paths, y)
    paths[0].unlink()
    shutil.copy(__file__, paths[1])
    with pytest.warns(UserWarning, match="Also in the training data"):
        page = show(evaluate(model, paths[-6:], y[-6:]))
    assert sorted(texts(page, "#suspects .tiles .name")) == ["0.png", "1.png"]
    assert "2.png" in texts(page, "#suspects .file")
    assert "trained on 6 images" in texts(page, ".notice")[0]
    assert texts(page, ".notice .small")[0] == "34.png, 35.png, 36.png and 3 more"
    assert texts(page, "main > .notice td") == [path.name for path in paths[-6:]]
    widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 12
    assert all(widths)
    assert str(tmp_path) not in page.page_source


@pytest.mark.parametrize(
    ("learner", "selector", "expected"),
    [
        (TreeOfMetrics(metric="diagonal", n_jobs=1), ".tree summary .relies", "mainly"),
        (KernelForest(**GRID), "#weights .families th:last-child", "metric"),
    ],
)
def test_other_learners(show, learner, selector, expected):
    codes = np.arange(48) % 4
    model = Model(learner, taxonomy=TREE).fit(views(codes, 0), NAMES[codes])
    y = np.array([*NAMES[codes[2:]], "pet", "unicorn"])
    with pytest.warns(UserWarning, match="never saw 'unicorn'"):
        page = show(evaluate(model, views(np.roll(codes, -2), 1), y))
    assert expected in texts(page, selector)[0]
    assert "never saw “unicorn”" in texts(page, ".notice")[0]


def many_classes(n_classes):
    rng = np.random.default_rng(0)
    names = np.array([f"a rather long name of class {n}" for n in range(n_classes)])
    tree = Taxonomy.from_paths([f"g{n // 50}", f"h{n // 5}", name] for n, name in enumerate(names))
    means = rng.normal(size=(n_classes, 6))
    model = Model(NearestMean(), taxonomy=tree).fit(Views({"x": means}), names)
    X = Views({"x": means + 0.4 * rng.normal(size=means.shape)})
    return evaluate(model, X, names)


def test_200_classes_are_all_shown(show):
    page = show(many_classes(200))
    for selector in ("#classes tbody tr", ".leaf", ".heat tbody th", ".gallery"):
        assert len(texts(page, selector)) == 200


def test_thousands_of_classes_are_cut_down(tmp_path):
    write_report(many_classes(2100), tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    assert len(html) < 3e6
    assert "the 2,000 lowest-scoring of 2,100" in html
    assert "200 of 2,100 rows" in html


def test_a_comparison(show, download):
    codes = np.arange(60) % 4
    options = {"ps": [1, 2, np.inf], "Cs": [1], "n_splits": 3, "cv": 2, "n_jobs": 1}
    methods, options["metric"] = ["MKL", "p=1", "p per class"], "none"
    result = compare(views(codes, 0, 0.7), NAMES[codes], methods=methods, **options)
    page = show(result)
    assert texts(page, "#verdicts p, #verdicts li") == result.verdicts
    assert texts(page, "#leads tbody th") == ["average kernel"]
    assert texts(page, "#gains tbody th") == ["MKL with norm 1", "MKL with a norm per class"]
    assert texts(page, "#scores td:nth-child(2)") == [f"{m:.1%}" for m in result.summary["mean"]]
    assert MARKUP in texts(page, "#weights .heat tbody th")
    assert {"average kernel", "0"} < {*svg_texts(download("#leads [data-save-svg]"))}
    assert sum(map(int, texts(page, "#choices tbody td"))) == 3 * 4


def test_the_scale_of_few_gains_reaches_them():
    tests = pd.DataFrame({"method": "m", "class": range(12), "gain": 0.0, "wilcoxon_p": 1.0})
    tests.loc[0, "gain"] = 0.25
    assert _class_gains(SimpleNamespace(class_tests=tests, baseline="b")).ends == ("0", "+25.0")


def test_tiny_values_stay_pale():
    tests = pd.DataFrame({"method": "m", "class": range(3), "gain": 0.01, "wilcoxon_p": 1.0})
    gains = _class_gains(SimpleNamespace(class_tests=tests, baseline="b"))
    many_views = pd.DataFrame(np.full((2, 100), 0.01))
    for shaded in gains, heat_map(many_views), weight_map(many_views, {}):
        assert np.max(shaded.shades) <= 1


def test_a_comparison_of_one_method(show):
    codes = np.arange(40) % 2
    options = {"methods": ["average kernel"], "Cs": [1], "n_splits": 2, "cv": 2, "n_jobs": 1}
    page = show(compare(views(codes, 0), NAMES[codes], **options))
    assert texts(page, "#gains tbody th") == ["average kernel"]


def test_an_analysis(show):
    codes = np.arange(60) % 4
    result = analyze(views(codes, 0), NAMES[codes], n_jobs=1)
    page = show(result)
    assert texts(page, "#findings li") == result.findings
    (cards,) = texts(page, ".cards")
    assert cards.count("held-out accuracy") == cards.count("%") == 2
    assert f"{result.outlook.single:.1%}" in cards
    assert texts(page, "#views td:last-child") == ["\N{EN DASH}"] * 3
    assert texts(page, "#overlap tbody th") == ["a1", "a2", "<i>b"]
    shown = list(map(float, texts(page, "#overlap tbody tr:first-child td")))
    assert shown == result.kernel_alignment.loc["a1", ["a1", "a2", "<i>b"]].round(2).tolist()


def test_the_notes_on_views(show):
    rng, codes = np.random.default_rng(0), np.arange(120) % 4
    signal = views(codes, 0)["a1"]
    X = Views({"signal": signal, "copy": signal, "noise": rng.normal(size=(120, 4))})
    page = show(analyze(X, NAMES[codes], n_jobs=1))
    notes = ["\N{EN DASH}", "redundant with signal", "looks like noise"]
    assert texts(page, "#views td:last-child") == notes


def test_a_copy_of_a_result_gives_the_same_page(tmp_path):
    write_report(result := many_classes(10), tmp_path / "a.html")
    write_report(copy.deepcopy(result), tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_a_failure_leaves_the_old_page(tmp_path):
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(TypeError, match="Cannot make a page of a dict"):
        write_report({}, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_tied_norms_are_counted_as_fitting_chooses_them():
    ps, Cs = [1, 2, np.inf] * 2, [1, 1, 1, 10, 10, 1]
    table = pd.DataFrame(
        {"split": 0, "class": list("aaabbb"), "p": ps, "C": Cs, "inner_score": 0.5}
    )
    assert _choices(table).texts == [["0", "1", "0"], ["0", "0", "1"]]
