import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError

from taxokern import MKLClassifier, MKLClassifierCV, Taxonomy, TreeOfMetrics, Views, report
from taxokern.evaluation import analyze, compare
from taxokern.exceptions import InputError
from taxokern.model import KernelForest, Model

MATH, VIEW = r"$5 or $\bad{", "$a_$"  # neither would parse
TREE = Taxonomy.from_paths([("all", "x", "z"), ("all", "x", MATH), ("all", "_b")])
CODES = np.arange(60) % 3
Y = np.array(TREE.leaves)[CODES]
NOISE = np.random.default_rng(0).normal(size=(3, 60, 3))
X = Views(
    {"sift 1": NOISE[0], VIEW: NOISE[1] + 4 * np.eye(3)[CODES], "sift 2": NOISE[2]},
    families={"sift 1": "sift", "sift 2": "sift"},
)
BY_FAMILY = ["sift 1", "sift 2", VIEW]
QUICK = {"ps": [2], "Cs": [1.0], "n_jobs": 1}


@pytest.fixture(scope="module")
def mkl():
    return Model(MKLClassifierCV(**QUICK), taxonomy=TREE).fit(X, Y)


@pytest.fixture(scope="module")
def tom():
    return TreeOfMetrics(TREE, n_triplets=100, n_jobs=1).fit(X, Y)


@pytest.fixture
def ax():
    """Afterwards, the plot must draw, and must have left matplotlib as it was."""
    pyplot.get_backend()  # its lazy choice would count as a change
    ax, settings, figures = Figure().subplots(), matplotlib.rcParams.copy(), pyplot.get_fignums()
    yield ax
    ax.figure.draw_without_rendering()
    assert matplotlib.rcParams.copy() == settings
    assert pyplot.get_fignums() == figures


def texts(artists):
    return [artist.get_text() for artist in artists]


def cells(ax):
    values = ax.images[0].get_array().filled(np.nan)
    return pd.DataFrame(values, texts(ax.get_yticklabels()), texts(ax.get_xticklabels()))


@pytest.mark.parametrize("importances", [False, True])
def test_weights_are_in_taxonomy_order_and_by_family(mkl, ax, importances):
    expected = mkl.learner_.view_weights()
    if importances:
        expected[:] = mkl.learner_.view_importances_
    assert report.plot_view_weights(mkl, importances=importances, ax=ax) is ax
    assert cells(ax).to_dict("split") == expected.loc[TREE.nodes[1:], BY_FAMILY].to_dict("split")


@pytest.mark.parametrize(
    "learner", [MKLClassifier(), KernelForest(**QUICK), TreeOfMetrics(metric="euclidean")]
)
def test_every_learner_has_weights_and_a_tree_with_two_classes(learner, ax):
    learner.fit(X[CODES < 2], CODES[CODES < 2])
    assert np.allclose(cells(report.plot_view_weights(learner, ax=ax)).sum(axis=1), [1])
    lines = texts(report.plot_taxonomy(learner, ax=Figure().subplots()).texts)
    assert [line.split()[0] for line in lines] == ["root", "0", "1"]


def test_confusion_worked_on_paper(ax):
    truth, answers = ["z", "z", "z", "z", "_b", "other"], ["z", "z", "z", MATH, "x", "z"]
    shown = cells(report.plot_confusion(truth, answers, taxonomy=TREE, ax=ax))
    assert shown.index.tolist() == shown.columns.tolist() == ["x", "z", MATH, "_b", "other"]
    assert shown.loc["z"].tolist() == [0, 0.75, 0.25, 0, 0]
    assert shown.loc[MATH].isna().all()
    assert [text for text in texts(ax.texts) if text] == ["3", "1", "1", "1"]


def test_200_classes_are_all_named_in_a_new_figure_and_thinned_in_a_small_one(ax):
    classes = np.arange(200)
    own = report.plot_confusion(classes, classes)
    pyplot.close(own.figure)
    assert texts(own.get_xticklabels()) == texts(own.get_yticklabels()) == list(map(str, classes))

    report.plot_confusion(classes, classes, ax=ax)
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) > 20
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_precision_recall_worked_on_paper(ax):
    truth = pd.DataFrame({"none": 0, "_b": [1, 0, 0, 1, np.nan], MATH: [1, 1, 0, 0, 0]})
    scores = np.tile([[5], [4], [3], [2], [9]], 3)
    report.plot_precision_recall(truth, scores, labels=[MATH, "_b", "none"], ax=ax)
    assert texts(ax.get_legend().get_texts()) == ["75.0  _b", f"58.3  {MATH}"]
    curve = [[1, 1 / 2], [1 / 2, 1 / 3], [1 / 2, 1 / 2], [1 / 2, 1], [0, 1]]
    assert np.allclose(ax.lines[0].get_xydata(), curve)


