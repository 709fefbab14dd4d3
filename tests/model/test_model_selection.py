"""The estimators inside scikit-learn's cross-validation, searches and pipelines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from taxokern import MKLClassifier, MKLClassifierCV, Views, load, save
from taxokern.model import Model

Y = np.arange(48) % 3
FEATURES = np.random.default_rng(0).normal(size=(48, 3)) + 1.5 * np.eye(3)[Y]
X = Views({"a": FEATURES})
GROUPS, WEIGHTS = np.arange(48) // 4, np.linspace(1, 2, 48)
KERNELS = {"rbf": rbf_kernel(FEATURES), "linear": linear_kernel(FEATURES)}
STACK = np.stack(list(KERNELS.values()), axis=-1)


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None):
        self.classes_, self.weights_, self.groups_ = np.unique(y), sample_weight, groups
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def weighted(estimator):
    return estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)


@pytest.mark.parametrize("on_model", [True, False])
def test_groups_and_weights_reach_the_learner(routing, on_model):
    model = weighted(Model(Recorder())) if on_model else Model(weighted(Recorder()))
    params, cv = {"groups": GROUPS, "sample_weight": WEIGHTS}, GroupKFold(3)
    folds = cross_validate(model, X, Y, cv=cv, params=params, return_estimator=True)["estimator"]
    fits = [(fold, rows) for fold, (rows, _) in zip(folds, cv.split(X, Y, GROUPS), strict=True)]
    search = GridSearchCV(model, {"metadata": [None]}, cv=cv).fit(X, Y, **params)
    pipeline = make_pipeline(model).fit(X, Y, **params)
    for fitted, rows in [*fits, (search.best_estimator_, ...), (pipeline[-1], ...)]:
        assert_array_equal(fitted.learner_.groups_, GROUPS[rows])
        assert_array_equal(fitted.learner_.weights_, WEIGHTS[rows])


def test_groups_can_be_declined_or_renamed_and_weights_must_be_requested(routing):
    def groups_seen(model, **params):
        results = cross_validate(
            model, X, Y, cv=GroupKFold(2), params=params, return_estimator=True
        )
        return results["estimator"][0].learner_.groups_

    assert groups_seen(Model(Recorder()).set_fit_request(groups=False), groups=GROUPS) is None
    assert groups_seen(Model(Recorder().set_fit_request(groups=False)), groups=GROUPS) is None
    renamed = Model(Recorder().set_fit_request(groups="site"))
    assert groups_seen(renamed, groups=GROUPS, site=GROUPS + 100).min() >= 100
    with pytest.raises(UnsetMetadataPassedError):
        groups_seen(Model(Recorder()), groups=GROUPS, sample_weight=WEIGHTS)


@pytest.mark.parametrize("wrap", [lambda learner: learner, Model])
def test_requests_are_saved(routing, tmp_path, wrap):
    model = wrap(MKLClassifierCV(ps=[2], Cs=[1]).set_fit_request(sample_weight="w"))
    save(model.set_fit_request(groups="site").fit(X, Y, groups=GROUPS), tmp_path / "m.tk")
    loaded = load(tmp_path / "m.tk")
    assert {"groups": "site", "sample_weight": "w"}.items() <= (
        loaded.get_metadata_routing().fit.requests.items()
    )
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("wrap", [lambda learner: learner, Model])
@pytest.mark.parametrize("ids", [None, [f"s{row}" for row in range(48)]])
def test_precomputed_views_are_cross_validated_as_their_stack_is(wrap, ids):
    views = Views(KERNELS, columns=ids and dict.fromkeys(KERNELS, ids))
    for learner in (
        MKLClassifier(views="precomputed"),
        MKLClassifierCV(views="precomputed", ps=[2], Cs=[1]),
    ):
        found = cross_val_predict(wrap(learner), views, Y, cv=3, method="decision_function")
        assert_allclose(
            found, cross_val_predict(learner, STACK, Y, cv=3, method="decision_function")
        )

    learner, name = MKLClassifier(views="precomputed"), "learner__C" if wrap is Model else "C"
    found = GridSearchCV(wrap(learner), {name: [0.01, 10]}, cv=3).fit(views, Y).cv_results_
    expected = GridSearchCV(learner, {"C": [0.01, 10]}, cv=3).fit(STACK, Y).cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"])
    assert found["mean_test_score"].max() > 0.6


def test_square_features_are_not_taken_for_kernels():
    square = Views({"a": FEATURES[:3], "b": FEATURES[3:6]})
    assert square.shape == (3, 6)
    with pytest.raises(TypeError, match="if it holds kernels"):
        square[np.ix_([0], [1])]
    assert MKLClassifier().fit(Views(KERNELS), Y).n_features_in_ == 96
