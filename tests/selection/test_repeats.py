import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from taxokern import MKLClassifierCV, Views
from taxokern.exceptions import InputWarning
from taxokern.selection._internal import groups_of_repeats

rng = np.random.default_rng(0)
SOURCE = rng.integers(60, size=200)
REAL = rng.normal(size=(60, 30))


def same_partition(a, b):
    return np.array_equal(pd.factorize(np.asarray(a))[0], pd.factorize(np.asarray(b))[0])


@pytest.mark.parametrize(
    "table",
    [REAL[:, :2], np.where(REAL > 1, np.nan, REAL), REAL > 0, sparse.csr_array(np.round(REAL))],
    ids=["real", "gaps", "flags", "sparse"],
)
def test_copies_form_groups(table):
    with pytest.warns(InputWarning, match=f"row: {200 - len(set(SOURCE))} of 200"):
        assert same_partition(groups_of_repeats(Views({"v": table[SOURCE]}), None), SOURCE)


def test_rows_must_be_equal_in_every_column_of_every_view():
    other = REAL[SOURCE]
    other[:, 1] = np.arange(200)
    assert groups_of_repeats(Views({"a": REAL[SOURCE], "b": other}), None) is None


def test_the_values_of_an_absent_view_are_ignored():
    blocks = {"a": REAL[SOURCE], "b": np.arange(200.0)[:, None]}
    with pytest.warns(InputWarning):
        groups = groups_of_repeats(Views(blocks, absent={"b": np.ones(200, bool)}), None)
    assert same_partition(groups, SOURCE)


def test_groups_that_share_a_row_are_merged():
    table, groups = REAL.copy(), np.arange(60) // 10
    table[0] = table[59]
    with pytest.warns(InputWarning):
        assert same_partition(groups_of_repeats(Views({"v": table}), groups), groups % 5)
    assert groups_of_repeats(Views({"v": REAL[SOURCE]}), SOURCE) is SOURCE


@pytest.mark.parametrize(("n_columns", "n_levels"), [(2, 2), (6, 3), (12, 2), (3, 10), (1, 50)])
@pytest.mark.parametrize("dummies", [False, True])
def test_rows_that_are_equal_by_chance_are_not_copies(n_columns, n_levels, dummies):
    table = np.random.default_rng(0).integers(n_levels, size=(500, n_columns))
    assert len(np.unique(table, axis=0)) < 500
    block = np.eye(n_levels)[table].reshape(500, -1) if dummies else table
    assert groups_of_repeats(Views({"v": block}), None) is None


def test_copies_of_noise_give_no_confidence():
    y = np.arange(60) % 2
    with pytest.warns(InputWarning, match="Copies stay in one fold"):
        model = MKLClassifierCV(n_jobs=1).fit(REAL[SOURCE], y[SOURCE])
    new = np.random.default_rng(1).normal(size=(200, 30))
    assert model.predict_proba(new).max(axis=1).mean() < 0.65
