"""The calls that every release must keep, spelled as users write them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import taxokern
from taxokern import LMNN, MKLClassifier, MKLClassifierCV, Taxonomy, TreeOfMetrics, Views

RNG, CODES = np.random.default_rng(0), np.arange(60) % 3
Y = np.array(["cat", "dog", "car"])[CODES]
A = RNG.poisson(1 + 5 * np.eye(3)[CODES])
B = RNG.normal(size=(60, 4)) + 3 * np.eye(3, 4)[CODES]
X = Views({"colour": A, "shape": B}, kernels={"colour": "chi2"})
K = np.dstack([A @ A.T / 30, B @ B.T / 10])
TREE = Taxonomy.from_edges([("all", "pet"), ("all", "car"), ("pet", "cat"), ("pet", "dog")])


def test_views_are_indexed_by_name_and_by_rows():
    assert X["colour"] is A
    assert (len(X), X.shape, X[[0, 2]].shape, X[:5, ...].shape) == (60, (60, 7), (2, 7), (5, 7))


@pytest.mark.parametrize(
    ("views", "data"),
    [
        (None, X),
        ({"rna": [0, 1, 2], "protein": slice(3, 7)}, np.c_[A, B]),
        (
            {"rna": list("abc"), "protein": list("defg")},
            pd.DataFrame(np.c_[A, B], None, [*"abcdefg"]),
        ),
        ("precomputed", K),
    ],
)
def test_mkl_takes_each_form_of_input(views, data):
    model = MKLClassifier(p=4 / 3, C=1.0, views=views)
    assert cross_val_score(model, data, Y, cv=2, error_score="raise").mean() > 0.8
    assert model.fit(data, Y).kernel_weights_.shape == (3, len(model.view_names_)) == (3, 2)


def test_a_tuned_model_decides_and_is_saved(tmp_path):
    model = MKLClassifierCV(ps=[1, 2], Cs=[1], cv=2, taxonomy=TREE).fit(X, Y)
    taxokern.save(model, tmp_path / "model.tk")
    loaded = taxokern.load(tmp_path / "model.tk")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert set(loaded.decide(X, min_confidence=0.9)["label"]) <= set(TREE.nodes)


def test_a_taxonomy_names_its_nodes():
    assert (TREE.leaves, TREE.internal_nodes) == (["cat", "dog", "car"], ["all", "pet"])
    assert TREE.children("pet") == ["cat", "dog"]
    assert TREE.similarity("cat", "dog") == pytest.approx(2 / 3)


@pytest.mark.parametrize(("metric", "rule"), [("full", "soft"), ("diagonal", "paper")])
def test_a_tree_has_a_metric_and_a_view_a_node(metric, rule):
    tree = TreeOfMetrics(TREE, sparsity=0.01, disjoint=0.1, metric=metric, rule=rule).fit(B, Y)
    assert tree.metrics_["pet"].shape == (4, 4)
    assert tree.node_views(B).names == ["all", "pet"]


def test_functions_on_arrays():
    assert LMNN(n_neighbors=3).fit(B, Y).transform(B).shape == (60, 4)
    assert taxokern.kernels.chi2_distances(A, Y=None).shape == (60, 60)
    positions, descriptors = taxokern.features.dense_sift(RNG.random((32, 32)), step=6)
    assert (positions.shape, descriptors.shape) == ((16, 2), (16, 128))
    path = taxokern.mkl.mkl_path(K, np.eye(3)[CODES], ps=[1, 2], Cs=[1], tol=1e-3)
    shapes = path.kernel_weights.shape, path.dual_coef.shape, path.intercept.shape
    assert shapes == ((3, 2, 1, 2), (3, 2, 1, 60), (3, 2, 1))