def test_precision_recall_of_two_classes_and_of_many(ax):
    two = report.plot_precision_recall(["a", "b", "a"], [-1, 2, 0], ax=Figure().subplots())
    assert texts(two.get_legend().get_texts()) == ["100.0  b"]
    report.plot_precision_recall(np.arange(200), np.eye(200), highlight=[7], ax=ax)
    assert len(ax.lines) == 200
    assert texts(ax.get_legend().get_texts()) == ["100.0  7"]


def test_the_tree_names_scores_and_main_views(mkl, ax):
    report.plot_taxonomy(mkl, scores={"all": 0.9, "x": 0.5, "z": np.nan}, ax=ax)
    lines = ["x  50%", "z", MATH, "_b"]
    assert texts(ax.texts) == ["all  90%", *(f"{line}  [{VIEW}]" for line in lines)]
    assert [text.xy[0] for text in ax.texts] == [0, 3, 6, 6, 3]


def test_the_metric_is_that_of_the_main_features(tom, ax):
    shown = cells(report.plot_metric(tom, "x", top=2, ax=ax))
    assert set(shown) == set(tom.selected_features("x").index[:2])
    whole = pd.DataFrame(tom.metrics_["x"], tom.feature_names_, tom.feature_names_)
    assert np.allclose(shown, whole.loc[shown.index, shown.columns])
    assert ax.get_title() == "x: 2 of 9 features"


def test_alignment_and_diversity():
    analysis = analyze(X, Y, n_jobs=1)
    for plot, options, table in [
        (report.plot_alignment, {}, analysis.kernel_alignment.loc[BY_FAMILY]),
        (report.plot_alignment, {"classes": True}, analysis.class_alignment),
        (report.plot_diversity, {}, analysis.diversity_mean.loc[BY_FAMILY]),
        (report.plot_diversity, {"maximum": True}, analysis.diversity_max.loc[BY_FAMILY]),
    ]:
        shown = cells(plot(analysis, ax=Figure().subplots(), **options))
        assert shown.to_dict("split") == table[BY_FAMILY].to_dict("split")


def test_comparison(ax):
    result = compare(X, Y, methods=["p=2", "p per class"], n_splits=3, cv=2, **QUICK)
    report.plot_comparison(result, ax=ax)
    names = ["average kernel", "MKL with norm 2", "MKL with a norm per class"]
    assert texts(ax.get_yticklabels()) == names
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert np.allclose(ends, 100 * result.summary[["low", "high"]])
    gains = report.plot_comparison(result, gain=True, ax=Figure().subplots()).lines[1].get_xdata()
    means = result.summary["mean"]
    assert np.allclose(gains, 100 * (means - means[result.baseline]))


def test_names_stay_text_even_with_tex_turned_on():
    with matplotlib.rc_context({"text.usetex": True}):
        ax = report.plot_taxonomy(TREE, ax=Figure().subplots())
    (name,) = [text for text in ax.findobj(Text) if text.get_text() == MATH]
    assert not name.get_usetex()
    assert not name.get_parse_math()


def test_misuse(mkl, tom, ax):
    for error, message, plot, arguments, options in [
        (NotFittedError, "not fitted", report.plot_view_weights, [Model()], {}),
        (InputError, "held-out", report.plot_view_weights, [tom], {"importances": True}),
        (TypeError, "tree of metrics", report.plot_metric, [mkl], {}),
        (InputError, "has no metric", report.plot_metric, [tom, "z"], {}),
        (InputError, "plot_precision_recall", report.plot_confusion, [np.eye(2)] * 2, {}),
        (InputError, "numbers and", report.plot_confusion, [[1, 2], ["1", "2"]], {}),
        (InputError, "classes_", report.plot_precision_recall, [[0, 1, 1], np.eye(3)], {}),
        (InputError, "got", report.plot_precision_recall, [[0, 1], [0, 1]], {"highlight": [5]}),
    ]:
        with pytest.raises(error, match=message):
            plot(*arguments, ax=ax, **options)


def test_a_trees_views_are_grouped_by_family(tom, ax):
    shown = cells(report.plot_view_weights(tom, ax=ax))
    assert shown.to_dict("split") == tom.view_weights()[BY_FAMILY].to_dict("split")
