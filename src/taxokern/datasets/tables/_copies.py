"""Find the features that are copies of the label, the id or the group."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets.labels._cells import MIN_ROWS
from taxokern.datasets.tables._twins import FOLLOW_UP, find_twins
from taxokern.exceptions import InputError
from taxokern.views import Views
from taxokern.views._internal import levels_of, source_column, to_dense

# Columns are tried on this many rows before all are read. Nearly every column fails on the first.
_TRIAL_ROWS = (16, 128, 1024)


def without_copies(dataset: Dataset, *, named: bool) -> Dataset:
    """Remove the features that repeat the labels, the groups or, if `named`, the ids.

    Categories that occur in no row of `dataset` are removed too.
    """
    X, y = dataset.X, dataset.y
    assert isinstance(X, Views)
    originals = [("id", np.array(dataset.items, dtype=object))] if named else []
    if dataset.groups is not None:
        originals.append(("group", dataset.groups))
    measured = {}
    if isinstance(y, pd.DataFrame) and dataset._task == "survival":
        originals.append(("event", y["event"].to_numpy()))
        measured = {"time": y["time"].to_numpy()}
    elif isinstance(y, pd.DataFrame) and dataset._task == "regression":
        measured = {f"target {name!r}": column.to_numpy() for name, column in y.items()}
    elif isinstance(y, pd.DataFrame):
        originals += [("label", column.to_numpy()) for _, column in y.items()]
        originals.append(("label", np.unique(y.fillna(-1), axis=0, return_inverse=True)[1].ravel()))
    elif y is not None:
        originals.append(("label", y))

    views, columns = [], {}
    for view in X.names:
        source = _SourceColumns(X, view)
        kept = source.occurs.copy()
        for role, cells in originals:
            # A measurement may well be unique to each row or patient, but hardly to each class.
            are_classes = role == "event" or (role == "label" and isinstance(y, np.ndarray))
            if (copies := source.copies_of(cells, are_classes) & kept).any():
                warn(f"View {view!r}: left out {_names(X, view, copies)}, a copy of the {role}.")
                kept &= ~copies
        for role, values in measured.items():
            copies, suspects = (mask & kept for mask in source.twins_of(values))
            if copies.any():
                found = _names(X, view, copies)
                warn(f"View {view!r}: left out {found}, the {role} again or in other units.")
                kept &= ~copies
            if suspects.any():
                _warn_of_leak(X, view, suspects, f"ranks the rows as the {role} does")
        if dataset._task == "survival":
            sources = map(source_column, X.columns[view])
            if (suspects := kept & [bool(FOLLOW_UP.fullmatch(name)) for name in sources]).any():
                _warn_of_leak(X, view, suspects, "is named like a record of follow-up")
        if kept.any():
            views.append(view)
            if not kept.all():
                columns[view] = kept
    if not views:
        raise InputError("Every column repeats the label, the id or the group. Add features.")
    if (aside := dataset._unlabelled) is not None:
        assert isinstance(aside.X, Views)
        aside = replace(aside, X=aside.X.select(views, columns=columns))
    return replace(dataset, X=X.select(views, columns=columns), _unlabelled=aside)


def _names(X: Views, view: str, features: np.ndarray) -> str:
    return listed(
        dict.fromkeys(source_column(X.columns[view][j]) for j in np.flatnonzero(features))
    )


def _warn_of_leak(X: Views, view: str, features: np.ndarray, reason: str) -> None:
    warn(
        f"View {view!r}: {_names(X, view, features)} {reason}, and is kept as a feature. If it is "
        "known only with the outcome, the scores are too high: leave it out with --drop."
    )


class _SourceColumns:
    """A view as its table had it: columns of numbers, and one column of codes per text column.

    Attributes
    ----------
    is_level, occurs : masks of the features; a number always occurs
    numbers : (n_rows, n_numbers)
    codes : (n_rows, n_text_columns), each cell's position in `levels`, or NaN
    levels, owners : (n_features,) a level's text, and the column of `codes` that it belongs to
    """

    def __init__(self, X: Views, view: str) -> None:
        block, text = X[view], levels_of(X.columns[view])
        self.levels, self.owners = np.full(block.shape[1], "", object), np.full(block.shape[1], -1)
        for owner, levels in enumerate(text.values()):
            for level, position in levels.items():
                self.levels[position], self.owners[position] = level, owner
        self.is_level, self.occurs = self.owners >= 0, self.owners < 0
        self.codes = np.full((len(X), len(text)), np.nan)
        if text:
            rows, positions = ((block == 1) * self.is_level).nonzero()
            self.codes[rows, self.owners[positions]], self.occurs[positions] = positions, True
            block = to_dense(block[:, ~self.is_level])
            block[X.absent.get(view, [])] = np.nan
        self.numbers = to_dense(block)

    def copies_of(self, cells: np.ndarray, are_classes: bool) -> np.ndarray:
        """Return a mask of the features that repeat `cells`. Numbers can be codes of classes."""
        numbers, text = _equal(self.numbers, cells), _recoded(self.codes, cells, dummies=False)
        if are_classes:
            numbers += _recoded(self.numbers, cells, dummies=True)
        for j in _passing(self._spelled_alike, self.codes, cells):
            if _varies(self.codes[:, j]):
                text.append(j)
        copies = np.isin(self.owners, text)
        copies[np.flatnonzero(~self.is_level)[numbers]] = True
        return copies

    def twins_of(self, outcome: np.ndarray) -> np.ndarray:
        """Return the two results of `find_twins` as masks of the features."""
        masks = np.zeros((2, len(self.is_level)), bool)
        for mask, columns in zip(masks, find_twins(self.numbers, outcome), strict=True):
            mask[np.flatnonzero(~self.is_level)[columns]] = True
        return masks

    def _spelled_alike(self, codes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        same = self.levels[np.nan_to_num(codes).astype(int)] == cells.astype(str)[:, None]
        return (same | np.isnan(codes)).all(axis=0)


def _passing(
    test: Callable[[np.ndarray, np.ndarray], np.ndarray], block: np.ndarray, cells: np.ndarray
) -> list[int]:
    """Return the columns that pass `test`. One that fails on some rows must fail on all."""
    columns = np.arange(block.shape[1])
    for size in (*_TRIAL_ROWS, len(block)):
        if len(columns) and size <= len(block):
            rows = _spaced(len(block), size)
            columns = columns[test(block[np.ix_(rows, columns)], cells[rows])]
    return columns.tolist()


def _spaced(n_rows: int, size: int) -> np.ndarray:
    """Return up to `size` evenly spaced rows, as a table may be sorted by class."""
    size = min(size, n_rows)
    return np.arange(size) * n_rows // max(size, 1)


def _as_numbers(cells: np.ndarray) -> np.ndarray:
    return np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)


def _varies(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf))


def _equal(block: np.ndarray, cells: np.ndarray) -> list[int]:
    """Return the columns that hold the numbers in `cells` wherever both are known."""

    def never_differs(part: np.ndarray, cells: np.ndarray) -> np.ndarray:
        values = _as_numbers(cells)[:, None]
        return np.count_nonzero((part < values) | (part > values), axis=0) == 0

    sample = cells[_spaced(len(cells), _TRIAL_ROWS[-1])]
    if cells.dtype.kind != "f" and np.isnan(_as_numbers(sample)).all():
        return []  # Words would rule no column out.
    if not (columns := _passing(never_differs, block, cells)):
        return []
    known = ~np.isnan(_as_numbers(cells))
    shared = {j: block[known & ~np.isnan(block[:, j]), j] for j in columns}
    return [j for j, values in shared.items() if len(values) >= MIN_ROWS and _varies(values)]


def _class_ranges(block: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest and highest known value among the rows of each class."""
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    sizes = np.bincount(codes)
    by_class, starts = block[np.argsort(codes)], np.cumsum(sizes) - sizes
    return np.fmin.reduceat(by_class, starts), np.fmax.reduceat(by_class, starts)


def _recoded(block: np.ndarray, cells: np.ndarray, *, dummies: bool) -> list[int]:
    """Return the columns that are a numeric code for `cells` or, if `dummies`, their 0/1 columns.

    A column that marks one class may be a true trait, so dummies count only as a whole set.
    """

    def is_constant_per_class(part: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return ~np.less(*_class_ranges(part, cells)).any(axis=0)

    if not (columns := _passing(is_constant_per_class, block, cells)):
        return []
    candidates = block[:, columns]
    per_class = _class_ranges(candidates, cells)[0]
    n_classes = len(per_class)
    enough = (~np.isnan(candidates)).sum(axis=0) >= max(MIN_ROWS, 2 * n_classes)
    copies, marked = [], {}
    for at in np.flatnonzero(enough):
        values = per_class[~np.isnan(per_class[:, at]), at]
        if len(set(values)) == len(values) > 1:
            copies.append(columns[at])
        if dummies and np.count_nonzero(values) == 1:
            marked[columns[at]] = np.nanargmax(np.abs(per_class[:, at]))
    return [*copies, *marked] if len(set(marked.values())) >= max(n_classes - 1, 2) else copies
