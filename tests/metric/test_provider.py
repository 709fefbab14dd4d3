import numpy as np
import pytest
from scipy.spatial.distance import pdist

from taxokern import Taxonomy, TreeOfMetrics
from taxokern.metric._internal import NodeMetrics, Whitening

TAXONOMY = Taxonomy.from_paths([("low", 0), ("low", 1), ("high", 2), ("high", 3)])
CODES = np.arange(80) % 4
EVERY_ROW = np.arange(80)


def make_table(seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(80, 5)) + np.eye(4, 5)[CODES]) @ rng.normal(size=(5, 5))


def fit_tree(table, codes):
    whitening = Whitening.within_classes(table, codes)
    return whitening, TreeOfMetrics(TAXONOMY, n_jobs=1).fit(whitening(table), codes)


def make_provider(table):
    whitening, tree = fit_tree(table, CODES)
    return NodeMetrics(table, CODES, whitening, [tree], [EVERY_ROW])


def assert_same_distances(metric, table, expected):
    """Compare up to a factor, which a kernel's width undoes."""
    (step,) = metric.steps
    found, expected = pdist(step(table)), pdist(expected)
    np.testing.assert_allclose(found / found.mean(), expected / expected.mean(), atol=1e-4)


@pytest.mark.parametrize("train", [EVERY_ROW, EVERY_ROW[:52]], ids=["all", "fold"])
def test_the_metrics_are_those_of_a_tree_that_saw_only_the_training_rows(train):
    table = make_table()
    metrics = make_provider(table)(train)
    whitening, tree = fit_tree(table[train], CODES[train])
    assert list(metrics) == ["metric: root", "metric: low", "metric: high"]
    for node, expected in tree.node_views(whitening(table)).blocks.items():
        assert_same_distances(metrics[f"metric: {node}"], table, expected)


@pytest.mark.parametrize("classes", [[0, 1, 2], [0, 1]])
def test_a_node_without_rows_to_tell_apart_gets_the_whitened_distance(classes):
    table, train = make_table(), np.flatnonzero(np.isin(CODES, classes))
    whitened = Whitening.within_classes(table[train], CODES[train])(table)
    assert_same_distances(make_provider(table)(train)["metric: high"], table, whitened)


def test_a_fold_may_lack_every_row_of_a_tree():
    table = make_table()
    whitening, tree = fit_tree(table[:40], CODES[:40])
    metrics = NodeMetrics(table, CODES, whitening, [tree], [EVERY_ROW[:40]])(EVERY_ROW[40:])
    whitened = Whitening.within_classes(table[40:], CODES[40:])(table)
    assert_same_distances(metrics["metric: root"], table, whitened)
