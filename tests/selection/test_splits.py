import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection

from taxokern.selection import MultilabelKFold
from taxokern.selection._internal import encode_targets
from taxokern.selection._splits import make_folds


def folds_of(cv, y, groups=None, seed=0):
    folds = make_folds(cv, encode_targets(y), groups, seed)
    return [(train.tolist(), test.tolist()) for train, test in folds]


@pytest.mark.parametrize("n_folds", [2, 3, 10, 100])
def test_small_classes_stay_in_every_training_fold(n_folds):
    y = np.random.default_rng(0).permutation(np.arange(7).repeat([1, 1, 2, 3, 4, 5, 20]))
    folds = folds_of(n_folds, y)
    assert len(folds) == min(n_folds, 34)
    for train, test in folds:
        assert set(y[train]) == set(y)
        assert sorted(train + test) == list(range(36))
    counts = np.array([np.bincount(y[test], minlength=7) for _, test in folds])
    assert counts.sum(axis=0).tolist() == [0, 0, 2, 3, 4, 5, 20]
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@pytest.mark.parametrize("groups", [None, np.arange(30) // 2])
def test_the_seed_decides_the_folds(groups):
    y = np.arange(30) % 3
    assert folds_of(3, y, groups) == folds_of(3, y, groups) != folds_of(3, y, groups, seed=1)


def test_groups_stay_whole_and_every_class_is_spread():
    groups = np.arange(19).repeat([*range(1, 19), 1])
    y = groups // 3
    folds = folds_of(3, y, groups)
    assert len(folds) == 3
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert set(y[train]) == set(range(7))
        assert set(y[test]) == set(range(6))


@pytest.mark.parametrize("y", [[0, 1, 0, 1], np.eye(2)[[0, 1, 0, 1]]])
def test_few_groups_give_fewer_folds(y):
    assert sorted(folds_of(5, y, list("aabb"))) == [([0, 1], [2, 3]), ([2, 3], [0, 1])]


def test_no_folds_when_no_class_can_be_tested():
    assert folds_of(3, ["a", "b", "c"]) == []
    assert folds_of(3, [0, 0, 1, 1], list("aabb")) == []


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3),
        model_selection.StratifiedKFold(3),
        model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        model_selection.StratifiedShuffleSplit(2, test_size=0.3, random_state=0),
        model_selection.StratifiedGroupKFold(3),
        model_selection.LeaveOneGroupOut(),
        MultilabelKFold(3),
    ],
)
def test_any_splitter(splitter, multilabel):
    y, groups = np.arange(36) % 3, np.arange(36) // 6
    if multilabel:
        y = np.eye(3)[y]
        y[0, 0] = np.nan
    folds = folds_of(splitter, y, groups)
    assert len(folds) == splitter.get_n_splits(groups=groups)
    assert not any(set(train) & set(test) for train, test in folds)


def test_masks_and_indices():
    mask = np.array([True, True, False, False])
    folds = folds_of(iter([(mask, ~mask), ([2, 3], [0])]), [0, 1, 0, 1])
    assert folds == [([0, 1], [2, 3]), ([2, 3], [0])]
    assert_array_equal(mask, [True, True, False, False])


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "2 or more"),
        (0.2, None, "2 or more"),
        ("3", None, "cv must be"),
        ([], None, "no folds"),
        ([([0, 1], [4])], None, "Fold 0 .* 4 rows"),
        ([([True, False], [False, True])], None, "Fold 0 .* 4 rows"),
        ([([0, 1], [])], None, "non-empty"),
        (2, [7, 7, 7, 7], "1 group"),
        (2, [1, 2], "there are 4 rows"),
        (2, ["a", "b", np.nan, "b"], "missing at row 2"),
    ],
)
def test_bad_input(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        folds_of(cv, [0, 1, 0, 1], groups)
