import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from taxokern import MKLClassifierCV, Taxonomy, TreeOfMetrics, Views, load, save
from taxokern.model import KernelForest, _forest

BY_KIND = Taxonomy.from_paths(["feline > cat", "feline > lion", "canine > dog", "canine > wolf"])
BY_HOME = Taxonomy.from_paths(["pet > cat", "pet > dog", "wild > lion", "wild > wolf"])
QUICK = {"ps": (2,), "Cs": (1,), "n_jobs": 1}


def make_animals(n=120, seed=0, noise=1):
    codes = np.arange(n) % 4
    table = np.random.default_rng(seed).normal(size=(n, 2 + noise))
    table[:, :2] = table[:, :2] / 2 + 2 * np.column_stack(divmod(codes, 2))
    y = np.array(["cat", "lion", "dog", "wolf"], object)[codes]
    return Views({"looks": table, "id": np.arange(n)[:, None] / n}), y


@parametrize_with_checks([KernelForest(**QUICK)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("max_rows", [None, 40])
def test_metrics_never_see_the_rows_that_choose_p_and_c(monkeypatch, max_rows):
    seen = {TreeOfMetrics: [], MKLClassifierCV: []}
    for kind in seen:

        def spy(self, X, y, fit=kind.fit):
            seen[type(self)].append(np.rint(X["id"][:, 0] * 120).astype(int))
            return fit(self, X, y)

        monkeypatch.setattr(kind, "fit", spy)
    forest = KernelForest([BY_KIND, BY_HOME], max_rows=max_rows, **QUICK)
    forest.fit(*make_animals(), groups=np.arange(120) // 5)

    [rows] = seen[MKLClassifierCV]
    held = np.concatenate([rows[test] for _, test in forest.learner_.cv])
    assert (len(rows), len(held), len(seen[TreeOfMetrics])) == (max_rows or 120, max_rows or 60, 2)
    for learned_from in seen[TreeOfMetrics]:
        assert sorted([*learned_from, *held]) == list(range(120))
        assert not set(learned_from // 5) & set(held // 5)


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


def test_rows_are_cut_to_fit_in_memory(monkeypatch):
    monkeypatch.setattr(_forest, "_STACK_BYTES", 4 * 48**2 * 5)
    with pytest.warns(UserWarning, match="about 48 of the 120 rows, to keep its 5 kernels"):
        forest = KernelForest(BY_KIND, **QUICK).fit(*make_animals())
    assert forest.decider_.rows_below[0] == 48


def test_missing_values():
    X, y = make_animals()
    X["looks"][117, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 117, column 1"):
        KernelForest(**QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="filled"):
        assert KernelForest(missing="impute", **QUICK).fit(X, y).score(X, y) > 0.9
