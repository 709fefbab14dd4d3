import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from taxokern import Taxonomy, Views, load, save
from taxokern.model import KernelForest

pytestmark = pytest.mark.slow

BY_KIND = Taxonomy.from_paths(["feline > cat", "feline > lion", "canine > dog", "canine > wolf"])
BY_HOME = Taxonomy.from_paths(["pet > cat", "pet > dog", "wild > lion", "wild > wolf"])
QUICK = {"ps": (2,), "Cs": (1,), "n_jobs": 1}


def whitened(forest, X):
    """Return the table that the forest's trees read."""
    return forest.sphering_.matrix(forest.sphering_.reducer.transform(X).to_table())


def make_animals(n=120, seed=0, noise=1):
    codes = np.arange(n) % 4
    table = np.random.default_rng(seed).normal(size=(n, 2 + noise))
    table[:, :2] = table[:, :2] / 2 + 2 * np.column_stack(divmod(codes, 2))
    y = np.array(["cat", "lion", "dog", "wolf"], object)[codes]
    return Views({"looks": table, "id": np.arange(n)[:, None] / n}), y


@parametrize_with_checks([KernelForest(**QUICK, cv=2)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("landmarks", [None, 50])
def test_held_out_scores_of_random_labels_are_at_chance(landmarks):
    """With this many columns, metrics that saw the held-out rows would get 90% of them right."""
    X, y = make_animals(60, noise=40)
    y = np.random.default_rng(0).permutation(y)
    forest = KernelForest(BY_KIND, landmarks=landmarks, **QUICK).fit(X, y)
    assert forest.trees_[0].score(whitened(forest, X), y) > 0.9
    held_out = forest._summarize().performance
    assert held_out.n_rows == 60
    assert held_out.score[0] < 0.42  # chance and 3 standard errors


def test_groups_are_held_out_together():
    X, y = make_animals(60, noise=30)
    y, copies = np.random.default_rng(0).permutation(y), np.arange(180) // 3
    table = X["looks"][copies] + np.random.default_rng(0).normal(0, 0.01, (180, 32))
    forest = KernelForest(BY_KIND, **QUICK).fit(table, y[copies], groups=copies)
    assert -forest.learner_.cv_scores_.max() > 0.9 * np.log(4)


def test_the_model_grows_in_proportion_to_the_views(tmp_path):
    rng, y = np.random.default_rng(0), make_animals(24)[1]
    sizes = []
    for n_views in 2, 8:
        X = Views({f"view {number}": rng.normal(size=(24, 30)) for number in range(n_views)})
        save(KernelForest(BY_KIND, **QUICK).fit(X, y), tmp_path / "forest.tk")
        sizes.append((tmp_path / "forest.tk").stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]


def test_metrics_see_through_correlated_columns():
    rng = np.random.default_rng(0)
    y = rng.choice(BY_KIND.leaves, 600)
    means = dict(zip(BY_KIND.leaves, rng.normal(size=(len(BY_KIND.leaves), 12)), strict=True))
    shared = 10 * rng.normal(size=(600, 3)) @ rng.normal(size=(3, 12))
    X = np.array([means[label] for label in y]) + shared + 0.5 * rng.normal(size=(600, 12))
    assert KernelForest(BY_KIND, **QUICK).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


def test_metrics_find_what_noise_hides_from_a_plain_kernel():
    (X, y), test = make_animals(400, noise=60), make_animals(400, seed=1, noise=60)
    forest = KernelForest(BY_KIND, **QUICK).fit(X, y)
    assert forest.score(*test) > 0.85
    weights = forest.view_weights()
    assert weights.loc["feline"].idxmax() == "metric: root"


def test_answers_and_the_model_file(tmp_path):
    X, y = make_animals()
    y[:8] = ["feline", "feline", "canine", "canine", *["empty"] * 4]
    forest = KernelForest([BY_KIND, BY_HOME], background="empty", **QUICK).fit(X, y)
    assert forest.classes_.tolist() == ["cat", "dog", "lion", "wolf"]
    assert forest.taxonomy_ == BY_KIND
    assert forest.view_weights().columns.tolist() == [
        *("looks", "id", "metric 1: root", "metric 1: feline", "metric 1: canine"),
        *("metric 2: root", "metric 2: pet", "metric 2: wild"),
    ]
    nodes = forest.predict_node_proba(X)
    np.testing.assert_allclose(nodes["feline"], forest.predict_proba(X)[:, [0, 2]].sum(axis=1))
    np.testing.assert_allclose(forest.explain(X).sum(axis=1), forest.decision_function(X).max(1))
    answers = forest.decide(X, target_accuracy=0.99)
    assert answers["leaf"].tolist() == forest.predict(X).tolist()
    save(forest, tmp_path / "forest.taxokern")
    assert load(tmp_path / "forest.taxokern").decide(X, target_accuracy=0.99).equals(answers)


def test_all_rows_are_used_within_a_small_budget():
    with pytest.warns(UserWarning, match="approximated from"):
        forest = KernelForest(BY_KIND, max_memory="10MB", **QUICK).fit(*make_animals(600))
    assert forest.decider_.rows_below[0] == 600
    assert forest.score(*make_animals(seed=1)) > 0.9


def test_missing_values():
    X, y = make_animals()
    X["looks"][117, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 117, column 1"):
        KernelForest(**QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="filled"):
        assert KernelForest(missing="impute", **QUICK).fit(X, y).score(X, y) > 0.9


def test_wild_cells_reach_no_metric():
    X, y = make_animals()
    X["looks"][[3, 9], 1] = -9999
    with pytest.warns(UserWarning, match="far outside") as caught:
        forest = KernelForest(BY_KIND, **QUICK).fit(X, y)
    assert all("View 'looks'" in str(warning.message) for warning in caught)
    assert forest.trees_[0].score(whitened(forest, make_animals(seed=1)[0]), y) > 0.9


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_gaps_that_predict_the_label_reach_the_metrics():
    X, y = make_animals()
    X["looks"][y == "cat", 2] = np.nan
    forest = KernelForest(BY_KIND, missing="impute", **QUICK).fit(X, y)
    assert forest.sphering_.reducer.transform(X).columns["looks"][-1] == "x2 is missing"
    assert forest.score(X, y) > 0.9
