"""From an estimator's `cv` argument to a list of folds."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.utils import check_random_state

from taxokern.exceptions import InputError
from taxokern.selection._stratify import (
    MultilabelKFold,
    check_fold_count,
    deal_groups,
    group_codes,
    index_pairs,
)
from taxokern.selection._targets import Targets

Fold = tuple[np.ndarray, np.ndarray]

_ONE_LABEL_SPLITTERS = (
    model_selection.RepeatedStratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
)


def make_folds(cv: Any, targets: Targets, groups: Any, random_state: Any) -> list[Fold]:
    """(train, test) row numbers for a fold count, a splitter, or pairs of indices or masks.

    A count gives shuffled, stratified folds, and fewer of them if rows or groups are few. A class
    with one row is never held out, unless its group is. If every class lies in one row or one
    group, nothing can be tested and the list is empty.
    """
    n_rows = len(targets.matrix)
    group_of = group_codes(groups, n_rows)
    if isinstance(cv, Real):
        check_fold_count(cv)
        return _stratified_folds(int(float(cv)), targets, group_of, random_state)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv must be a number of folds, a splitter or (train, test) pairs; got {cv!r}."
        )
    if hasattr(cv, "split"):
        cv = cv.split(np.zeros((n_rows, 1)), _labels_for(cv, targets), groups)
    folds = [_checked_fold(pair, number, n_rows) for number, pair in enumerate(cv)]
    if not folds:
        raise InputError("cv gave no folds. A generator works only once: pass a list instead.")
    return folds


def thinned(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `rows`: a sample that is the same every time."""
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _stratified_folds(
    n_folds: int, targets: Targets, group_of: np.ndarray, random_state: Any
) -> list[Fold]:
    sizes = np.bincount(group_of)
    if len(sizes) == 1:
        raise InputError(
            "All rows are in 1 group, so none can be held out. Give at least 2 groups, or none."
        )
    codes = targets.codes
    if codes is None:
        splitter = MultilabelKFold(
            min(n_folds, len(sizes)), shuffle=True, random_state=random_state
        )
        return list(splitter.split(targets.matrix, targets.matrix, group_of))

    counts = sparse.csr_array((np.ones(len(codes)), (group_of, codes)))
    # Holding a group out tests nothing unless one of its classes also occurs in another group.
    spread = np.bincount(counts.indices) > 1
    order = check_random_state(random_state).permutation(np.unique(group_of[spread[codes]]))
    if len(sizes) < len(codes):
        return index_pairs(deal_groups(counts, sizes, order, n_folds)[group_of])
    fold_of = np.full(len(codes), -1)
    fold_of[order[np.argsort(codes[order], kind="stable")]] = np.arange(len(order)) % n_folds
    return index_pairs(fold_of)


def _labels_for(splitter: Any, targets: Targets) -> np.ndarray:
    """The labels in a form that the splitter accepts."""
    if isinstance(splitter, MultilabelKFold):
        return targets.matrix
    if targets.codes is not None:
        return targets.codes
    positive = targets.matrix == 1
    if not isinstance(splitter, _ONE_LABEL_SPLITTERS):
        return positive.astype(int)
    # A row stands for its rarest concept. Strata of one row, which splitters refuse, join the
    # largest.
    by_rarity = positive[:, np.argsort(positive.sum(axis=0), kind="stable")]
    strata = np.where(by_rarity.any(axis=1), by_rarity.argmax(axis=1) + 1, 0)
    sizes = np.bincount(strata)
    return np.where(sizes[strata] > 1, strata, sizes.argmax())


def _checked_fold(pair: Any, number: int, n_rows: int) -> Fold:
    rows = np.arange(n_rows)
    try:
        train, test = (rows[np.asarray(part)] for part in pair)
        if not (train.ndim == test.ndim == 1 and train.size and test.size):
            raise InputError("one of them is empty or not a list of rows")
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"Fold {number} of cv must be a (train, test) pair of non-empty row numbers or masks "
            f"for {n_rows} rows: {error}."
        ) from error
    return train, test
