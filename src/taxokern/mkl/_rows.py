"""Rows as the kernels read them, and the views that they lack."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from taxokern._messages import TallyWarning
from taxokern.kernels._internal import ViewKernels, read_blocks
from taxokern.views._internal import Block, to_dense


class Rows(NamedTuple):
    """Checked blocks, before any metric. Precomputed kernels have no blocks."""

    blocks: dict[str, Block]
    absent: np.ndarray  # (n, M)

    @classmethod
    def of(cls, kernels: Any, X: Any) -> "Rows":
        if not isinstance(kernels, ViewKernels):
            return cls({}, np.zeros((len(X), len(kernels.names_)), bool))
        with counted_elsewhere():
            blocks, absent = read_blocks(X, kernels.validators_, kernels.view_blocks_)
        return cls(blocks, absent.T)

    def table(self) -> np.ndarray:
        """Return the blocks side by side, dense."""
        return np.hstack([to_dense(block) for block in self.blocks.values()], dtype=float)

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows({name: block[rows] for name, block in self.blocks.items()}, self.absent[rows])


@contextmanager
def counted_elsewhere() -> Iterator[None]:
    """Read rows a second time without counting their filled values twice."""
    with warnings.catch_warnings(action="ignore", category=TallyWarning):
        yield


def patterns_of(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each distinct row of a boolean matrix, with the positions of its copies."""
    positions: dict[bytes, list[int]] = {}
    for position, row in enumerate(mask):
        positions.setdefault(row.tobytes(), []).append(position)
    for rows in positions.values():
        yield mask[rows[0]], np.array(rows)
