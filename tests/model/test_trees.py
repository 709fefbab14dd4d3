import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from taxokern import (
    LMNN,
    AttributeFeatures,
    MKLClassifier,
    MKLClassifierCV,
    MultiMetricLMNN,
    Taxonomy,
    TreeOfMetrics,
    TreeOfMetricsCV,
    Views,
    load,
    save,
)
from taxokern.model import KernelForest, Model

TREE = Taxonomy.from_paths([["all", "x", "same", "a"], ["all", "x", "b"], ["all", "same", "c"]])
CODES = np.arange(36) % 3
Y = np.array(["a", "b", "c"])[CODES]
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.random((36, 3)) + np.eye(3)[CODES], columns=["u", "v", "w"])
VIEWS = Views({"narrow": TABLE, "wide": RNG.random((36, 140))})
ATTRIBUTES = pd.DataFrame({"big": [True, False, True], "fast": [0.1, 0.9, 0.5]}, list("abc"))


def round_trip(value, tmp_path):
    save(value, tmp_path / "model.tk")
    return load(tmp_path / "model.tk")


@pytest.mark.parametrize(
    ("estimator", "X", "method"),
    [
        (TreeOfMetrics(TREE, disjoint={("x", "all"): 0.1}), TABLE, "predict_proba"),
        (TreeOfMetrics(TREE, metric="diagonal", rule="paper"), VIEWS, "predict"),
        (TreeOfMetricsCV(TREE, sparsities=[0.1], disjoints=[0.1]), VIEWS, "predict_proba"),
        (LMNN(n_components=2), TABLE, "transform"),
        (MultiMetricLMNN(), TABLE, "predict"),
        (AttributeFeatures(ATTRIBUTES), TABLE, "transform"),
        (AttributeFeatures(ATTRIBUTES).set_output(transform="pandas"), TABLE, "transform"),
        (
            Model(TreeOfMetrics(), attributes=AttributeFeatures(ATTRIBUTES), taxonomy=TREE),
            VIEWS,
            "predict_proba",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_estimators_survive_and_refit_alike(estimator, X, method, tmp_path):
    fitted = clone(estimator).fit(X, Y)
    loaded = round_trip(fitted, tmp_path)
    expected = getattr(fitted, method)(X)
    assert_array_equal(getattr(loaded, method)(X), expected, strict=True)
    assert_array_equal(getattr(clone(loaded).fit(X, Y), method)(X), expected)


QUICK = {"ps": [2], "Cs": [1], "n_jobs": 1}
WITH_EMPTY = np.where(np.arange(36) < 6, "empty", Y)


@pytest.mark.parametrize(
    ("learner", "taxonomy", "y"),
    [
        (MKLClassifierCV(background="empty", **QUICK), TREE, WITH_EMPTY),
        (MKLClassifierCV(background="empty", **QUICK), "learn", WITH_EMPTY),
        (MKLClassifierCV(**QUICK), TREE, pd.get_dummies(Y)),
        (TreeOfMetricsCV(sparsities=[0.1], disjoints=[0.1]), TREE, Y),
        (KernelForest(background="empty", **QUICK), [TREE, "learn"], WITH_EMPTY),
    ],
    ids=["background", "learned", "multi-label", "tom", "forest"],
)
def test_decisions_survive(learner, taxonomy, y, tmp_path):
    X = Views({"narrow": TABLE})
    model = Model(learner, taxonomy=taxonomy).fit(X, y)
    loaded = round_trip(model, tmp_path)
    assert sorted(loaded.taxonomy_.leaves) == ["a", "b", "c"]
    assert loaded.taxonomy == taxonomy
    pd.testing.assert_frame_equal(loaded.predict_node_proba(X), model.predict_node_proba(X))
    answers = (each.decide(X, target_accuracy=0.9) for each in (loaded, model))
    pd.testing.assert_frame_equal(*answers)


def test_only_a_learner_with_probabilities_decides():
    for learner in MKLClassifier(), TreeOfMetrics(rule="paper"):
        assert not hasattr(Model(learner), "decide")


def test_a_taxonomy_keeps_its_full_paths(tmp_path):
    compact = TREE.compact()
    loaded = round_trip(compact, tmp_path)
    assert loaded == compact
    assert loaded.path("a") == compact.path("a")
    assert loaded.similarity("a", "b") == compact.similarity("a", "b")


def test_an_attribute_table_keeps_its_types(tmp_path):
    loaded = round_trip(AttributeFeatures(ATTRIBUTES).fit(TABLE, Y), tmp_path)
    pd.testing.assert_frame_equal(loaded.table, ATTRIBUTES)


def test_the_taxonomy_reaches_a_learner_that_takes_one():
    model = Model(TreeOfMetrics(metric="euclidean"), taxonomy=TREE).fit(VIEWS, Y)
    assert model.learner_.taxonomy_.internal_nodes == ["all", "x"]
    assert model.items_[[0, -1]].tolist() == ["1", "36"]
    assert not hasattr(model, "decision_function")
    assert Model(TreeOfMetrics(TREE, metric="euclidean")).fit(VIEWS, Y).taxonomy_ == TREE

    model = Model(MKLClassifier(), taxonomy=TREE)
    assert model.fit(VIEWS, Y).taxonomy_ == TREE
    with pytest.raises(ValueError, match="'zz'"):
        model.fit(VIEWS, np.where(Y == "a", "zz", Y))
