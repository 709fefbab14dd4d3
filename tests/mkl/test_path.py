import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from taxokern.mkl import mkl_path


def make_problem(seed, n=40, strengths=(2, 1, 0), linear=False, columns=3):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.35
    y[:2] = False, True
    kernels = []
    for strength in strengths:
        X = rng.normal(size=(n, columns)) + strength * y[:, None] / columns**0.5
        distances = cdist(X, X, "sqeuclidean")
        kernels.append(X @ X.T / columns if linear else np.exp(-distances / distances.mean()))
    return np.dstack(kernels), y


def objectives(K, y, p, C, weights, coef, intercept):
    signs = 2.0 * y - 1
    scores = np.einsum("ijm,j->im", K.astype(float), coef)
    norms = np.maximum(coef @ scores, 1e-300)
    hinge = np.maximum(0, 1 - signs * (scores @ weights + intercept))
    q = np.inf if p == 1 else 1 / (1 - 1 / p)
    dual = signs @ coef - norms.max() * np.linalg.norm(norms / norms.max(), q) / 2
    return weights @ norms / 2 + C * hinge.sum(), dual


def at(path, *index):
    return path.kernel_weights[index], path.dual_coef[index], path.intercept[index]


def test_two_points_worked_on_paper():
    # s = 4 a^2 (3, 4), so b = (3, 4) / 5, and the dual 2 a - 10 a^2 peaks at a = 0.1.
    K = np.array([[1.0, -1], [-1, 1]])[..., None] * [3, 4]
    weights, coef, intercept = at(mkl_path(K, [1, 0], ps=[2], Cs=[1], tol=1e-10), 0, 0, 0)
    assert_allclose(weights, [0.6, 0.8], atol=1e-4)
    assert_allclose(coef, [0.1, -0.1], atol=1e-8)
    assert intercept == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, np.inf), (4 / 3, 4), (2, 2)])
def test_objective_agrees_with_cvxpy(p, q, linear):
    K, y = make_problem(0, linear=linear)
    signs, alpha, norms = 2.0 * y - 1, cp.Variable(len(y)), cp.Variable(K.shape[2])
    constraints = [alpha >= 0, alpha <= 2, signs @ alpha == 0]
    for m in range(K.shape[2]):
        values, vectors = np.linalg.eigh(K[..., m])
        root = (vectors * np.sqrt(np.maximum(values, 0))).T * signs
        constraints.append(cp.sum_squares(root @ alpha) <= norms[m])
    optimum = cp.Problem(cp.Maximize(cp.sum(alpha) - cp.norm(norms, q) / 2), constraints).solve()

    path = mkl_path(K, y, ps=[p], Cs=[2], tol=1e-6)
    assert_allclose(objectives(K, y, p, 2, *at(path, 0, 0, 0)), optimum, rtol=1e-5)


