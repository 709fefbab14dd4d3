"""From `Views` to a stack of kernels, one per view."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from taxokern._cluster import cluster_map
from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.kernels import _strips, _validation
from taxokern.kernels._from_views.block import BlockKernel, choose_kernel
from taxokern.kernels._from_views.distance_cache import CachedRows, LookupKernel
from taxokern.kernels._metric import Metric
from taxokern.views import Views
from taxokern.views._internal import Block, check_kernel_and_scale, needs_histograms, require_known


@dataclass
class ViewKernel:
    """The product of `factors`, which are keyed by block. A constant view has none after `fit`.

    A row that lacks the view is placed at the mean of the training rows in the kernel's feature
    space, so that its centred kernel values are zero. To compute that mean, the factors may store
    more training rows than were kept.

    Attributes
    ----------
    row_weights : (n_stored,) the weights of the stored rows, which sum to 1 until rows are dropped
    absent : (n_kept,) whether a kept row lacks the view
    columns : (n_kept,) the position of each kept row among the stored ones
    means : (n_kept,) the kernel between the mean and each kept row, before the multiplier
    """

    factors: dict[str, BlockKernel]
    row_weights: np.ndarray
    absent: np.ndarray
    multiplier: float = 1.0
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    means: np.ndarray = field(default_factory=lambda: np.empty(0))

    def fit(
        self, blocks: Mapping[str, Block], out: np.ndarray, normalize: bool, n_jobs: int | None
    ) -> None:
        """Write the lower triangle of the training kernel to `out`, before the multiplier."""
        varying: dict[str, BlockKernel] = {}
        for name, factor in self.factors.items():
            target = np.empty(out.shape, np.float32) if varying else out
            if factor.fit_lower(blocks[name], self.row_weights, target, n_jobs):
                for rows in _strips.strips(len(out)) if varying else ():
                    _strips.lower(out, rows)[:] *= _strips.lower(target, rows)
                varying[name] = factor
        self.factors = varying
        if self.factors:
            self.columns = np.arange(len(out))
            self.means = _strips.row_means(out, self.row_weights, n_jobs)
            mean, diagonal = self.row_weights @ self.means, self.row_weights @ out.diagonal()
            if diagonal - mean <= 1e-6 * diagonal:
                self.factors = {}
        if not self.factors:
            out[:] = 0
            return
        self.means[self.absent] = mean
        out[self.absent] = self.means
        out[:, self.absent] = self.means[:, None]
        units = [factor.unit for factor in self.factors.values()]
        self.multiplier = float(1 / (diagonal - mean) if normalize else np.prod(units))

    def keep(self, rows: np.ndarray) -> None:
        """Keep copies of `rows`. The others stay stored if a kept absent row needs their mean."""
        if not self.factors:
            return
        self.columns, self.absent = self.columns[rows], self.absent[rows]
        self.means = self.means[rows]
        stored = np.arange(len(self.row_weights))
        if not self.absent.any():
            stored, self.columns = self.columns, np.arange(len(self.columns))
        for factor in self.factors.values():
            # Histograms are a copy already.
            factor.rows = (
                factor.among(stored).rows if factor.kind.histograms else factor.rows[stored]
            )
        self.row_weights = self.row_weights[stored]

    def against_training(
        self, blocks: Mapping[str, Block], absent: np.ndarray, single: bool
    ) -> Callable[[slice], np.ndarray]:
        """Return a function from a slice of these rows to their kernel with the kept rows.

        It is still to be multiplied by `multiplier`.
        """
        first, *others = [
            factor.against_training(blocks[name], single=single)
            for name, factor in self.factors.items()
        ]

        def kernel(rows: slice) -> np.ndarray:
            values = first(rows, len(self.row_weights))
            for other in others:
                values *= other(rows, len(self.row_weights))
            if self.absent.any():
                with_mean = np.einsum("ij,j", values, self.row_weights)
                values = values[:, self.columns]
                values[:, self.absent] = with_mean[:, None]
            values[absent[rows]] = self.means
            return values

        return kernel


@dataclass(frozen=True)
class TrainingRows:
    """The checked training rows, with the kernel that each block asks for."""

    blocks: dict[str, Block]
    absent: np.ndarray  # (n_views, n)
    targets: np.ndarray  # (n, k) of 0, 1 and NaN
    weights: np.ndarray
    requested: dict[str, BlockKernel]
    hinted: set[str]  # the blocks whose kernel comes from the data's hint, not from an argument

    def take(self, rows: np.ndarray) -> "TrainingRows":
        blocks = {name: block[rows] for name, block in self.blocks.items()}
        parts = self.absent[:, rows], self.targets[rows], self.weights[rows]
        return TrainingRows(blocks, *parts, self.requested, self.hinted)


@dataclass(kw_only=True, eq=False)
class ViewKernels:
    """Computes one kernel per view, taking every statistic from the weighted training rows.

    `kernel`, `scale` and `width` are one value, or a dict keyed by block or by product.

    Attributes
    ----------
    names_, families_ : list of str, one per kernel
    constant_ : bool array of shape (n_kernels,); such a kernel is all zeros
    metrics_ : dict of str to Metric, for the blocks that have one
    """

    kernel: str | Mapping[str, str] = "auto"
    scale: str | Mapping[str, str] = "auto"
    width: float | Mapping[str, float | None] | None = None
    normalize: bool = True
    missing: str = "error"
    n_jobs: int | None = -1

    def fit_stack(
        self, X: Views, targets: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (n, n, n_kernels) float32 stack. `targets` is (n, k) of 0, 1 and NaN."""
        return self.fit_rows(self.read_training(X, targets, sample_weight), {})

    def read_training(
        self, X: Views, targets: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> TrainingRows:
        """Check the training rows, and learn how to check new ones."""
        vars(self).pop("constant_", None)
        self.validators_ = _validation.make_validators(X, self.missing)
        requested = self._requested(X)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        self.names_ = X.view_names
        self.metrics_: dict[str, Metric] = {}
        self.families_ = [X.families.get(view, view) for view in self.names_]
        self.view_blocks_ = [X.products.get(view, [view]) for view in self.names_]
        self.automatic_ = [name for name in X.names if requested[name].kernel == "auto"]
        blocks, absent = _validation.read_blocks(
            X, self.validators_, self.view_blocks_, weights, targets
        )
        _validation.warn_if_absence_predicts_labels(self.names_, absent, targets, weights)
        self.inputs(requested, blocks)  # Negative values fail before the long work.
        arguments = _by_block("kernel", self.kernel, "auto", X)
        hinted = {name for name in X.kernels if arguments[name] == "auto"}
        return TrainingRows(blocks, absent, targets, weights, requested, hinted)

    def fit_rows(
        self, rows: TrainingRows, metrics: Mapping[str, Metric], cached: CachedRows | None = None
    ) -> np.ndarray:
        """Return the stack of `rows`, with the blocks that have one under their metric.

        With `cached`, from a `DistanceCache`, distances are looked up, here and in `stacks`.
        The kernels refer to the blocks of `rows`, until `keep` copies what they need.
        """
        self.metrics_, self.n_kept_ = dict(metrics), len(rows.weights)
        choose = partial(self._choose, rows)
        self.views_ = list(thread_map(choose, range(len(self.names_)), self.n_jobs))
        planes = np.empty((self.n_kept_, len(self.views_), self.n_kept_), np.float32)
        for index, view in enumerate(track(self.views_, "Building kernels", len(self.views_))):
            self._fit_view(view, rows, planes[:, index], cached)
        is_first = not hasattr(self, "constant_")
        self.constant_ = np.array([not view.factors for view in self.views_])
        if is_first:
            _validation.warn_of_constant(self.names_, self.constant_)
        return _strips.interleave(planes, self._multipliers(), self.n_jobs, symmetric=True)

    def change_metrics(
        self,
        stack: np.ndarray,
        rows: TrainingRows,
        metrics: Mapping[str, Metric],
        cached: CachedRows | None = None,
    ) -> None:
        """Turn the `stack` of `rows` into that under other metrics, in place."""
        earlier, self.metrics_ = self.metrics_, dict(metrics)
        changed = [
            any(earlier.get(name) is not metrics.get(name) for name in blocks)
            for blocks in self.view_blocks_
        ]
        if not all(changed):
            _strips.separate(stack, self.n_jobs)
        planes = stack.reshape(len(stack), -1, len(stack))
        for index in np.flatnonzero(changed).tolist():
            self.views_[index] = self._choose(rows, index)
            self._fit_view(self.views_[index], rows, planes[:, index], cached)
        self.constant_ = np.array([not view.factors for view in self.views_])
        factors = np.where(changed, self._multipliers(), 1)
        _strips.interleave(planes, factors, self.n_jobs, symmetric=True)

    def describe(self) -> dict[str, str]:
        """Return each view's metric and kernel, in words."""

        def words(view: ViewKernel) -> str:
            metrics = {
                self.metrics_[b].name if b in self.metrics_ else "none" for b in view.factors
            }
            kernels = " x ".join(sorted({factor.kernel for factor in view.factors.values()}))
            return f"{', '.join(sorted(metrics))}, {kernels} kernel" if metrics else "constant"

        return dict(zip(self.names_, map(words, self.views_), strict=True))

    def keep(self, rows: np.ndarray) -> None:
        """Keep only these training rows, given in sorted order."""
        for view in self.views_:
            view.keep(rows)
        self.n_kept_ = len(rows)

    def read(self, X: Views) -> tuple[dict[str, Block], np.ndarray]:
        """Return the checked blocks of new rows, and an (n_views, n) mask of absent views."""
        return _validation.read_blocks(X, self.validators_, self.view_blocks_)

    def stacks(self, X: Views, cached: CachedRows | None = None) -> Iterator[np.ndarray]:
        """Yield (n_chunk, n_kept, n_kernels) float32 stacks for the rows of `X`, in order."""
        yield from self.stacks_of(*self.read(X), cached, single=False)

    def stacks_of(
        self,
        blocks: Mapping[str, Block],
        absent: np.ndarray,
        cached: CachedRows | None = None,
        *,
        single: bool = True,
    ) -> Iterator[np.ndarray]:
        """Like `stacks`, for checked rows to train on. Last digits may depend on the batch."""
        inputs, n_rows = (
            [self.inputs(v.factors, blocks, cached) for v in self.views_],
            len(absent.T),
        )
        widest = max(validator.n_columns for validator in self.validators_.values())
        parts = _strips.chunks(n_rows, max(self.n_kept_ * len(self.views_), min(widest, 2**15)))

        def cut(rows: slice) -> tuple[list[dict[str, Block]], np.ndarray]:
            some = [{b: block[rows] for b, block in view.items()} for view in inputs]
            return some, absent[:, rows]

        if cached or not _strips.worth_sending(n_rows):
            yield from (self._stack(*cut(rows), single, self.n_jobs) for rows in _tracked(parts))
            return
        # The same strips and chunks as on one machine, so that sums are rounded alike.
        tiles = [
            [slice(p.start + s.start, p.start + s.stop) for s in _strips.strips(p.stop - p.start)]
            for p in parts
        ]
        pieces = (cut(rows) for part in tiles for rows in part)
        stacked = cluster_map(lambda tile: self._stack(tile[0], tile[1], single, 1), pieces)
        with closing(stacked):
            yield from (np.concatenate([next(stacked) for _ in part]) for part in _tracked(tiles))

    def _multipliers(self) -> np.ndarray:
        return np.array([view.multiplier for view in self.views_])

    def _choose(self, rows: TrainingRows, view: int) -> ViewKernel:
        """Return a view's unfitted kernel."""
        present = np.where(rows.absent[view], 0, rows.weights)
        if not present.any():
            return ViewKernel({}, present, rows.absent[view])
        row_weights = present / present.sum()
        factors = {
            name: self.metrics_[name].block_kernel()
            if name in self.metrics_
            else choose_kernel(rows.requested[name], rows.blocks[name], rows.targets, row_weights)
            for name in self.view_blocks_[view]
        }
        return ViewKernel(factors, row_weights, rows.absent[view])

    def _fit_view(
        self, view: ViewKernel, rows: TrainingRows, out: np.ndarray, cached: CachedRows | None
    ) -> None:
        if cached:
            view.factors = {b: cached.cache.with_lookup(b, f) for b, f in view.factors.items()}
        inputs = self.measured(self.inputs(view.factors, rows.blocks, cached), self.n_jobs)
        view.fit(inputs, out, self.normalize, self.n_jobs)

    def measured(self, inputs: Mapping[str, Block], n_jobs: int | None) -> dict[str, Block]:
        """Return `inputs` with the metrics applied."""
        return {
            name: self.metrics_[name].transform(block, n_jobs) if name in self.metrics_ else block
            for name, block in inputs.items()
        }

    def _stack(
        self, inputs: list[dict[str, Block]], absent: np.ndarray, single: bool, n_jobs: int | None
    ) -> np.ndarray:
        n_rows = absent.shape[1]
        planes = np.zeros((n_rows, len(self.views_), self.n_kept_), np.float32)

        def tasks() -> Iterator[tuple[Callable[[slice], np.ndarray], slice, int]]:
            for index in np.flatnonzero(~self.constant_).tolist():
                measured = self.measured(inputs[index], n_jobs)
                kernel = self.views_[index].against_training(measured, absent[index], single)
                yield from ((kernel, rows, index) for rows in _strips.strips(n_rows))

        def fill(task: tuple[Callable[[slice], np.ndarray], slice, int]) -> None:
            kernel, rows, index = task
            planes[rows, index] = kernel(rows)

        list(thread_map(fill, tasks(), n_jobs))
        return _strips.interleave(planes, self._multipliers(), n_jobs)

    def inputs(
        self,
        factors: Mapping[str, BlockKernel],
        blocks: Mapping[str, Block],
        cached: CachedRows | None = None,
    ) -> dict[str, Block]:
        """Return each factor's block in the form that the factor needs."""
        inputs = {name: blocks[name] for name in factors}
        for name, factor in factors.items():
            if isinstance(factor, LookupKernel):
                assert cached is not None, "Kernels that were fitted with `cached` need it again."
                inputs[name] = cached.numbers
            elif needs_histograms(factor.kernel):
                clip = name in self.automatic_
                inputs[name] = self.validators_[name].non_negative(
                    blocks[name], factor.kernel, clip=clip
                )
        return inputs

    def _requested(self, X: Views) -> dict[str, BlockKernel]:
        """Return each block's kernel as the arguments, or else the hints, give it. "auto" stays."""
        kernels = _by_block("kernel", self.kernel, "auto", X)
        scales = _by_block("scale", self.scale, "auto", X)
        widths = _by_block("width", self.width, None, X)
        requested = {}
        for name in X.names:
            kernel, scale, width = kernels[name], scales[name], widths[name]
            check_kernel_and_scale(name, kernel, scale)
            if width is not None and not (isinstance(width, Real) and 0 < float(width) < np.inf):
                raise InputError(
                    f"The width of view {name!r} must be a positive number or None, not {width!r}.",
                    view=name,
                    option="width",
                )
            requested[name] = BlockKernel(
                X.kernels.get(name, "auto") if kernel == "auto" else kernel,
                X.scales.get(name, "auto") if scale == "auto" else scale,
                None if width is None else float(width),
            )
        return requested


def _by_block(argument: str, value: Any, default: Any, X: Views) -> dict[str, Any]:
    """Return an argument's value for each block. A block's entry overrides its product's."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(X.names, value)
    require_known(argument, value, list(dict.fromkeys([*X.view_names, *X.names])))
    inherited = {b: value[view] for view in X.products if view in value for b in X.products[view]}
    return {name: value.get(name, inherited.get(name, default)) for name in X.names}


def _tracked(parts: list[Any]) -> Iterable[Any]:
    return track(parts, "Computing kernels", len(parts), minor=True) if len(parts) > 1 else parts
