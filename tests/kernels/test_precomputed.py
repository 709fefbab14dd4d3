import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from taxokern.kernels._precomputed import PrecomputedKernels

pytestmark = pytest.mark.filterwarnings("ignore:These views are constant")

POINTS = np.random.default_rng(0).normal(size=(90, 4))
ALL = np.stack([rbf_kernel(POINTS), POINTS @ POINTS.T, np.full((90, 90), 0.1)], axis=-1)
ALL.flags.writeable = False
TRAIN, TEST = ALL[:70, :70], ALL[70:, :70]


def fit(K, weights=None, n=70, **options):
    kernels = PrecomputedKernels(**options)
    return kernels, kernels.fit_stack(K, np.zeros((n, 1)), weights)


def test_normalised_by_the_training_stack():
    with pytest.warns(UserWarning, match="weight 0: 'kernel2'") as notices:
        kernels, stack = fit(TRAIN)
    assert len(notices) == 1
    variances = (np.trace(TRAIN) / 70 - TRAIN.mean(axis=(0, 1)))[:2]
    np.testing.assert_allclose(stack[..., :2], TRAIN[..., :2] / variances, rtol=1e-6)
    kernels.keep(np.arange(0, 70, 4))
    (found,) = kernels.stacks(TEST)
    np.testing.assert_allclose(found[..., :2], TEST[:, ::4, :2] / variances, rtol=1e-6)
    assert kernels.constant_.tolist() == [False, False, True]
    assert not stack[..., 2].any()
    assert not found[..., 2].any()


def test_without_normalisation():
    np.testing.assert_allclose(fit(TRAIN, normalize=False)[1][..., :2], TRAIN[..., :2], rtol=1e-6)


def test_a_weight_is_a_number_of_copies():
    weights = np.arange(70) % 3
    copies = np.ix_(*[np.repeat(np.arange(70), weights)] * 2)
    repeated = fit(TRAIN[copies], n=weights.sum())[1]
    np.testing.assert_allclose(fit(TRAIN, weights)[1][copies], repeated, rtol=1e-6)


def test_a_large_constant_costs_no_precision():
    difference = fit(TRAIN + 1e8)[1] - fit(TRAIN)[1]
    assert np.ptp(difference, axis=(0, 1)).max() < 1e-5


@pytest.mark.parametrize(
    ("K", "message"),
    [
        (POINTS[:70], r"shape \(70, 70, n_kernels\), not \(70, 4\)"),
        (np.moveaxis(TRAIN, 2, 0), r"shape \(70, 70, n_kernels\).*axis=-1"),
        (TRAIN + np.tri(70)[..., None] * [0, 1, 0], "'kernel1' is not symmetric"),
        (cdist(POINTS[:70], POINTS[:70])[..., None], "'kernel0' is not positive.*distances"),
        (TRAIN * [1, np.nan, 1], "'kernel1' contains NaN"),
    ],
)
def test_bad_training_stack(K, message):
    with pytest.raises(ValueError, match=message):
        fit(K)


def test_transposed_test_stack():
    with pytest.raises(ValueError, match=r"shape \(n_rows, 70, 3\).*transposed"):
        list(fit(TRAIN)[0].stacks(TEST.transpose(1, 0, 2)))


def test_indefinite_kernel_is_named():
    with pytest.warns(UserWarning, match="'kernel1' is indefinite"):
        fit(np.stack([TRAIN[..., 0], np.tanh(3 * TRAIN[..., 1])], axis=-1))
