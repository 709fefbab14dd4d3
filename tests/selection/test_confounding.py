import warnings

import numpy as np
import pandas as pd
import pytest

from taxokern import Views
from taxokern.selection._internal import REGRESSION, SURVIVAL, encode_targets, warn_of_confounding

SITES = np.repeat(np.arange(8), 15)


def said(y, groups=None, task=None, **covariates):
    views = Views({"c": pd.DataFrame(covariates)}) if covariates else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_confounding(encode_targets(y, task), groups, views)
    return "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sites_that_hold_one_class_each(n_classes):
    y = SITES % n_classes
    message = said(y, pd.Series(SITES, name="site"))
    assert "The 8 groups of 'site' nearly determine the label (100% of its variance)" in message
    y[::30] = 1
    assert "The 8 groups nearly determine" in said(y, SITES)
    y[::3] = 1
    assert not said(y, SITES)


def test_the_share_is_the_adjusted_r2_of_an_analysis_of_variance():
    y = SITES % 2
    y[0] = 1
    within, total = 14 / 15 / (120 - 8), y.var(ddof=1)
    assert f"({1 - within / total:.0%} of its variance)" in said(y, SITES)


def test_patients_are_expected_to_have_one_label():
    visits = np.repeat(np.arange(40), 3)
    assert not said(visits % 2, visits)
    assert not said(SITES % 2, pd.Series(SITES, name="patient_id"))
    assert not said(SITES % 2, [f"donor{number}" for number in SITES])


def test_chance_sets_nothing_off():
    rng = np.random.default_rng(0)
    for n_rows, n_levels, share in [(12, 6, 0.5), (30, 20, 0.5), (100, 90, 0.05)] * 15:
        y = rng.permutation(np.arange(n_rows) < share * n_rows)
        codes = rng.integers(n_levels, size=n_rows)
        dummies = {f"site == {code}": codes == code for code in range(n_levels)}
        assert not said(y, codes, age=rng.normal(size=n_rows), **dummies)


def test_covariates_as_categories_numbers_and_dummies():
    y, age = SITES % 2, np.random.default_rng(0).normal(size=120)
    levels = {f"site == {code}": code == SITES for code in range(8)}
    message = said(y, age=age, **levels)
    assert "covariate 'site' nearly determines the label" in message
    assert "age" not in message
    assert "covariate 'age' nearly determines" in said(age > 0.3, age=np.r_[np.nan, age[1:]])
    assert "together nearly determine" in said(
        y, **{f"s{code}": code == SITES for code in range(8)}
    )


def test_each_of_several_labels_is_checked():
    y = pd.DataFrame({"mixed": np.arange(120) % 2, "local": SITES % 2}, dtype=float)
    y.iloc[0] = np.nan
    assert "the label 'local'" in said(y, SITES)


def test_measurements_and_times():
    rng = np.random.default_rng(0)
    age, noise = rng.normal(size=(2, 120))
    weight = pd.Series(np.exp(3 * age + 0.5 * noise), name="weight")
    assert "'age' nearly determines the target 'weight'" in said(weight, None, REGRESSION, age=age)
    assert not said(age + noise, SITES, REGRESSION, age=age)
    assert "the event" in said(pd.DataFrame({"time": weight, "event": SITES % 2}), SITES, SURVIVAL)
