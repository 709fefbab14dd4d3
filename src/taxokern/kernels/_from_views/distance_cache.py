"""Histogram distances that are computed once for all rows, and then looked up in every split.

A chi2 distance depends on its two rows alone. Whatever depends on other rows or on labels (the
choice of kernel, the scaling, the width, imputed values) still comes from a split's training rows.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taxokern.kernels._block_ops import has_negatives, stored
from taxokern.kernels._distances.histograms import HistogramPairs
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._strips import Pairs, fill_lower, mirror
from taxokern.kernels._validation import can_have_wild_cells, make_validators
from taxokern.kernels._wild_cells import Bounds
from taxokern.views import Views
from taxokern.views._internal import Block, needs_histograms

if TYPE_CHECKING:
    from taxokern.kernels._from_views.stack import ViewKernels


class DistanceCache:
    """Keeps up to `max_bytes` of the distances among the rows of `X` that `settings` needs.

    Pass ``cache.rows(numbers)`` to `ViewKernels.fit_rows` with the rows of ``X[numbers]``. All rows
    are checked here, so that an error names a row of `X` and not one of a split.

    Attributes
    ----------
    tables : dict
        By (block, kernel, scale): the values between all rows, and each row's sum.
    """

    def __init__(self, X: Views, settings: "ViewKernels", max_bytes: float) -> None:
        self.X, self.settings, self.max_bytes = X, settings, max_bytes
        self.tables: dict[tuple[str, str, str], tuple[np.ndarray, np.ndarray]] = {}
        self._validators = make_validators(X, settings.missing)
        self._unaltered = set()  # the blocks that no split imputes or clips
        for name, requested in settings._requested(X).items():
            block, absent = self._validators[name].read(X, np.ones(len(X)))
            if needs_histograms(requested.kernel):
                self._validators[name].non_negative(block, requested.kernel, clip=False)
            if not (has_negatives(block) or np.isnan(stored(X[name][~absent]).sum())):
                self._unaltered.add(name)
            if (
                can_have_wild_cells(X, name)
                and Bounds.learned(block, np.arange(len(X))).locate(block)[0].size
            ):
                self._unaltered.discard(name)

    def rows(self, numbers: np.ndarray) -> "CachedRows":
        """Return the `cached` argument that goes with ``X[numbers]``."""
        return CachedRows(self, numbers)

    def with_lookup(self, name: str, factor: BlockKernel) -> BlockKernel:
        """Return a kernel equal to `factor` that looks its values up, or else `factor` itself."""
        pairwise = factor.kind.histograms and factor.scale != "standard"
        # The tables are in a unit of their own, which must not show in the kernel.
        unitless = self.settings.normalize and factor.width is None and not factor.kind.root
        if not (pairwise and unitless and name in self._unaltered):
            return factor
        key, n_rows = (name, factor.kernel, factor.scale), len(self.X)
        if key not in self.tables:
            if 4 * n_rows**2 * (len(self.tables) + 1) > self.max_bytes:
                return factor
            rows = factor.packed(self._validators[name].read(self.X)[0])
            unit, values = rows.masses.mean() or 1, np.empty((n_rows, n_rows), np.float32)
            pairs = HistogramPairs(rows, rows, chi2=factor.kind.distance)
            fill_lower(values, lambda strip, n: pairs(strip, n) / unit, self.settings.n_jobs)
            mirror(values, self.settings.n_jobs)
            self.tables[key] = values, rows.masses / unit
        values, masses = self.tables[key]
        return LookupKernel(factor.kernel, factor.scale, values=values, masses=masses)


class CachedRows(NamedTuple):
    cache: DistanceCache
    numbers: np.ndarray


@dataclass(kw_only=True)
class LookupKernel(BlockKernel):
    """A histogram kernel that is given row numbers in place of rows."""

    values: np.ndarray
    masses: np.ndarray

    _local = True

    def packed(self, block: Block) -> Any:
        return block

    def _fit_scaling(self, block: Block, row_weights: np.ndarray) -> None:
        self.rows, self.magnitude = block, float(row_weights @ self.masses[block])

    def _histogram_pairs(self, left: Any) -> Pairs:
        return lambda rows, n: self.values[left[rows]].take(self.rows[:n], axis=1)
