"""Dividing rows into stratified folds that keep groups whole."""

from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from taxokern.exceptions import InputError
from taxokern.selection._labels import indicator_matrix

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
        y = targets.matrix if isinstance(cv, MultilabelKFold) else targets.task.strata(targets, cv)
        cv = cv.split(np.zeros((n_rows, 1)), y, groups)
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


class MultilabelKFold(BaseCrossValidator):
    """K folds that spread each label's known positives and negatives evenly.

    Parameters
    ----------
    n_splits : int, default=5
    shuffle : bool, default=False
        Whether to deal the rows in random order.
    random_state : int, RandomState or None
        Seeds the shuffle.

    Examples
    --------
    >>> y = [[1, 0], [1, float("nan")], [0, 1], [0, 1]]
    >>> [test.tolist() for _, test in MultilabelKFold(2).split(y, y)]
    [[0, 2], [1, 3]]
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None):
        check_fold_count(n_splits)
        if random_state is not None and not shuffle:
            raise InputError("random_state has no effect without shuffling. Set shuffle=True.")
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Yield the training and the test rows of each fold.

        Parameters
        ----------
        X : anything with n rows
        y : array-like of shape (n, k) or (n,)
            0, 1, or NaN for unknown.
        groups : array-like of shape (n,), optional
            Rows of one group stay in one fold.
        """
        if y is None:
            raise InputError("MultilabelKFold needs y, an (n, k) matrix of 0, 1 and NaN.")
        matrix = indicator_matrix(y)
        check_consistent_length(X, matrix)
        group_of = group_codes(groups, len(matrix))
        n_groups = group_of.max(initial=-1) + 1
        if n_groups < self.n_splits:
            raise InputError(
                f"Cannot make {self.n_splits} folds from {n_groups} "
                f"{'rows' if groups is None else 'groups'}. Lower n_splits."
            )
        order = np.arange(n_groups)
        if self.shuffle:
            check_random_state(self.random_state).shuffle(order)
        counts = _label_counts(matrix.reshape(len(matrix), -1), group_of)
        fold_of = deal_groups(counts, np.bincount(group_of), order, self.n_splits)
        yield from index_pairs(fold_of[group_of])


def check_fold_count(n_splits: Any) -> None:
    """Check that `n_splits` is a usable number of folds."""
    if not isinstance(n_splits, Integral) or int(n_splits) < 2:
        raise InputError(f"The number of folds must be an integer of 2 or more; got {n_splits!r}.")


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Return each row's group as 0, 1, ...; without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    groups = np.asarray(groups, dtype=object)
    if groups.shape != (n_rows,):
        raise InputError(
            f"groups has shape {groups.shape}, but there are {n_rows} rows.", option="groups"
        )
    codes = pd.factorize(groups)[0]
    if (codes < 0).any():
        raise InputError("groups is missing at row {row}. Give every row one.", row=codes.argmin())
    return codes


def index_pairs(fold_of: np.ndarray) -> list[Fold]:
    """Return (train, test) rows for each fold. Rows of fold -1 always train."""
    return [
        (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold in range(fold_of.max() + 1)
    ]


def deal_groups(
    counts: sparse.csr_array, sizes: np.ndarray, order: np.ndarray, n_folds: int
) -> np.ndarray:
    """Return the fold of each group in `order`, and -1 for the others.

    `counts` (n_groups, n_strata) holds each group's rows in each stratum, and `sizes` all its rows.
    The stratum with the fewest rows left is dealt first, as it is the easiest to get wrong. This is
    the iterative stratification of Sechidis, Tsoumakas and Vlahavas (2011), over whole groups.
    """
    fold_of = np.full(len(sizes), -1)
    counts = counts[order]
    by_stratum = counts.tocsc()
    left = counts.sum(axis=0)
    totals = np.maximum(left, 1)
    held = np.zeros((len(left), n_folds))
    fold_sizes = np.zeros(n_folds)

    while left.any():
        rarest = np.where(left > 0, left, np.inf).argmin()
        span = slice(*by_stratum.indptr[rarest : rarest + 2])
        members = by_stratum.indices[span][np.argsort(-by_stratum.data[span], kind="stable")]
        for member in members[fold_of[order[members]] < 0].tolist():
            span = slice(counts.indptr[member], counts.indptr[member + 1])
            strata, rows = counts.indices[span], counts.data[span]
            crowding = (rows / totals[strata]) @ held[strata]
            fold = np.lexsort((fold_sizes, crowding, held[rarest]))[0]
            fold_of[order[member]] = fold
            fold_sizes[fold] += sizes[order[member]]
            held[strata, fold] += rows
            left[strata] -= rows

    rest = order[fold_of[order] < 0]
    for group in rest[np.argsort(-sizes[rest], kind="stable")]:
        fold_of[group] = fold = fold_sizes.argmin()
        fold_sizes[fold] += sizes[group]
    return fold_of


def _label_counts(matrix: np.ndarray, group_of: np.ndarray) -> sparse.csr_array:
    # Negatives that make up most of the rows are spread by levelling the folds' sizes.
    negative = matrix == 0
    scarce = negative.mean(axis=0) <= 0.5
    strata = np.hstack([matrix == 1, negative[:, scarce]])
    rows, columns = np.nonzero(strata)
    shape = (group_of.max() + 1, strata.shape[1])
    return sparse.csr_array((np.ones(len(rows)), (group_of[rows], columns)), shape=shape)
