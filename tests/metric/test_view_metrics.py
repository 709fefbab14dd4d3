import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer

from taxokern import InputError, MKLClassifierCV, Taxonomy, Views, load, save
from taxokern.metric.views import _ridge
from taxokern.metric.views._forest import forest_importances
from taxokern.metric.views._recipes import RECIPES, Sample


def quick(**options):
    return MKLClassifierCV([2], Cs=[1, 10], n_jobs=1, **options)


def xor(n_rows, seed, n_columns=14):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return X, (X[:, 2] * X[:, 5] > 0).astype(int)


def test_the_stand_in_is_kernel_ridge_on_the_centred_kernel():
    X, y = xor(50, 0)
    targets, weights = (y - y[:40].mean())[:40, None].astype(np.float32), np.ones(40)
    kernel = _ridge.RowPairs(X, 40).kernel("laplace")
    distances = cdist(X, X[:40])
    assert_allclose(kernel, np.exp(-distances / (2 * distances[:40].mean())), atol=1e-3)

    centred = KernelCenterer().fit(kernel[:40]).transform(kernel.astype(float))
    centred /= centred.diagonal().mean()
    peer = KernelRidge(alpha=0.2, kernel="precomputed").fit(centred[:40], targets)
    (found,) = _ridge.ridge_predictions(kernel, targets, weights, [0.2])
    assert_allclose(found, peer.predict(centred[40:]), atol=1e-4)


def test_the_gradients_are_those_of_finite_differences():
    X, y = xor(40, 0, 6)
    targets, width = (y - y.mean())[:, None].astype(np.float32), 2 * cdist(X, X).mean()
    centred = KernelCenterer().fit_transform(np.exp(-cdist(X, X) / width))
    ridge = _ridge._GRADIENT_RIDGE * centred.diagonal().mean()
    coef = np.linalg.solve(centred + ridge * np.eye(40), targets[:, 0])

    def fitted(rows):
        return np.exp(-cdist(rows, X) / width) @ coef

    expected = np.column_stack([fitted(X + step) - fitted(X - step) for step in 1e-5 * np.eye(6)])
    found = _ridge.laplace_gradients(X, targets, np.ones(40))
    assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-4)


def test_the_forest_ranks_columns_as_scikit_learns_does():
    X = np.random.default_rng(0).normal(size=(400, 9))
    y = 3 * X[:, 4] + 2 * np.abs(X[:, 1]) + 0.7 * X[:, 7]
    found = forest_importances(X, (y - y.mean())[:, None], np.ones(400), 0)
    peer = ExtraTreesRegressor(30, min_samples_leaf=3, random_state=0).fit(X, y)
    assert_array_equal(np.argsort(-found[-1])[:3], np.argsort(-peer.feature_importances_)[:3])
    assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_metric_maps_each_row_alone_and_survives_constant_columns(recipe, form):
    X, y = xor(60, 0)
    X = form(np.c_[np.abs(X), np.zeros(60), np.ones(60)])
    targets = (y - y.mean())[:, None].astype(np.float32)
    steps = recipe.learn(Sample(X, targets, y, np.ones(60), X[:9], "auto", 0))

    def mapped(rows):
        for step in steps:
            rows = step(rows)
        return sparse.csr_array(rows).toarray()

    assert np.isfinite(mapped(X)).all()
    assert_allclose(mapped(X[3:5]), mapped(X)[3:5], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"landmarks": 100}, {"metric": "diagonal"}])
def test_a_metric_finds_an_interaction_among_noise(options):
    model = quick(**options).fit(*xor(300, 0))
    assert model.score(*xor(500, 1)) > 0.88
    assert not next(iter(model.view_metrics_.values())).startswith("none")


def test_without_a_metric_the_interaction_is_mostly_lost():
    model = quick(metric="none").fit(*xor(300, 0))
    assert model.score(*xor(500, 1)) < 0.75
    assert next(iter(model.view_metrics_.values())).startswith("none")


