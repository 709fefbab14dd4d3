"""A source of kernels joined with a solver, and solving many problems on them at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taxokern._cluster import cluster_map
from taxokern._progress import track
from taxokern.kernels._internal import Metric
from taxokern.mkl.engine._source import KernelSource, TrainingKernels
from taxokern.mkl.solvers._grid import Cell, GridSolution, GridSolver
from taxokern.mkl.solvers._linear import LinearSolver
from taxokern.mkl.solvers._newton import NewtonSolver
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection._internal import Problems

BoundSolver = GridSolver | LinearSolver | NewtonSolver


class Job(NamedTuple):
    """One problem to solve."""

    problem: int
    cell: Cell | None  # None is the whole grid
    train: np.ndarray  # the rows to learn from; one that is named twice counts twice
    test: np.ndarray  # the rows to score
    wanted: np.ndarray | None = None  # the mask of the points of the grid to solve, if not all


@dataclass(eq=False)
class Training:
    """What `search` and `refit` work on. It keeps one set of kernels in memory at a time.

    Without learned metrics, all folds and the final fit use the same kernels.
    """

    source: KernelSource
    solver: SolverSettings
    n_jobs: int | None
    parent: "Training | None" = None  # whose kernels it uses, in place of building its own
    view: int | None = None  # the only one of the parent's kernels that it uses

    def __post_init__(self) -> None:
        self.problems = self.source.problems
        self._metrics: dict[bytes, dict[str, Metric]] = {}
        self.free()

    def free(self) -> None:
        """Drop the kernels. They are built again if they are needed."""
        self._kernels: TrainingKernels | None = None
        self._built_from: Any = None  # the metrics, or the parent's kernels
        self._bound: BoundSolver | None = None

    def set_Cs(self, Cs: np.ndarray) -> None:
        """Change the grid's values of C, and keep the kernels."""
        self.solver, self._bound = self.solver.with_grid(self.solver.ps, Cs), None

    def variant(self, solver: SolverSettings, view: int | None = None) -> "Training":
        """Return a training with another grid on the same kernels, or on one of them."""
        return Training(self.source, solver, self.n_jobs, self, view)

    def kernels(self, train: np.ndarray | None = None) -> TrainingKernels:
        """Return the kernels of all rows, under metrics that saw only the rows `train`.

        They hold until kernels under other metrics are asked for, which overwrite them.
        """
        train = np.arange(len(self.problems.matrix)) if train is None else train
        if self.parent is not None:
            whole = self.parent.kernels(train)
            if self._kernels is None or self._built_from is not whole:
                self.free()
                self._built_from = whole
                self._kernels = whole if self.view is None else whole.only(self.view)
        elif self._kernels is None or self._built_from != self._key(train):
            exact = self._kernels is not None and self.source.landmarks is None
            earlier: Any = self._kernels.values if self._kernels and exact else None
            self.free()
            self._kernels = self.source.build(self._metrics_of(train), self.n_jobs, earlier)
            self._built_from = self._key(train)
        return self._kernels

    def bound_solver(self, train: np.ndarray) -> BoundSolver:
        """Return the solver on `kernels(train)`."""
        kernels = self.kernels(train)
        if self._bound is None:
            n_varying = kernels.varying.sum()
            self._bound = self.solver.bind(kernels.values, n_varying, self.n_jobs, self.problems)
        return self._bound

    def solve(self, jobs: Sequence[Job], title: str) -> list[GridSolution]:
        """Return a solution per job. Jobs that use the same kernels are solved together."""
        solutions: dict[int, GridSolution] = {}
        if self.source.metrics is not None:
            folds = {id(job.train): job.train for job in jobs}.values()
            for train in track(folds, "Preparing folds", len(folds), minor=True):
                self._metrics_of(train)
        groups = _positions_by([self._key(job.train) for job in jobs])
        for group in track(groups, "Folds", len(groups), minor=True) if groups[1:] else groups:
            some = [jobs[number] for number in group]
            solver = self.bound_solver(some[0].train)
            solved = solve_jobs(solver, self.problems, some, title, self.n_jobs)
            solutions.update(zip(group, solved, strict=True))
            del solver  # its kernels make way for the next fold's
        return [solutions[number] for number in range(len(jobs))]

    def _key(self, train: np.ndarray) -> tuple[Metric, ...]:
        return tuple(self._metrics_of(train).values())

    def _metrics_of(self, train: np.ndarray) -> dict[str, Metric]:
        if self.parent is not None:
            return self.parent._metrics_of(train)
        if self.source.metrics is None:
            return {}
        if (key := train.tobytes()) not in self._metrics:
            self._metrics[key] = self.source.metrics(train)
        return self._metrics[key]


def solve_jobs(
    solver: BoundSolver, problems: Problems, jobs: Sequence[Job], title: str, n_jobs: int | None
) -> list[GridSolution]:
    """Return a solution per job, with the scores of its test rows."""
    size = solver.batch_size(len(jobs))
    by_cell = _positions_by([job.cell for job in jobs])
    batches = [group[i : i + size] for group in by_cell for i in range(0, len(group), size)]
    work = [[jobs[number] for number in batch] for batch in batches]
    solved = cluster_map(partial(_solve_batch, solver, problems), work, n_jobs)
    solutions: dict[int, GridSolution] = {}
    for found, batch in zip(track(solved, title, len(work)), batches, strict=True):
        solutions.update(zip(batch, found, strict=True))
    return [solutions[number] for number in range(len(jobs))]


def dual_coefficients(solutions: Sequence[GridSolution], n_rows: int) -> np.ndarray:
    """Return ``y * alpha`` of all rows, (k, n), from solutions at one grid point each."""
    coef = np.zeros((len(solutions), n_rows), solutions[0].coef.dtype)
    for row, solution in zip(coef, solutions, strict=True):
        row[solution.rows] = solution.coef[0, 0]
    return coef


def covariate_coefficients(solutions: Sequence[GridSolution]) -> np.ndarray:
    """Return (k, c) coefficients, from solutions at one grid point each."""
    return np.array([[] if s.linear is None else s.linear[0, 0] for s in solutions])


def _positions_by(keys: list) -> list[list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return list(positions.values())


def _solve_batch(solver: BoundSolver, problems: Problems, jobs: list[Job]) -> list[GridSolution]:
    columns, cell = [job.problem for job in jobs], jobs[0].cell
    rows: Any = slice(None)
    copies = np.array([np.bincount(job.train, minlength=len(problems.matrix)) for job in jobs])
    tests = [job.test for job in jobs]
    if isinstance(solver, LinearSolver):  # Its passes need only the rows of these folds.
        uses = copies.sum(axis=0)
        uses[np.concatenate(tests)] = 1
        if not uses.all():
            rows = np.flatnonzero(uses).astype(np.int32)
            solver, tests = solver.on(rows.astype(int)), [np.searchsorted(rows, t) for t in tests]
    labels = np.array([problems.task.responses(problems)[rows, k] for k in columns])
    costs = np.array([problems.costs[rows, k] for k in columns]) * copies[:, rows]
    del copies
    masks = [] if jobs[0].wanted is None else [np.array([job.wanted for job in jobs])]
    solver = solver if cell is None else solver.at(*cell)
    solutions = solver.solve_batch(labels, costs, *masks)  # only exact kernels have masks
    return [
        replace(
            solution,
            rows=solution.rows if isinstance(rows, slice) else rows[solution.rows],
            scores=solution.scores[..., test].astype(np.float32),
        )
        for solution, test in zip(solutions, tests, strict=True)
    ]
