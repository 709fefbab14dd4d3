import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from taxokern import FeatureSelector, InputError, MKLClassifier, Views, load, save
from taxokern.metric.selector._chance import Chance
from taxokern.metric.selector._stepwise import _LeastSquares

X = np.random.default_rng(0).normal(size=(300, 12))


def selected(X, y, groups=None, fdr=0.1):
    return FeatureSelector(fdr, n_jobs=1).fit(X, y, groups).get_support(indices=True).tolist()


@pytest.mark.parametrize(
    ("y", "columns"),
    [
        (X[:, 4] > 0, [4]),
        (X[:, 1] * X[:, 2] > 0, [1, 2]),
        (np.sin(4 * X[:, 5]) > 0, [5]),
        (X[:, :3].argmax(axis=1), [0, 1, 2]),
        (np.where(X[:, 8:10] > 1.5, np.nan, X[:, 6:8] > 0), [6, 7]),
        (np.arange(300) % 2, []),
    ],
)
def test_planted_columns_are_found(y, columns):
    assert selected(X, y) == columns


def test_a_near_copy_is_selected_and_a_loose_correlate_is_not():
    table = np.c_[X[:, :9], X[:, 0] + 0.1 * X[:, 9], X[:, 0] + 1.5 * X[:, 10]]
    assert selected(table, X[:, 0] + X[:, 11] > 0) == [0, 9]


def test_statistics_agree_with_refitting():
    unit, y = X / np.linalg.norm(X, axis=0), X[:, :2] + X[:, 2:4] ** 2
    fit = _LeastSquares(unit, y, 300)
    for column in (0, 5, 1):
        fit.add(column)
    before, after = (np.linalg.lstsq(unit[:, c], y, rcond=None)[1] for c in ([0, 1], [0, 1, 7]))
    expected = ((1 - after / before) * (y**2).sum(axis=0)).sum() * (1 - 2 / 300)
    assert_allclose(fit.gains_in_place_of(1, [7]), expected)


def test_the_first_bar_is_an_exact_permutation_test():
    # With 99 shuffles, a p-value of 0.1 / 5 lets one of them be larger.
    assert Chance(np.arange(99.0)[:, None], 0.1).bar(1) == pytest.approx(97, rel=1e-3)


def test_rows_of_a_patient_are_not_independent_evidence():
    patients = np.repeat(np.arange(40), np.arange(40) % 4 + 4)
    rows, y = X[patients] + 0.1 * X[: len(patients), ::-1], patients % 3 == 0
    assert selected(rows, y, fdr=0.3)
    assert selected(rows, y, patients) == []
    rows[:, 3] += 4 * y
    assert selected(rows, y, patients) == [3]


def test_a_label_that_changes_within_patients_is_tested_there():
    patients, y = np.arange(120) // 2, np.arange(120) % 2
    rows = 5 * X[patients] + X[120:240]
    rows[:, 2] += 1.5 * y
    assert selected(rows, y, patients) == [2]


def test_a_label_that_is_the_site_has_no_evidence():
    with pytest.warns(UserWarning, match="Too few groups"):
        assert selected(X, X[:, 0] > 0, groups=X[:, 0] > 0) == []


def test_views_with_text_gaps_and_absent_rows(tmp_path):
    site = pd.get_dummies(X[:, :3].argmax(axis=1), prefix="site", prefix_sep=" == ")
    y = 2 * site.iloc[:, 0].to_numpy() + X[:, 3] > 0.7
    rna = np.where(X[:, 9:] > 1.5, np.nan, X[:, 3:6])
    blocks = {"clinic": site.assign(age=X[:, 6]), "rna": sparse.csr_array(rna), "scan": X[:, 7:9]}
    views = Views(blocks, absent={"scan": y & (X[:, 11] < 1)}, kernels={"rna": "linear"})
    save(FeatureSelector().fit(views, y), tmp_path / "selector.tk")
    selector = load(tmp_path / "selector.tk")
    names = [f"clinic__{name}" for name in site] + ["rna__x0"]
    assert selector.get_feature_names_out().tolist() == names
    assert selector._table()["selected"].sum() == 2

    blocks["clinic"] = blocks["clinic"].iloc[:, ::-1]
    kept = selector.transform(Views(dict(reversed(blocks.items())), kernels=views.kernels))
    assert (kept.names, kept.kernels) == (["clinic", "rna"], {"rna": "linear"})
    assert_array_equal(kept["clinic"], site)
    with pytest.raises(InputError, match="has 1 features, but had 2"):
        selector.transform(Views(blocks | {"scan": X[:, :1]}))


def test_selection_runs_inside_folds():
    pipeline = make_pipeline(FeatureSelector(0.3), MKLClassifier())
    views, y = Views({"a": X[:, :6], "b": X[:, 6:]}), X[:, 0] + X[:, 6] > 0
    assert cross_val_score(pipeline, views, y, cv=2, error_score="raise").min() > 0.85


def test_an_empty_selection_of_views_is_explained():
    with pytest.raises(InputError, match="No feature was selected"):
        FeatureSelector().fit_transform(Views({"a": X}), np.arange(300) % 2)


def test_threads_do_not_change_the_scores():
    one, two = (FeatureSelector(0.5, n_jobs=n).fit(X, X[:, 0] * X[:, 1] > 0) for n in (1, 2))
    assert_array_equal(one.scores_, two.scores_)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(FeatureSelector(fdr=1, n_jobs=1))
