"""Sharing rows between two learners, so that the second is tested on rows new to the first."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from taxokern.selection._splits import Fold
from taxokern.selection._stratify import check_fold_count, deal_groups, group_codes, index_pairs


class Stages(NamedTuple):
    """The row numbers of each learner, and the second's folds, which count among its own rows."""

    first: np.ndarray
    second: np.ndarray
    folds: list[Fold]


def split_stages(
    codes: np.ndarray, groups: Any, max_rows: int, n_folds: int, random_state: Any
) -> Stages:
    """The second learner gets `max_rows`, and holds out as many of them as half of all rows.

    The first gets every row that is not held out. Both parts are stratified and keep groups
    whole, and both have every class, even where that takes more than `max_rows`.
    """
    check_fold_count(n_folds)
    group_of = group_codes(groups, len(codes))
    sizes = np.bincount(group_of)
    counts = sparse.csr_array((np.ones(len(codes)), (group_of, codes)))
    order = _stratified_order(counts, sizes, check_random_state(random_state))

    by_class = counts[order].tocsc()
    earliest = np.minimum.reduceat(by_class.indices, by_class.indptr[:-1])
    latest = np.maximum.reduceat(by_class.indices, by_class.indptr[:-1])
    before = sizes[order].cumsum() - sizes[order]
    in_second = before + sizes[order] <= max_rows
    in_second[earliest] = True
    held = in_second & (before < len(codes) / 2)
    held[latest] = False
    if not held.any():
        unit = "row" if groups is None else "group"
        raise ValueError(
            f"No {unit} can be held out, as a class would be left without rows. "
            f"Give each class at least 2 {unit}s."
        )
    fold_of = deal_groups(counts, sizes, order[held], n_folds)[group_of]
    second = np.flatnonzero(np.isin(group_of, order[in_second]))
    return Stages(np.flatnonzero(fold_of < 0), second, index_pairs(fold_of[second]))


def _stratified_order(
    counts: sparse.csr_array, sizes: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """The groups, shuffled so that any first few are stratified. A group's rarest class counts."""
    strata = counts.sign().multiply(1 / counts.sum(axis=0)).argmax(axis=1)
    order = np.lexsort((rng.permutation(len(sizes)), strata))
    strata, before = strata[order], sizes[order].cumsum() - sizes[order]
    progress = before - before[np.searchsorted(strata, strata)]
    return order[np.argsort(progress / np.bincount(strata, sizes[order])[strata], kind="stable")]
