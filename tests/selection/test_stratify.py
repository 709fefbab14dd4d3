import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

from taxokern.selection import MultilabelKFold


def concepts(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random((400, 6)) < [0.02, 0.05, 0.1, 0.2, 0.3, 0.97]).astype(float)
    y[rng.random(y.shape) < 0.1] = np.nan
    return y


def held_out(splitter, y, groups=None):
    return [test.tolist() for _, test in splitter.split(y, y, groups)]


def imbalance(tests, y):
    rarer = np.where(np.nanmean(y, axis=0) < 0.5, y == 1, y == 0)
    return np.ptp([rarer[test].sum(axis=0) for test in tests], axis=0)


@pytest.mark.parametrize("seed", range(5))
def test_rare_positives_and_rare_negatives_are_spread(seed):
    y = concepts(seed)
    tests = held_out(MultilabelKFold(4, shuffle=True, random_state=seed), y)
    assert_array_equal(np.sort(np.concatenate(tests)), np.arange(400))
    assert np.ptp([len(test) for test in tests]) <= 1
    assert imbalance(tests, y).max() <= 2
    assert imbalance(tests, y).sum() < imbalance(held_out(KFold(4), y), y).sum() / 2


def test_groups_stay_whole():
    y, groups = concepts(0), np.random.default_rng(0).choice(list("abcdefghij"), 400)
    folds = list(MultilabelKFold(5).split(y, y, groups))
    assert len(folds) == 5
    for train, test in folds:
        assert len(set(groups[test])) == 2
        assert not set(groups[train]) & set(groups[test])


def test_the_seed_decides_the_folds():
    first, again, other = (
        held_out(MultilabelKFold(3, shuffle=True, random_state=seed), concepts(0))
        for seed in (0, 0, 1)
    )
    assert first == again != other


def test_no_fold_is_empty():
    assert sorted(held_out(MultilabelKFold(3), np.eye(3))) == [[0], [1], [2]]


def test_bad_input():
    with pytest.raises(ValueError, match="2 or more"):
        MultilabelKFold(1)
    with pytest.raises(ValueError, match="shuffle=True"):
        MultilabelKFold(random_state=0)
    with pytest.raises(ValueError, match="5 folds from 3 rows"):
        held_out(MultilabelKFold(), np.eye(3))
