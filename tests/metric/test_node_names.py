import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern import Taxonomy, TreeOfMetrics

# "Life" and "Beast" have one child each.
TAXONOMY = Taxonomy.from_paths(
    [
        "Life > All > Beast > Big cat > lion",
        "Life > All > Beast > Big cat > tiger",
        "Life > All > Dog > pug",
    ]
)
CODES = np.arange(3).repeat(20)
X = np.random.default_rng(0).normal(size=(60, 3)) + 4 * np.eye(3)[CODES]
Y = np.array(["lion", "tiger", "pug"])[CODES]


def fit(y=Y, **settings):
    return TreeOfMetrics(TAXONOMY, metric="diagonal", n_triplets=100, **settings).fit(X, y)


@pytest.mark.parametrize("spelling", ["big_cat", "Beast", "All > Big cat"])
def test_a_node_goes_by_any_spelling(spelling):
    tree = fit()
    assert list(tree.metrics_) == ["All", "Big cat"]
    assert_array_equal(tree.metrics_[spelling], tree.metrics_["Big cat"])
    assert tree.selected_features(spelling).equals(tree.selected_features("Big cat"))
    assert set(Y[tree.kneighbors(X, node=spelling)[1].ravel()]) == {"lion", "tiger"}


@pytest.mark.parametrize("spelling", ["Big cat", "big_cat", "Beast"])
def test_weights_reach_the_node_they_name(spelling):
    assert not fit(sparsity={spelling: 100}).metrics_["Big cat"].any()
    paired = fit(disjoint={(spelling, "Life"): 5}).metrics_["Big cat"]
    assert_array_equal(paired, fit(disjoint=5).metrics_["Big cat"])


def test_a_nodes_own_weight_beats_that_of_a_chain_above_it():
    assert fit(sparsity={"Big cat": 0, "Beast": 100}).metrics_["Big cat"].any()


@pytest.mark.parametrize("node", ["lion", "Dog", "plant"])
def test_a_node_without_a_metric_is_refused(node):
    tree = fit()
    with pytest.raises(ValueError, match="has no metric"):
        tree.selected_features(node)
    with pytest.raises(KeyError, match="has no metric"):
        tree.metrics_[node]


def test_node_accuracy_counts_labels_in_any_spelling():
    tree = fit()
    assert tree.node_accuracy(X, np.char.upper(Y)).equals(tree.node_accuracy(X, Y))
    assert tree.node_accuracy(X[:3], ["Beast", "Dog", "plant"])["rows"].tolist() == [2, 0]


def test_a_label_above_a_single_class_is_no_class():
    tree = fit(np.where(np.arange(60) >= 50, "Dog", Y))
    assert tree.classes_.tolist() == ["lion", "pug", "tiger"]
    assert tree.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert tree.node_accuracy(X, tree.y_)["rows"].tolist() == [60, 40]
