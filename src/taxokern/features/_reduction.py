"""Reducing each view to a few dense, named columns, on scales that one metric can compare."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from taxokern._memory import require_memory
from taxokern._progress import track
from taxokern.exceptions import InputError
from taxokern.kernels._internal import block_ops as ops
from taxokern.kernels._internal import make_validators, read_blocks
from taxokern.views import Views
from taxokern.views._internal import (
    Block,
    needs_histograms,
    size_in_bytes,
    to_dense,
    views_in_bytes,
)

# A wide view's components come from this many rows, which bounds time and memory.
_SAMPLE_ROWS = 4000
_CHUNK_VALUES = 2**22
# Columns are in different units if one spreads this much more than a quarter of them do.
_MIXED_UNITS = 30
_EXTRA_DIRECTIONS = 16
_POWER_STEPS = 3
# Singular values below this fraction of the largest are single-precision rounding.
_NEGLIGIBLE = 1e-4


@dataclass
class Projection:
    """How one view's blocks become its columns.

    `row_scales` has one entry per block: "root" for a histogram, or else the block's scale hint.
    """

    row_scales: dict[str, str]
    columns: list[str]
    factors: np.ndarray
    components: np.ndarray | None
    centre: np.ndarray

    def apply(self, blocks: Mapping[str, Block], absent: np.ndarray) -> np.ndarray:
        """Return the (n, n_columns) output. A row that lacks the view gets the training mean."""
        output = np.empty((len(absent), len(self.columns)))
        n_values = sum(ops.stored(blocks[name]).size for name in self.row_scales)
        step = max(1, _CHUNK_VALUES * len(absent) // max(n_values, 1))
        components = None if self.components is None else self.components.astype(np.float64)
        for start in range(0, len(absent), step):
            rows = slice(start, start + step)
            parts = [_scale_rows(blocks[b][rows], scale) for b, scale in self.row_scales.items()]
            values = ops.times_columns(_side_by_side(parts), self.factors)
            output[rows] = to_dense(values) if components is None else values @ components
        output[absent] = self.centre
        return output


@dataclass(kw_only=True, eq=False)
class ViewReducer:
    """Reduce each view to a few dense columns, independently of the others.

    Histograms are scaled to sum to 1 and square-rooted. Columns are standardised where the scale
    hint says so, or where their spreads show different units. Several views each get a total
    variance of 1, and a single narrow view of comparable columns passes through unchanged.

    Parameters
    ----------
    max_width : int
        A view with more columns is cut to its principal components.
    n_components : int
        How many of those to keep, at most.
    keep_columns : bool
        Keep all columns instead, for a learner that selects among them. They are then standardised,
        unless they are hinted otherwise or mostly zero, and have a mean variance of 1 in each view.
    missing : {"error", "impute"}
        Whether a NaN, or a row that lacks a view, is an error or gets the training mean.
    random_state : int or None
        Seeds the search for components.
    """

    max_width: int = 128
    n_components: int = 64
    keep_columns: bool = False
    missing: str = "error"
    random_state: int | None = 0

    def fit_transform(self, X: Views, targets: np.ndarray | None = None) -> Views:
        """Learn each view's scaling and components, and reduce the same rows.

        With `targets`, (n, k) of 0 and 1, wild cells and telling gaps are treated as in MKL.
        """
        self.validators_ = make_validators(X, self.missing)
        if not len(X):
            raise InputError("There are no rows to learn from.")
        self.view_blocks_ = {view: X.products.get(view, [view]) for view in X.view_names}
        self.families_ = dict(X.families)
        self.histograms_ = [
            name for name in X.names if needs_histograms(X.kernels.get(name, "auto"))
        ]
        require_memory(self._peak(X), f"Reducing the views of {len(X):,} rows")
        blocks, absent = self._read(X, np.ones(len(X)), targets)
        self.projections_ = {
            view: self._learn(view, blocks, absent[view], X.scales)
            for view in track(self.view_blocks_, "Reducing views", len(self.view_blocks_))
        }
        return self._reduce(blocks, absent)

    def transform(self, X: Views) -> Views:
        """Return one dense float64 block per view, with named columns."""
        return self._reduce(*self._read(X))

    def _peak(self, X: Views) -> float:
        """Return the bytes of the views, their checked copies, the output, and one view's work."""
        outputs, work = 0, 0.0
        for names in self.view_blocks_.values():
            width = sum(X[name].shape[1] for name in names)
            # A float64 copy of a sparse block has its indices too.
            copy = sum(8 * ops.stored(X[name]).size + size_in_bytes(X[name]) / 4 for name in names)
            if width > self.max_width and not self.keep_columns:
                axes = 24 * width * (self.n_components + _EXTRA_DIRECTIONS)
                work = max(work, 3.5 * copy * min(1, _SAMPLE_ROWS / len(X)) + axes)
                outputs += 8 * self.n_components * (len(X) + width)
            else:
                work, outputs = max(work, 3 * copy), outputs + 16 * len(X) * width
            work = max(work, 3 * min(copy, 8 * _CHUNK_VALUES))
        return 2 * views_in_bytes(X) + outputs + work

    def _read(
        self, X: Views, weights: np.ndarray | None = None, targets: np.ndarray | None = None
    ) -> tuple[dict[str, Block], dict[str, np.ndarray]]:
        """Return the checked blocks, and for each view the mask of the rows that lack it."""
        views = self.view_blocks_.values()
        blocks, absent = read_blocks(X, self.validators_, views, weights, targets)
        for name in self.histograms_:
            blocks[name] = self.validators_[name].non_negative(blocks[name], "chi2", clip=False)
        return blocks, dict(zip(self.view_blocks_, absent, strict=True))

    def _reduce(self, blocks: Mapping[str, Block], absent: Mapping[str, np.ndarray]) -> Views:
        return Views(
            {view: p.apply(blocks, absent[view]) for view, p in self.projections_.items()},
            columns={view: p.columns for view, p in self.projections_.items()},
            families=self.families_,
        )

    def _learn(
        self, view: str, blocks: Mapping[str, Block], absent: np.ndarray, hints: Mapping[str, str]
    ) -> Projection:
        names = self.view_blocks_[view]
        width = sum(blocks[name].shape[1] for name in names)
        wide = width > self.max_width and not self.keep_columns
        rng = np.random.default_rng(self.random_state)
        # A view that no row has is all zeros, so one row is enough.
        rows = np.zeros(1, np.intp) if absent.all() else np.flatnonzero(~absent)
        if wide and len(rows) > _SAMPLE_ROWS:
            rows = np.sort(rng.choice(rows, _SAMPLE_ROWS, replace=False))
        row_scales = {n: "root" if n in self.histograms_ else hints.get(n, "auto") for n in names}
        parts, moments = [], []
        for name, scale in row_scales.items():
            part = _scale_rows(blocks[name][rows], scale)
            mean, variance = ops.column_moments(part, np.full(len(rows), 1 / len(rows)))
            factor = np.ones(len(mean))
            if scale == "standard" or (
                scale == "auto" and self._standardises(part, variance, wide)
            ):
                # A constant column gets a factor of 0, as it has no spread to divide by.
                factor = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
            if self.keep_columns:  # a penalty on weights must not favour the narrow views
                total = variance @ factor**2 or np.inf
                factor = factor * np.sqrt(np.count_nonzero(variance) / total)
            elif wide or len(self.validators_) > 1:
                factor = factor / (np.sqrt(variance @ factor**2) or np.inf) / np.sqrt(len(names))
            moments.append((factor, mean * factor))
            if wide:
                parts.append(_as_float32(part, mean, factor))
        factors, centre = (np.concatenate(values) for values in zip(*moments, strict=True))
        if not wide:
            return Projection(row_scales, self._column_names(names), factors, None, centre)
        components = _principal_axes(_side_by_side(parts), self.n_components, rng)
        columns = [f"pc{index + 1}" for index in range(components.shape[1])]
        return Projection(row_scales, columns, factors, components, centre @ components)

    def _standardises(self, block: Block, variance: np.ndarray, wide: bool) -> bool:
        # Many columns that are mostly zero are counts, which share a unit however rare some are.
        if (wide or self.keep_columns) and _is_mostly_zero(block):
            return False
        return self.keep_columns or _has_mixed_units(variance)

    def _column_names(self, names: list[str]) -> list[str]:
        columns = []
        for validator in (self.validators_[name] for name in names):
            own = validator.column_names
            own = own + [f"{own[i]} is missing" for i in validator.source_columns[len(own) :]]
            columns += own if len(names) == 1 else [f"{validator.name} {column}" for column in own]
        return columns


