"""How to fit within a memory budget: on the exact kernels, or on Nystrom features.

The estimates are in bytes, and count what is alive at the peak of a fit.
"""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from taxokern._memory import budget_bytes, budget_for, room_for_arrays, size_text
from taxokern._messages import check_number, warn
from taxokern._threads import thread_count
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.kernels._internal import block_ops as ops
from taxokern.mkl.solvers._linear import batch_size
from taxokern.selection._internal import Problems
from taxokern.views import Views
from taxokern.views._internal import size_in_bytes

PILOT_ROWS = 6000
# With many rows, each fold trains on a sample, and all folds together hold one out.
_MANY_ROWS, FOLD_ROWS = 60_000, 100_000
_HELD_OUT_ROWS, _HELD_OUT_PER_PROBLEM = 30_000, 50
_SOLVER_SHARE = 1 / 12  # of the room. More threads than fit in it would crowd out the landmarks.
_BYTES_PER_ROW = 270  # for its id and label as text, the folds, and what allocators keep
_CHUNK_ROWS = 6000  # a guess at those whose kernels are computed at once
_BYTES_PER_COUNT = 20  # beyond a copy of the value, while histograms are packed and compared
_COPIED_ROWS = 1024  # by novelty, or by the importances
_FEWEST_LANDMARKS = 32
# More landmarks than these cost time and gain little.
_MOST_LANDMARKS, _MOST_FEATURES, _LANDMARKS_OF_MANY_VIEWS = 2048, 10240, 256


def are_many(n_rows: int) -> bool:
    """Return whether a fit with landmarks samples its folds, and stores features in 16 bits."""
    return n_rows > _MANY_ROWS


def most_landmarks(n_kernels: int) -> int:
    """Return the number of landmarks that an ample budget gets."""
    return int(np.clip(_MOST_FEATURES // n_kernels, _LANDMARKS_OF_MANY_VIEWS, _MOST_LANDMARKS))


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
    costs: int  # bytes. One cost per row is stored once for all problems.
    wide_row: float = 0  # bytes of one row in the views that are much wider than long
    histograms: float = 0  # more bytes per row, if those views may get a kernel for counts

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
        costs = problems.costs.nbytes // (1 if problems.costs.strides[1] else n_problems)
        cells = grid * n_folds
        sizes = n_rows, n_kernels, n_problems, support, cells, grid, threads, data, costs
        wide = list(filter(ops.is_wide, X.blocks.values())) if isinstance(X, Views) else []
        counts = sum(block.shape[1] for block in wide if not ops.has_negatives(block))
        return cls(*sizes, sum(block[0].nbytes for block in wide), _BYTES_PER_COUNT * counts)

    def exact(self) -> float:
        stack = 4 * self.rows**2 * (self.kernels + 1)
        # The packed kernels, their sum, and its factors in a Newton step.
        working_set = (2 * self.kernels + 32) * self.support**2
        working_set *= self.kernels > 1 or self.is_smooth
        grids = self.problems * 8 * (self.grid * self.rows + self.cells * self.support / 2)
        held_out = self.held_out(self.rows)
        data = 2 * self.data + self.rows * self.histograms
        return data + self.labels() + stack + self.threads * working_set + grids + held_out

    def approximate(self, landmarks: int) -> float:
        """Leaves out the held-out rows, of which there will be as many as fit."""
        chunk = max(min(self.rows, _CHUNK_ROWS), 2 * landmarks)
        rows = self.rows / (2 if are_many(self.rows) else 1) + chunk + landmarks + 3 * self.problems
        features = 4 * self.kernels * landmarks * rows + 16 * landmarks**2
        per_problem = 16 if self.is_smooth else 4
        in_folds = min(self.rows, FOLD_ROWS) * self.cells / self.grid
        matrix, solutions = 4 * self.rows, per_problem * self.rows + 2 * per_problem * in_folds
        # The solutions are gathered in one more matrix once the solver's threads have ended.
        work = max(self.threads * self.solver(), per_problem * self.rows * self.problems)
        kept = self.data + self.costs + _BYTES_PER_ROW * self.rows + features
        kept += (self.wide_row + self.histograms) * (landmarks + min(self.rows, _COPIED_ROWS))
        return kept + self.problems * (matrix + solutions) + work

    @property
    def is_smooth(self) -> bool:
        return self.support > self.rows

    def solver(self) -> float:
        """Return what one thread of a solver on Nystrom features holds."""
        batch = batch_size(self.problems * max(self.cells // self.grid, 1), self.rows)
        return self.rows * (400 if self.is_smooth else 44 * batch + 48)

    def labels(self) -> float:
        return 12 * self.rows * self.problems

    def held_out(self, rows: int) -> float:
        return rows * self.problems * (64 + 8 * self.kernels) if self.cells else 0


@dataclass(frozen=True)
class Plan:
    landmarks: int | None  # None for the exact kernels
    held_out_rows: int
    spare: float = 0  # bytes of the budget that the exact kernels leave
    threads: int | None = None  # for the solver, if it must have fewer than were asked for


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

    wanted, threads, many = sizes.rows, None, are_many(sizes.rows)
    if many:
        wanted = min(max(_HELD_OUT_ROWS, _HELD_OUT_PER_PROBLEM * sizes.problems), sizes.rows // 2)
        if (most_threads := max(int(_SOLVER_SHARE * room / sizes.solver()), 1)) < sizes.threads:
            sizes, threads = replace(sizes, threads=most_threads), most_threads
    # Many rows' held-out scores take the place of the final solutions, which are gone by then.
    freed = many * 4 * sizes.rows * sizes.problems
    spare = room - np.clip(sizes.held_out(wanted) - freed, 0, room / 3)
    if landmarks is None:
        options = range(most_landmarks(sizes.kernels), _FEWEST_LANDMARKS, -8)
        count = next((n for n in options if sizes.approximate(n) <= spare), _FEWEST_LANDMARKS)
    else:
        check_number(landmarks, "landmarks", Integral, min_val=2)
        count = int(landmarks)
    count = min(count, sizes.rows)
    if sizes.approximate(count) > spare:
        size = sizes.approximate(count)
        size += np.clip(sizes.held_out(wanted) - freed, 0, size / 2)
        size *= 1 + many * _SOLVER_SHARE  # A larger budget lets more threads run.
        advice = f"Raise it (max_memory, --memory) to {budget_for(size)}"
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
        how = "up to {:,} landmark rows, and kept in 16 bits" if many else "{:,} landmark rows"
        warn(f"{need}. They are approximated from {how.format(count)}.", FallbackWarning)
    fitting = (room + freed - sizes.approximate(count)) / max(sizes.held_out(1), 1)
    return Plan(count, int(min(fitting, wanted)), threads=threads)
