import numpy as np
import pytest
from scipy import stats

from taxokern.evaluation._comparing._significance import corrected_t, holm, wilcoxon


def test_corrected_t_on_paper():
    # s^2 = 5/3, so the variance of the mean is (1/4 + 1/3) * 5/3 = 35/36. t(3, 0.975) = 3.18245.
    found = corrected_t(np.array([1.0, 2, 3, 4, np.nan]), 1 / 3)
    reach = 3.18245 * 35**0.5 / 6
    assert found[:3] == pytest.approx((2.5, 2.5 - reach, 2.5 + reach), abs=1e-4)
    assert found.p_value == pytest.approx(2 * stats.t.sf(15 / 35**0.5, 3))


def test_without_overlap_it_is_students_test():
    values = np.random.default_rng(0).normal(0.5, 1, 10)
    found, expected = corrected_t(values, 0), stats.ttest_1samp(values, 0)
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_overlapping_splits_fool_students_test_but_not_the_corrected_one():
    rng = np.random.default_rng(0)
    gains = rng.normal(size=(200, 100))  # 200 data sets, on which neither method is better
    tests = [rng.permutation(100)[:25] for _ in range(20)]
    by_split = gains[:, tests].mean(axis=2)
    assert np.mean(stats.ttest_1samp(by_split, 0, axis=1).pvalue < 0.05) > 0.3
    assert np.mean([corrected_t(row, 1 / 3).p_value < 0.05 for row in by_split]) < 0.12


def test_one_row_gained_twice_is_no_finding():
    assert corrected_t(np.array([0.1, 0.1]), 1 / 3, step=0.1).p_value > 0.1
    assert corrected_t(np.zeros(5), 1 / 3).p_value == 1
    assert np.isnan(corrected_t(np.array([0.1]), 1 / 3)[1:]).all()


def test_holm_on_paper():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(found, [0.09, np.nan, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("seed", range(4))
def test_wilcoxon_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    distinct, tied = rng.normal(0.4, 1, 20), rng.integers(-2, 5, 8) / 7
    for values in distinct, tied:
        assert wilcoxon(values) == pytest.approx(stats.wilcoxon(values).pvalue)


def test_wilcoxon_without_differences():
    assert wilcoxon(np.zeros(4)) == 1
    assert np.isnan(wilcoxon(np.full(4, np.nan)))
