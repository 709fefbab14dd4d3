"""The labels of rows as sets, which stay small however many labels there are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from taxokern._memory import budget_bytes
from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.exceptions import InputError

# With one label per row, a larger matrix of 0s and 1s is not built.
_MAX_CELLS = 25_000_000


class Marks(NamedTuple):
    """One row's labels. The others in `known` are absent, and the rest unknown.

    `known` is None if the row lists every label that it has.
    """

    present: frozenset[str]
    known: frozenset[str] | None = None

    def denied(self, names: frozenset[str]) -> frozenset[str]:
        """Return those of `names` that are absent."""
        return (names if self.known is None else names & self.known) - self.present

    def joined(self, other: "Marks") -> "Marks":
        """Return what the two say together."""
        return Marks(self.present | other.present, _union(self.known, other.known))


UNKNOWN = Marks(frozenset(), frozenset())


@lru_cache(maxsize=16)  # The rows of a file mostly share one set.
def _union(a: frozenset[str] | None, b: frozenset[str] | None) -> frozenset[str] | None:
    return None if a is None or b is None else a | b


@dataclass(frozen=True)
class LabelRows:
    """The labels of all rows, whether their form is multi-label, and what split their cells."""

    names: Sequence[str]
    rows: Sequence[Marks]
    multilabel: bool = True
    separator: str | None = None

    @classmethod
    def from_matrix(cls, names: Iterable[str], matrix: np.ndarray) -> "LabelRows":
        """Convert one column of 0, 1 and NaN per name."""
        labels = np.fromiter(names, object)

        @cache
        def chosen(mask: bytes) -> frozenset[str]:
            return frozenset(labels[np.frombuffer(mask, bool)])

        rows = [Marks(chosen((r == 1).tobytes()), chosen((~np.isnan(r)).tobytes())) for r in matrix]
        return cls(labels.tolist(), rows)

    def to_frame(self) -> pd.DataFrame:
        """Return one column of 0, 1 and NaN per label."""
        column = {name: j for j, name in enumerate(self.names)}

        @cache
        def columns(names: frozenset[str] | None) -> np.ndarray | slice:
            return slice(None) if names is None else np.array([column[n] for n in names], np.intp)

        matrix = np.full((len(self.rows), len(column)), np.nan)
        for row, marks in zip(matrix, self.rows, strict=True):
            row[columns(marks.known)] = 0
            row[columns(marks.present)] = 1
        return pd.DataFrame(matrix, columns=list(column), copy=False)


def set_labels(dataset: Dataset, labels: LabelRows, needed_by: str | None = None) -> Dataset:
    """Return `dataset` with `labels` as its `y`, where an item without a single label has "".

    `needed_by` is an option that needs one label per row, whatever the form of the labels.
    """
    present = [marks.present for marks in labels.rows]
    several = [i for i, names in enumerate(present) if len(names) > 1] if labels.multilabel else []
    if several and needed_by:
        hint = " If they are one name, add --label-separator none." if labels.separator else ""
        raise InputError(
            f"{needed_by} needs one label per row, but {dataset.items[several[0]]!r} has "
            f"{listed(sorted(labels.rows[several[0]].present), 3)} ({count(len(several), 'row')} "
            f"with several). Keep one label for each, or leave {needed_by} out.{hint}"
        )
    dataset = replace(dataset, _label_separator=labels.separator)
    if labels.multilabel and not needed_by:
        cells = len(dataset) * len(labels.names)
        size = f"{count(len(dataset), 'row')} and {count(len(labels.names), 'label')}"
        if several and cells * 8 > budget_bytes(None):
            raise InputError(
                f"{size} take {cells * 8 / 1e9:.0f} GB as multi-label data. Use fewer of them, or "
                f"keep one label for each of {listed((dataset.items[i] for i in several), 3)}."
            )
        if several or cells <= _MAX_CELLS:
            return replace(dataset, y=labels.to_frame())
        warn(
            f"{size} are too many for multi-label data. No row has several labels, so they are "
            "read as with --single-label."
        )
    codes, distinct = pd.factorize(np.fromiter(present, object))
    return replace(dataset, y=np.array([min(names, default="") for names in distinct], str)[codes])
