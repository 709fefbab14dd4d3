import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from taxokern import LMNN, MultiMetricLMNN, Taxonomy, TreeOfMetrics, TreeOfMetricsCV, Views
from taxokern.exceptions import InputError, InputWarning

TAXONOMY = Taxonomy.from_edges(
    [("root", "A"), ("root", "B"), ("A", "a"), ("A", "b"), ("B", "c"), ("B", "d")]
)
MEANS = np.array([[2, 2, 2, 0], [2, 2, 0, 2], [0, 0, 2, 0], [0, 0, 0, 2]])
QUICK_CV = {"sparsities": (0, 0.1), "disjoints": (0.1,), "n_triplets": 200}
CLASSIFIERS = [
    TreeOfMetrics(n_triplets=200),
    TreeOfMetrics(n_triplets=200, metric="diagonal", rule="paper", optimization="joint"),
    TreeOfMetricsCV(**QUICK_CV),
    MultiMetricLMNN(),
]


def synthetic(per_class=100, noise=0, seed=0):
    codes = np.arange(4).repeat(per_class)
    X = np.random.default_rng(seed).normal(size=(len(codes), 4 + noise))
    X[:, :4] += MEANS[codes]
    return X, np.array(list("abcd"))[codes]


@parametrize_with_checks([clone(model).set_params(n_jobs=1) for model in [*CLASSIFIERS, LMNN()]])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("optimization", ["sequential", "joint"])
def test_diagonal_metrics_drop_noise_and_share_nothing(optimization, seed):
    tree = TreeOfMetrics(TAXONOMY, metric="diagonal", optimization=optimization, random_state=seed)
    tree.fit(*synthetic(2000, noise=8, seed=seed))
    for node, columns in {"root": [0, 1], "A": [2, 3], "B": [2, 3]}.items():
        assert np.flatnonzero(tree.metrics_[node].any(axis=0)).tolist() == columns
        assert sorted(tree.selected_features(node).index) == [f"x{column}" for column in columns]
    assert tree.feature_overlap().to_numpy().tolist() == [[2, 0, 0]] * 3


def test_disjointness_by_pair_keeps_one_child_off_the_roots_feature():
    X, y = synthetic(400)
    X[:, 0] += 1.5 * np.isin(y, ["a", "c"])
    tree = TreeOfMetrics(TAXONOMY, metric="diagonal", sparsity=0, disjoint={("A", "root"): 10})
    metrics = tree.fit(X, y).metrics_
    assert metrics["A"][0, 0] == 0 < min(metrics["B"][0, 0], metrics["root"][0, 0])


def test_sparsity_by_node_can_empty_a_metric():
    X, y = synthetic()
    tree = TreeOfMetrics(TAXONOMY, metric="diagonal", sparsity={"B": 100}).fit(X, y)
    assert tree.selected_features("B").empty
    assert not tree.selected_features("A").empty
    assert_allclose(tree.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("factor", [1e-9, 0.37, 1e12])
@pytest.mark.parametrize("model", [*CLASSIFIERS, make_pipeline(LMNN(), KNeighborsClassifier())])
def test_a_constant_factor_changes_no_prediction(model, factor):
    (X, y), (new, _) = synthetic(40), synthetic(50, seed=1)
    expected = model.fit(X, y).predict(new)
    assert_array_equal(model.fit(X * factor, y).predict(new * factor), expected)


def test_neighbours_and_node_views_follow_the_metrics_in_the_units_of_X():
    X, y = synthetic()
    X, queries = 50 * X + 7, 50 * synthetic(2, seed=1)[0]
    tree = TreeOfMetrics(TAXONOMY, rank=2).fit(X, y)
    assert np.linalg.matrix_rank(tree.metrics_["B"]) == 2
    gaps = queries[:, None] - X[200:]
    expected = np.sqrt(np.einsum("qnd,de,qne->qn", gaps, tree.metrics_["B"], gaps))
    distances, rows = tree.kneighbors(queries, 4, node="B")
    assert_array_equal(rows, 200 + expected.argsort()[:, :4])
    assert_allclose(distances, np.sort(expected)[:, :4], atol=1e-5)
    viewed = cdist(tree.node_views(queries)["B"], tree.node_views(X[200:])["B"])
    assert_allclose(viewed, expected, atol=1e-5)


def test_the_papers_rule_agrees_with_a_descent_by_hand():
    (X, y), (new, truth) = synthetic(), synthetic(30, seed=1)
    tree = TreeOfMetrics(TAXONOMY, rule="paper").fit(X, y)
    top = np.where(y <= "b", "A", "B")

    def vote(node, k, rows, labels):
        voters = KNeighborsClassifier(k).fit(tree.node_views(X[rows])[node], labels[rows])
        return voters.predict(tree.node_views(new)[node])

    first = vote("root", 5, slice(None), top)
    expected = np.where(first == "A", vote("A", 3, top == "A", y), vote("B", 3, top == "B", y))
    assert_array_equal(tree.predict(new), expected)
    assert not hasattr(tree, "predict_proba")
    assert tree.node_accuracy(new, truth).loc["root"].tolist() == [
        120,
        np.mean(first == np.where(truth <= "b", "A", "B")),
    ]


def test_a_tied_vote_goes_to_the_nearest():
    tree = TreeOfMetrics(metric="euclidean", rule="paper").fit([[0], [1], [2]], list("abc"))
    assert tree.predict([[1.9], [0.9]]).tolist() == ["c", "b"]


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize("sizes", [(1, 10, 10), (3, 3, 3), (1, 1, 1)])
def test_tiny_classes_constant_and_duplicated_columns(model, sizes):
    y = np.repeat([0, 1, 2], sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 30)) + 9 * np.eye(3, 30)[y]
    X = np.column_stack([X, X[:, 0], np.ones(len(y))])
    predicted = model.fit(X, y).predict(X)
    assert_array_equal(predicted[1:], y[1:])
    assert predicted[0] == 0 or not hasattr(model, "predict_proba")


