"""The kernels of one split after another, from histogram distances that are computed once.

A chi2 distance depends on its two rows alone. All that depends on other rows or on labels (the
choice of kernel, the scaling, the width, the imputed values) comes from a split's training rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taxokern._progress import track
from taxokern.evaluation._compare_splits import Split
from taxokern.kernels._auto import choose
from taxokern.kernels._block_kernel import HISTOGRAM_KERNELS, BlockKernel, Pairs
from taxokern.kernels._histograms import HistogramPairs
from taxokern.kernels._intake import Intake
from taxokern.kernels._notices import warn_of_constant
from taxokern.kernels._rows import has_negatives, stored
from taxokern.kernels._tiles import fill_symmetric, map_strips
from taxokern.kernels._view_kernel import ViewKernel
from taxokern.kernels._view_kernels import ViewKernels
from taxokern.views import Views
from taxokern.views._blocks import Block


class _Table(NamedTuple):
    """A block's distances or intersections among all rows, and the rows' masses."""

    values: np.ndarray
    masses: np.ndarray


@dataclass(kw_only=True)
class _LookedUp(BlockKernel):
    """A histogram kernel that is given row numbers in place of rows."""

    table: _Table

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
        self.impute, self.wanted = settings.missing == "impute", settings._wanted(X)
        self.tables: dict[tuple[str, str, str], _Table] = {}
        self.complete = set()  # the blocks that no split alters
        for name, wanted in self.wanted.items():
            intake = self._intake(name)
            block, absent = intake.read(X, np.ones(len(X)))  # so that errors name the user's rows
            if wanted.kernel in HISTOGRAM_KERNELS:
                intake.non_negative(block, wanted.kernel, clip=False)
            if not (has_negatives(block) or np.isnan(stored(X[name][~absent]).sum())):
                self.complete.add(name)

    def of(self, split: Split) -> SplitKernels:
        names, n_train = self.X.view_names, len(split.train)
        planes = np.zeros((n_train, len(names), n_train), np.float32)
        across: dict[int, Callable[[], Callable[[slice], np.ndarray]]] = {}
        train, test = self.X[split.train], self.X[split.test]
        for index, name in enumerate(track(names, "Building kernels", len(names))):
            intakes = {part: self._intake(part) for part in self.X.products.get(name, [name])}
            blocks, absent = _read(intakes, train, np.ones(n_train))
            if absent.all():
                continue
            shares = ~absent / np.sum(~absent)
            factors = {
                part: self._factor(
                    part, choose(self.wanted[part], block, split.targets.matrix, shares)
                )
                for part, block in blocks.items()
            }
            view = ViewKernel(factors, shares, absent)
            inputs = dict(_inputs(view, intakes, blocks, split.train))
            view.fit(inputs, planes[:, index], True, self.n_jobs)
            if view.factors:
                blocks, absent = _read(intakes, test, None)
                inputs = dict(_inputs(view, intakes, blocks, split.test))
                across[index] = partial(view.against_training, inputs, absent)
        warn_of_constant(names, np.isin(np.arange(len(names)), list(across), invert=True))
        return SplitKernels(planes, across, len(split.test), self.n_jobs)

    def _intake(self, name: str) -> Intake:
        return Intake(name, self.X[name].shape[1], self.X.columns.get(name), self.impute)

    def _factor(self, name: str, chosen: BlockKernel) -> BlockKernel:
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


def _read(
    intakes: dict[str, Intake], X: Views, weights: np.ndarray | None
) -> tuple[dict[str, Block], np.ndarray]:
    """A view's checked blocks, and the mask of the rows that lack any of them."""
    blocks, absent = zip(*(intake.read(X, weights) for intake in intakes.values()), strict=True)
    return dict(zip(intakes, blocks, strict=True)), np.any(absent, axis=0)


def _inputs(
    view: ViewKernel, intakes: dict[str, Intake], blocks: dict[str, Block], rows: np.ndarray
) -> Iterator[tuple[str, Block]]:
    """What each factor of `view` takes for these `rows`."""
    for name, factor in view.factors.items():
        if isinstance(factor, _LookedUp):
            yield name, rows
        elif factor.kernel in HISTOGRAM_KERNELS:
            yield name, intakes[name].non_negative(blocks[name], factor.kernel, clip=True)
        else:
            yield name, blocks[name]
