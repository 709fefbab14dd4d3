"""The columns of a model's views as users know them, and the slopes of its scores along them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from taxokern.kernels._internal import ViewKernels, strips, view_gradients
from taxokern.mkl._rows import Rows
from taxokern.views._internal import levels_of, source_column

_BATCH_VALUES, _BATCH_ROWS = 2**21, 1024
_PATH_STEPS = 24


@dataclass(frozen=True)
class Features:
    """Gathers the d columns of all checked blocks into f features.

    A feature is a column of the user's table. It owns the 0/1 columns of its text, and the one that
    marks its gaps.
    """

    views: list[str]  # (f,)
    names: list[str]  # (f,)
    starts: dict[str, int]  # each block's first column
    feature_of: np.ndarray  # (d,)
    levels: dict[int, str]  # the text that a 0/1 column stands for

    @classmethod
    def of(cls, kernels: ViewKernels) -> Self:
        views: list[str] = []
        names: list[str] = []
        levels: dict[int, str] = {}
        starts, parts, start = {}, [], 0
        for block, validator in kernels.validators_.items():
            columns = validator.column_names
            first = np.arange(len(columns))
            for positions in levels_of(columns).values():
                first[list(positions.values())] = min(positions.values())
                levels |= {start + position: level for level, position in positions.items()}
            own, numbers = np.unique(first, return_inverse=True)
            parts.append(len(names) + numbers[validator.source_columns])
            views += [block] * len(own)
            names += [source_column(columns[j]) for j in own.tolist()]
            starts[block], start = start, start + validator.n_outputs
        return cls(views, names, starts, np.concatenate(parts), levels)

    def batch_size(self, n_problems: int) -> int:
        """Return the number of rows whose gradients take a bounded amount of memory."""
        widest = max(len(self.feature_of), n_problems)
        return max(min(_BATCH_VALUES // widest, _BATCH_ROWS), 1)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Add (n, d) values up by feature."""
        d = len(self.feature_of)
        if d == len(self.names):
            return values
        return values @ sparse.csr_array((np.ones(d), (np.arange(d), self.feature_of)))

    def split(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """Cut (n, d) values into blocks."""
        parts = np.split(table, list(self.starts.values())[1:], axis=1)
        return dict(zip(self.starts, parts, strict=True))


@dataclass(frozen=True)
class Slopes:
    """The gradients of a fitted model's scores.

    Attributes
    ----------
    columns : (s,) the positions of the support vectors among the rows that the kernels hold
    dual_coef : (k, s), or with landmarks (k, s, M)
    kernel_weights : (k, M)
    """

    kernels: ViewKernels
    features: Features
    columns: np.ndarray
    dual_coef: np.ndarray
    kernel_weights: np.ndarray

    def at(self, rows: Rows, mixtures: np.ndarray) -> np.ndarray:
        """Return the (p, d) gradients of ``mixtures[i] @ scores`` at each row i."""
        found = np.zeros((len(mixtures), len(self.features.feature_of)))
        by_block = self.features.split(found)
        is_used = ~self.kernels.constant_ & self.kernel_weights.any(axis=0)
        for view in np.flatnonzero(is_used).tolist():
            dual = self.dual_coef if self.dual_coef.ndim == 2 else self.dual_coef[:, :, view]
            coef = np.zeros((len(dual), self.kernels.n_kept_), np.float32)
            coef[:, self.columns] = dual
            weighted = mixtures * self.kernel_weights[:, view] * ~rows.absent[:, [view]]
            by_view = view_gradients(self.kernels, view, rows.blocks, weighted, coef)
            for block, gradients in by_view.items():
                by_block[block] += gradients
        return found

    def contributions(self, rows: Rows, means: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
        """Return what each feature adds to a row's score, (n, f), on the way from the `means`.

        These are integrated gradients (Sundararajan, Taly and Yan, 2017).
        """
        changes = rows.table()
        changes -= means
        fractions = (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS
        totals = np.zeros(changes.shape)
        owners, steps = np.divmod(np.arange(len(changes) * _PATH_STEPS), _PATH_STEPS)
        for part in strips(len(owners), self.features.batch_size(len(self.dual_coef))):
            own = owners[part]
            points = self.features.split(means + fractions[steps[part], None] * changes[own])
            gradients = self.at(Rows(points, rows.absent[own]), mixtures[own])
            np.add.at(totals, own, gradients)
        totals *= changes
        return self.features.summed(totals) / _PATH_STEPS
