import numpy as np
import pytest

from taxokern.model._copies import groups_of_copies

NAMES = np.array(list("abcdef"))


def test_copies_join_their_groups():
    hashes = np.array([1, 2, 2, 3, 3, 4], np.uint64)
    for groups, expected in ((None, [0, 1, 1, 2, 2, 3]), (list("ppqqrs"), [0, 0, 0, 0, 0, 1])):
        with pytest.warns(UserWarning, match="2 of 6, such as c, a copy of b"):
            assert groups_of_copies(hashes, NAMES, groups).tolist() == expected


def test_without_copies_there_are_no_groups():
    assert groups_of_copies(np.arange(6, dtype=np.uint64), NAMES, None) is None