def test_infinite_p_is_svc_on_the_sum():
    K, y = make_problem(1, n=150)
    weights, coef, intercept = at(mkl_path(K, y, ps=[np.inf], Cs=[0.5], tol=1e-7), 0, 0, 0)
    peer = SVC(kernel="precomputed", C=0.5, tol=1e-8).fit(K.sum(axis=2), y)
    assert_array_equal(weights, 1)
    assert_allclose(K.sum(2) @ coef + intercept, peer.decision_function(K.sum(2)), atol=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_solutions_are_feasible_and_within_tol(seed):
    rng = np.random.default_rng(seed)
    strengths = rng.choice([0, 0.5, 3], size=rng.choice([1, 2, 7]))
    K, y = make_problem(seed, rng.choice([5, 70, 250]), strengths, seed % 3 == 0, 1 + seed)
    K, tol = (K, 1e-6) if seed % 4 == 0 else (K.astype(np.float32), 1e-3)
    ps, Cs = rng.permutation([1, 1.01, 4 / 3, 3, np.inf])[:4], rng.permutation([0.02, 1, 50])
    path = mkl_path(K, y, ps=ps, Cs=Cs, tol=tol)
    for i, j in np.ndindex(len(ps), len(Cs)):
        weights, coef, _ = solution = at(path, 0, i, j)
        primal, dual = objectives(K, y, ps[i], Cs[j], *solution)
        assert -tol / 10 <= (primal - dual) / primal <= tol
        assert np.linalg.norm(weights, ps[i]) == pytest.approx(1)
        assert weights.min() >= 0
        assert coef.sum() == pytest.approx(0, abs=1e-8)
        alpha = np.where(y, coef, -coef)
        assert 0 <= alpha.min() <= alpha.max() <= Cs[j] * (1 + 1e-12)


def test_p_one_gives_exact_zeros():
    K, y = make_problem(2, n=120, strengths=(6, 0, 0, 0))
    weights = mkl_path(K, y, ps=[1, 2], Cs=[0.1, 1]).kernel_weights[0]
    assert_array_equal(weights[0], [[1, 0, 0, 0]] * 2)
    assert weights[1].min() > 0


def test_unknown_labels_are_left_out():
    K, y = make_problem(3)
    labels = np.where(np.arange(40) < 30, y, np.nan)
    masked = mkl_path(K, labels, ps=[2], Cs=[1], tol=1e-9).dual_coef[0, 0, 0]
    alone = mkl_path(K[:30, :30], y[:30], ps=[2], Cs=[1], tol=1e-9).dual_coef[0, 0, 0]
    assert_allclose(masked, np.pad(alone, (0, 10)), atol=1e-3)


def test_one_sided_columns_give_constants():
    K, _ = make_problem(4)
    path = mkl_path(K, np.tile([0, 1], (40, 1)), ps=[2], Cs=[1])
    assert not path.dual_coef.any()
    assert_array_equal(path.intercept.ravel(), [-1, 1])


def test_threads_and_read_only_input_change_nothing():
    K, y = make_problem(5)
    Y = np.column_stack([y, ~y, np.roll(y, 1)])
    serial = mkl_path(K, Y, n_jobs=1)
    K.flags.writeable = False
    assert_array_equal(mkl_path(K, Y, n_jobs=2).dual_coef, serial.dual_coef)


def test_warns_when_the_gap_stays_open():
    K, y = make_problem(6)
    with pytest.warns(ConvergenceWarning, match="1 of 1 MKL problems did not converge"):
        path = mkl_path(K, y, ps=[1.1], Cs=[1], tol=1e-9, max_iter=1)
    assert path.gap.item() > 1e-9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_indefinite_kernels_do_not_hang():
    noise = np.random.default_rng(7).normal(size=(30, 30, 2))
    path = mkl_path(noise + noise.transpose(1, 0, 2), np.arange(30) % 2, max_iter=20)
    assert np.isfinite(path.dual_coef).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": np.ones((3, 40, 40))}, r"shape \(n, n, n_kernels\), with n = 40"),
        ({"K": np.full((40, 40, 1), np.nan)}, "NaN or infinity"),
        ({"Y": np.full(40, -1)}, "only 0, 1 and NaN"),
        ({"ps": [0.5]}, "p must be from 1 to inf"),
        ({"ps": []}, "one or more numbers for p"),
        ({"Cs": [0]}, "C must be positive"),
        ({"tol": 0}, "tol must be between"),
        ({"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_input(change, message):
    K, y = make_problem(8)
    with pytest.raises(ValueError, match=message):
        mkl_path(**{"K": K, "Y": y, **change})


def test_p_one_converges_where_the_best_kernel_has_low_rank():
    # Whole-number features repeat rows, so alpha is not unique and the objective has kinks.
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = rng.random(150) < 0.5
        blocks = [(rng.normal(size=(150, d)) + y[:, None] / d).round() for d in (1, 3, 1, 30)]
        distances = np.dstack([cdist(X, X, "sqeuclidean") for X in blocks])
        K = np.exp(-distances / distances.mean(axis=(0, 1)))
        assert mkl_path(K, y, ps=[1], Cs=[0.1, 1]).gap.max() <= 1e-3


def test_float32_reaches_tol_where_large_coefficients_cancel():
    x, y = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 8 == 0
    K = np.exp(-cdist(x, x, "sqeuclidean") / 2)[..., None].astype(np.float32)
    path = mkl_path(K, y, ps=[np.inf], Cs=[900])
    primal, dual = objectives(K, y, np.inf, 900, *at(path, 0, 0, 0))
    assert primal - dual <= 1e-3 * primal


def test_hard_margins_hold_on_rows_outside_the_first_working_set():
    for seed in range(12):
        K, y = make_problem(seed, n=400, strengths=(6, 5, 3, 0), columns=10)
        assert mkl_path(K.astype(np.float32), y, Cs=[3, 30, 300]).gap.max() <= 1e-3
