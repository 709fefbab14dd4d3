import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from taxokern import MKLClassifier, MKLClassifierCV, Views
from taxokern.selection import MultilabelKFold

COLUMNS = {"a": [0, 1, 2], "b": [3, 4, 5]}
PLAIN = {"kernel": "gaussian", "scale": "none"}
SMALL_GRID = {"ps": (1, 2), "Cs": (0.3, 3)}


def make_classes(n=90, n_classes=3, seed=0):
    y = np.arange(n) % n_classes
    X = np.random.default_rng(seed).normal(size=(n, 6))
    X[np.arange(n), y] += 3
    return X, y


def make_concepts(n=150, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 6))
    return X, pd.DataFrame({"sky": X[:, 0] > 0.3, "sea": X[:, 4] > 0.5}).astype(float)


def as_views(X):
    return Views({name: X[:, columns] for name, columns in COLUMNS.items()})


def gaussian_stack(X, train):
    kernels = []
    for columns in COLUMNS.values():
        among = cdist(train[:, columns], train[:, columns], "sqeuclidean")
        distances = cdist(X[:, columns], train[:, columns], "sqeuclidean")
        variance = 1 - np.exp(-among / among.mean()).mean()
        kernels.append(np.exp(-distances / among.mean()) / variance)
    return np.dstack(kernels)


