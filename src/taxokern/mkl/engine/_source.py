"""Where a fit's kernels come from: exact or from landmarks, for all rows or for one fold."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from taxokern._memory import release_memory
from taxokern.kernels._internal import (
    CachedRows,
    Metric,
    Nystrom,
    PrecomputedKernels,
    TrainingRows,
    ViewKernels,
)
from taxokern.mkl.engine._plan import are_many
from taxokern.mkl.solvers._operators import Operator, operator_of
from taxokern.selection._internal import Problems, thinned
from taxokern.views import Views
from taxokern.views._internal import size_in_bytes

MetricProvider = Callable[[np.ndarray], dict[str, Metric]]


@dataclass(frozen=True)
class TrainingKernels:
    """The kernels among the training rows, and what computes them for new rows."""

    kernels: ViewKernels | PrecomputedKernels
    values: np.ndarray | Nystrom  # a stack (n, n, len(views)), or features that approximate one
    views: np.ndarray  # the positions of these kernels among all of `kernels`

    @property
    def varying(self) -> np.ndarray:
        return ~self.kernels.constant_[self.views]

    @property
    def operator(self) -> Operator:
        return operator_of(self.values)

    def stacks(self, X: Any, cached: CachedRows | None = None) -> Iterator[np.ndarray]:
        """Yield all kernels between new rows and the training rows, in chunks of new rows."""
        return self.kernels.stacks(X, **_reusing(cached))

    def only(self, view: int) -> Self:
        """Return a copy of one kernel."""
        values, one = self.values, slice(view, view + 1)
        if isinstance(values, Nystrom):
            return replace(self, values=values.only(view), views=self.views[one])
        return replace(self, values=values[:, :, one].copy(), views=self.views[one])


@dataclass(eq=False)
class KernelSource:
    """Builds the kernels of the training data.

    Parameters
    ----------
    X : Views, or precomputed kernels
    problems : Problems
    kernels : ViewKernels or PrecomputedKernels
        Unfitted. A copy is fitted, and again by each `build`.
    row_weights : ndarray of shape (n,), optional
    landmarks : int, optional
        Approximate the kernels from this many rows, which `random_state` samples.
    metrics : callable, optional
        Takes some row numbers, and returns the metrics, by block, that it learns from those rows.
        It may use their labels, because every fold calls it with its own training rows.
    cached : CachedRows, optional
        Known distances between the rows of `X`, for exact kernels.
    """

    X: Any
    problems: Problems
    kernels: ViewKernels | PrecomputedKernels
    row_weights: np.ndarray | None = None
    landmarks: int | None = None
    random_state: Any = 0
    metrics: MetricProvider | None = None
    cached: CachedRows | None = None

    def __post_init__(self) -> None:
        self.kernels = copy(self.kernels)
        self._landmark_rows: np.ndarray | None = None

    @cached_property
    def rows(self) -> TrainingRows:
        """The checked rows of `X`, unless it holds kernels."""
        assert isinstance(self.kernels, ViewKernels)
        return self.kernels.read_training(self.X, self.problems.matrix, self.row_weights)

    def build(
        self, metrics: Mapping[str, Metric], n_jobs: int | None, earlier: np.ndarray | None = None
    ) -> TrainingKernels:
        """Return the kernels of all rows under `metrics`. This outdates the last result.

        If its stack is given as `earlier`, only the views whose metric differs are computed.
        """
        kernels = self.kernels
        values: np.ndarray | Nystrom
        if isinstance(kernels, PrecomputedKernels):
            values = kernels.fit_stack(self.X, self.problems.matrix, self.row_weights)
        elif self.landmarks is not None:
            values = self.features(metrics, n_jobs)
        elif earlier is None:
            values = kernels.fit_rows(self.rows, metrics, self.cached)
        else:
            kernels.change_metrics(earlier, self.rows, metrics, self.cached)
            values = earlier
        return TrainingKernels(kernels, values, np.arange(len(kernels.names_)))

    def features(
        self, metrics: Mapping[str, Metric], n_jobs: int | None, rows: np.ndarray | None = None
    ) -> Nystrom:
        """Return the Nystrom features of `rows`, or of all. This too outdates the last result."""
        assert isinstance(self.kernels, ViewKernels)
        assert self.landmarks is not None
        if self._landmark_rows is None or len(self._landmark_rows) > self.landmarks:
            usable, seed = self.rows.weights.nonzero()[0], as_seed(self.random_state)
            self._landmark_rows = _choose_landmarks(self.X, usable, self.landmarks, seed)
        release_memory()
        among = self.kernels.fit_rows(self.rows.take(self._landmark_rows), metrics)
        some = self.rows if rows is None else self.rows.take(rows)
        stacks, halved = self.kernels.stacks_of(some.blocks, some.absent), are_many(len(self.X))
        return Nystrom.of(self._landmark_rows, among, stacks, len(some.weights), n_jobs, halved)

    def copied_bytes(self) -> int:
        """Return the size of the blocks that had to be copied to be checked, as for their gaps."""
        blocks = self.rows.blocks.items()
        return sum(size_in_bytes(block) for name, block in blocks if block is not self.X[name])


def as_seed(random_state: Any) -> int:
    """Return an integer as it is, and draw one from anything else."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return check_random_state(random_state).randint(2**31 - 1)


def _reusing(cached: CachedRows | None) -> dict[str, Any]:
    return {} if cached is None else {"cached": cached}


def _choose_landmarks(X: Views, usable: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return a sorted sample of the `usable` rows, with two that differ in each view that varies.

    A view that is rarely present, or rarely varies, could otherwise be taken for a constant.
    """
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
