import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from taxokern import InputError, MKLClassifierCV, Taxonomy, Views, load, save
from taxokern.kernels._internal import Metric, ViewKernels, view_gradients
from taxokern.metric.views._recipes import RECIPES, Sample
from taxokern.mkl import _importances

RNG = np.random.default_rng(0)
POSITIVE = RNG.uniform(0.5, 3, (36, 9))
LABELS = (POSITIVE[:30, :1] > 1.7).astype(np.float32)


def quick(**options):
    return MKLClassifierCV([2], Cs=[1], n_jobs=1, **options)


def check_gradients(X, new, metrics=None, **options):
    kernels = ViewKernels(missing="impute", n_jobs=1, **options)
    kernels.fit_rows(kernels.read_training(X, LABELS), metrics or {})
    kernels.keep(np.arange(0, 30, 2))
    coef = np.random.default_rng(0).normal(size=(6, 15)).astype(np.float32)

    def scores(block, step):
        moved = new | {block: new[block] + step}
        stack = next(kernels.stacks_of(moved, np.zeros((1, 6), bool)))
        return np.vecdot(stack[:, :, 0].astype(float), coef)

    found = view_gradients(kernels, 0, new, np.eye(6), coef)
    for block, rows in new.items():
        steps = 3e-3 * np.eye(rows.shape[1])
        expected = np.transpose([scores(block, s) - scores(block, -s) for s in steps]) / 6e-3
        errors = np.abs(found[block] - expected)
        assert np.quantile(errors, 0.9) < 0.01 * np.abs(expected).max()  # an intersection has kinks


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "linear", "chi2", "intersection"])
@pytest.mark.parametrize("scale", ["none", "standard", "l1", "l2"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_gradients_of_each_kernel_are_its_finite_differences(kernel, scale, form):
    X = Views({"a": form(POSITIVE[:30])})
    check_gradients(X, {"a": POSITIVE[30:]}, kernel=kernel, scale=scale)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_the_gradients_pass_through_each_metric(recipe):
    rows, codes = POSITIVE[:30], LABELS[:, 0].astype(int)
    steps = recipe.learn(Sample(rows, LABELS - LABELS.mean(), codes, np.ones(30), None, "auto", 0))
    check_gradients(Views({"a": rows}), {"a": POSITIVE[30:]}, {"a": Metric("", "gaussian", steps)})


def test_the_gradients_of_a_product_with_absent_rows():
    blocks = {"a": POSITIVE[:, :4], "b": POSITIVE[:, 4:]}
    X = Views(blocks, products={"ab": ["a", "b"]}, absent={"a": np.arange(36) % 8 == 0})
    check_gradients(X[:30], X[30:].blocks, kernel={"a": "chi2", "b": "gaussian"})


def planted(n_rows=450, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 16)), columns=[f"g{j}" for j in range(16)])
    X["twin"] = X["g0"] + 0.2 * rng.normal(size=n_rows)
    colours = rng.integers(3, size=n_rows)
    for code, colour in enumerate(["blue", "green", "red"]):
        X[f"colour == {colour}"] = 1.0 * (colours == code)
    signal = 2 * X["g0"] - 1.5 * X["g1"] + 3 * X["g2"] * X["g3"] + 3 * (colours == 2) - 1
    return X, np.where(signal > 0, "ill", "well")


@pytest.mark.parametrize("landmarks", [None, 120])
def test_planted_features_lead_with_their_directions(landmarks, tmp_path):
    save(quick(landmarks=landmarks).fit(*planted()), tmp_path / "model.tk")
    table = load(tmp_path / "model.tk").feature_importances()
    ill, well = (table[table["class"] == name].set_index("feature") for name in ("ill", "well"))
    assert set(ill.index[:6]) == {"g0", "twin", "g1", "g2", "g3", "colour"}
    assert ill.direction["g0"] > 0.5 > ill.direction[["g2", "g3"]].abs().max()
    assert ill.direction["g1"] < -0.5
    assert ill.level["colour"] == "red"
    assert ill.group.dropna().index.sort_values().tolist() == ["g0", "twin"]
    assert ill.stability.iloc[0] == 1
    assert ill.stability.iloc[-1] == 0
    assert_allclose(well.direction["g1"], -ill.direction["g1"], atol=1e-4)


