"""One call of `fit`: a solver, the binary problems, and solving many of them at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from taxokern._cluster import cluster_map
from taxokern._progress import track
from taxokern.mkl._grid import GridSolution, GridSolver
from taxokern.mkl._linear import LinearSolver
from taxokern.mkl._problems import Problems

Cell = tuple[int, int]


class Task(NamedTuple):
    problem: int
    cell: Cell | None  # None is the whole grid
    train: np.ndarray  # the rows to learn from; one that is named twice counts twice
    test: np.ndarray  # the rows to score


@dataclass(frozen=True)
class Training:
    solver: GridSolver | LinearSolver
    problems: Problems
    n_jobs: int | None

    def solve(self, tasks: Sequence[Task], title: str) -> list[GridSolution]:
        """A solution a task, with the scores of its test rows. Other rows than `train` cost 0."""
        by_cell = defaultdict(list)
        for number, task in enumerate(tasks):
            by_cell[task.cell].append(number)
        size = self.solver.batch_size(len(tasks))
        batches = [n[i : i + size] for n in by_cell.values() for i in range(0, len(n), size)]
        work = [[tasks[number] for number in batch] for batch in batches]
        solved = track(cluster_map(self._solve_batch, work, self.n_jobs), title, len(work))
        solutions: dict[int, GridSolution] = {}
        for found, batch in zip(solved, batches, strict=True):
            solutions.update(zip(batch, found, strict=True))
        return [solutions[number] for number in range(len(tasks))]

    def coefficients(self, solutions: Sequence[GridSolution]) -> np.ndarray:
        """``y * alpha`` of all rows, (k, n), from solutions at one grid point each."""
        coef = np.zeros((len(solutions), len(self.problems.matrix)), solutions[0].coef.dtype)
        for row, solution in zip(coef, solutions, strict=True):
            row[solution.rows] = solution.coef[0, 0]
        return coef

    def _solve_batch(self, tasks: list[Task]) -> list[GridSolution]:
        columns, cell = [task.problem for task in tasks], tasks[0].cell
        labels, costs = self.problems.matrix.T[columns], self.problems.costs.T[columns]
        copies = [np.bincount(task.train, minlength=labels.shape[1]) for task in tasks]
        solver = self.solver if cell is None else self.solver.at(*cell)
        return [
            replace(solution, scores=solution.scores[..., task.test].astype(np.float32))
            for solution, task in zip(
                solver.solve_batch(labels, costs * copies), tasks, strict=True
            )
        ]