def test_a_metric_finds_one_column_of_a_wide_sparse_view():
    def rows(seed):
        X = sparse.random_array((200, 3000), density=0.02, rng=seed, format="lil")
        X[:, [1234]] = (np.arange(200) % 2)[:, None] * 0.3
        return X.tocsr(), np.arange(200) % 2

    assert quick().fit(*rows(0)).score(*rows(1)) > 0.97


@pytest.mark.parametrize("metric", ["auto", "diagonal", "full"])
def test_with_shuffled_labels_the_held_out_scores_are_at_chance(metric):
    X, y = np.random.default_rng(0).normal(size=(150, 300)), np.arange(150) % 2
    model = quick(metric=metric).fit(X, y)
    assert model.cv_scores_.max() < -0.66  # chance is -log 2
    assert np.abs(model.predict_proba(xor(200, 1, 300)[0]) - 0.5).mean() < 0.08


def test_unlabelled_rows_reveal_the_directions_that_are_only_noise():
    rng = np.random.default_rng(0)
    nuisance, centres = rng.normal(size=(12, 200)), rng.normal(size=(3, 200))

    def rows(n_rows):
        y = np.arange(n_rows) % 3
        noise = rng.normal(size=(n_rows, 12)) @ nuisance + rng.normal(size=(n_rows, 200))
        return centres[y] + noise, y

    few, test, more = rows(9), rows(300), rows(400)[0]
    alone = quick(metric="full").fit(*few).score(*test)
    assert quick(metric="full").fit(*few, unlabelled=more).score(*test) > alone + 0.2


def test_each_view_gets_its_own_metric_and_histograms_keep_chi2(tmp_path):
    def rows(seed):
        X, y = xor(240, seed)
        shares = np.random.default_rng(seed).dirichlet(np.ones(10), 240)
        blocks = {"table": X, "shares": shares, "fixed": X[:, :3]}
        return Views(blocks, kernels={"shares": "chi2"}, absent={"table": np.arange(240) < 9}), y

    model = quick(metric={"fixed": "none", "table": "full"}, missing="impute").fit(*rows(0))
    assert "full metric" in model.view_metrics_["table"]
    assert model.view_metrics_["shares"] == "none, chi2 kernel"
    assert model.view_metrics_["fixed"].startswith("none")
    save(model, tmp_path / "model.tk")
    new = rows(1)[0]
    assert_array_equal(load(tmp_path / "model.tk").predict_proba(new), model.predict_proba(new))
    with pytest.raises(InputError, match="'shares' cannot have a learned metric"):
        quick(metric={"shares": "full"}, missing="impute").fit(*rows(0))


def test_metrics_serve_taxonomies_and_multi_label_data():
    def rows(seed):
        X, y = xor(300, seed)
        return X, np.c_[y, X[:, 0] > 0].astype(int)

    (X, Y), (new, truth) = rows(0), rows(1)
    assert np.mean(quick().fit(X, Y).predict(new) == truth) > 0.9
    names = np.array([["a1", "a2"], ["b1", "b2"]])
    taxonomy = Taxonomy.from_edges([("all", "a"), ("all", "b"), *((n[0], n) for n in names.flat)])
    assert quick(taxonomy=taxonomy).fit(X, names[*Y.T]).score(new, names[*truth.T]) > 0.82


@pytest.mark.parametrize("metric", ["euclidean", None, {"other": "full"}])
def test_a_wrong_metric_is_named(metric):
    with pytest.raises(InputError, match="metric"):
        quick(metric=metric).fit(*xor(30, 0))


def test_a_full_metric_keeps_the_values_of_a_single_column():
    X = np.random.default_rng(0).normal(size=(11, 1))  # too few rows for a trial
    model = quick(metric="full").fit(X, X[:, 0] > np.median(X))
    assert len(np.unique(model.decision_function(np.linspace(-1, 1, 9)[:, None]))) == 9
