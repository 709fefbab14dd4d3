"""Where a fit's kernels come from: exact or from landmarks, for all rows or for one fold."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_random_state

from taxokern.kernels._internal import CachedRows, Nystrom, PrecomputedKernels, ViewKernels
from taxokern.selection._internal import Problems, thinned
from taxokern.views import Views
from taxokern.views._internal import replace_blocks


@dataclass(frozen=True)
class TrainingKernels:
    """The kernels among the training rows, and what computes them for new rows."""

    kernels: ViewKernels | PrecomputedKernels
    transformers: dict[str, Any]  # fitted, by block; new rows pass through them first
    values: np.ndarray | Nystrom  # a stack (n, n, len(views)), or features that approximate one
    views: np.ndarray  # the positions of these kernels among all of `kernels`

    @property
    def varying(self) -> np.ndarray:
        return ~self.kernels.constant_[self.views]

    def stacks(self, X: Any, cached: CachedRows | None = None) -> Iterator[np.ndarray]:
        """Yield all kernels between new rows and the training rows, in chunks of new rows."""
        return self.kernels.stacks(_transform(X, self.transformers), **_reusing(cached))

    def only(self, view: int) -> Self:
        """Return a copy of one kernel."""
        values, one = self.values, slice(view, view + 1)
        if isinstance(values, Nystrom):
            parts = (
                values.features[:, one].copy(),
                values.whitening[one],
                values.mean_kernel[:, one],
            )
            return replace(self, values=Nystrom(values.landmarks, *parts), views=self.views[one])
        return replace(self, values=values[:, :, one].copy(), views=self.views[one])


@dataclass(frozen=True)
class KernelSource:
    """Builds the kernels of the training data.

    Parameters
    ----------
    X : Views, or precomputed kernels
    problems : Problems
    kernels : ViewKernels or PrecomputedKernels
        Unfitted. Each `build` fits a copy.
    row_weights : ndarray of shape (n,), optional
    landmarks : int, optional
        Approximate the kernels from this many rows, which `random_state` samples.
    transformers : dict of str to transformer
        Each is fitted on one block and ``problems.matrix``, and its output replaces the block. It
        may learn from the labels, because every fold fits its own copy on its own training rows.
    cached : CachedRows, optional
        Known distances between the rows of `X`, for exact kernels without transformers.
    """

    X: Any
    problems: Problems
    kernels: ViewKernels | PrecomputedKernels
    row_weights: np.ndarray | None = None
    landmarks: int | None = None
    random_state: Any = 0
    transformers: Mapping[str, Any] = field(default_factory=dict)
    cached: CachedRows | None = None

    def fit_transformers(self, rows: np.ndarray) -> dict[str, Any]:
        """Fit a copy of each transformer on those of `rows` that have its block."""
        fitted = {}
        for name, transformer in self.transformers.items():
            present = rows[~self.X.absent[name][rows]] if name in self.X.absent else rows
            block, labels = self.X[name][present], self.problems.matrix[present]
            fitted[name] = clone(transformer).fit(block, labels)
        return fitted

    def build(self, transformers: dict[str, Any], n_jobs: int | None) -> TrainingKernels:
        """Return the kernels of all rows under the fitted `transformers`."""
        X, kernels, labels = (
            _transform(self.X, transformers),
            copy(self.kernels),
            self.problems.matrix,
        )
        values: np.ndarray | Nystrom
        if self.landmarks is None:
            values = kernels.fit_stack(X, labels, self.row_weights, **_reusing(self.cached))
        else:
            assert isinstance(kernels, ViewKernels)
            usable = (
                np.arange(len(X)) if self.row_weights is None else self.row_weights.nonzero()[0]
            )
            rows = _choose_landmarks(X, usable, self.landmarks, self.random_state)
            among = kernels.fit_stack(X, labels, self.row_weights, rows)
            values = Nystrom.of(rows, among, kernels.stacks(X), len(X), n_jobs)
        return TrainingKernels(kernels, transformers, values, np.arange(len(kernels.names_)))


def _transform(X: Any, transformers: Mapping[str, Any]) -> Any:
    """Return `X` with each fitted transformer applied to its block."""
    if not transformers:
        return X
    return replace_blocks(X, {name: step.transform(X[name]) for name, step in transformers.items()})


def _reusing(cached: CachedRows | None) -> dict[str, Any]:
    return {} if cached is None else {"cached": cached}


def _choose_landmarks(X: Views, usable: np.ndarray, count: int, seed: Any) -> np.ndarray:
    """Return a sorted sample of the `usable` rows, with two that differ in each view that varies.

    A view that is rarely present, or rarely varies, could otherwise be taken for a constant.
    """
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**31 - 1)
    sample, rng = thinned(usable, count, seed), np.random.default_rng(seed)
    needed = []
    for name, block in X.blocks.items():
        direction = rng.normal(size=block.shape[1])
        # BLAS may round equal rows differently.
        marks = block @ direction if sparse.issparse(block) else np.einsum("ij,j", block, direction)
        present = np.isfinite(marks) & ~X.absent.get(name, np.False_)
        for rows in sample[present[sample]], usable[present[usable]]:
            differing = rows[marks[rows] != marks[rows[:1]]]
            if len(differing):
                needed += [rows[0], differing[0]]
                break
    first = np.unique(np.array(needed, int))
    return np.sort(np.r_[first, rng.permutation(np.setdiff1d(sample, first))][:count])