def test_paths_of_unequal_depth_inner_labels_and_absent_leaves():
    taxonomy = Taxonomy.from_paths(
        [("c",), ("A", "a"), ("A", "b"), ("B", "chain", "d"), ("B", "e")]
    )
    X, y = synthetic()
    y[:30] = "A"
    tree = TreeOfMetrics(taxonomy).fit(X, y)
    assert tree.classes_.tolist() == list("abcd")
    assert set(tree.predict(X)) == set("abcd")
    assert_allclose(tree.predict_proba(X).sum(axis=1), 1)
    assert tree.node_accuracy(X, y)["rows"].tolist() == [400, 170]
    assert tree.kneighbors(X[:1], 1)[1].item() == 0


@pytest.mark.parametrize("given", [False, True])
def test_validation_rows_reject_weights_that_hurt(given):
    (X, y), (X_val, y_val) = synthetic(noise=4), synthetic(noise=4, seed=1)
    tree = TreeOfMetricsCV(TAXONOMY, metric="diagonal", sparsities=(0.1, 100), disjoints=(0, 0.1))
    tree.fit(X, y, **({"X_val": X_val, "y_val": y_val} if given else {}))
    assert tree.sparsity_ == {"root": 0.1, "A": 0.1, "B": 0.1}
    assert tree.disjoint_["root"] == 0
    if given:
        assert tree.validation_accuracy_ == tree.node_accuracy(X_val, y_val)["accuracy"].to_dict()


def test_weights_add_up_per_view():
    X, y = synthetic(300, noise=200)
    coarse = pd.DataFrame(X[:, :2], columns=["u", "v"])
    views = Views({"coarse": coarse, "fine": X[:, 2:4], "wide": X[:, 4:]})
    tree = TreeOfMetrics(TAXONOMY, metric="diagonal").fit(views, y)
    assert tree.view_weights().idxmax(axis=1).tolist() == ["coarse", "fine", "fine"]
    assert_allclose(tree.view_weights().sum(axis=1), 1)
    assert set(tree.selected_features("root").index[:2]) == {"coarse: u", "coarse: v"}


def test_missing_values_take_the_training_mean():
    X, y = synthetic()
    X[::7, 0] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    with pytest.warns(InputWarning, match="Filled 58 missing"):
        scores = TreeOfMetrics(TAXONOMY, missing="impute").fit(X, y).predict_proba(X)
    assert_allclose(scores, TreeOfMetrics(TAXONOMY).fit(filled, y).predict_proba(filled), atol=1e-4)


def test_lmnn_finds_two_better_components_than_pca():
    X, y = load_wine(return_X_y=True)
    scores = [
        cross_val_score(make_pipeline(reducer, KNeighborsClassifier(3)), X, y).mean()
        for reducer in (PCA(2), LMNN(n_components=2))
    ]
    assert scores[1] > 0.9 > 0.75 > scores[0]


def test_lmnn_sees_through_loud_noise():
    (X, y), (new, truth) = synthetic(noise=6), synthetic(noise=6, seed=1)
    loudness = np.r_[np.ones(4), np.full(6, 4)]
    plain = KNeighborsClassifier(3).fit(X * loudness, y).score(new * loudness, truth)
    model = make_pipeline(LMNN(), KNeighborsClassifier(3))
    assert model.fit(X * loudness, y).score(new * loudness, truth) > plain + 0.15


@pytest.mark.parametrize("model", [LMNN(tol=0.1), TreeOfMetrics()])
def test_memory_is_linear_in_the_rows(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 27)), rng.integers(3, size=9000)
    model.fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 9000**2


@pytest.mark.parametrize("model", [LMNN(max_iter=1), TreeOfMetrics(max_iter=1)])
def test_warns_when_out_of_iterations(model):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(*synthetic())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "sparse"}, "metric must be one of"),
        ({"sparsity": -1}, "sparsity == -1"),
        ({"sparsity": {"a": 1}}, "'a', which is not an inner node"),
        ({"disjoint": {("root", "A"): 1}}, r"\(node, ancestor\) pair"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message) as caught:
        TreeOfMetrics(TAXONOMY, **settings).fit(*synthetic())
    assert [caught.value.option] == list(settings)
