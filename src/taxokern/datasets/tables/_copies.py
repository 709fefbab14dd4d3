"""Keep copies of the label, the id and the group out of the features, whatever their name."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets.labels._cells import MIN_ROWS
from taxokern.exceptions import InputError
from taxokern.views import Views
from taxokern.views._internal import levels_of, source_column


def without_copies(dataset: Dataset, *, named: bool) -> Dataset:
    """Remove the features that repeat the labels, the groups or, if `named`, the ids.

    Categories that occur in no row of `dataset` are removed too.
    """
    X, y = dataset.X, dataset.y
    assert isinstance(X, Views)
    originals = [("id", np.array(dataset.items))] if named else []
    if dataset.groups is not None:
        originals.append(("group", dataset.groups))
    if isinstance(y, pd.DataFrame):
        originals += [("label", column.to_numpy()) for _, column in y.items()]
        originals.append(("label", np.unique(y.fillna(-1), axis=0, return_inverse=True)[1].ravel()))
    elif y is not None:
        originals.append(("label", y))

    views, columns = [], {}
    for view in X.names:
        block, names = np.asarray(X[view]), X.columns[view]
        text = levels_of(names)
        is_level = np.isin(np.arange(len(names)), [j for at in text.values() for j in at.values()])
        kept = ~is_level | (block == 1).any(axis=0)
        for role, cells in originals:
            copies = _equal(block, cells)
            # A measurement may well be unique to each row or patient, but hardly to each class.
            if role == "label" and isinstance(y, np.ndarray):
                copies |= _recoded(block, cells)
            copies &= ~is_level
            for levels in text.values():
                copies[list(levels.values())] = _is_text_copy(block, levels, cells)
            if (copies := copies & kept).any():
                found = dict.fromkeys(source_column(names[j]) for j in np.flatnonzero(copies))
                warn(f"View {view!r}: left out {listed(found)}, a copy of the {role}.")
                kept &= ~copies
        if kept.any():
            views.append(view)
            if not kept.all():
                columns[view] = kept
    if not views:
        raise InputError("Every column repeats the label, the id or the group. Add features.")
    return replace(dataset, X=X.select(views, columns=columns))


def _equal(block: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return, per column, whether it holds the numbers in `cells` wherever both are known."""
    values = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)[:, None]
    known = ~np.isnan(block) & ~np.isnan(values)
    copies = (known.sum(axis=0) >= MIN_ROWS) & ((block == values) | ~known).all(axis=0)
    for j in np.flatnonzero(copies):
        copies[j] = np.ptp(block[known[:, j], j]) > 0
    return copies


def _recoded(block: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return, per column, whether it is a numeric code for `cells`, or one of their dummies.

    A column that marks one class may be a true trait, so dummies count only as a whole set.
    """
    _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    copies = np.zeros(block.shape[1], bool)
    if len(cells) < 2 * len(sizes):
        return copies
    by_class, starts = block[np.argsort(codes)], np.cumsum(sizes) - sizes
    low, high = np.fmin.reduceat(by_class, starts), np.fmax.reduceat(by_class, starts)
    enough = (~np.isnan(block)).sum(axis=0) >= max(MIN_ROWS, 2 * len(sizes))
    marked = {}
    for j in np.flatnonzero(enough & ~(high > low).any(axis=0)):
        values = low[~np.isnan(low[:, j]), j]
        copies[j] = len(set(values)) == len(values) > 1
        if np.count_nonzero(values) == 1:
            marked[j] = np.nanargmax(np.abs(low[:, j]))
    if len(set(marked.values())) >= max(len(sizes) - 1, 2):
        copies[list(marked)] = True
    return copies


def _is_text_copy(block: np.ndarray, levels: dict[str, int], cells: np.ndarray) -> bool:
    marks = block[:, list(levels.values())]
    known, codes = ~np.isnan(marks[:, 0]), marks.argmax(axis=1)
    same = (np.array(list(levels))[codes] == cells.astype(str))[known]
    if len(set(codes[known])) > 1 and same.all():
        return True
    return bool(_recoded(np.where(known, codes, np.nan)[:, None], cells)[0])
