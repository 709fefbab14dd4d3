import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score, roc_auc_score

from taxokern import MKLClassifierCV, Taxonomy, TreeOfMetrics, TreeOfMetricsCV, Views
from taxokern.evaluation import evaluate
from taxokern.model import Model
from taxokern.selection import hierarchical_scorer
from taxokern.selection._internal import Decider, Policy

TREE = Taxonomy.from_paths(
    pd.DataFrame(
        [("dog", "pug"), ("dog", "collie"), ("dog", "husky"), ("cat", "lynx"), ("cat", "lion")],
        columns=["family", "species"],
    )
)
LEAVES = np.array(TREE.leaves)
GRID = {"ps": (2, np.inf), "Cs": (0.3, 3)}
LEARNERS = [
    MKLClassifierCV(taxonomy=TREE, **GRID),
    TreeOfMetricsCV(TREE, sparsities=(0,), disjoints=(0,), cv=2),
]


def animals(n, seed=0):
    codes = np.arange(n) % 5
    rng = np.random.default_rng(seed)
    coarse = rng.normal(size=(n, 2)) + 4.0 * (codes[:, None] > 2)
    fine = rng.normal(size=(n, 5)) + 2.2 * np.eye(5)[codes]
    return Views({"coarse": coarse, "fine": fine}), LEAVES[codes].astype(object)


@pytest.fixture(scope="module", params=LEARNERS, ids=["mkl", "tom"])
def model(request):
    return clone(request.param).fit(*animals(1000))


def decided(probabilities, **options):
    decider = Decider.of(TREE, TREE.index(LEAVES), TREE.index([*LEAVES, "pug", "dog"]))
    return decider.decide(np.array([probabilities]), np.zeros(1), Policy(**options)).iloc[0]


def test_rules_worked_on_paper():
    # Lynx is likeliest, but the dogs hold 0.65: pug expects 0.3 + 0.35 * 2/3 + 0.35 / 3 = 0.65,
    # and lynx 0.35 + 0.65 / 3 = 0.57.
    probabilities = [0.3, 0.2, 0.15, 0.35, 0.0]
    assert decided(probabilities).label == "lynx"
    assert decided(probabilities, choose="similar").label == "pug"
    assert decided(probabilities, min_confidence=0.35).status == "ok"
    assert decided(probabilities, min_confidence=0.7).label == TREE.root
    answer = decided(probabilities, min_confidence=0.6, top=2)
    assert answer.probability == pytest.approx(0.65)
    assert answer.drop(["novelty", "probability"]).to_dict() == {
        "label": "dog",
        "status": "coarse",
        "rank": "family",
        "path": "dog",
        "training_rows": 5,
        "leaf": "lynx",
        "leaf_probability": 0.35,
        "leaf_2": "pug",
        "leaf_2_probability": 0.3,
    }


def test_children_add_up_and_the_default_answer_is_the_prediction(model):
    X, _ = animals(50, seed=1)
    by_node = model.predict_node_proba(X)
    for node in TREE.internal_nodes:
        assert_allclose(by_node[TREE.children(node)].sum(axis=1), by_node[node])
    assert_allclose(by_node[model.classes_], model.predict_proba(X))
    assert_array_equal(model.decide(X).label, model.predict(X))


@pytest.mark.parametrize("target", [0.94, 0.98])
def test_a_target_accuracy_holds_on_new_rows(model, target):
    X, y = animals(2000, seed=1)
    answers = model.decide(X, target_accuracy=target, unknown_rate=0)
    right = [a in (b, *TREE.ancestors(b)) for a, b in zip(answers.label, y, strict=True)]
    assert np.mean(right) == pytest.approx(target, abs=0.025)
    assert set(answers.status) == {"ok", "coarse"}


