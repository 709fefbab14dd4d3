"""The kernels of one split after another, from histogram distances that are computed once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from taxokern.evaluation._compare_splits import Split
from taxokern.kernels._internal import DistanceCache, ViewKernels


@dataclass
class SplitKernels:
    """`planes` is (n_train, M, n_train). `across` lists the views that are not constant."""

    planes: np.ndarray
    across: list[int]
    test_stacks: Callable[[], Iterator[np.ndarray]]

    def test_scores(self, coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n_test, P) scores without intercepts, for `coef` (P, n_train) and `weights` (P, M)."""
        scores = []
        for stack in self.test_stacks():
            scores.append(np.zeros((len(stack), len(coef))))
            for view in self.across:
                scores[-1] += stack[:, :, view] @ (coef.T * weights[:, view])
        return np.concatenate(scores)


class KernelSource(DistanceCache):
    def of(self, split: Split) -> SplitKernels:
        kernels, X = ViewKernels(**vars(self.settings)), self.X
        stack = kernels.fit_stack(
            X[split.train], split.targets.matrix, cached=self.rows(split.train)
        )
        return SplitKernels(
            stack.transpose(0, 2, 1).copy(),
            np.flatnonzero(~kernels.constant_).tolist(),
            partial(kernels.stacks, X[split.test], self.rows(split.test)),
        )
