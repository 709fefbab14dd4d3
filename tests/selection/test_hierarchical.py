import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from taxokern import Taxonomy, TreeOfMetrics
from taxokern.selection import (
    accuracy_depth_curve,
    calibration_error,
    depth_at_accuracy,
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
    hierarchical_scorer,
    mistake_height,
    semantic_similarity,
)

# "thing" and "vehicle" have one child each, so they do not count.
TAXONOMY = Taxonomy.from_paths(
    ["pet > dog > pug", "pet > dog > husky", "pet > cat", "thing > vehicle > car"]
)
LEAVES = ["car", "cat", "husky", "pug"]
SCORES = (
    hierarchical_precision,
    hierarchical_recall,
    hierarchical_f1,
    mistake_height,
    semantic_similarity,
)


def all_scores(true, predicted, taxonomy=TAXONOMY):
    return [score(true, predicted, taxonomy=taxonomy) for score in SCORES]


def test_scores_worked_on_paper():
    true, predicted = ["pug", "pug", "cat", "car", "dog"], ["husky", "dog", "car", "car", "pug"]
    # Path lengths: true 3+3+2+1+2, predicted 3+2+1+1+3, shared 2+2+0+1+2.
    similarity = (3 / 4 + 3 / 4 + 1 / 3 + 1 + 3 / 4) / 5
    expected = [7 / 10, 7 / 11, 14 / 21, (1 + 3) / 2, similarity]
    assert all_scores(true, predicted) == pytest.approx(expected)
    assert all_scores(pd.Series(true, index=range(5, 10)), np.array(predicted)) == pytest.approx(
        expected
    )


def test_the_root_earns_nothing_and_is_no_mistake():
    assert all_scores(["pug"], ["root"]) == [0, 0, 0, 0, 1 / 4]


def test_nodes_that_go_by_their_path():
    tree = Taxonomy.from_paths(["bird > crane", "bird > owl", "tool > crane", "tool > saw"])
    true, predicted = [("bird", "crane"), ("tool", "crane")], ["bird > crane", ("bird", "crane")]
    assert all_scores(true, predicted, tree)[:4] == [0.5, 0.5, 0.5, 2]


@pytest.mark.parametrize("seed", range(5))
def test_scores_and_curve_match_sets_of_ancestors(seed):
    rng = np.random.default_rng(seed)
    taxonomy = Taxonomy.from_edges([(f"n{rng.integers(i)}", f"n{i}") for i in range(1, 25)])
    tree = taxonomy.compact()
    paths = {node: [*tree.ancestors(node), node] for node in tree.nodes}
    true, predicted = rng.choice(tree.nodes, (2, 40)).tolist()

    def height(node):
        return max((1 + height(child) for child in tree.children(node)), default=0)

    common = [[n for n in paths[a] if n in paths[b]] for a, b in zip(true, predicted, strict=True)]
    shared = sum(len(path) - 1 for path in common)
    p, r = (shared / sum(len(paths[n]) - 1 for n in nodes) for nodes in (predicted, true))
    rows = zip(common, true, predicted, strict=True)
    heights = [height(path[-1]) for path, *ends in rows if path[-1] not in ends]
    expected = [p, r, 2 * p * r / (p + r), np.mean(heights)]
    assert all_scores(true, predicted, taxonomy)[:4] == pytest.approx(expected)

    shares = rng.dirichlet(np.full(len(tree.leaves), 0.1), 40)
    mass = shares @ [[node in paths[leaf] for node in tree.nodes] for leaf in tree.leaves]
    curve = accuracy_depth_curve(true, shares, taxonomy=taxonomy, labels=tree.leaves)
    for threshold, accuracy, depth, _ in curve.iloc[[55, 80, 100]].to_numpy():
        answers = [np.array(tree.nodes)[row >= threshold][-1] for row in mass]
        assert accuracy == np.mean([a in paths[t] for a, t in zip(answers, true, strict=True)])
        assert depth == np.mean([len(paths[answer]) - 1 for answer in answers])


