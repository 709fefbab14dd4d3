"""Trying values of C beyond the default grid."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from taxokern import MKLClassifierCV
from taxokern.mkl._internal import DEFAULT_CS

POINTS = np.random.default_rng(0).uniform(size=(1000, 2))
BOARD = (3 * POINTS).astype(int).sum(axis=1) % 2  # a wide kernel needs a large C to draw it
OWN_CS = np.array(DEFAULT_CS) * (1 + 1e-9)


def fit(y, **parameters):
    fixed = {"ps": [2], "kernel": "gaussian", "scale": "none", "width": 0.5, "n_jobs": 1}
    return MKLClassifierCV(**fixed, **parameters).fit(POINTS[:300], y[:300])


@pytest.mark.parametrize("landmarks", [None, 50])
def test_a_larger_C_is_found_and_helps(landmarks):
    extended, own = fit(BOARD, landmarks=landmarks), fit(BOARD, landmarks=landmarks, Cs=OWN_CS)
    assert extended.C_[0] > 30
    assert own.C_[0] in OWN_CS
    assert extended.cv_scores_.shape == (1, 1, 5)
    losses = [log_loss(BOARD[300:], m.predict_proba(POINTS[300:])) for m in (extended, own)]
    assert losses[0] < 0.9 * losses[1]


def test_the_model_is_the_one_that_asking_for_its_C_gives():
    extended = fit(BOARD, cv=KFold(3))
    direct = fit(BOARD, cv=KFold(3), Cs=extended.C_)
    np.testing.assert_allclose(
        extended.predict_proba(POINTS), direct.predict_proba(POINTS), atol=0.01
    )


def test_only_the_labels_at_an_end_move():
    model = fit(np.column_stack([BOARD, POINTS[:, 0] > 0.5]))
    for label, C in enumerate(model.C_):
        ranked = model.cv_scores_[label, 0] + model.cv_scores_[:, 0].mean(axis=0)
        assert (C > 10) <= (ranked.argmax() == 4)
    assert model.C_[0] > 10


def test_a_smaller_C_is_found():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = 0.5 * rng.normal(size=(300, 100)) + 0.12 * y[:, None]
    settings = {"ps": [2], "kernel": "linear", "normalize": False, "cv": KFold(3), "n_jobs": 1}
    (C,) = MKLClassifierCV(**settings).fit(X, y).C_
    wide = MKLClassifierCV(Cs=[C, 0.1], **settings).fit(X, y)
    assert C < 0.1
    assert wide.cv_scores_[0, 0, 0] > wide.cv_scores_[0, 0, 1]
