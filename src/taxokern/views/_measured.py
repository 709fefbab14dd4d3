"""Telling numbers that were measured from those that stand for classes or ids."""

import numpy as np

_MOST_CODES, _MOST_STEP = 20, 20


def lie_close(numbers: np.ndarray) -> bool:
    """Whether these different numbers are many and close together, as ages are, and ids are not."""
    return bool(len(numbers) > _MOST_CODES and np.ptp(numbers) < _MOST_STEP * len(numbers))


def count_down(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether numbers that occur in `sizes` rows are like the days before a birth, not classes.

    They lie close, reach below the -1 that may stand for a class, and many occur only once.
    """
    return lie_close(numbers) and bool(numbers.min() < -1 and np.mean(sizes == 1) >= 1 / 4)
