import numpy as np
import pytest

from taxokern.selection._stages import split_stages


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("max_rows", [40, 200, 300])
def test_held_out_rows_are_new_to_the_first_learner(seed, grouped, max_rows):
    rng = np.random.default_rng(seed)
    codes = np.r_[rng.choice(3, 297, p=[0.6, 0.3, 0.1]), 3, 4, 4]
    groups = rng.integers(80, size=300) if grouped else np.arange(300)
    first, second, folds = split_stages(codes, groups if grouped else None, max_rows, 3, seed)

    held = np.concatenate([second[test] for _, test in folds])
    assert sorted([*first, *held]) == list(range(300))
    assert not set(groups[first]) & set(groups[held])
    assert set(codes[first]) == set(codes[second]) == set(range(5))
    assert max_rows - 10 <= len(second) <= max_rows
    assert len(held) == pytest.approx(min(max_rows, 150), abs=15)
    assert len(folds) == 3
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(len(second)))
        assert not set(groups[second[train]]) & set(groups[second[test]])


def test_parts_are_stratified():
    codes = np.repeat([0, 1, 2], [600, 300, 100])
    first, second, _ = split_stages(codes, None, 200, 3, 0)
    assert np.bincount(codes[second]).tolist() == [120, 60, 20]
    assert np.bincount(codes[first]).tolist() == [480, 240, 80]


def test_one_group_a_class_leaves_nothing_to_hold_out():
    codes = np.arange(30) % 3
    with pytest.raises(ValueError, match="at least 2 groups"):
        split_stages(codes, codes, 30, 3, 0)
