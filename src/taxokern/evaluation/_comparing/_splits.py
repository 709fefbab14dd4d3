"""Repeated splits. A method gets a `Split`, which holds no label of a test row."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from taxokern._messages import warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._internal import Fold, Targets, group_codes, make_folds


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    targets: Targets  # of the training rows, with the classes of all rows
    folds: list[Fold]  # within the training rows; empty if none of them can be held out


def make_splits(
    targets: Targets, groups: Any, n_splits: int, test_size: float, cv: int, random_state: Any
) -> list[Split]:
    """Return up to `n_splits` different splits that are stratified and keep groups whole."""
    group_of = group_codes(groups, len(targets.matrix))
    splits: dict[bytes, Split] = {}
    for test in _test_sets(targets, group_of, n_splits, test_size, random_state):
        train = np.setdiff1d(np.arange(len(group_of)), test)
        known = targets.take(train)
        if test.tobytes() in splits or not _is_informative(known, targets.take(test)):
            continue
        divisible = np.ptp(group_of[train]) > 0
        folds = make_folds(cv, known, group_of[train], random_state) if divisible else []
        splits[test.tobytes()] = Split(train, test, known, folds)
        if len(splits) == n_splits:
            return list(splits.values())
    unit = "rows" if groups is None else "groups"
    if not splits:
        raise InputError(
            f"No {unit} can be held out to test on. At least two classes must each occur in two "
            f"or more {unit}, and a test size of {test_size:g} must leave some to train on."
        )
    warn(
        f"These {unit} gave only {len(splits)} different splits, not {n_splits}.",
        ReliabilityWarning,
    )
    return list(splits.values())


def _test_sets(
    targets: Targets, group_of: np.ndarray, n_repeats: int, test_size: float, random_state: Any
) -> Iterator[np.ndarray]:
    """Split the rows into folds `n_repeats` times, and yield the folds in turn as test sets."""
    rng = check_random_state(random_state)
    finest = max(10, ceil(1 / min(test_size, 1 - test_size)))
    n_folds = Fraction(test_size).limit_denominator(finest).denominator
    for _ in range(n_repeats):
        parts = [test for _, test in make_folds(n_folds, targets, group_of, rng)]
        n_tested = max(1, min(round(test_size * len(parts)), len(parts) - 1))
        # A small class lies in neighbouring folds, so those that are tested together lie apart.
        apart = np.arange(n_tested) * len(parts) // n_tested
        for first in range(len(parts)):
            yield np.sort(np.concatenate([parts[i] for i in (first + apart) % len(parts)]))


def _is_informative(train: Targets, test: Targets) -> bool:
    """Whether there is something to learn, and something to score."""
    if train.codes is None:
        return bool((test.matrix == 1).any() and not np.isnan(train.matrix).all())
    return len(np.unique(train.codes)) > 1
