"""Cross-validating a grid on exact kernels, fold by fold, and dropping the points that trail.

The more rows have been held out, the fewer points go on. Classes that compete share one point, so
two quick rounds narrow their grid first: C at the cheapest p, and then p on a sample of them.
"""

from dataclasses import dataclass

import numpy as np

from taxokern.mkl.engine._folds import (
    BEYOND,
    WORTHWHILE,
    FoldSolutions,
    Points,
    best_cells,
    by_preference,
    merits,
    points_of,
)
from taxokern.mkl.engine._training import Job, Training, solve_jobs
from taxokern.selection._internal import Fold

_DECISIVE_ROWS = 800  # after so many held-out rows one point goes on, after half as many two
_ROWS_FOR_CS = {400: 2, 100: 3}  # how many values of C go on after so many held-out rows
_SAMPLE_ROWS, _FEWEST_CLASSES = 400, 6  # of the round on a sample of the classes
_LEAST_DEFICIT = 1e-5


@dataclass(eq=False)
class Race:
    """The arrays have the shape (k, n_ps, n_Cs), on the grid of `training`.

    Parameters
    ----------
    drop : bool
        Without it, every point is solved in every fold.
    each_p : bool
        Whether the best C of every p goes on.
    extend : bool
        Whether values of C are appended to the grid, beyond an end at which the score still rises.
        The grid must be in rising order.
    """

    training: Training
    folds: list[Fold]
    drop: bool = False
    each_p: bool = False
    extend: bool = False

    def __post_init__(self) -> None:
        self.problems, self.n_Cs = self.training.problems, len(self.training.solver.Cs)
        shape = len(self.problems.names), *self.training.solver.shape
        self.running = np.ones(shape, bool)
        self.deficits = np.zeros(shape)  # how far a point trailed when it was dropped
        self.cv_scores = np.full(shape, np.nan)
        self.solutions = FoldSolutions(self.problems, [], [])

    def run(self) -> None:
        """Go backward, so that the first fold's kernels are in memory for whatever comes next."""
        if self.drop and self.folds and self.problems.compete and self.running.shape[1] > 1:
            self._narrow_Cs(self.folds[-1])
            self._narrow_ps(self.folds[-1])
        for fold in self.folds[::-1]:
            done, points = self.solutions, self._solve(fold, self.running)
            self.solutions = FoldSolutions(
                self.problems, [fold, *done.folds], [points, *done.points]
            )
            n_rows = self._count_rows()
            self._record(self.solutions.cv_scores(self.training.solver.shape))
            if self.extend and not done.folds:
                self._look_beyond(fold, self._leaders(n_rows))
            if self.drop and fold is not self.folds[0]:
                self._keep(self._leaders(n_rows))
        gaps = [
            point.gap
            for fold in self.solutions.points
            for points in fold
            for (_, j), point in points.items()
            if j < self.n_Cs
        ]
        self.training.solver.warn_unless_converged(np.array(gaps))

    def _narrow_Cs(self, fold: Fold) -> None:
        """All classes take part, as a C that is too small fails the rare ones first."""
        solver = self.training.solver
        count = next((n for rows, n in _ROWS_FOR_CS.items() if len(fold[1]) >= rows), self.n_Cs)
        if count >= self.n_Cs:
            return
        wanted, largest_p = np.zeros(solver.shape, bool), int(solver.ps.argmax())
        wanted[largest_p] = True
        scores = self._try(fold, np.arange(len(self.problems.classes)), wanted)[largest_p]
        self._record(np.broadcast_to(scores, self.running.shape))
        by_merit = [j for _, j in by_preference(solver, [largest_p])]
        by_merit.sort(key=lambda j: -np.nan_to_num(scores[j]).round(6))
        self._keep(self.running & np.isin(np.arange(self.n_Cs), by_merit[:count]))

    def _narrow_ps(self, fold: Fold) -> None:
        """Classes of all sizes take part, at the best C, if at most half of them are enough."""
        n_classes = len(self.problems.classes)
        step = min(len(fold[1]) // _SAMPLE_ROWS, n_classes // _FEWEST_CLASSES)
        if step < 2:
            return
        sizes = (self.problems.matrix[:, :n_classes] == 1).sum(axis=0)
        sample = np.sort(np.argsort(sizes, kind="stable")[step // 2 :: step])
        wanted = np.zeros(self.training.solver.shape, bool)
        best_C = best_cells(self.cv_scores, self.training, allowed=self.running)[0][1]
        wanted[:, best_C] = True
        by_p = np.nan_to_num(self._try(fold, sample, wanted)[:, [best_C]])
        self._record(np.nan_to_num(self.cv_scores) + by_p - by_p.max())
        kept = self._leaders(np.full(len(self.running), _SAMPLE_ROWS))
        kept[:, by_p.argmax()] = self.running[:, by_p.argmax()]
        self._keep(kept)

    def _try(self, fold: Fold, classes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Return the (n_ps, n_Cs) scores of the points `wanted`, among these classes alone."""
        sample, solver = self.problems.take_classes(classes), self.training.bound_solver(fold[0])
        jobs = [Job(k, None, *fold, wanted) for k in range(len(classes))]
        grids = solve_jobs(solver, sample, jobs, "Narrowing p and C", self.training.n_jobs)
        points = [points_of(grid, wanted) for grid in grids]
        return FoldSolutions(sample, [fold], [points]).cv_scores(wanted.shape)[0]

    def _solve(self, fold: Fold, wanted: np.ndarray) -> list[Points]:
        some = np.flatnonzero(wanted.any(axis=(1, 2))).tolist()
        jobs = [Job(k, None, *fold, wanted[k]) for k in some]
        grids = dict(zip(some, self.training.solve(jobs, "Choosing p and C"), strict=True))
        return [points_of(grids[k], wanted[k]) if k in grids else {} for k in range(len(wanted))]

    def _count_rows(self) -> np.ndarray:
        """Return how many held-out rows have judged each problem. Its rarer side is what counts."""
        labels = self.problems.matrix[np.concatenate([test for _, test in self.solutions.folds])]
        if self.problems.compete:
            return np.full(labels.shape[1], len(labels))
        return 2 * np.minimum((labels == 1).sum(axis=0), (labels == 0).sum(axis=0))

    def _record(self, scores: np.ndarray) -> None:
        """A dropped point stays as far behind the best as it was."""
        scores = np.where(self.running, scores, np.nan)
        best = np.fmax.reduce(scores, axis=(1, 2), keepdims=True)
        self.cv_scores = np.where(self.running, scores, best - self.deficits)

    @property
    def standings(self) -> np.ndarray:
        """`cv_scores`, with a handicap for each step beyond the grid."""
        steps = np.r_[np.zeros(self.n_Cs), np.tile(np.arange(len(BEYOND)) + 1, 2)]
        return self.cv_scores - WORTHWHILE * steps[: self.cv_scores.shape[2]]

    def _leaders(self, n_rows: np.ndarray) -> np.ndarray:
        """Return the mask of the running points that are still worth solving."""
        solver, problems = self.training.solver, np.arange(len(n_rows))
        scores = np.where(self.running, merits(self.standings, self.problems), -1e9)
        leaders = np.zeros_like(self.running)
        for k, own in enumerate(scores):
            # Points with one solution, as every p has with a single kernel, take one place.
            levels = np.sort(own, axis=None)[::-1]
            places = np.r_[0, np.cumsum(-np.diff(levels) > _LEAST_DEFICIT)]
            leaders[k] = own >= levels[places * n_rows[k] < _DECISIVE_ROWS][-1]
        for p in range(len(solver.ps)) if self.each_p else ():
            cells = best_cells(self.standings, self.training, [p], self.running)
            leaders[problems, *np.transpose(cells)] = True
        return leaders & self.running

    def _keep(self, kept: np.ndarray) -> None:
        best = np.fmax.reduce(self.cv_scores, axis=(1, 2), keepdims=True)
        self.deficits, self.running = np.fmax(best - self.cv_scores, _LEAST_DEFICIT), kept
        for fold in self.solutions.points:
            for points, mask in zip(fold, kept, strict=True):
                for cell in [cell for cell in points if not mask[cell]]:
                    del points[cell]

    def _look_beyond(self, fold: Fold, leaders: np.ndarray) -> None:
        """At each end of the grid, go on from a problem's best leader that is still rising."""
        Cs, scores, n_more = (
            self.training.solver.Cs,
            merits(self.cv_scores, self.problems),
            len(BEYOND),
        )
        more = np.zeros((*leaders.shape[:2], 2 * n_more), bool)
        for beyond, end, inner in (more[..., :n_more], -1, -2), (more[..., n_more:], 0, 1):
            rising = leaders[..., end] & (scores[..., end] > scores[..., inner] + WORTHWHILE)
            best = np.where(rising, scores[..., end], -np.inf).argmax(axis=1)
            beyond[np.arange(len(best)), best] = rising.any(axis=1)[:, None]
        if not more.any():
            return
        self.training.set_Cs(np.r_[Cs, Cs[-1] * BEYOND, Cs[0] / BEYOND])
        found = self._solve(fold, np.dstack([np.zeros_like(leaders), more]))
        for k, points in enumerate(found):
            for (i, j), point in points.items():
                if not point.gap.max() <= self.training.solver.tol:
                    more[slice(None) if self.problems.compete else k, i, j - len(Cs)] = False
            self.solutions.points[0][k] |= points
        self.running = np.dstack([self.running, more])
        # A point that was never tried counts as its end of the grid does.
        behind = np.fmax.reduce(self.cv_scores, axis=(1, 2), keepdims=True) - self.cv_scores
        ends = np.repeat([-1, 0], n_more)
        self.deficits = np.dstack([self.deficits, np.fmax(behind[..., ends], _LEAST_DEFICIT)])
        self._record(self.solutions.cv_scores(self.training.solver.shape))