@parametrize_with_checks(
    [MKLClassifier(n_jobs=1), MKLClassifierCV(**SMALL_GRID, n_jobs=1)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "holds to tol only, as for SVC"
        for form in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_infinite_p_is_svc_on_the_average_kernel():
    (X, y), (new, _) = make_classes(n_classes=2), make_classes(20, seed=1)
    model = MKLClassifier(np.inf, C=0.7, views=COLUMNS, tol=1e-7, **PLAIN).fit(X, y)
    peer = SVC(kernel="precomputed", C=0.7, tol=1e-8).fit(gaussian_stack(X, X).mean(axis=2), y)
    expected = peer.decision_function(gaussian_stack(new, X).mean(axis=2))
    assert_allclose(model.decision_function(new), expected, atol=1e-4)


@pytest.mark.parametrize("p", [1, 4 / 3, np.inf])
def test_copies_of_a_view_do_not_change_what_C_means(p):
    X, y = make_classes()
    once, thrice = Views({"a": X}), Views({"a": X, "b": X, "c": X})
    scores = [MKLClassifier(p, tol=1e-7).fit(V, y).decision_function(V) for V in (once, thrice)]
    assert_allclose(*scores, atol=1e-4)


def test_the_three_input_forms_agree():
    (X, y), (new, _) = make_classes(), make_classes(20, seed=1)
    expected = MKLClassifier(tol=1e-8, **PLAIN).fit(as_views(X), y).decision_function(as_views(new))
    named = MKLClassifier(views={"a": list("uvw"), "b": list("xyz")}, tol=1e-8, **PLAIN)
    named.fit(pd.DataFrame(X, columns=list("uvwxyz")), y)
    scores = named.decision_function(pd.DataFrame(new, columns=list("uvwxyz")))
    assert_allclose(scores, expected, atol=1e-3)
    precomputed = MKLClassifier(views="precomputed", tol=1e-8).fit(gaussian_stack(X, X), y)
    assert_allclose(precomputed.decision_function(gaussian_stack(new, X)), expected, atol=1e-3)


@pytest.mark.parametrize("p", [1, 2])
def test_integer_weights_equal_repeated_rows(p):
    X, y = make_classes(60)
    counts = np.random.default_rng(0).integers(0, 4, 60)
    weighted = MKLClassifier(p, views=COLUMNS, tol=1e-9).fit(X, y, counts)
    repeated = MKLClassifier(p, views=COLUMNS, tol=1e-9).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=2e-4)


def test_class_weight_is_that_of_svc():
    X, y = make_classes(n_classes=2)
    K, settings = gaussian_stack(X, X), {"C": 0.1, "class_weight": {1: 5}, "tol": 1e-7}
    model = MKLClassifier(np.inf, views="precomputed", **settings).fit(K, y)
    peer = SVC(kernel="precomputed", **settings).fit(K.mean(axis=2), y)
    assert_allclose(model.decision_function(K), peer.decision_function(K.mean(axis=2)), atol=1e-4)


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = make_classes()
    assert set(MKLClassifierCV(**SMALL_GRID).fit(X, y, y != 1).predict(X)) == {0, 2}


@pytest.mark.parametrize("p", [1, 4 / 3, np.inf])
def test_a_constant_view_weighs_nothing_and_changes_nothing(p):
    X, y = make_classes()
    padded = Views({"a": X[:, :3], "b": X[:, 3:], "flat": np.ones((90, 2))})
    with pytest.warns(UserWarning, match="flat"):
        model = MKLClassifier(p, tol=1e-8).fit(padded, y)
    assert_array_equal(model.kernel_weights_[:, 2], 0)
    expected = MKLClassifier(p, tol=1e-8).fit(as_views(X), y).decision_function(as_views(X))
    assert_allclose(model.decision_function(padded), expected, atol=1e-3)


@pytest.mark.parametrize(("seed", "metric"), [(0, "auto"), (1, "none"), (2, "none")])
def test_importance_finds_the_informative_view_among_wide_noise(seed, metric):
    rng = np.random.default_rng(seed)
    y = np.arange(300) % 2
    X = Views(
        {
            "wide noise": rng.normal(size=(300, 20_000)),
            "noise": rng.normal(size=(300, 500)),
            "signal": rng.normal(size=(300, 12)) + 0.5 * y[:, None],
        }
    )
    importances = MKLClassifierCV(metric=metric).fit(X, y).view_importances_[0]
    assert importances[2] > 0.15
    assert np.abs(importances[:2]).max() < 0.03


def test_concepts_with_unknown_labels():
    (X, Y), (new, truth) = make_concepts(), make_concepts(seed=1)
    Y.iloc[::4, 0] = truth.iloc[::3, 1] = np.nan
    model = MKLClassifierCV(views=COLUMNS, **SMALL_GRID).fit(X, Y)
    assert model.classes_.tolist() == ["sky", "sea"]
    assert_array_equal(model.view_importances_.argmax(axis=1), [0, 1])
    assert_array_equal(model.predict(new), model.predict_proba(new) > 0.5)
    assert model.score(new, truth) > 0.95
    assert not model.dual_coef_[0, model.support_ % 4 == 0].any()


def test_each_concept_gets_the_grid_point_of_its_best_ap():
    X, Y = make_concepts()
    Y = Y.mask(np.random.default_rng(0).random(Y.shape) < 0.2, 1 - Y).to_numpy()
    K, settings = gaussian_stack(X, X), {"views": "precomputed", "normalize": False, "tol": 1e-8}
    model = MKLClassifierCV(cv=KFold(3), **SMALL_GRID, **settings).fit(K, Y)
    expected = np.zeros((2, 2, 2))
    for i, j in np.ndindex(2, 2):
        for train, test in KFold(3).split(K):
            fold = MKLClassifier(SMALL_GRID["ps"][i], C=SMALL_GRID["Cs"][j], **settings)
            scores = fold.fit(K[train][:, train], Y[train]).decision_function(K[test][:, train])
            expected[:, i, j] += average_precision_score(Y[test], scores, average=None) / 3
    assert_allclose(model.cv_scores_, expected, atol=1e-3)
    best = np.unravel_index((expected + expected.mean(axis=0)).reshape(2, 4).argmax(axis=1), (2, 2))
    assert_array_equal(model.p_, np.take(SMALL_GRID["ps"], best[0]))
    assert_array_equal(model.C_, np.take(SMALL_GRID["Cs"], best[1]))


def test_probabilities_approach_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    truth = expit(2 * X[:, 0] - 1.5)
    model = MKLClassifierCV(kernel="linear").fit(X[:1000], rng.random(1000) < truth[:1000])
    assert np.abs(model.predict_proba(X[1000:])[:, 1] - truth[1000:]).mean() < 0.03


@pytest.mark.parametrize("sizes", [(1, 1), (1, 1, 1), (1, 2), (1, 2, 5, 20)])
def test_tiny_classes_are_kept(sizes):
    y = np.repeat(list("abcd")[: len(sizes)], sizes)
    X = np.eye(len(sizes)).repeat(sizes, axis=0)
    X += np.random.default_rng(0).normal(0, 0.05, X.shape)
    model = MKLClassifierCV().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert len(set(model.p_)) == len(set(model.C_)) == 1
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_concept_without_positives_in_a_fold_is_skipped_there():
    X, Y = make_concepts()
    Y["rare"] = np.arange(150) < 3
    with pytest.warns(UserWarning, match="Skipped 'rare'"):
        model = MKLClassifierCV(cv=KFold(3), **SMALL_GRID).fit(X, Y.astype(float))
    assert np.isnan(model.view_importances_[2]).all()
    assert model.predict_proba(X)[:3, 2].min() > np.median(model.predict_proba(X)[:, 2])


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_keep_copies_from_leaking(cv):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 30)).repeat(3, axis=0), (np.arange(40) % 2).repeat(3)
    grouped = MKLClassifierCV(cv=cv, **SMALL_GRID).fit(X, y, groups=np.arange(120) // 3)
    leaking = MKLClassifierCV(cv=ShuffleSplit(3, random_state=0), **SMALL_GRID).fit(X, y)
    assert grouped.cv_scores_.max() < -0.6 < -0.2 < leaking.cv_scores_.max()


def test_one_row_scores_as_in_a_batch():
    X, y = make_classes()
    model = MKLClassifierCV(views=COLUMNS, **SMALL_GRID).fit(X, y)
    assert_allclose(model.predict_proba(X[5:6]), model.predict_proba(X)[5:6], atol=1e-7)


def test_model_selection_tools_take_every_form():
    X, y = make_classes()
    grid = {"p": [1, 2], "kernel": ["linear", {"a": "gaussian"}]}
    assert GridSearchCV(MKLClassifier(), grid, cv=3).fit(as_views(X), y).best_score_ > 0.85
    pipeline = make_pipeline(StandardScaler(), MKLClassifierCV(views=COLUMNS, **SMALL_GRID))
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.85
    assert (
        cross_val_score(MKLClassifier(views="precomputed"), gaussian_stack(X, X), y).mean() > 0.85
    )
    X, Y = make_concepts()
    Y.iloc[::4, 0] = np.nan
    assert cross_val_score(MKLClassifier(), as_views(X), Y, cv=MultilabelKFold(3)).mean() > 0.95


def test_bad_input():
    X, y = make_classes()
    with pytest.raises(ValueError, match="X has 89 rows, but y has 90"):
        MKLClassifier().fit(X[1:], y)
    with pytest.raises(ValueError, match="Leave views=None"):
        MKLClassifier(views=COLUMNS).fit(as_views(X), y)
    with pytest.raises(TypeError, match="Wrap it"):
        MKLClassifier().fit({"a": X}, y)
    with pytest.raises(ValueError, match="single numbers"):
        MKLClassifier(p=[1, 2]).fit(X, y)


def test_text_columns_matter_only_if_a_view_selects_them():
    X, y = make_classes()
    frame = pd.DataFrame(X, columns=list("uvwxyz")).assign(patient="Ann")
    model = MKLClassifier(views={"a": list("uvw"), "b": slice("x", "z")}).fit(frame, y)
    expected = MKLClassifier(views=COLUMNS).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(frame), expected, atol=1e-5)
    with pytest.raises(ValueError, match="not numbers: 'patient'"):
        MKLClassifier().fit(frame, y)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_single_concept_is_learned_as_among_several(form):
    X, y = make_concepts()
    y.iloc[:9, 0] = np.nan
    sky = form(y[["sky"]])
    alone = MKLClassifier(**PLAIN).fit(X, sky)
    among = MKLClassifier(**PLAIN).fit(X, y)
    assert_allclose(alone.decision_function(X), among.decision_function(X)[:, :1], atol=1e-5)
    tuned = MKLClassifierCV(**SMALL_GRID).fit(X, sky)
    assert tuned.predict(X).shape == tuned.predict_proba(X).shape == (len(X), 1)
    assert tuned.score(X, sky) > 0.95


def test_constant_views_alone_give_the_base_rate():
    X, y = np.ones((90, 3)), np.arange(90) % 3
    with pytest.warns(UserWarning, match="constant"):
        model = MKLClassifierCV().fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), 1 / 3, atol=0.01)


def test_leave_one_out_still_judges_concepts():
    X, y = make_concepts(n=30)
    model = MKLClassifierCV([2], Cs=[3], cv=KFold(30), kernel="linear").fit(X, y)
    assert (model.cv_scores_ > 0.7).all()
