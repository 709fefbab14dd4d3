"""The kernel methods on one split. One cross-validated grid serves all but the single view."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from taxokern._progress import track
from taxokern.evaluation._compare_kernels import SplitKernels
from taxokern.evaluation._compare_splits import Split
from taxokern.evaluation._comparison import ONE_P, PER_CLASS, SINGLE, p_name
from taxokern.kernels._internal import interleave
from taxokern.mkl._internal import (
    Cell,
    GridSolver,
    HeldOut,
    Task,
    Training,
    best_cells,
    grid_scores,
    hold_out,
    make_binary_problems,
    scaled_costs,
    sigmoids,
    view_importances,
    warn_unless_converged,
)

TOL, MAX_ITER = 1e-3, 200
_LAST = -1e9  # a merit that never wins
_SHORTLIST = 3  # views whose C is tuned


class Fit(NamedTuple):
    """A method on k binary problems."""

    scores: np.ndarray  # (n_test, k)
    weights: np.ndarray  # (k, M) shares
    Cs: np.ndarray  # (k,)


class GridResult(NamedTuple):
    fits: dict[str, Fit]
    merits: np.ndarray  # (k, n_ps): a class takes the p with the largest; NaN if no candidate
    importances: np.ndarray | None  # (k, M), of p per class


@dataclass
class KernelMethods:
    split: Split
    kernels: SplitKernels
    Cs: np.ndarray
    n_jobs: int | None

    def __post_init__(self) -> None:
        self.problems = make_binary_problems(self.split.targets, None, None)

    def single_view(self) -> dict[str, Fit]:
        """One view for all classes. All views are tried at one C, and the best few at every C."""
        views, planes, only = list(self.kernels.across) or [0], self.kernels.planes, [np.inf]

        def trial(view: int, Cs: np.ndarray) -> tuple[float, HeldOut, list[Cell]]:
            stack = np.ascontiguousarray(planes[:, view])[..., None]
            held_out = hold_out(self._training(stack, np.array(only), Cs[None]), self.split.folds)
            merit = grid_scores(held_out)
            cells = best_cells(merit, np.array(only), Cs)
            return np.nansum([merit[k][cell] for k, cell in enumerate(cells)]), held_out, cells

        if len(views) > _SHORTLIST:
            middle = self.Cs[[np.abs(np.log(self.Cs)).argmin()]]
            merits = {v: trial(v, middle)[0] for v in track(views, "Trying views", len(views))}
            views = sorted(views, key=lambda view: -merits[view])[:_SHORTLIST]
        trials = ((view, *trial(view, self.Cs)) for view in views)
        view, _, held_out, cells = max(trials, key=lambda found: found[1])
        return self._fit(held_out, {SINGLE: cells}, [view])

    def grid(self, ps: np.ndarray, n_candidates: int, methods: Collection[str]) -> GridResult:
        """Each of `ps`, and the choices among the first `n_candidates`. It spends the planes."""
        stack = interleave(self.kernels.planes, self.n_jobs)
        costs = scaled_costs(ps, self.Cs, len(self.kernels.across))
        held_out = hold_out(self._training(stack, ps, costs), self.split.folds)
        warn_unless_converged(held_out.gaps, TOL)
        merit = grid_scores(held_out)
        by_p = [
            [(i, j) for _, j in best_cells(merit[:, [i]], ps[[i]], self.Cs)] for i in range(len(ps))
        ]
        cells = {p_name(p): chosen for p, chosen in zip(ps, by_p, strict=True)}
        if ONE_P in methods:
            cells[ONE_P] = best_cells(merit[:, :n_candidates], ps[:n_candidates], self.Cs)
        if not self.problems.multilabel and len(self.problems.names) > 1:
            merit = _calibrated_merit(held_out, by_p)
        importances = None
        if PER_CLASS in methods:
            cells[PER_CLASS] = best_cells(merit[:, :n_candidates], ps[:n_candidates], self.Cs)
            importances = _importances(held_out.at(cells[PER_CLASS]))
        ranked = (merit + np.nan_to_num(merit).mean(axis=0)) / 2
        merits = np.array([[ranked[k][cell] for k, cell in enumerate(chosen)] for chosen in by_p])
        merits[n_candidates:] = np.nan
        return GridResult(self._fit(held_out, cells, range(stack.shape[2])), merits.T, importances)

    def _training(self, stack: np.ndarray, ps: np.ndarray, Cs: np.ndarray) -> Training:
        solver = GridSolver(stack, ps, Cs, tol=TOL, max_iter=MAX_ITER, n_jobs=self.n_jobs)
        return Training(solver, self.problems, self.n_jobs)

    def _fit(
        self, held_out: HeldOut, cells: dict[str, list[Cell]], views: Sequence[int]
    ) -> dict[str, Fit]:
        """Each method at its cells, on all training rows. What methods share is solved once."""
        training, rows = held_out.training, np.arange(len(self.split.train))
        points = sorted({point for chosen in cells.values() for point in enumerate(chosen)})
        solutions = training.solve([Task(*point, rows, rows[:0]) for point in points], "Fitting")
        warn_unless_converged(np.array([solution.gap for solution in solutions]), TOL)
        weights = np.zeros((len(points), self.kernels.planes.shape[1]))
        weights[:, list(views)] = [solution.weights[0, 0] for solution in solutions]
        weights *= np.isin(np.arange(weights.shape[1]), list(self.kernels.across))
        scores = self.kernels.test_scores(training.coefficients(solutions), weights)
        scores += [solution.intercept[0, 0] for solution in solutions]
        totals = weights.sum(axis=1, keepdims=True)
        shares = weights / np.where(totals > 0, totals, 1)

        fits, place = {}, {point: number for number, point in enumerate(points)}
        for method, chosen in cells.items():
            columns = [place[point] for point in enumerate(chosen)]
            own = scores[:, columns]
            if not self.problems.multilabel:
                if method == PER_CLASS or len(chosen) == 1:
                    slopes, offsets = sigmoids(held_out, held_out.scores_at(chosen))
                    own = own * slopes + offsets
                own = np.where((self.problems.matrix == 1).any(axis=0), own, -np.inf)
            fits[method] = Fit(own, shares[columns], self.Cs[[j for _, j in chosen]])
        return fits


def _calibrated_merit(held_out: HeldOut, by_p: list[list[Cell]]) -> np.ndarray:
    """The share of each class's entropy that its sigmoid explains, (k, n_ps, n_Cs).

    Classes that compete for a row share the C of a p, so the other Cs rank last.
    """
    labels = held_out.labels
    merit = np.full((labels.shape[1], *held_out.scores.shape[:2]), _LAST)
    for cells in by_p:
        scores = held_out.scores_at(cells)
        slopes, offsets = sigmoids(held_out, scores)
        for k, cell in enumerate(cells):
            tested = np.isfinite(scores[:, k])
            truth, log_odds = labels[tested, k], scores[tested, k] * slopes[k] + offsets[k]
            merit[k][cell] = np.nan
            if 0 < truth.sum() < len(truth):
                loss = np.mean(np.logaddexp(0, log_odds) - truth * log_odds)
                merit[k][cell] = 1 - loss / (entr(truth.mean()) + entr(1 - truth.mean()))
    return merit


def _importances(held_out: HeldOut) -> np.ndarray | None:
    if not held_out.folds:
        return None
    return view_importances(held_out, *sigmoids(held_out, held_out.scores[0, 0]))
