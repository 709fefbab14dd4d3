"""Finding rows that are copies of one another, so that they can stay in one fold."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from taxokern._messages import warn
from taxokern.selection._splits import group_codes, thinned
from taxokern.views import Views
from taxokern.views._internal import Block, to_dense

_CHUNK_VALUES = 2**20
_FIRST_COLUMNS = 8
_SAMPLE_ROWS = _SAMPLE_COLUMNS = 500
# So few different rows are the levels of a category, however many columns describe each.
_FEWEST_ROWS = 20
_NEGLIGIBLE = 1e-3  # a smaller fraction of copies cannot move a score, and groups are slow to deal


def groups_of_repeats(X: Views, groups: Any) -> Any:
    """Return `groups`, merged wherever two hold copies of one row. Warn if that changes them.

    In a table of a few discrete columns, rows are equal by chance. New rows will equal training
    rows too, so that is what the folds should test, and `groups` is returned as it is.
    """
    original = first_equal_rows(X)
    codes, distinct = group_codes(groups, len(X)), np.unique(original)
    if len(distinct) < _FEWEST_ROWS or np.mean(codes != codes[original]) < _NEGLIGIBLE:
        return groups
    merged = merge_groups(codes, np.arange(len(X)), original)
    if not merged.any() or _equal_by_chance(X, distinct):
        return groups
    warn(
        f"Copies of another row: {len(X) - len(distinct):,} of {len(X):,}. Copies stay in one fold."
    )
    return merged


def merge_groups(codes: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the group `codes` after joining the groups of `rows[i]` and `others[i]`, for all i."""
    n_rows = len(codes)
    links = sparse.csr_matrix((np.ones(len(rows)), (codes[rows], codes[others])), (n_rows, n_rows))
    return connected_components(links, directed=False)[1][codes]


def first_equal_rows(X: Views) -> np.ndarray:
    """Return, for each row, the first row that equals it in all blocks."""
    # A few columns tell most rows apart, and only the other rows are read in full.
    parts = [
        (name, block[:, :: 1 + block.shape[1] // _FIRST_COLUMNS])
        for name, block in X.blocks.items()
        if isinstance(block, np.ndarray)
    ]
    rows, marks, rng = np.arange(len(X)), np.zeros(len(X), np.uint64), np.random.default_rng(0)
    original = rows.copy()
    for name, block in [*parts, *X.blocks.items()]:
        keys = np.asarray(rng.integers(2**64, size=block.shape[1], dtype=np.uint64))
        chunks = np.array_split(rows, 1 + block.size * len(rows) // len(X) // _CHUNK_VALUES)
        checksums = np.concatenate([_checksums(block[chunk], keys) for chunk in chunks])
        marks += (
            np.where(X.absent[name][rows], keys[0], checksums) if name in X.absent else checksums
        )
        _, first, inverse, counts = np.unique(marks, True, True, True)
        original[rows] = rows[first[inverse]]
        rows, marks = rows[counts[inverse] > 1], marks[counts[inverse] > 1]
        if not len(rows):
            break
    return original


def _checksums(block: Block, keys: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row. Zeros add nothing to it."""
    values = (block if isinstance(block, np.ndarray) else block.data).astype(np.float64) + 0.0
    bits = np.where(np.isnan(values), np.nan, values).view(np.uint64)
    # Whole numbers differ only in their first bits, which a product would lose.
    bits = (bits ^ bits >> 32) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 32
    if isinstance(block, np.ndarray):
        return bits @ keys
    return sparse.csr_array((bits, block.indices, block.indptr), shape=block.shape) @ keys


def _equal_by_chance(X: Views, distinct: np.ndarray) -> bool:
    """Whether some two rows could well be equal, if each column were drawn independently."""
    rows = thinned(distinct, _SAMPLE_ROWS)
    log_pairs = 2 * np.log(len(X)) + np.log(10)  # the expected equal pairs, with a safety margin
    seen = set()
    for name, block in X.blocks.items():
        sample = block[rows]
        filled = np.asarray((sample != 0).sum(axis=0)).ravel()
        columns = np.argsort(-filled, kind="stable")[:_SAMPLE_COLUMNS]
        values = to_dense(sample[:, columns]).astype(np.float64)
        if name in X.absent:
            values[X.absent[name][rows]] = np.nan
        for column in values.T:
            levels = pd.factorize(column, use_na_sentinel=False)[0]
            if levels.max() == 1 and levels.tobytes() in seen:  # the second of two dummies
                continue
            seen.add(levels.tobytes())
            counts = np.bincount(levels)
            log_pairs += np.log(max(int(counts @ (counts - 1)), 1) / (len(rows) * (len(rows) - 1)))
            if log_pairs < 0:
                return False
    return True
