"""How to fit within a memory budget: on the exact kernels, or on Nystrom features.

The estimates are in bytes, and count what is alive at the peak of a fit.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from taxokern._memory import budget_bytes, room_for_arrays, size_text
from taxokern._messages import check_number, warn
from taxokern._threads import thread_count
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.mkl.solvers._linear import LARGEST_BATCH
from taxokern.selection._internal import Problems
from taxokern.views import Views
from taxokern.views._internal import size_in_bytes

PILOT_ROWS = 6000
_FEWEST_LANDMARKS = 32
# More landmarks than these cost time and gain little.
_MOST_LANDMARKS, _MOST_FEATURES, _LANDMARKS_OF_MANY_VIEWS = 2048, 10240, 256


@dataclass(frozen=True)
class Sizes:
    """What the memory of a fit depends on."""

    rows: int
    kernels: int
    problems: int
    support: int  # a guess at the support vectors of the largest problems
    cells: int  # grid points times folds; 0 without cross-validation
    grid: int
    threads: int
    data: int  # bytes

    @classmethod
    def of(
        cls,
        X: Any,
        problems: Problems,
        grid_shape: tuple[int, int],
        n_folds: int,
        n_jobs: int | None,
    ) -> Self:
        """Measure `X`, which is `Views` or precomputed kernels."""
        (n_rows, n_problems), grid = problems.matrix.shape, math.prod(grid_shape)
        if isinstance(X, Views):
            n_kernels, data = len(X.view_names), sum(map(size_in_bytes, X.blocks.values()))
        else:
            shape: tuple[int, ...] = getattr(X, "shape", ())
            n_kernels, data = shape[2] if len(shape) == 3 else 1, getattr(X, "nbytes", 0) // 2
        positives = (problems.matrix == 1).sum(axis=0)
        supports = np.minimum(n_rows, 8 * np.minimum(positives, n_rows - positives))
        if problems.is_smooth:  # all rows count, in float64
            supports[:] = 1.5 * n_rows
        # Two folds at once take about as much as all rows do.
        supports = np.sort(np.repeat(supports, max(n_folds // 2, 1)))[-thread_count(n_jobs) :]
        support, threads = int(np.sqrt(np.mean(supports**2.0))), len(supports)
        return cls(n_rows, n_kernels, n_problems, support, grid * n_folds, grid, threads, data)

    def exact(self) -> float:
        stack = 4 * self.rows**2 * (self.kernels + 1)
        # The packed kernels, their sum, and its factors in a Newton step.
        working_set = (2 * self.kernels + 32) * self.support**2
        working_set *= self.kernels > 1 or self.support > self.rows
        grids = self.problems * 8 * (self.grid * self.rows + self.cells * self.support / 2)
        held_out = self.held_out(self.rows)
        return 2 * self.data + self.labels() + stack + self.threads * working_set + grids + held_out

    def approximate(self, landmarks: int) -> float:
        """Leaves out the held-out rows, of which there will be as many as fit."""
        pilot = min(self.rows, PILOT_ROWS) if self.cells else 0
        rows = self.rows + max(pilot, 2 * landmarks) + landmarks + 3 * self.problems
        batches = self.threads * min(LARGEST_BATCH, self.problems) * 64 * self.rows
        features = 4 * self.kernels * landmarks * rows + 16 * landmarks**2
        return self.data + self.labels() + features + batches + 8 * self.rows * self.problems

    def labels(self) -> float:
        return 12 * self.rows * self.problems

    def held_out(self, rows: int) -> float:
        return rows * self.problems * (64 + 8 * self.kernels) if self.cells else 0


@dataclass(frozen=True)
class Plan:
    landmarks: int | None  # None for the exact kernels
    held_out_rows: int
    spare: float = 0  # bytes of the budget that the exact kernels leave


def plan_fit(sizes: Sizes, max_memory: Any, landmarks: Any, can_approximate: bool) -> Plan:
    """Choose the exact kernels if they fit and no `landmarks` are asked for, or else landmarks."""
    budget = budget_bytes(max_memory)
    room = room_for_arrays(budget)
    if landmarks is None and sizes.exact() <= room:
        return Plan(None, sizes.rows, room - sizes.exact())
    need = (
        f"The exact kernels of {sizes.rows:,} rows need about "
        f"{size_text(sizes.exact() + budget - room)}, and the memory budget is "
        f"{size_text(budget)}"
    )
    if not can_approximate:
        if landmarks is not None:
            raise InputError(
                "Landmarks need features. Leave them out for precomputed kernels.",
                option="landmarks",
            )
        raise InputError(
            f"{need}. Raise it (max_memory, --memory), or give features, not kernels.",
            option="max_memory",
        )

    spare = room - min(sizes.held_out(sizes.rows), room / 3)
    if landmarks is None:
        most = np.clip(_MOST_FEATURES // sizes.kernels, _LANDMARKS_OF_MANY_VIEWS, _MOST_LANDMARKS)
        options = range(int(most), _FEWEST_LANDMARKS, -8)
        count = next((n for n in options if sizes.approximate(n) <= spare), _FEWEST_LANDMARKS)
    else:
        check_number(landmarks, "landmarks", Integral, min_val=2)
        count = int(landmarks)
    count = min(count, sizes.rows)
    if sizes.approximate(count) > spare:
        # At least 4/9 of a budget is spare. A little more makes up for rounding the text.
        advice = f"Raise it (max_memory, --memory) to {size_text(2.3 * sizes.approximate(count))}"
        if landmarks is None:
            raise InputError(
                f"{need}. Even {count} landmarks do not fit in it. {advice}, or use fewer rows.",
                option="max_memory",
            )
        raise InputError(
            f"{count:,} landmarks do not fit in the memory budget of {size_text(budget)}. "
            f"{advice}, or ask for fewer landmarks.",
            option="landmarks",
        )
    if landmarks is None:
        warn(f"{need}. They are approximated from {count:,} landmark rows.", FallbackWarning)
    fitting = (room - sizes.approximate(count)) / max(sizes.held_out(1), 1)
    return Plan(count, int(min(fitting, sizes.rows)))
