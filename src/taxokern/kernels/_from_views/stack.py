"""From `Views` to a stack of kernels."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from numbers import Real
from typing import Any

import numpy as np

from taxokern._cluster import cluster_map
from taxokern._messages import require_choice
from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.kernels._from_views.auto import choose
from taxokern.kernels._from_views.block import HISTOGRAM_KERNELS, BlockKernel
from taxokern.kernels._from_views.view import ViewKernel
from taxokern.kernels._strips import chunks, interleave, strips, worth_sending
from taxokern.kernels._validation import BlockValidator
from taxokern.kernels._warnings import warn_of_constant, warn_of_telling_absence
from taxokern.views import Views
from taxokern.views._internal import KERNELS, SCALES, Block, require_known, require_same_names


class ViewKernels:
    """One kernel a view, with every statistic taken from the weighted training rows.

    `kernel`, `scale` and `width` are one value, or a dict keyed by block or by product.

    Attributes
    ----------
    names_, families_ : list of str, one a kernel
    constant_ : bool array of shape (n_kernels,); such a kernel is all zeros
    """

    def __init__(
        self,
        *,
        kernel: str | Mapping[str, str] = "auto",
        scale: str | Mapping[str, str] = "auto",
        width: float | Mapping[str, float | None] | None = None,
        normalize: bool = True,
        missing: str = "error",
        n_jobs: int | None = -1,
    ) -> None:
        self.kernel = kernel
        self.scale = scale
        self.width = width
        self.normalize = normalize
        self.missing = missing
        self.n_jobs = n_jobs

    def fit_stack(
        self,
        X: Views,
        targets: np.ndarray,
        sample_weight: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """The (n, n, n_kernels) float32 training stack. `targets` is (n, k) of 0, 1 and NaN.

        With `rows`, all of `X` is checked, but the kernels know of these rows only.
        """
        return interleave(self._fit_planes(X, targets, sample_weight, rows), self.n_jobs)

    def _fit_planes(
        self,
        X: Views,
        targets: np.ndarray,
        sample_weight: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """The training kernels as (n, n_kernels, n)."""
        require_choice("missing", self.missing, ("error", "impute"))
        wanted = self._wanted(X)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        self.names_ = X.view_names
        self.families_ = [X.families.get(view, view) for view in self.names_]
        self.parts_ = [X.products.get(view, [view]) for view in self.names_]
        self.automatic_ = [name for name in X.names if wanted[name].kernel == "auto"]
        self.intakes_ = {
            name: BlockValidator(
                name, block.shape[1], X.columns.get(name), self.missing == "impute"
            )
            for name, block in X.blocks.items()
        }
        blocks, absent = self._read(X, weights)
        warn_of_telling_absence(self.names_, absent, targets, weights)
        if rows is not None:
            blocks = {name: block[rows] for name, block in blocks.items()}
            absent, targets, weights = absent[:, rows], targets[rows], weights[rows]
        self.n_kept_ = len(weights)

        def plan(view: int) -> ViewKernel:
            present = np.where(absent[view], 0, weights)
            if not present.any():
                return ViewKernel({}, present, absent[view])
            shares = present / present.sum()
            factors = {b: choose(wanted[b], blocks[b], targets, shares) for b in self.parts_[view]}
            return ViewKernel(factors, shares, absent[view])

        for name, block_kernel in wanted.items():
            blocks[name] = self._suited(name, blocks[name], block_kernel)
        self.views_ = list(thread_map(plan, range(len(self.names_)), self.n_jobs))
        planes = np.empty((self.n_kept_, len(self.views_), self.n_kept_), np.float32)
        for index, view in enumerate(track(self.views_, "Building kernels", len(self.views_))):
            self._fit_view(view, blocks, planes[:, index])
        self.constant_ = np.array([not view.factors for view in self.views_])
        warn_of_constant(self.names_, self.constant_)
        return planes

    def _fit_view(self, view: ViewKernel, blocks: Mapping[str, Block], out: np.ndarray) -> None:
        suited = {name: self._suited(name, blocks[name], f) for name, f in view.factors.items()}
        view.fit(suited, out, self.normalize, self.n_jobs)

    def keep(self, rows: np.ndarray) -> None:
        """Forget all training rows but these sorted ones."""
        for view in self.views_:
            view.keep(rows)
        self.n_kept_ = len(rows)

    def stacks(self, X: Views) -> Iterator[np.ndarray]:
        """Yield (n_chunk, n_kept, n_kernels) float32 stacks for the rows of `X`, in order."""
        require_same_names("views", X.names, list(self.intakes_))
        blocks, absent = self._read(X)
        for name, factor in {n: f for view in self.views_ for n, f in view.factors.items()}.items():
            blocks[name] = self._suited(name, blocks[name], factor)
        widest = max(intake.n_columns for intake in self.intakes_.values())
        parts = chunks(len(X), max(self.n_kept_ * len(self.views_), min(widest, 2**15)))

        def cut(rows: slice) -> tuple[dict[str, Block], np.ndarray]:
            return {name: block[rows] for name, block in blocks.items()}, absent[:, rows]

        if not worth_sending(len(X)):
            yield from (self._stack(*cut(rows), self.n_jobs) for rows in parts)
            return
        # The same strips and chunks as on one machine, so that sums are rounded alike.
        tiles = [
            [slice(p.start + s.start, p.start + s.stop) for s in strips(p.stop - p.start)]
            for p in parts
        ]
        inputs = (cut(rows) for part in tiles for rows in part)
        with closing(cluster_map(lambda tile: self._stack(tile[0], tile[1], 1), inputs)) as stacked:
            yield from (np.concatenate([next(stacked) for _ in part]) for part in tiles)

    def _stack(
        self, blocks: Mapping[str, Block], absent: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        n_rows = absent.shape[1]
        planes = np.zeros((n_rows, len(self.views_), self.n_kept_), np.float32)

        def tasks() -> Iterator[tuple[Callable[[slice], np.ndarray], slice, int]]:
            for index in np.flatnonzero(~self.constant_).tolist():
                kernel = self.views_[index].against_training(blocks, absent[index])
                yield from ((kernel, rows, index) for rows in strips(n_rows))

        def fill(task: tuple[Callable[[slice], np.ndarray], slice, int]) -> None:
            kernel, rows, index = task
            planes[rows, index] = kernel(rows)

        list(thread_map(fill, tasks(), n_jobs))
        return interleave(planes, n_jobs)

    def _read(
        self, X: Views, weights: np.ndarray | None = None
    ) -> tuple[dict[str, Block], np.ndarray]:
        """The checked blocks, and an (n_kernels, n) mask of the rows that lack a view."""
        blocks, absent = {}, {}
        for name, intake in self.intakes_.items():
            blocks[name], absent[name] = intake.read(X, weights)
        return blocks, np.array([np.any([absent[b] for b in part], axis=0) for part in self.parts_])

    def _suited(self, name: str, block: Block, block_kernel: BlockKernel) -> Block:
        if block_kernel.kernel not in HISTOGRAM_KERNELS:
            return block
        clip = name in self.automatic_
        return self.intakes_[name].non_negative(block, block_kernel.kernel, clip=clip)

    def _wanted(self, X: Views) -> dict[str, BlockKernel]:
        """Each block's kernel as the arguments and then the hints ask, with "auto" left open."""
        kernels = _by_block("kernel", self.kernel, "auto", X)
        scales = _by_block("scale", self.scale, "auto", X)
        widths = _by_block("width", self.width, None, X)
        wanted = {}
        for name in X.names:
            kernel, scale, width = kernels[name], scales[name], widths[name]
            require_choice(f"The kernel of view {name!r}", kernel, KERNELS)
            require_choice(f"The scale of view {name!r}", scale, SCALES)
            if width is not None and not (isinstance(width, Real) and 0 < float(width) < np.inf):
                raise InputError(
                    f"The width of view {name!r} must be a positive number or None, not {width!r}."
                )
            wanted[name] = BlockKernel(
                X.kernels.get(name, "auto") if kernel == "auto" else kernel,
                X.scales.get(name, "auto") if scale == "auto" else scale,
                None if width is None else float(width),
            )
        return wanted


def _by_block(argument: str, value: Any, default: Any, X: Views) -> dict[str, Any]:
    """Spread an argument over the blocks. A block's own entry beats that of its product."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(X.names, value)
    require_known(argument, value, list(dict.fromkeys([*X.view_names, *X.names])))
    inherited = {b: value[view] for view in X.products if view in value for b in X.products[view]}
    return {name: value.get(name, inherited.get(name, default)) for name in X.names}
