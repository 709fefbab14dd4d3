"""A learned metric: what a block's rows pass through before their kernel is computed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from taxokern.kernels import _block_ops as ops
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
        Applied in order. Each is plain data with a schema, and treats every row on its own.
    """

    name: str
    kernel: str
    steps: list[Callable[[Block], Block]]

    def __call__(self, block: Block) -> Block:
        for step in self.steps:
            block = step(block)
        # Steps work in double precision, so a row's values do not depend on its batch.
        return ops.with_values(block, ops.stored(block).clip(-1e30, 1e30).astype(np.float32))