def _scale_rows(block: Block, scale: str) -> Block:
    """Return a float64 copy, with the rows normalised if `scale` asks for it."""
    scaled = ops.times_rows(block, ops.row_factors(block, "l1" if scale == "root" else scale))
    if scale == "root":
        np.sqrt(ops.stored(scaled), out=ops.stored(scaled))
    return scaled


def _is_mostly_zero(block: Block) -> bool:
    return 2 * np.count_nonzero(ops.stored(block)) < block.shape[0] * block.shape[1]


def _has_mixed_units(variance: np.ndarray) -> bool:
    spreads = np.sort(np.sqrt(variance[variance > 0]))
    return bool(spreads.size and spreads[-1] > _MIXED_UNITS * spreads[(spreads.size - 1) // 4])


def _as_float32(block: Block, mean: np.ndarray, factors: np.ndarray) -> Block:
    """Return `block` scaled, in float32. A dense one is centred first, to keep its precision."""
    scaled = ops.times_columns(block if sparse.issparse(block) else block - mean, factors)
    return ops.with_values(scaled, ops.stored(scaled).astype(np.float32))


def _principal_axes(block: Block, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """Return (n_columns, k) axes, scaled so that the k outputs have a total variance of 1.

    This is subspace iteration (Halko, Martinsson and Tropp, 2011). Only the products are centred,
    so that a sparse block stays sparse.
    """
    n_rows, n_columns = block.shape
    size = min(n_components + _EXTRA_DIRECTIONS, n_rows, n_columns)
    axes = rng.standard_normal((n_columns, size), dtype=np.float32)
    for _ in range(_POWER_STEPS):
        scores = block @ axes
        basis = linalg.qr(scores - scores.mean(axis=0), mode="economic", check_finite=False)[0]
        axes = block.T @ (basis - basis.mean(axis=0))
    axes, values, _ = linalg.svd(axes, full_matrices=False, check_finite=False)
    kept = min(n_components, int(np.count_nonzero(values > _NEGLIGIBLE * values[0])))
    if not kept:
        return np.zeros((n_columns, 1), np.float32)
    axes = axes[:, :kept]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(kept)])
    return axes / np.sqrt((block @ axes).var(axis=0).sum())


def _side_by_side(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if any(sparse.issparse(block) for block in blocks):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)
