import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from taxokern.metric._neighbours import nearest
from taxokern.metric.solver._loss import MarginLoss, Triplets, sample_triplets
from taxokern.metric.solver._solve import Penalty, solve
from taxokern.metric.tree._learner import NodePenalty, TreeLearner
from taxokern.metric.tree._nodes import inner_nodes

D, PULL = 4, 0.05


def make_rows(seed=0, n=60):
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % 4
    means = np.array([[2, 1, 2, 0], [2, 1, 0, 1], [0, 0, 2, 0], [1, 0, 0, 2]])
    mixing = np.eye(D) + 0.3 * rng.normal(size=(D, D))
    return ((means[codes] + rng.normal(size=(n, D))) @ mixing).astype(np.float32), codes


def variable(kind):
    if kind == "full":
        return cp.Variable((D, D), PSD=True)
    return cp.diag(cp.Variable(D, nonneg=True))


def as_matrix(metric):
    return metric @ metric.T if metric.ndim == 2 else np.diag(metric)


def margin_loss(X, triplets, metric_of_row):
    """The loss, written out triplet by triplet. Takes numbers or cvxpy variables."""
    listed = [
        (i, j, k)
        for i, near, far in zip(triplets.anchors, triplets.targets, triplets.impostors, strict=True)
        for j in near[near >= 0]
        for k in far[far >= 0]
    ]
    first, targets, impostors = np.array(listed).T
    metrics, owners = metric_of_row

    def distances(others):
        gaps = (X[first] - X[others]).astype(float)
        return sum(
            cp.sum(cp.multiply(gaps @ M, gaps * (owners[others] == number)[:, None]), axis=1)
            for number, M in enumerate(metrics)
        )

    near, far = distances(targets), distances(impostors)
    return cp.sum(PULL * near + cp.pos(1 + near - far)) / len(listed)


@pytest.mark.parametrize("kind", ["full", "diagonal"])
@pytest.mark.parametrize("n_metrics", [1, 4])
@pytest.mark.parametrize("penalty", [Penalty(), Penalty(np.arange(D) / 10, 0.5, 0.3)])
def test_objective_agrees_with_cvxpy(kind, n_metrics, penalty):
    X, codes = make_rows()
    triplets, owners = sample_triplets(X, codes, 60, 8, np.random.default_rng(0)), codes % n_metrics

    def objective(metrics):
        total = margin_loss(X, triplets, (metrics, owners))
        for M in metrics:
            v = cp.diag(M)
            total += cp.sum(cp.multiply(penalty.linear, v)) + penalty.quadratic * cp.sum_squares(v)
            total += penalty.ridge * cp.sum_squares(M - cp.trace(M) / D * np.eye(D))
        return total

    optimum = cp.Problem(cp.Minimize(objective([variable(kind) for _ in range(n_metrics)])))
    start = np.array([np.eye(D) / 2 if kind == "full" else np.ones(D) / 4] * n_metrics)
    solution = solve(MarginLoss(X, triplets, PULL, owners), penalty, start, tol=1e-5, max_iter=5000)
    ours = objective([cp.Constant(as_matrix(metric)) for metric in solution.metrics]).value
    assert ours == pytest.approx(optimum.solve(cp.CLARABEL), rel=1e-3)


@pytest.mark.parametrize("kind", ["full", "diagonal"])
@pytest.mark.parametrize("joint", [False, True])
def test_tree_objective_agrees_with_cvxpy(kind, joint):
    X, codes = make_rows(1)
    nodes = inner_nodes(np.array([-1, 0, 0, 1, 1, 2, 2]), codes + 3)
    weights = {
        0: NodePenalty(0.02, {}),
        1: NodePenalty(0.05, {0: 0.3}),
        2: NodePenalty(0.0, {0: 1.0}),
    }
    learner = TreeLearner(X, nodes, kind, None, PULL, 0, 80, None, 1e-3, 1000, 7, 1)
    assert learner.fit(weights, joint)
    ours = [cp.Constant(as_matrix(learner.solutions[t].metrics[0])) for t in range(3)]

    def term(t, metrics):
        rows, rng = X[nodes[t].rows], np.random.default_rng([7, t])
        triplets = sample_triplets(rows, nodes[t].codes, 80, None, rng)
        total = margin_loss(rows, triplets, ([metrics[t]], np.zeros(len(rows))))
        total += weights[t].sparsity * cp.trace(metrics[t])
        for ancestor, weight in weights[t].disjoint.items():
            total += weight * cp.sum_squares(cp.diag(metrics[t]) + cp.diag(metrics[ancestor]))
        return total

    for free in [[0, 1, 2]] if joint else [[0], [1], [2]]:
        metrics = [variable(kind) if t in free else ours[t] for t in range(3)]
        optimum = cp.Problem(cp.Minimize(sum(term(t, metrics) for t in free))).solve(cp.CLARABEL)
        assert sum(term(t, ours).value for t in free) == pytest.approx(optimum, rel=1e-3)


def test_one_triplet_worked_on_paper():
    # The target is 1 away and the impostor 2, so the margin needs 4 v - v >= 1.
    X, triplets = np.array([[0.0], [1], [-2]]), Triplets(*map(np.array, ([0], [[1]], [[2]])))
    solution = solve(
        MarginLoss(X, triplets, 0.5), Penalty(), np.ones((1, 1)), tol=1e-6, max_iter=99
    )
    assert solution.metrics.item() == pytest.approx(1 / 3, rel=1e-3)
    assert solution.loss == pytest.approx(1 / 6, rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_nearest_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    queries = rng.normal(size=(150, 5)) + 1e4
    references = rng.normal(size=(rng.choice([4, 300, 2500]), 5)) + 1e4
    labels = rng.integers(3, size=len(queries)), rng.integers(3, size=len(references))
    expected = cdist(queries, references, "sqeuclidean")
    expected[labels[0][:, None] == labels[1]] = np.inf
    expected = np.pad(expected, ((0, 0), (0, 7)), constant_values=np.inf)
    found, distances = nearest(queries, references, 7, labels=labels, n_jobs=2)
    assert_allclose(distances, np.sort(expected)[:, :7])
    assert_array_equal(found, np.where(np.isinf(distances), -1, expected.argsort()[:, :7]))


@pytest.mark.parametrize("pool", [None, 5])
def test_triplets_are_proper_even_for_tiny_classes(pool):
    codes = np.repeat([0, 1, 2, 3], [1, 2, 10, 200])
    X = np.random.default_rng(0).normal(size=(len(codes), 3))
    triplets = sample_triplets(X, codes, 100, pool, np.random.default_rng(0))
    for anchor, near, far in zip(*vars(triplets).values(), strict=True):
        near, far = near[near >= 0], far[far >= 0]
        assert anchor not in near
        assert set(codes[near]) == ({codes[anchor]} if anchor else set())
        assert len(far)
        assert codes[anchor] not in codes[far]
