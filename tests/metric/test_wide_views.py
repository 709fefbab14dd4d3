"""A tree of diagonal metrics selects among the real columns of wide views."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from taxokern import Taxonomy, TreeOfMetrics, TreeOfMetricsCV, Views
from taxokern.exceptions import InputWarning
from taxokern.model import load, save

TREE = Taxonomy.from_edges([("root", "a"), ("root", "b"), ("a", 0), ("a", 1), ("b", 2), ("b", 3)])
Y = np.arange(200) % 4


def planted(n_columns, seed=0):
    """g0 to g2 tell a from b, and g3 to g5 the classes of a. Age tells those of b. Units differ."""
    rng = np.random.default_rng(seed)
    genes = rng.normal(size=(len(Y), n_columns))
    genes[:, :3] += 2.0 * (Y > 1)[:, None]
    genes[:, 3:6] += 2.0 * (Y == 1)[:, None]
    genes *= np.linspace(1, 10, n_columns)
    clinical = pd.DataFrame(rng.normal(50, 5, size=(len(Y), 2)), columns=["age", "weight"])
    clinical["age"] += 20 * (Y == 3)
    return Views({"rna": pd.DataFrame(genes).add_prefix("g"), "clinical": clinical})


@pytest.mark.parametrize("n_columns", [200, 3000])
def test_each_node_names_its_planted_columns(n_columns, tmp_path):
    tree = TreeOfMetrics(TREE, metric="diagonal").fit(planted(n_columns), Y)
    assert {*tree.selected_features("root").index[:3]} == {"rna: g0", "rna: g1", "rna: g2"}
    assert {*tree.selected_features("a").index[:3]} == {"rna: g3", "rna: g4", "rna: g5"}
    assert tree.selected_features("b").index[0] == "clinical: age"
    new = planted(n_columns, seed=1)
    assert tree.score(new, Y) > 0.85
    save(tree, tmp_path / "tree.tk")
    np.testing.assert_array_equal(
        load(tmp_path / "tree.tk").predict_proba(new), tree.predict_proba(new)
    )


def test_screening_does_not_see_the_validation_rows():
    noise = Views({"noise": np.random.default_rng(0).normal(size=(200, 5000))})
    tree = TreeOfMetricsCV(metric="diagonal", cv=2, sparsities=[0.1]).fit(noise, Y % 2)
    assert max(tree.validation_accuracy_.values()) < 0.62


def test_sparse_counts_keep_their_columns():
    counts = np.random.default_rng(0).poisson(0.1, size=(200, 1200))
    counts[:, 7] += 3 * (Y % 2)
    tree = TreeOfMetrics(metric="diagonal").fit(Views({"words": sparse.csr_array(counts)}), Y % 2)
    assert tree.selected_features(tree.taxonomy_.internal_nodes[0]).index[0] == "x7"


def test_image_features_and_huge_tables_are_still_reduced(monkeypatch):
    block = planted(200)["rna"]
    tree = TreeOfMetrics(metric="diagonal")
    assert tree.fit(Views({"sift": block}, fingerprint="f"), Y).feature_names_[0] == "pc1"
    monkeypatch.setattr("taxokern.metric.tree._base._MAX_KEPT_VALUES", 1000)
    with pytest.warns(InputWarning, match="reduced to principal components"):
        assert tree.fit(Views({"rna": block}), Y).feature_names_[0] == "pc1"
