"""The solver for smooth losses, against cvxpy and against differences of its losses."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from taxokern.kernels._internal import Nystrom
from taxokern.mkl.solvers import _operators
from taxokern.mkl.solvers._newton import NewtonSolver
from taxokern.selection._losses import CoxLoss, SquaredError, SquaredHinge

N, LOSSES = 24, [SquaredError, SquaredHinge, CoxLoss]


def problem(loss, seed=0, n=N, width=3):
    """Three views' features (n, 3, width), a covariate, and labels whose times have ties."""
    rng = np.random.default_rng(seed)
    features, covariates = (
        rng.normal(size=(n, 3, width)).astype(np.float32),
        rng.normal(size=(n, 1)),
    )
    signal = features[:, 0, 0] + features[:, 1, 1] / 2 + covariates[:, 0] + rng.normal(size=n)
    survival = np.column_stack([np.ceil(2 * np.exp(-signal / 2)), rng.random(n) < 0.7])
    return (
        features,
        covariates,
        {SquaredError: signal, SquaredHinge: signal > 0}.get(loss, survival),
    )


def solver_of(features, covariates, loss, ps, Cs, form="exact", tol=1e-7):
    wide = features.astype(float)
    kernels = np.einsum("iml,jml->ijm", wide, wide, order="C")
    operator = _operators.operator_of(kernels if form == "exact" else Nystrom(None, features, 0, 0))
    grid = np.tile(np.array(Cs, float), (len(ps), 1))
    return NewtonSolver(operator, loss, covariates, np.array(ps, float), grid, tol, 200)


def cvxpy_loss(loss, labels, scores):
    if loss is SquaredError:
        return cp.sum_squares(labels - scores) / 2
    if loss is SquaredHinge:
        return cp.sum_squares(cp.pos(1 - cp.multiply(2.0 * labels - 1, scores)))
    (times, events), total = labels.T, 0
    for time in np.unique(times[events > 0]):
        tied, at_risk = (times == time) & (events > 0), times >= time
        for gone in range(tied.sum()):
            shares = 1 - tied[at_risk] * gone / tied.sum()
            total += cp.log_sum_exp(scores[at_risk] + np.log(shares)) - np.log(tied.sum() - gone)
        total -= cp.sum(scores[tied])
    return total


@pytest.mark.parametrize("p", [1, 4 / 3, np.inf])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_objective_is_that_of_cvxpy(loss, p):
    features, covariates, labels = problem(loss)
    found = solver_of(features, covariates, loss, [p], [0.3]).solve(labels, np.ones(N))
    norms = np.square(np.einsum("i,iml->ml", found.coef[0, 0], features)).sum(axis=1)
    losses = loss(labels, np.ones(N))(found.scores[0, 0]).losses.sum()

    w, linear = cp.Variable((3, 3)), cp.Variable(2)
    scores = sum(features[:, m] @ w[m] for m in range(3)) + np.c_[np.ones(N), covariates] @ linear
    # With the weights minimised out, the penalty is a norm of the views' norms.
    penalty = cp.square(cp.pnorm(cp.norm(w, axis=1), 2 / (1 + 1 / p))) / 2
    best = cp.Problem(cp.Minimize(penalty + 0.3 * cvxpy_loss(loss, labels, scores))).solve()
    assert found.weights[0, 0] @ norms / 2 + 0.3 * losses == pytest.approx(best, rel=1e-5)
    assert found.linear[0, 0] == pytest.approx(linear.value[1:], abs=2e-3)
    assert found.gap.max() <= 1e-7


@pytest.mark.parametrize("loss", LOSSES)
def test_the_gap_bounds_the_distance_to_the_optimum(loss):
    features, covariates, labels = problem(loss, seed=1, n=40)

    def solve(tol):
        solver = solver_of(features, covariates, loss, [1, 2], [0.1, 10], tol=tol)
        found = solver.solve(labels, np.ones(40))
        norms = np.square(np.einsum("pci,iml->pcml", found.coef, features)).sum(axis=3)
        losses = np.apply_along_axis(
            lambda f: loss(labels, np.ones(40))(f)[0].sum(), 2, found.scores
        )
        return np.vecdot(found.weights, norms) / 2 + solver.Cs * losses, found.gap

    (rough, gap), (best, _) = solve(0.05), solve(1e-8)
    assert np.all(1 - best / rough <= gap + 1e-8)
    assert gap.max() <= 0.05


@pytest.mark.parametrize("loss", LOSSES)
def test_features_give_the_scores_of_their_kernels(loss, monkeypatch):
    monkeypatch.setattr(_operators, "_PRECONDITIONER_RANK", 6)  # leaves work for the iterations
    features, covariates, labels = problem(loss, n=50, width=8)
    costs = np.r_[np.zeros(10), np.arange(40) % 3 + 1]
    exact, approximate = (
        solver_of(features, covariates, loss, [1, 2], [0.5], form).solve(labels, costs)
        for form in ("exact", "features")
    )
    assert_allclose(approximate.scores, exact.scores, atol=2e-3)


def test_at_p_1_a_useless_kernel_weighs_exactly_0():
    features, covariates, labels = problem(SquaredError, n=200)
    solver = solver_of(features, covariates, SquaredError, [1], [0.005], tol=1e-4)
    assert solver.solve(labels, np.ones(200)).weights[0, 0, 2] == 0


@pytest.mark.parametrize("loss", LOSSES)
def test_residuals_and_curvatures_are_the_derivatives(loss):
    rng = np.random.default_rng(0)
    function, scores = loss(problem(loss)[2], rng.uniform(0.5, 2, N)), rng.normal(size=N)
    up, down = ([function(scores + step) for step in h * np.eye(N)] for h in (1e-6, -1e-6))
    slopes = [(a.losses.sum() - b.losses.sum()) / 2e-6 for a, b in zip(up, down, strict=True)]
    bends = np.diag([(b.residuals - a.residuals) / 2e-6 for a, b in zip(up, down, strict=True)])
    assert_allclose(function(scores).residuals, np.negative(slopes), atol=1e-6)
    assert_allclose(function(scores).curvatures, bends, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_covariates_may_repeat_or_determine_the_labels(loss):
    features, covariates, labels = problem(loss, n=40)
    telling = labels[:, 1] if loss is CoxLoss else labels
    table = np.column_stack([covariates, 2 * covariates, np.zeros(40), telling])
    found = solver_of(features, table, loss, [1, 2], [1], tol=1e-4).solve(labels, np.ones(40))
    assert found.gap.max() <= 1e-4
    assert np.isfinite(found.scores).all()
