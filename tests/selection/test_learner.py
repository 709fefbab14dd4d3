import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from taxokern import Taxonomy, Views
from taxokern.metric import MultiMetricLMNN, TreeOfMetrics
from taxokern.mkl import MKLClassifier, MKLClassifierCV
from taxokern.model import KernelForest, Model
from taxokern.selection._internal import assess, summary_of

TREE = Taxonomy.from_paths(["pet > cat", "pet > dog", "car"])
Y = np.array(["car", "cat", "dog"] * 12)
TABLE = np.eye(4)[np.arange(36) % 3] + np.random.default_rng(0).normal(size=(36, 4)) / 4
X = Views({"a": TABLE[:, :2], "b": TABLE[:, 2:]}, families={"a": "f", "b": "f"})
GRID = {"ps": [2], "Cs": [1]}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("learner", "data"),
    [
        (MKLClassifier(), X),
        (MKLClassifierCV(**GRID), X),
        (KernelForest(**GRID), X),
        (TreeOfMetrics(), X),
        (TreeOfMetrics(rule="paper"), X),
        (LogisticRegression(), TABLE),
        (RidgeClassifier(), TABLE),
        (KNeighborsClassifier(), TABLE),
        (MultiMetricLMNN(), TABLE),
    ],
)
def test_the_contract_agrees_with_the_public_methods(learner, data, n_classes):
    rows = np.arange(36) % 3 < n_classes
    learner.fit(data[rows], Y[rows])
    summary = summary_of(learner)
    scores, probabilities, novelty_scores, lacks_views, _ = assess(learner, data)
    assert not lacks_views.any()
    assert_array_equal(summary.classes[scores.argmax(axis=1)], learner.predict(data))
    assert summary.has_probabilities == hasattr(learner, "predict_proba")
    assert summary.has_scores == (
        summary.has_probabilities or hasattr(learner, "decision_function")
    )
    expected = learner.predict_proba(data) if summary.has_probabilities else np.nan
    assert_allclose(probabilities, expected)
    assert np.isfinite(novelty_scores).all() == summary.decides == bool(summary.options)


def test_a_summary_names_what_the_learner_relies_on():
    mkl = MKLClassifierCV(taxonomy=TREE, **GRID).fit(X, Y)
    summary = summary_of(mkl)
    assert summary.view_importances.index.tolist() == ["car", "cat", "dog", "pet"]
    assert_array_equal(summary.view_importances, mkl.view_importances_)
    assert summary.view_families == {"a": "f", "b": "f"}

    tree = TreeOfMetrics(TREE).fit(X, Y)
    selected = tree.selected_features("pet")
    assert_array_equal(summary_of(tree).feature_weights.loc["pet", selected.index], selected)


def test_a_model_lends_its_taxonomy_to_a_learner_without_one():
    model = Model(MKLClassifier(), taxonomy=TREE)
    with pytest.raises(NotFittedError):
        summary_of(model)
    assert summary_of(model.fit(X, Y)).taxonomy.children("pet") == TREE.children("pet")