def test_curve_worked_on_paper():
    true, shares = ["pug", "cat"], [[0.05, 0.1, 0.6, 0.25], [0.05, 0.75, 0.1, 0.1]]
    options = {"taxonomy": TAXONOMY, "labels": LEAVES}
    curve = accuracy_depth_curve(true, shares, **options).round(6).set_index("threshold")
    expected = [[0.5, 2.5, 1], [1, 2, 0.5], [1, 1.5, 0], [1, 1, 0], [1, 0, 0]]
    assert curve.loc[[0, 0.7, 0.8, 0.9, 1]].to_numpy().tolist() == expected
    assert depth_at_accuracy(true, shares, **options) == 2
    assert depth_at_accuracy(true, shares, accuracy=0.5, **options) == 2.5
    assert depth_at_accuracy(["pug"], [[1, 0, 0, 0]], **options) == 0


def test_calibration_error_worked_on_paper():
    true, second = ["a", "b", "b", "b"], np.array([0.1, 0.1, 0.6, 0.6])
    assert calibration_error(true, second) == pytest.approx((0.4 + 0.4) / 2)
    assert calibration_error(true, second, n_bins=1) == pytest.approx(0)
    assert calibration_error(["a", "new"], [[1, 0], [1, 0]], labels=["a", "b"]) == 0.5


def test_true_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(4), 20_000)
    true = rng.multinomial(1, shares).argmax(axis=1)
    sharpened = shares**3 / np.sum(shares**3, axis=1, keepdims=True)
    assert calibration_error(true, shares) < 0.015 < 0.15 < calibration_error(true, sharpened)


def make_pets(n=120):
    codes = np.arange(n) % 4
    X = np.random.default_rng(0).normal(size=(n, 4)) + 2.5 * np.eye(4)[codes]
    return X, np.array(LEAVES)[codes]


def test_every_score_in_a_grid_search():
    names = "precision", "recall", "f1", "similarity", "neg_mistake_height"
    ready = (*names, "depth_at_accuracy", "neg_calibration_error")
    scoring = {name: hierarchical_scorer(name, taxonomy=TAXONOMY) for name in ready}
    of_answers = hierarchical_precision, hierarchical_recall, hierarchical_f1, semantic_similarity
    made = [make_scorer(score, taxonomy=TAXONOMY) for score in of_answers] + [
        make_scorer(mistake_height, greater_is_better=False, taxonomy=TAXONOMY),
        make_scorer(depth_at_accuracy, response_method="predict_proba", taxonomy=TAXONOMY),
        make_scorer(calibration_error, response_method="predict_proba", greater_is_better=False),
    ]
    scoring |= {f"made_{name}": scorer for name, scorer in zip(ready, made, strict=True)}
    search = GridSearchCV(
        LogisticRegression(), {"C": [1e-4, 1]}, scoring=scoring, cv=2, error_score="raise"
    )
    results = search.set_params(refit="neg_calibration_error").fit(*make_pets()).cv_results_
    assert search.best_params_ == {"C": 1}
    for name in ready:
        assert results[f"mean_test_{name}"] == pytest.approx(results[f"mean_test_made_{name}"])


def test_scorer_reads_the_estimators_taxonomy():
    X, y = make_pets()
    model = make_pipeline(StandardScaler(), TreeOfMetrics(TAXONOMY, metric="euclidean"))
    search = GridSearchCV(
        model, {"treeofmetrics__n_neighbors": [3]}, scoring=hierarchical_scorer(), cv=2
    ).fit(X, y)
    expected = hierarchical_f1(y, search.predict(X), taxonomy=TAXONOMY)
    assert search.score(X, y) == hierarchical_scorer()(search, X, y) == expected
    with pytest.raises(ValueError, match="has no taxonomy_"):
        hierarchical_scorer()(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: all_scores(["pug"], ["pug", "cat"]), "1 rows, but y_pred has 2"),
        (lambda: all_scores(["pug"], ["toaster"]), "toaster"),
        (lambda: all_scores([], []), "at least one row"),
        (lambda: all_scores(np.eye(2), np.eye(2)), "one label per row"),
        (lambda: calibration_error(["a", "b"], np.eye(3)[:2]), "labels=model.classes_"),
        (lambda: calibration_error(["a", "b"], [[1, 0], [2, -1]]), "in row 1"),
        (lambda: calibration_error(["0", "1"], np.eye(2), labels=[0, 1]), "Check their type"),
        (lambda: hierarchical_scorer("f2"), "neg_calibration_error"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
