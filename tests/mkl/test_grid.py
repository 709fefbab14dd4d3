"""Solving some grid points only, and the passes over the kernels."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.mkl.solvers._stack import WorkingSet, kernel_scores

SETTINGS = SolverSettings.of([1, 1.5, np.inf], [0.3, 1, 10], tol=1e-6)


@pytest.fixture(scope="module")
def problem():
    X = np.random.default_rng(0).normal(size=(150, 6))
    stack = np.dstack([rbf_kernel(part) for part in np.split(X, 3, axis=1)])
    solver, labels = SETTINGS.bind(stack, 3, 1), X[:, 0] + X[:, 2] / 2 > 0.5
    costs = (np.arange(150) % 3 > 0) * 1.0
    return solver, labels, costs, solver.solve(labels, costs)


@pytest.mark.parametrize("seed", range(6))
def test_wanted_points_equal_those_of_the_whole_grid(problem, seed):
    solver, labels, costs, whole = problem
    wanted = np.random.default_rng(seed).permutation(9).reshape(3, 3) < seed
    [found] = solver.solve_batch(labels[None], costs[None], wanted[None])
    np.testing.assert_allclose(found.scores[wanted], whole.scores[wanted], atol=0.01)
    assert found.gap.max() <= 1e-6
    assert costs[found.rows].all()
    assert np.isnan(found.scores[~wanted]).all()
    assert not found.coef[~wanted].any()
    assert not found.gap[~wanted].any()


@pytest.mark.parametrize(("n_kernels", "first"), [(1, 1), (6, 32), (11, 45)])
def test_a_grown_working_set_equals_the_dense_kernels(n_kernels, first):
    rng = np.random.default_rng(first)
    stack = rng.normal(size=(90, 90, n_kernels))
    stack += stack.swapaxes(0, 1).copy()
    rows, used = rng.permutation(90)[:70], np.arange(n_kernels) != 2
    kernels = WorkingSet(stack, rows[:first], stack.dtype)
    kernels.add(rows[first:])
    dense, weights = stack[np.ix_(rows, rows)][..., used], rng.random(used.sum())
    coef = rng.normal(size=70) * (rng.random(70) < 0.6)
    np.testing.assert_allclose(kernels.only(used).combined(weights), dense @ weights)
    found = kernels.only(used).support_scores(coef)
    np.testing.assert_allclose(found.T[coef != 0], (coef @ dense)[coef != 0])


@pytest.mark.parametrize("n_vectors", [1, 3, 20])
def test_kernel_scores_are_products_with_the_stack(n_vectors):
    rng = np.random.default_rng(0)
    stack, rows = rng.normal(size=(30, 30, 300)), rng.permutation(30)[:21]
    coef = rng.normal(size=(n_vectors, 21)) * (np.arange(21) % 9 > 0)
    expected = np.einsum("pr,rnm->pnm", coef, stack[rows])
    np.testing.assert_allclose(kernel_scores(stack, rows, coef), expected)
