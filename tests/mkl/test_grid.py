"""Solving some grid points only, and starting from another solution."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from taxokern.mkl.solvers._settings import SolverSettings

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
    other_fold = solver.solve(labels, np.roll(costs, 1)).at(seed % 3, 1) if seed % 2 else None
    [found] = solver.solve_batch(labels[None], costs[None], wanted[None], [other_fold])
    np.testing.assert_allclose(found.scores[wanted], whole.scores[wanted], atol=0.01)
    assert found.gap.max() <= 1e-6
    assert costs[found.rows].all()
    assert np.isnan(found.scores[~wanted]).all()
    assert not found.coef[~wanted].any()
    assert not found.gap[~wanted].any()