def test_strangers_are_unknown_and_get_no_confident_name(model):
    X, _ = animals(1000, seed=1)
    strangers = Views({"coarse": X["coarse"] * [1, -1] + [9, -9], "fine": X["fine"] - 4})
    known, strange = model.decide(X), model.decide(strangers, min_confidence=0.5)
    assert np.mean(known.status == "unknown") == pytest.approx(0.05, abs=0.035)
    assert np.mean((strange.status == "unknown") & (strange.label == TREE.root)) > 0.95
    assert roc_auc_score([0] * 1000 + [1] * 1000, np.r_[known.novelty, strange.novelty]) > 0.95
    assert strange.novelty.between(0, 1).all()


def test_without_held_out_rows_only_a_confidence_can_be_given():
    X, y = animals(100)
    tree = TreeOfMetrics(TREE).fit(X, y)
    assert tree.decide(X, min_confidence=0.9).probability.min() >= 0.9
    with pytest.raises(ValueError, match="needs held-out predictions"):
        tree.decide(X, target_accuracy=0.9)
    with pytest.raises(ValueError, match="fraction from 0 to 1"):
        tree.decide(X, min_confidence=95)


def test_inner_labels_teach_their_node_and_nothing_below():
    X, y = animals(300)
    coarse = (np.arange(300) >= 50) & np.isin(y, TREE.children("dog"))
    y[coarse] = "dog"
    model = MKLClassifierCV(taxonomy=TREE, **GRID).fit(X, y)
    assert sorted(model.classes_) == sorted(LEAVES)
    coef = dict(zip(model.problem_names_, model.dual_coef_[:, coarse[model.support_]], strict=True))
    assert not coef["pug"].any()
    assert coef["dog"].max() > 0 > coef["lynx"].min()
    assert model.view_weights().loc["dog"].idxmax() == "coarse"
    assert model.view_weights().loc["lynx"].sum() == pytest.approx(1)


@pytest.mark.parametrize("classes", [LEAVES, LEAVES[[0, 3]]])
def test_background_rows_are_negatives_and_no_class(classes):
    (X, y), (new, truth) = animals(500), animals(500, seed=1)
    y[~np.isin(y, classes[:4])] = "other"
    model = MKLClassifierCV(taxonomy=TREE, background="other", **GRID).fit(X, y)
    assert "other" not in model.classes_
    assert roc_auc_score(~np.isin(truth, classes[:4]), model.decide(new).novelty) > 0.85
    with pytest.raises(ValueError, match="No row has the background label 'sky'"):
        MKLClassifierCV(background="sky").fit(X, y)


@pytest.fixture(scope="module")
def concepts():
    X, y = animals(600)
    Y = pd.get_dummies(y).astype(float)
    Y["cat"] = Y.lynx  # wrong for lions, which the tree puts right
    Y.iloc[::7, 0] = np.nan
    return MKLClassifierCV(taxonomy=TREE, **GRID).fit(X, Y)


def test_a_parent_concept_is_never_below_its_child(concepts):
    X, y = animals(600, seed=1)
    by_node, present = concepts.predict_node_proba(X), concepts.decide(X)
    for leaf in LEAVES:
        assert (by_node[TREE.parent(leaf)] >= by_node[leaf]).all()
        assert (present[TREE.parent(leaf)] >= present[leaf]).all()
        assert f1_score(y == leaf, present[leaf]) > 0.75
    assert present.cat[y == "lion"].mean() > 0.95
    careful = concepts.decide(X, target_accuracy=0.95)
    assert np.mean(y[careful.pug] == "pug") > 0.9


@pytest.mark.parametrize("kind", ["tree", "flat", "binary", "concepts"])
def test_the_views_shares_add_up_to_the_score(kind, concepts):
    X, y = animals(200)
    y = y == "pug" if kind == "binary" else y
    model = MKLClassifierCV(taxonomy=TREE if kind == "tree" else None, **GRID)
    model = concepts if kind == "concepts" else model.fit(X, y)
    scores, shares = model.decision_function(X), model.explain(X)
    assert_allclose(shares.sum(axis=1), np.abs(scores) if kind == "binary" else scores.max(axis=1))
    last = model.explain(X, model.classes_[-1])
    assert_allclose(last.sum(axis=1), scores if kind == "binary" else scores[:, -1])
    if kind != "concepts":
        assert_array_equal(shares.index, model.predict(X))
        assert_allclose(last[["coarse", "fine"]].mean(), 0, atol=1e-4)