def test_the_importance_of_a_linear_model_is_its_coefficient_times_the_gap_in_means():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3)) * [1, 10, 1]
    y = rng.random(1200) < 1 / (1 + np.exp(-X @ [1.5, -0.08, 0]))
    table = quick(metric="none", kernel="linear", scale="standard").fit(X, y).feature_importances()
    expected = np.array([1.5, -0.08, 0]) * (X[y].mean(axis=0) - X[~y].mean(axis=0))
    found = table[table["class"].astype(bool)].sort_values("feature")
    assert_allclose(found.importance, expected, atol=0.25)
    assert_allclose(found.direction[:2], [1, -1], atol=1e-3)


def test_half_the_pairs_give_a_linear_model_the_importances_of_all(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = quick(metric="none", kernel="linear", scale="standard")
    monkeypatch.setattr(_importances, "_PAIRS", (3000, 3000))
    monkeypatch.setattr(_importances, "_MANY_PAIRS", 10_000)
    expected = model.fit(X, X[:, 0] > X[:, 1]).feature_importances().sort_values("feature")
    monkeypatch.setattr(_importances, "_PAIRS", (40, 40))
    monkeypatch.setattr(_importances, "_MANY_PAIRS", 0)
    monkeypatch.setattr(_importances, "_MANY_PAIRS_IN_ALL", 0)
    found = model.fit(X, X[:, 0] > X[:, 1]).feature_importances().sort_values("feature")
    assert_allclose(found.importance, expected.importance, atol=0.003 * expected.importance.max())


def test_a_wild_row_that_was_not_drawn_hardly_moves_an_importance():
    changes = np.random.default_rng(0).normal(size=(400, 1))
    gain = _importances._towards_gaps(3 * changes, changes, np.array([[1e9]]))
    assert_allclose(gain, 2 * 3 / np.sqrt(400), rtol=0.05)


def test_with_shuffled_labels_nothing_matters():
    X, y = planted()
    found = quick().fit(X, np.random.default_rng(0).permutation(y)).feature_importances()
    assert found.importance.max() < 0.15


def test_each_node_names_what_tells_its_children_apart():
    rng = np.random.default_rng(0)
    codes = np.arange(240) % 4
    X = rng.normal(size=(240, 12))
    X[:, 0] += 3 * (codes // 2)
    X[:, 1] += 3 * (codes == 1)
    X[:, 2] += 3 * (codes == 3)
    X[:, 0] += 2 * (codes == 3)
    names = np.array(["a1", "a2", "b1", "b2"])
    tree = Taxonomy.from_edges([("all", "a"), ("all", "b"), *((n[0], n) for n in names.tolist())])
    table = quick(taxonomy=tree).fit(X, names[codes]).feature_importances()
    first = table.groupby("class").first()
    assert first.feature[["all", "a", "b"]].tolist() == ["x0", "x1", "x2"]
    assert (first.child["a"] == "a2") == (first.direction["a"] > 0)
    b = table[table["class"] == "b"].set_index("feature")
    assert b.shared_with["x0"] == "all"


def test_each_label_of_multi_label_data_has_its_own_features():
    X = np.random.default_rng(0).normal(size=(150, 8))
    table = quick().fit(sparse.csr_array(X), (X[:, [2, 5]] > 0).astype(int)).feature_importances()
    assert table.groupby("class").first().feature.tolist() == ["x2", "x5"]


def test_a_rows_contributions_add_up_to_the_change_from_the_mean_row():
    (X, y), new = planted(), planted(20, 1)[0]
    model = quick().fit(X, y)
    table = model.explain(new, "well", by="feature")
    assert_allclose(table.sum(axis=1), model.decision_function(new), atol=1e-4)
    of_the_mean = model.decision_function(X.mean().to_frame().T)[0]
    assert_allclose(table["baseline"].to_numpy().ravel(), of_the_mean, atol=0.1)
    assert np.corrcoef(table["all", "g1"], new["g1"])[0, 1] > 0.8


def test_image_features_and_kernels_have_no_importances_of_columns():
    images = Views({"a": POSITIVE[:30]}, fingerprint="codebooks")
    kernels = (POSITIVE[:30] @ POSITIVE[:30].T)[:, :, None]
    for model, X in (quick(), images), (quick(views="precomputed"), kernels):
        with pytest.raises(InputError, match="fitted on images or kernels"):
            model.fit(X, LABELS[:, 0]).feature_importances()


def test_groups_whose_leaders_have_one_name_stay_apart():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 150))
    X = Views({"a": np.c_[a, a + noise / 2], "b": np.c_[b, b + noise[::-1] / 2]})
    table = quick(metric="none", kernel="linear").fit(X, a + b > 0).feature_importances()
    groups = dict(zip(table.view, table.group, strict=True))
    assert groups == {"a": "a:x0", "b": "b:x0"}
