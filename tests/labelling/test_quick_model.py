import numpy as np
import pytest
from sklearn.linear_model import Ridge

from taxokern import Views
from taxokern.labelling._grids import Chooser
from taxokern.labelling._pile import growing_piles
from taxokern.labelling._quick_model import QuickModel, ridge


@pytest.mark.parametrize("n_columns", [5, 30])
def test_ridge_and_its_held_out_predictions_match_refits(n_columns):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(12, n_columns)).astype(np.float32), rng.normal(size=(12, 3))
    penalties = rng.uniform(0.5, 4, 12)

    def refit(rows):
        return Ridge(fit_intercept=False).fit(X[rows], Y[rows], 1 / penalties[rows]).coef_.T

    coef, held_out = ridge(X, Y, penalties)
    np.testing.assert_allclose(coef, refit(np.arange(12)), atol=1e-4)
    np.testing.assert_allclose(
        held_out, [X[i] @ refit(np.arange(12) != i) for i in range(12)], atol=1e-3
    )


def test_names_propose_classes_before_any_label_and_unreadable_photos_are_set_aside():
    codes = np.arange(50) % 2
    rows = np.eye(8)[codes] + np.random.default_rng(0).normal(0, 0.1, (50, 8))

    def extract(photos):
        views = Views({"siglip-pooled": rows[photos]})
        views.absent = {"siglip-pooled": np.equal(photos, 7)}
        return views

    *_, pile = growing_piles(range(50), np.arange(50)[::-1], extract, np.eye(2, 8))
    assert (pile.unreadable, len(pile.photos)) == ([7], 49)
    grid = Chooser(QuickModel.fit(pile, {}, ["even", "odd"]), np.arange(49), {}, 24).next_grid(
        "odd"
    )
    assert grid.reasons
    assert (pile.photos[list(grid.reasons)] % 2 == 1).all()
