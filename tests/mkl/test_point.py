import numpy as np

from taxokern import MKLClassifierCV, Views


def test_newton_steps_do_not_hop_across_a_valley():
    """At p = 1, a rare concept and kernels of low rank once gave a cycle of two weightings."""
    rng = np.random.default_rng(5)
    good = rng.normal(size=(300, 4))
    Y = (good + 0.5 * rng.normal(size=good.shape) > [0, 0.5, 1, 1.5]).astype(float)
    Y[rng.random(Y.shape) < 0.2] = np.nan
    X = Views({"good": good} | {f"n{i}": rng.normal(size=(300, 1)) for i in range(12)})
    model = MKLClassifierCV(n_jobs=1).fit(X, Y)
    assert model.dual_gap_.max() <= model.tol
    assert model.n_iter_.max() < model.max_iter / 2
