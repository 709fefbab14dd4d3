"""The dataset that every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from taxokern._memory import require_memory
from taxokern.exceptions import InputError, InputWarning
from taxokern.files._internal import Table
from taxokern.views import Views
from taxokern.views._internal import size_in_bytes

Labels: TypeAlias = np.ndarray | pd.DataFrame


class PairedTable(NamedTuple):
    """The columns of a table that options name, each item's row or -1, and the whole header."""

    table: Table
    rows: np.ndarray
    header: list[str]


@dataclass(eq=False)
class Dataset:
    """Images or rows of features, with their labels.

    Attributes
    ----------
    items : list of str
        Each image's path, or each row's id. Rows without an id are numbered from 1.
    X : list of Path, or Views
        The images, not yet opened, or the features.
    y : ndarray of str of shape (n,), DataFrame of shape (n, k), or None
        One label per item or, for multi-label data, a column of 0, 1 and NaN (unknown) per label.
        For regression, a column per target. For survival, the columns ``time`` and ``event``.
    groups : ndarray of str of shape (n,), or None
        Items of one group, such as a patient, belong in one fold.
    ap_definition : {"step", "11-point", "envelope"}
        The definition of average precision that is customary for these data.
    class_paths : list of tuple of str, or None
        If the labels come from folders, the folders down to each class. They can make a taxonomy.
    folds : ndarray of str of shape (n,), or None
        Each item's cell in the column that `folds` named, or "" if it has none.
    """

    items: list[str]
    X: list[Path] | Views
    y: Labels | None = None
    groups: np.ndarray | None = None
    ap_definition: Literal["step", "11-point", "envelope"] = "step"
    class_paths: list[tuple[str, ...]] | None = None
    folds: np.ndarray | None = field(default=None, kw_only=True)
    _task: str = field(default="classification", repr=False, kw_only=True)
    # While the files are read, the tables that may hold outcomes, covariates or folds.
    _tables: list[PairedTable] = field(default_factory=list, repr=False, kw_only=True)
    _label_separator: str | None = field(default=None, repr=False, kw_only=True)  # for the model
    # Sentences on how the files were read, which the command line prints.
    _notes: list[str] = field(default_factory=list, repr=False, kw_only=True)
    # The items that were left out for lack of a label.
    _unlabelled: "Dataset | None" = field(default=None, repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Sequence[int] | np.ndarray | slice) -> "Dataset":
        """Return the dataset of the given rows: positions, a mask or a slice."""
        kept = np.arange(len(self))[rows if isinstance(rows, slice | np.ndarray) else list(rows)]
        if np.array_equal(kept, np.arange(len(self))):  # spares a copy of every feature
            return replace(self)
        if isinstance(self.X, Views):
            size = sum(map(size_in_bytes, self.X.blocks.values()))
            require_memory(size * (1 + len(kept) / len(self)), "Leaving out rows")
        return replace(
            self,
            items=[self.items[i] for i in kept],
            X=self.X[kept] if isinstance(self.X, Views) else [self.X[i] for i in kept],
            y=None if self.y is None else take_labels(self.y, kept),
            groups=None if self.groups is None else self.groups[kept],
            folds=None if self.folds is None else self.folds[kept],
            _tables=[each._replace(rows=each.rows[kept]) for each in self._tables],
        )


class NoLabelsError(InputError):
    """The images lie in no class folders, and no label file was given."""


class UnlabelledWarning(InputWarning):
    """Items were left out for lack of a label."""


def take_labelled(dataset: Dataset, rows: Sequence[int] | np.ndarray) -> Dataset:
    """Return the dataset of the rows at these positions, with the others as `_unlabelled`."""
    others = np.setdiff1d(np.arange(len(dataset)), rows)
    if not len(others):
        return dataset.take(rows)
    aside = Dataset(dataset.items, dataset.X).take(others)
    if (earlier := dataset._unlabelled) is not None:
        parts: Any = earlier.X, aside.X
        X = Views.concatenate(parts) if isinstance(aside.X, Views) else [*parts[0], *parts[1]]
        aside = Dataset(earlier.items + aside.items, X)
    return replace(dataset.take(rows), _unlabelled=aside)


def take_labels(y: Labels, rows: Sequence[int] | np.ndarray) -> Labels:
    """Return the given rows of multi-class or multi-label targets."""
    if isinstance(y, pd.DataFrame):
        return y.iloc[np.asarray(rows)].reset_index(drop=True)
    return y[np.asarray(rows)]


def stack_labels(parts: Sequence[Labels | None]) -> Labels | None:
    """Concatenate the rows of `parts`. A label column that a part lacks is unknown there."""
    if all(part is None for part in parts):
        return None
    if all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, ignore_index=True)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) < len(parts):
        raise InputError(
            "Some of the sources have one label per item and others have several. "
            "Give the labels of all of them in one file, with --labels."
        )
    return np.concatenate(arrays)


def row_numbers(n_rows: int, start: int = 0) -> list[str]:
    """Return ids for rows that have none: their numbers from 1, after `start` earlier rows."""
    return list(map(str, range(start + 1, start + n_rows + 1)))
