from dataclasses import replace

import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from taxokern.metric._internal import Whitening

SHAPES = [(200, 12), (12, 12), (15, 60), (30, 1), (2, 5)]


def centred(n_rows, n_columns):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n_rows, n_columns)) @ rng.normal(size=(n_columns, n_columns))
    return rows - rows.mean(axis=0)


def assert_whitens(whitening, covariance, ridge, atol=1e-5):
    """Compare with the dense inverse square root, up to a factor."""
    variances, axes = np.linalg.eigh(covariance)
    expected = axes / np.sqrt(variances + ridge * variances.mean()) @ axes.T
    found = whitening(np.eye(len(covariance)))
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=atol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-5), (np.float32, 1e-3)])
def test_one_decomposition_gives_the_dense_formula_for_every_ridge(shape, dtype, atol):
    rows = centred(*shape)
    whitening = Whitening.of(rows.astype(dtype), 1.0)
    assert whitening.basis.dtype == np.float32
    assert whitening.basis.shape[1] < min(shape)
    assert whitening(rows.astype(dtype)).dtype == dtype
    for ridge in 0.01, 1.0, 100.0:
        assert_whitens(replace(whitening, ridge=ridge), rows.T @ rows, ridge, atol)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_ridge_is_that_of_ledoit_and_wolf_with_a_floor(shape):
    rows = centred(*shape)
    assert_whitens(Whitening.of(rows), ledoit_wolf(rows, assume_centered=True)[0], 0.01)


@pytest.mark.parametrize("shape", [(200, 12), (15, 60)])
def test_directions_beyond_the_rank_share_their_mean_variance(shape):
    rows = centred(*shape)
    variances, axes = np.linalg.eigh(rows.T @ rows)
    variances[:-4] = variances[:-4].mean()
    whitening = Whitening.of(rows, 0.1, max_rank=4)
    assert whitening.basis.shape == (shape[1], 4)
    assert_whitens(whitening, axes * variances @ axes.T, 0.1)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_does_not_matter(unit):
    rows = centred(15, 60)
    np.testing.assert_allclose(Whitening.of(rows * unit)(rows), Whitening.of(rows)(rows), atol=1e-4)


@pytest.mark.parametrize("rows", [np.zeros((5, 3)), np.zeros((0, 3)), np.eye(3)])
def test_rows_without_a_direction_give_the_identity(rows):
    np.testing.assert_allclose(Whitening.of(rows)(np.eye(3)), np.eye(3))
