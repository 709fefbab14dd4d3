"""From an estimator's `cv` argument to a list of folds."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from taxokern.exceptions import InputError
from taxokern.selection.splits._stratify import check_fold_count, group_codes

if TYPE_CHECKING:
    from taxokern.selection.tasks._task import Targets

Fold = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, targets: "Targets", groups: Any, random_state: Any) -> list[Fold]:
    """Return (train, test) rows for a fold count, a splitter, or pairs of indices or masks.

    A count gives shuffled, stratified folds, and fewer of them if rows or groups are few. A class
    with one row is never held out, unless its group is. If every class lies in one row or one
    group, nothing can be tested and the list is empty.
    """
    n_rows = len(targets.matrix)
    group_of = group_codes(groups, n_rows)
    if isinstance(cv, Real):
        check_fold_count(cv)
        if not group_of.any():
            raise InputError(
                "All rows are in 1 group, so none can be held out. Give at least 2 groups, or none."
            )
        return targets.task.make_folds(targets, int(float(cv)), group_of, random_state)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv must be a number of folds, a splitter or (train, test) pairs; got {cv!r}.",
            option="cv",
        )
    if hasattr(cv, "split"):
        cv = cv.split(np.zeros((n_rows, 1)), targets.task.strata(targets, cv), groups)
    folds = [_checked_fold(pair, number, n_rows) for number, pair in enumerate(cv)]
    if not folds:
        raise InputError("cv gave no folds. A generator works only once: pass a list instead.")
    return folds


def thinned(rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Return a sorted sample of at most `count` of `rows`."""
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))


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
