"""Repeated splits. A method gets a `Split`, which holds no label of a test row."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from taxokern._messages import warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._internal import Fold, Targets, encode_targets, group_codes, make_folds


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    targets: Targets  # of the training rows, with the classes of all rows
    folds: list[Fold]  # within the training rows; empty if none of them can be held out
    groups: np.ndarray | None  # of the training rows; None if they are all of one

    @classmethod
    def of(
        cls, fold: Fold, targets: Targets, group_of: np.ndarray, cv: int, random_state: Any
    ) -> "Split":
        train, test = fold
        known = targets.take(train)
        if known.outcomes is not None:  # what stratifies the folds must not know the test rows
            known = encode_targets(as_y(known), known.task)
        if not np.ptp(group_of[train]):
            return cls(train, test, known, [], None)
        folds = make_folds(cv, known, group_of[train], random_state)
        return cls(train, test, known, folds, group_of[train])


def used_rows(splits: list[Split]) -> np.ndarray:
    """Return the rows that some split trains or tests on."""
    return np.unique(np.hstack([rows for split in splits for rows in (split.train, split.test)]))


def as_y(targets: Targets) -> Any:
    """Return the outcomes in the form that estimators take, scikit-survival's too."""
    if targets.codes is not None:
        return targets.classes[targets.codes]
    if (outcomes := targets.outcomes) is None:
        return pd.DataFrame(targets.matrix, columns=targets.classes)
    if outcomes.ndim == 3:
        time, event = outcomes[:, 0].T
        return np.array([*zip(event, time, strict=True)], [("event", bool), ("time", float)])
    frame = pd.DataFrame(outcomes, columns=targets.classes)
    return frame if frame.shape[1] > 1 else frame.iloc[:, 0]


def make_splits(
    targets: Targets, groups: Any, n_splits: int, test_size: float, cv: int, random_state: Any
) -> list[Split]:
    """Return up to `n_splits` different splits that are stratified and keep groups whole."""
    group_of = group_codes(groups, len(targets.matrix))
    splits: dict[bytes, Split] = {}
    for test in _test_sets(targets, group_of, n_splits, test_size, random_state):
        train = np.setdiff1d(np.arange(len(group_of)), test)
        if test.tobytes() in splits or not _is_informative(targets.take(train), targets.take(test)):
            continue
        splits[test.tobytes()] = Split.of((train, test), targets, group_of, cv, random_state)
        if len(splits) == n_splits:
            return list(splits.values())
    unit = "rows" if groups is None else "groups"
    if not splits:
        needs = "At least two classes must each occur in two or more"
        if targets.outcomes is not None:
            needs = "Outcomes must be known for several"
        raise InputError(
            f"No {unit} can be held out to test on. {needs} {unit}, and a test size of "
            f"{test_size:g} must leave some to train on."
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


def can_teach(train: Targets) -> bool:
    """Whether there is something to learn from these rows."""
    if train.codes is not None:
        return len(np.unique(train.codes)) > 1
    if train.outcomes is not None and train.outcomes.ndim == 3:
        return bool(train.outcomes[:, 0, 1].any())
    return not np.isnan(train.matrix).all()


def _is_informative(train: Targets, test: Targets) -> bool:
    """Whether there is something to learn, and something to score."""
    return can_teach(train) and (test.codes is not None or bool((test.matrix == 1).any()))
