"""Dividing rows between two learners, so that the second is tested on rows new to the first."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from taxokern.exceptions import InputError
from taxokern.selection.splits._folds import Fold
from taxokern.selection.splits._stratify import (
    check_fold_count,
    deal_groups,
    group_codes,
    index_pairs,
)


class Stages(NamedTuple):
    """The rows of the first learner, and folds that hold out only the others."""

    first: np.ndarray
    folds: list[Fold]


def split_stages(codes: np.ndarray, groups: Any, n_folds: int, random_state: Any) -> Stages:
    """Return two halves that are stratified and keep groups whole. The first has every class."""
    check_fold_count(n_folds)
    group_of = group_codes(groups, len(codes))
    sizes = np.bincount(group_of)
    counts = sparse.csr_array((np.ones(len(codes)), (group_of, codes)))
    order = _stratified_order(counts, sizes, check_random_state(random_state))

    by_class = counts[order].tocsc()
    held = sizes[order].cumsum() - sizes[order] < len(codes) / 2
    held[np.maximum.reduceat(by_class.indices, by_class.indptr[:-1])] = False
    if not held.any():
        unit = "row" if groups is None else "group"
        raise InputError(
            f"No {unit} can be held out, as a class would be left without rows. "
            f"Give each class at least 2 {unit}s."
        )
    fold_of = deal_groups(counts, sizes, order[held], n_folds)[group_of]
    return Stages(np.flatnonzero(fold_of < 0), index_pairs(fold_of))


def _stratified_order(
    counts: sparse.csr_array, sizes: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """Shuffle the groups so that any first few are stratified, by each group's rarest class."""
    strata = counts.sign().multiply(1 / counts.sum(axis=0)).argmax(axis=1)
    order = np.lexsort((rng.permutation(len(sizes)), strata))
    strata, before = strata[order], sizes[order].cumsum() - sizes[order]
    progress = before - before[np.searchsorted(strata, strata)]
    return order[np.argsort(progress / np.bincount(strata, sizes[order])[strata], kind="stable")]
