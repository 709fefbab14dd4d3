import numpy as np
import pytest
from numpy.testing import assert_allclose

from taxokern.evaluation._analyzing._single_views import _pairwise, kernel_diversities


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("111000", "110000", 0),  # one inside the other
        ("110000", "001100", 1),  # disjoint
        ("111100", "001111", 1),  # too large to overlap less
        ("111000", "011100", 1 / 3),  # (4 - 3) / (6 - 3)
        ("111100", "011110", 1 / 2),  # (5 - 4) / (6 - 4)
        ("000000", "011000", 0),
        ("111111", "011000", 0),
    ],
)
def test_sets_worked_on_paper(a, b, expected):
    a, b = ([digit == "1" for digit in text] for text in (a, b))
    assert_allclose(_pairwise(np.c_[a, b]), [[0, expected], [expected, 0]])


def test_kernels_worked_on_paper():
    y = np.c_[[1, 1, 0, 0, 0, np.nan]]
    scores = np.array([[1, -1, -1, -1, 1, 1], [-1, 1, 1, -1, -1, -1]]).T[:, None]
    # True positives {0} and {1} give 1; true negatives {2, 3} and {3, 4} give (3 - 2) / (4 - 2).
    assert_allclose(kernel_diversities(scores, y), [[[0, 1.5], [1.5, 0]]])


def of_sets(a, b, n):
    larger = max(len(a), len(b))
    room = min(len(a) + len(b), n) - larger
    return (len(a | b) - larger) / room if room else 0


@pytest.mark.parametrize("seed", range(3))
def test_kernels_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    Y = rng.choice([0, 1, np.nan], size=(40, 3), p=[0.7, 0.2, 0.1])
    scores = rng.normal(size=(40, 3, 4)) + np.nan_to_num(2 * Y - 1)[:, :, None]
    scores[:3, 0] = np.nan
    found = kernel_diversities(scores, Y)
    for k, a, b in np.ndindex(found.shape):
        rows = [i for i in range(40) if Y[i, k] in (0, 1) and not np.isnan(scores[i, k, 0])]
        right = [
            [{i for i in rows if Y[i, k] == side == (scores[i, k, m] > 0)} for m in (a, b)]
            for side in (1, 0)
        ]
        assert found[k, a, b] == pytest.approx(sum(of_sets(*sets, len(rows)) for sets in right))


def test_a_class_without_positives_has_no_diversity():
    assert np.isnan(kernel_diversities(np.ones((4, 1, 2)), np.zeros((4, 1)))).all()