def test_a_concept_does_not_imply_the_only_concept_below_it():
    tree = Taxonomy.from_paths(["mammal > dog > pug", "mammal > dog > collie", "mammal > cat"])
    X, y = animals(200)
    Y = pd.DataFrame({"mammal": y != "lion", "dog": np.isin(y, LEAVES[:3]), "pug": y == "pug"})
    model = MKLClassifierCV(taxonomy=tree, **GRID).fit(X, Y.astype(float))
    by_node = model.predict_node_proba(X)
    assert (by_node.mammal >= by_node.dog).all()
    assert (by_node.dog >= by_node.pug).all()
    assert by_node.dog[y == "lynx"].mean() < 0.2 < 0.6 < by_node.mammal[y == "lynx"].mean()


def test_a_row_as_strange_as_every_known_row_is_not_unknown():
    decider = Decider.of(TREE, TREE.index(LEAVES), TREE.index(LEAVES))
    probabilities = np.eye(5)[np.arange(100) % 5]
    decider.learn(probabilities, np.zeros(100), TREE.index(np.tile(LEAVES, 20)))
    answers = decider.decide(probabilities[:2], np.array([0.0, 1.0]), Policy())
    assert answers.status.tolist() == ["ok", "unknown"]
    assert answers.novelty[0] == pytest.approx(1 / 101)


@pytest.mark.parametrize("name", ["f1", "depth_at_accuracy", "neg_calibration_error"])
def test_scorers_leave_background_rows_out(name):
    X, y = animals(100)
    y[y == "lion"] = "other"
    model = MKLClassifierCV(taxonomy=TREE, background="other", **GRID).fit(X, y)
    scorer, known = hierarchical_scorer(name), y != "other"
    assert scorer(model, X, y) == pytest.approx(scorer(model, X[known], y[known]))


def test_a_trade_falls_back_on_an_inner_node_as_deep_as_the_leaf():
    tree = Taxonomy.from_paths(["cat", "dog > pug", "dog > collie", "dog > husky"])
    leaves = tree.index(["cat", "pug", "collie", "husky"])
    fallbacks = Decider.of(tree, leaves, leaves).fallbacks(np.array([[0.3, 0.25, 0.25, 0.2]]))
    answers = [tree.nodes[fallbacks.trading_depth(t)[0]] for t in (0, 0.25, 0.35, 0.65, 0.75)]
    assert answers == ["cat", "cat", "dog", "dog", tree.root]


def test_score_takes_any_class_below_an_inner_label_as_right(model):
    X, _ = animals(10)
    answers = model.predict(X)
    families = np.array([TREE.parent(answer) for answer in answers], object)
    other = np.where(families == "dog", "cat", "dog")
    y = np.r_[answers[:2], families[2:7], other[7:9], ["unicorn"]]
    assert model.score(X, y) == pytest.approx(0.7)
    assert model.score(X, y, sample_weight=[1] * 9 + [11]) == pytest.approx(0.35)


def test_score_leaves_background_out_as_evaluate_does():
    X, y = animals(150)
    y[1::10], y[::7] = "dog", "empty"
    fitted = Model(MKLClassifierCV(**GRID, background="empty"), taxonomy=TREE).fit(X, y)
    assert fitted.score(X, y) == pytest.approx(evaluate(fitted, X, y).scores["accuracy"])
    assert fitted.score(X, y) > np.mean(fitted.predict(X) == y) + 0.1
    assert np.isnan(fitted.score(X[::7], y[::7]))
