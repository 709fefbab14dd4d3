"""The kernels of one split after another, from histogram distances that are computed once.

A chi2 distance depends on its two rows alone. All that depends on other rows or on labels (the
choice of kernel, the scaling, the width, the imputed values) comes from a split's training rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taxokern.evaluation._compare_splits import Split
from taxokern.kernels._internal import (
    HISTOGRAM_KERNELS,
    BlockKernel,
    BlockValidator,
    HistogramPairs,
    Pairs,
    ViewKernel,
    ViewKernels,
    fill_symmetric,
    has_negatives,
    map_strips,
    stored,
)
from taxokern.views import Views
from taxokern.views._internal import Block


class _Table(NamedTuple):
    """A block's distances or intersections among all rows, and the rows' masses."""

    values: np.ndarray
    masses: np.ndarray


@dataclass(kw_only=True)
class _LookedUp(BlockKernel):
    """A histogram kernel that is given row numbers in place of rows."""

    table: _Table

    _local = True

    def against_training(self, block: Block) -> Pairs:
        pairs = self._pairs(block)
        return lambda rows, n: self._finish(pairs(rows, n) / self.magnitude)

    def _fit_scaling(self, block: Block, shares: np.ndarray) -> None:
        self.rows, self.magnitude = block, float(shares @ self.table.masses[block])

    def _pairs(self, left: Any) -> Pairs:
        right: Any = self.rows
        return lambda rows, n: self.table.values[left[rows]].take(right[:n], axis=1)


@dataclass
class SplitKernels:
    """`planes` is (n_train, M, n_train). A constant view is all zeros, and has no `across`."""

    planes: np.ndarray
    across: dict[int, Callable[[], Callable[[slice], np.ndarray]]]
    n_test: int
    n_jobs: int | None

    def test_scores(self, coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n_test, P) scores without intercepts, for `coef` (P, n_train) and `weights` (P, M)."""
        scores = np.zeros((self.n_test, len(coef)))
        for view, prepare in self.across.items():
            if weights[:, view].any():
                times = partial(_times, prepare(), coef.T * weights[:, view])
                scores += np.concatenate(map_strips(times, self.n_test, self.n_jobs))
        return scores


def _times(kernel: Callable[[slice], np.ndarray], coef: np.ndarray, rows: slice) -> np.ndarray:
    return kernel(rows) @ coef


class KernelSource:
    """Gives each split the kernels of `settings`, and keeps up to `room` bytes of distances."""

    def __init__(self, X: Views, settings: ViewKernels, room: float) -> None:
        self.X, self.room, self.n_jobs = X, room, settings.n_jobs
        self.settings, self.impute = settings, settings.missing == "impute"
        self.tables: dict[tuple[str, str, str], _Table] = {}
        self.complete = set()  # the blocks that no split alters
        for name, wanted in settings._wanted(X).items():
            intake = self._intake(name)
            block, absent = intake.read(X, np.ones(len(X)))  # so that errors name the user's rows
            if wanted.kernel in HISTOGRAM_KERNELS:
                intake.non_negative(block, wanted.kernel, clip=False)
            if not (has_negatives(block) or np.isnan(stored(X[name][~absent]).sum())):
                self.complete.add(name)

    def of(self, split: Split) -> SplitKernels:
        kernels = _FromTables(self, split.train)
        planes = kernels._fit_planes(self.X[split.train], split.targets.matrix)
        blocks, absent = kernels._read(self.X[split.test])
        across: dict[int, Callable[[], Callable[[slice], np.ndarray]]] = {
            index: partial(view.against_training, kernels.inputs(view, blocks, split.test), lacks)
            for index, (view, lacks) in enumerate(zip(kernels.views_, absent, strict=True))
            if view.factors
        }
        return SplitKernels(planes, across, len(split.test), self.n_jobs)

    def _intake(self, name: str) -> BlockValidator:
        return BlockValidator(name, self.X[name].shape[1], self.X.columns.get(name), self.impute)

    def factor(self, name: str, chosen: BlockKernel) -> BlockKernel:
        """`chosen`, or its equal that looks its values up."""
        key, n_rows = (name, chosen.kernel, chosen.scale), len(self.X)
        by_pair = chosen.kernel in HISTOGRAM_KERNELS and chosen.scale != "standard"
        fits = 4 * n_rows**2 * (len(self.tables) + 1) <= self.room
        if key not in self.tables and by_pair and name in self.complete and fits:
            rows = chosen._packed(self._intake(name).read(self.X, np.ones(n_rows))[0])
            unit = rows.masses.mean() or 1  # kernels are normalised, so any unit will do
            pairs = HistogramPairs(rows, rows, chi2=chosen.kernel == "chi2")
            values = np.empty((n_rows, n_rows), np.float32)
            fill_symmetric(values, lambda strip, n: pairs(strip, n) / unit, self.n_jobs)
            self.tables[key] = _Table(values, rows.masses / unit)
        if key not in self.tables:
            return chosen
        return _LookedUp(chosen.kernel, chosen.scale, table=self.tables[key])


class _FromTables(ViewKernels):
    """The kernels of the rows `train`, which use the tables of `source` where they can."""

    def __init__(self, source: KernelSource, train: np.ndarray) -> None:
        super().__init__(**vars(source.settings))
        self.source, self.train = source, train

    def inputs(
        self, view: ViewKernel, blocks: Mapping[str, Block], rows: np.ndarray
    ) -> dict[str, Block]:
        """What each factor of `view` takes for these `rows`."""
        return {
            name: rows if isinstance(f, _LookedUp) else self._suited(name, blocks[name], f)
            for name, f in view.factors.items()
        }

    def _fit_view(self, view: ViewKernel, blocks: Mapping[str, Block], out: np.ndarray) -> None:
        view.factors = {name: self.source.factor(name, f) for name, f in view.factors.items()}
        view.fit(self.inputs(view, blocks, self.train), out, self.normalize, self.n_jobs)
