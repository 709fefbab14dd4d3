import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel

from taxokern.kernels import chi2_distances


def histograms(n_rows, n_bins, density=0.4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((n_rows, n_bins)) ** 4 * (rng.random((n_rows, n_bins)) < density)


def test_worked_on_paper():
    X = [[1.0, 3, 0], [3, 1, 0], [0, 0, 0], [0, 0, 0]]
    expected = [[0, 2, 4, 4], [2, 0, 4, 4], [4, 4, 0, 0], [4, 4, 0, 0]]
    np.testing.assert_allclose(chi2_distances(X), expected, rtol=1e-6)


@pytest.mark.parametrize("density", [0.01, 0.4, 1])
@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (140, 23), (20, 1301), (3, 70_000)])
def test_agrees_with_scikit_learn(shape, density):
    X, Y = histograms(*shape, density), histograms(7, shape[1], density, seed=1)
    distances = chi2_distances(X)
    np.testing.assert_allclose(distances, -additive_chi2_kernel(X), rtol=1e-4)
    np.testing.assert_array_equal(distances, distances.T)
    mixed = chi2_distances(sparse.csr_matrix(X), Y)
    np.testing.assert_allclose(mixed, -additive_chi2_kernel(X, Y), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30, 1e200])
def test_any_unit(unit):
    X = histograms(9, 50)
    np.testing.assert_allclose(chi2_distances(X * unit) / unit, chi2_distances(X), rtol=1e-5)


def test_rows_of_very_different_size():
    X = histograms(24, 50) * np.repeat(10.0 ** np.arange(-30, 30, 5), 2)[:, None]
    np.testing.assert_allclose(chi2_distances(X), -additive_chi2_kernel(X), rtol=1e-4)


def test_equal_and_nearly_equal_rows():
    X = 1000 + histograms(9, 50)
    np.testing.assert_allclose(chi2_distances(X, X.copy()), -additive_chi2_kernel(X), rtol=1e-9)


def test_long_rows_of_equal_counts_do_not_drift():
    X = np.repeat(np.array([[1], [2]], np.uint16), 16_000, axis=1)
    assert chi2_distances(X)[0, 1] == pytest.approx(16_000 / 3, rel=1e-4)


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        ([[1, -1]], "Y has a negative value in row 0, column 1"),
        ([[1, 1], [np.nan, 1]], "NaN or infinity in row 1"),
        ([[1.0, 1, 1]], "2 bins but Y has 3"),
    ],
)
def test_bad_input(Y, message):
    with pytest.raises(ValueError, match=message):
        chi2_distances([[1.0, 2]], Y)
