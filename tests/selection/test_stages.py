import numpy as np
import pytest

from taxokern.selection._splits import split_stages


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_rows_are_new_to_the_first_learner(seed, grouped):
    rng = np.random.default_rng(seed)
    codes = np.r_[rng.choice(3, 297, p=[0.6, 0.3, 0.1]), 3, 4, 4]
    groups = rng.integers(80, size=300) if grouped else np.arange(300)
    first, folds = split_stages(codes, groups if grouped else None, 3, seed)

    held = np.concatenate([test for _, test in folds])
    assert sorted([*first, *held]) == list(range(300))
    assert not set(groups[first]) & set(groups[held])
    assert set(codes[first]) == set(range(5))
    assert len(held) == pytest.approx(150, abs=15)
    assert len(folds) == 3
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(300))
        assert not set(groups[train]) & set(groups[test])


def test_parts_are_stratified():
    codes = np.repeat([0, 1, 2], [600, 300, 100])
    assert np.bincount(codes[split_stages(codes, None, 3, 0)[0]]).tolist() == [300, 150, 50]


def test_one_group_a_class_leaves_nothing_to_hold_out():
    codes = np.arange(30) % 3
    with pytest.raises(ValueError, match="at least 2 groups"):
        split_stages(codes, codes, 3, 0)
