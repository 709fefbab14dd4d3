"""A learned metric: what a block's rows pass through before their kernel is computed."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from taxokern.kernels import _block_ops as ops
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.kernels._strips import map_strips
from taxokern.views._internal import Block


@dataclass(frozen=True, eq=False)
class Metric:
    """The map L in ``k(Lx, Lz)``, with the kernel k that goes with it.

    Attributes
    ----------
    name : str
        What users are told that the view got, such as "whitening".
    kernel : str
    steps : list of callable
        Applied in order. Each is plain data with a schema, and treats every row on its own. Its
        ``backward(rows, gradients)`` turns gradients by its output into gradients by its input.
    relative_width : float
        The kernel's width, as a multiple of its default.
    """

    name: str
    kernel: str
    steps: list[Any]
    relative_width: float = 1

    def block_kernel(self) -> BlockKernel:
        """Return the unfitted kernel of the mapped rows."""
        return BlockKernel(self.kernel, "none", relative_width=self.relative_width)

    def transform(self, block: Block, n_jobs: int | None = 1) -> Block:
        """Return the mapped rows, as float32.

        They are mapped in strips, which bounds the memory, and rounds alike on a cluster.
        """

        def of_strip(rows: slice) -> list[Block]:
            strip = block[rows]
            return [self._map(strip[some]) for some in ops.pieces(strip)]

        parts = [*chain.from_iterable(map_strips(of_strip, block.shape[0], n_jobs))]
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)

    def backward(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Turn gradients by the mapped `rows` into gradients by those rows themselves."""
        inputs = [rows.astype(np.float64)]
        for step in self.steps[:-1]:
            inputs.append(step(inputs[-1]))
        for step, given in zip(self.steps[::-1], inputs[::-1], strict=False):
            gradients = step.backward(given, gradients)
        return gradients

    def _map(self, block: Block) -> Block:
        # In double precision, so that a row's values hardly ever depend on its batch.
        block = block.astype(np.float64)
        for step in self.steps:
            block = step(block)
        return ops.with_values(block, ops.stored(block).clip(-1e30, 1e30).astype(np.float32))
