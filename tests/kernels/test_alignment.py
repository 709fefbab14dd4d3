import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from taxokern.kernels import _alignment
from taxokern.kernels._alignment import (
    conditional_deviations,
    information_split,
    kernel_alignment,
    target_alignment,
)


@pytest.fixture(params=range(3))
def problem(request, monkeypatch):
    """Three kernels, read in several strips, and labels with three patterns of gaps."""
    monkeypatch.setattr(_alignment, "_STRIP_CELLS", 500)
    rng = np.random.default_rng(request.param)
    points = rng.normal(size=(31, 4))
    stack = np.dstack([rbf_kernel(points), points @ points.T, rbf_kernel(points[:, :1])])
    Y = (points > 0.2).astype(float)
    Y[:, 2:][rng.random((31, 2)) < 0.3] = np.nan
    return stack, Y


def centred(K, diagonal):
    """The residual of a least-squares fit of row and column effects to the entries that count."""
    i, j = np.nonzero(diagonal | ~np.eye(len(K), dtype=bool))
    effects = np.eye(len(K))[i] + np.eye(len(K))[j]
    return K[i, j] - effects @ np.linalg.lstsq(effects, K[i, j])[0]


def cosine(A, B, diagonal):
    a, b = centred(A, diagonal), centred(B, diagonal)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def known_part(stack, y):
    known = ~np.isnan(y)
    return stack[known][:, known].transpose(2, 0, 1), y[known]


@pytest.mark.parametrize("diagonal", [True, False])
def test_alignments_agree_with_brute_force(problem, diagonal):
    stack, Y = problem
    kernels = stack.transpose(2, 0, 1)
    expected = [[cosine(A, B, diagonal) for B in kernels] for A in kernels]
    assert_allclose(kernel_alignment(stack, diagonal=diagonal), expected, atol=1e-10)
    for column, found in zip(Y.T, target_alignment(stack, Y, diagonal=diagonal), strict=True):
        kernels, y = known_part(stack, column)
        t = np.where(y == 1, 1 / y.sum(), -1 / (1 - y).sum())
        assert_allclose(found, [cosine(K, np.outer(t, t), diagonal) for K in kernels], atol=1e-10)


def test_deviations_agree_with_brute_force(problem):
    stack, Y = problem
    for column, found in zip(Y.T, conditional_deviations(stack, Y), strict=True):
        kernels, y = known_part(stack, column)
        equal, distinct = y[:, None] == y, ~np.eye(len(y), dtype=bool)
        assert_allclose(found, [K[equal & distinct].std() + K[~equal].std() for K in kernels])


def test_split_agrees_with_brute_force(problem):
    stack, Y = problem
    coef = np.nan_to_num(2 * Y.T - 1) * np.random.default_rng(0).random(Y.T.shape)
    for c, equal, opposite in zip(coef, *information_split(stack, coef), strict=True):
        pairs = np.outer(c, c)
        assert_allclose(equal, pairs[pairs > 0] @ stack[pairs > 0])
        assert_allclose(opposite, -pairs[pairs < 0] @ stack[pairs < 0])


def test_alignments_worked_on_paper():
    # For centred u and v, uu' and vv' align at cos(u, v)^2, and uu' and I at 1 / sqrt(n - 1).
    u, v, w = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [3, 1, -1, -3]])
    stack = np.dstack([np.outer(u, u), np.outer(v, v), 5 * np.outer(w, w) + 7, np.eye(4)])
    expected = [1, 0, 8**2 / (4 * 20), 3**-0.5]
    assert_allclose(kernel_alignment(stack)[0], expected, atol=1e-12)
    assert_allclose(target_alignment(stack, u[:, None] > 0)[0], expected, atol=1e-12)


def test_deviations_and_split_worked_on_paper():
    K = np.array([[9, 5, 0, 2, 7], [5, 9, 2, 0, 7], [0, 2, 9, 1, 7], [2, 0, 1, 9, 7], [7] * 5])
    # Equal-label pairs hold 5 and 1, and the others 0, 2, 2 and 0. The last row is unknown.
    assert_allclose(conditional_deviations(K[:, :, None], np.c_[[1, 1, 0, 0, np.nan]]), [[2 + 1]])
    equal, opposite = information_split(K[:, :, None], np.array([[1, 2, -3, 0, 0]]))
    assert_allclose(equal, [[9 * (1 + 4 + 9) + 2 * 2 * 5]])
    assert_allclose(opposite, [[2 * (3 * 0 + 6 * 2)]])


def test_only_the_diagonal_aligns_two_wide_noise_views():
    noise = np.random.default_rng(0).normal(size=(2, 60, 3000))
    stack = np.dstack([rbf_kernel(view) for view in noise])
    assert kernel_alignment(stack)[0, 1] > 0.95
    assert abs(kernel_alignment(stack, diagonal=False)[0, 1]) < 0.1


@pytest.mark.parametrize("diagonal", [True, False])
def test_constant_kernels_and_one_sided_classes(diagonal):
    x = np.arange(8.0)
    stack = np.dstack([np.outer(x, x) + 1e9, np.full((8, 8), 0.1), np.outer(x, x)])
    Y = np.c_[x > 3, np.ones(8), np.full(8, np.nan)]
    expected = [[1, 0, 1], [0, 0, 0], [1, 0, 1]]
    assert_allclose(kernel_alignment(stack, diagonal=diagonal), expected, atol=1e-9)
    with_classes = target_alignment(stack, Y, diagonal=diagonal)
    assert_allclose(with_classes[0], with_classes[0, 2] * np.array([1, 0, 1]))
    assert np.isnan(with_classes[1:]).all()
    assert np.isnan(conditional_deviations(stack, Y)[1:]).all()
