import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GroupKFold, cross_val_score

from taxokern import InputError, MKLRegressorCV, MKLSurvivalCV, Views, load, save
from taxokern.model import Model

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["a", "b", "age"])
X, SIZE = Views({"t": TABLE}), 2 * TABLE["a"] + TABLE["age"] + RNG.normal(0, 0.3, 60)
TIMES = pd.DataFrame({"time": np.exp(-SIZE), "event": np.arange(60) % 4 > 0})
QUICK = {"ps": [2], "Cs": [3], "metric": "none", "adjust": "age", "n_jobs": 1}


def test_a_model_is_what_its_learner_is():
    models = Model(), Model(MKLRegressorCV()), Model(MKLSurvivalCV())
    assert [is_classifier(model) for model in models] == [True, False, False]
    assert [is_regressor(model) for model in models] == [False, True, False]
    methods = "predict_proba", "predict_interval", "predict_survival_function"
    assert [[hasattr(m, name) for name in methods] for m in models] == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("learner", "y", "method"),
    [
        (MKLRegressorCV(**QUICK), SIZE, "predict_interval"),
        (MKLSurvivalCV(**QUICK), TIMES, "predict_survival_function"),
    ],
)
def test_a_saved_model_answers_as_its_learner_does(learner, y, method, tmp_path):
    save(Model(learner).fit(X, y), tmp_path / "m.tk")
    model, learner = load(tmp_path / "m.tk"), learner.fit(X, y)
    np.testing.assert_allclose(getattr(model, method)(X), getattr(learner, method)(X), atol=1e-6)
    assert model.score(X, y) == pytest.approx(learner.score(X, y))
    assert not hasattr(model, "classes_")
    with pytest.raises(InputError, match="A taxonomy is a tree of classes"):
        Model(learner, taxonomy="learn").fit(X, y)


@pytest.mark.parametrize(("learner", "y"), [(MKLRegressorCV, SIZE), (MKLSurvivalCV, TIMES)])
def test_groups_are_routed_in_cross_validation(learner, y):
    with config_context(enable_metadata_routing=True):
        groups = {"groups": np.arange(60) // 2}
        scores = cross_val_score(Model(learner(**QUICK)), X, y, cv=GroupKFold(2), params=groups)
    assert scores.min() > 0.75
