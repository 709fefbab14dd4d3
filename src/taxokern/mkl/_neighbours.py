"""The nearest training rows under a fitted model's metrics, kernels and kernel weights."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from taxokern._memory import available_memory
from taxokern.exceptions import InputWarning
from taxokern.kernels._internal import RowDistances
from taxokern.mkl._novelty import evenly_by_class
from taxokern.mkl.engine._refit import relative_weights
from taxokern.views import Views
from taxokern.views._internal import Block, size_in_bytes, views_in_bytes

EXTRA_BYTES = 128_000_000
_SAMPLE_ROWS, _CHUNK_VALUES, _COPIES = 128, 2**22, 4


@dataclass(frozen=True)
class ExtraRows:
    """The training rows that prediction does not need, kept so that they can be searched."""

    rows: np.ndarray  # (e,) their positions in training
    blocks: dict[str, Block]  # checked, before any metric
    absent: np.ndarray  # (M, e)

    @classmethod
    def of(cls, learner: Any, X: Views, codes: np.ndarray) -> Self | None:
        """Take the rows of `X` that the fitted `learner` dropped, or None if there are none.

        If they exceed `EXTRA_BYTES`, or what the memory budget leaves, they are drawn in turn from
        the classes in `codes`.
        """
        rows = np.setdiff1d(np.arange(len(X)), held_rows(learner)[0])
        if not len(rows):
            return None
        # Beside `X` and the learner's own rows, each row is copied a few times while it is read.
        row_bytes = views_in_bytes(X) / len(X)
        left = available_memory() - row_bytes * (2 * len(X) - len(rows))
        most = int(np.clip(left / (_COPIES * row_bytes), 0, len(rows)))
        if not most:
            return None
        sampled = min(_SAMPLE_ROWS, most, int(EXTRA_BYTES / row_bytes) + 1)
        sample = cls._read(learner, X, evenly_by_class(rows, codes, sampled))
        room = EXTRA_BYTES * len(sample.rows) // sum(map(size_in_bytes, sample.blocks.values()))
        room = min(room, most)
        if len(sample.rows) == room:
            return sample
        return cls._read(learner, X, evenly_by_class(rows, codes, room)) if room else None

    @classmethod
    def _read(cls, learner: Any, X: Views, rows: np.ndarray) -> Self:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # given by the fit
            blocks, absent = learner.kernels_.read(learner._read_new(X[rows]))
        return cls(rows, {name: _narrowed(block) for name, block in blocks.items()}, absent)


class KernelNeighbours:
    """Searches the rows that a fitted MKL `learner` holds, and the `extra` ones.

    Each view counts by its mean relative weight in the `problems`, which are by default all.

    Attributes
    ----------
    rows : ndarray of int
        The positions in training of the rows that are searched.
    """

    def __init__(self, learner: Any, extra: ExtraRows | None, problems: Any = slice(None)) -> None:
        self.learner, (self.rows, columns) = learner, held_rows(learner)
        self.weights = relative_weights(learner.kernel_weights_[problems]).mean(axis=0)
        self.parts = [RowDistances.to_kept(learner.kernels_, columns)]
        if extra is not None:
            blocks = {
                name: block.astype(np.float32) if block.dtype == np.float16 else block
                for name, block in extra.blocks.items()
            }
            self.parts.append(RowDistances.to_rows(learner.kernels_, blocks, extra.absent))
            self.rows = np.r_[self.rows, extra.rows]

    def kneighbors(
        self, X: Any, n: int, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and the positions in training of each row's `n` nearest.

        `allowed` is a mask of the training rows. A row that shares no view is infinitely far.
        """
        blocks, absent = self.learner.kernels_.read(self.learner._read_new(X))
        columns = np.argsort(self.rows)  # so that the earlier of two equal rows comes first
        columns = columns if allowed is None else columns[allowed[self.rows[columns]]]
        size, found = max(_CHUNK_VALUES // len(self.rows), 1), []
        for start in range(0, absent.shape[1], size):
            some = {name: block[start : start + size] for name, block in blocks.items()}
            lacking = absent[:, start : start + size]
            distances = np.hstack([part(some, lacking, self.weights) for part in self.parts])
            found += [_smallest(row, n) for row in distances[:, columns]]
        distances, places = map(np.array, zip(*found, strict=True))
        return distances, self.rows[columns][places]


def held_rows(learner: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows that the kernels hold: in training, and among those held.

    An older model knows them only for its support vectors.
    """
    if (kept := getattr(learner, "_kept_rows", None)) is not None:
        return kept, np.arange(len(kept))
    columns = getattr(learner, "_support_columns", None)
    return learner.support_, np.arange(len(learner.support_)) if columns is None else columns


def _smallest(values: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    limit = np.partition(values, n - 1)[n - 1] if n < len(values) else np.inf
    places = np.flatnonzero(values <= limit)
    places = places[np.argsort(values[places], kind="stable")[:n]]
    return values[places], places


def _narrowed(block: Block) -> Block:
    """Return `block` in half precision if that loses nothing, as with a backbone's views."""
    if sparse.issparse(block) or block.dtype != np.float32:
        return block
    with np.errstate(over="ignore"):
        narrow = block.astype(np.float16)
    return narrow if np.array_equal(narrow, block) else block
