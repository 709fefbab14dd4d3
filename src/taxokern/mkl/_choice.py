"""What held-out scores decide: p and C, the calibration, and the views that matter."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from taxokern._threads import thread_map
from taxokern.mkl._held_out import HeldOut
from taxokern.selection import average_precision
from taxokern.selection._internal import fit_sigmoid, fit_temperature

_LEAST_SLOPE = 1e-3  # scores that predict nothing still keep their order
_TIE = 1e-6


def grid_scores(held_out: HeldOut) -> np.ndarray:
    """The merit of each grid point, (k, n_ps, n_Cs); NaN where nothing could be tested.

    Concepts are judged one by one, by AP. Classes compete for a row, so their scores must stay
    comparable: they are judged together, by the negative log loss after calibration.
    """
    n_ps, n_Cs, _, n_problems = held_out.scores.shape
    merit = np.full((n_problems, n_ps, n_Cs), np.nan)
    if not len(held_out.rows):
        return merit
    labels, costs, problems = held_out.labels, held_out.costs, held_out.training.problems
    for i, j in np.ndindex(n_ps, n_Cs):
        scores = held_out.scores[i, j]
        if problems.codes is None:
            ap = _mean_fold_ap(scores, labels, costs, held_out.fold_of)
            if np.isnan(ap).any():  # no fold has both sides, as with leave-one-out: pool them
                pooled = _mean_fold_ap(scores, labels, costs, np.zeros_like(held_out.fold_of))
                ap = np.where(np.isnan(ap), pooled, ap)
            merit[:, i, j] = ap
        elif n_problems > 1:
            codes = problems.codes[held_out.rows]
            of_leaves = scores[codes >= 0, : len(problems.classes)]
            merit[:, i, j] = -fit_temperature(of_leaves, codes[codes >= 0], costs[codes >= 0, 0])[1]
        elif (usable := _usable(scores[:, 0], labels[:, 0], costs[:, 0])).any():
            problem = scores[usable, 0], labels[usable, 0], costs[usable, 0]
            slope, offset = fit_sigmoid(*problem)
            merit[:, i, j] = -_log_loss(slope * problem[0] + offset, *problem[1:])
    return merit


def best_cells(merit: np.ndarray, ps: np.ndarray, Cs: np.ndarray) -> list[tuple[int, int]]:
    """Each problem's best grid point. Ties go to the C nearest 1, then to the p nearest 2.

    A concept's own merit is noisy, so the mean over all concepts has an equal say.
    """
    cells = sorted(
        ((i, j) for i in range(len(ps)) for j in range(len(Cs))),
        key=lambda cell: (round(abs(np.log(Cs[cell[1]])), 9), abs(1 / ps[cell[0]] - 0.5)),
    )
    ranked = np.nan_to_num(np.column_stack([merit[:, i, j] for i, j in cells]))
    ranked += ranked.mean(axis=0)
    good = ranked >= ranked.max(axis=1, keepdims=True) - _TIE
    return [cells[first] for first in good.argmax(axis=1)]


def sigmoids(held_out: HeldOut, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A slope and an offset for each problem, that turn its `scores` (t, k) into log-odds."""
    # With nothing to calibrate on, a row on the margin is wrong once in n times.
    fits = np.tile([np.log(len(held_out.training.problems.costs)), 0], (scores.shape[1], 1))

    def fit(k: int, rows: np.ndarray, *problem: np.ndarray) -> None:
        fits[k] = fit_sigmoid(*problem)

    _for_each_problem(fit, held_out, scores)
    return np.maximum(fits[:, 0], _LEAST_SLOPE), fits[:, 1].copy()


def view_importances(held_out: HeldOut, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The rise in log loss when a view's part of the log-odds is taken out, (k, M).

    `held_out` is at one grid point. The unit is the problem's entropy: the loss of always
    predicting its base rate.
    """
    by_view = held_out.view_scores()
    importances = np.full((len(by_view), by_view.shape[2]), np.nan)

    def measure(
        k: int, rows: np.ndarray, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray
    ) -> None:
        full, rate = slopes[k] * scores + offsets[k], np.average(labels, weights=costs)
        without = _log_loss(full - slopes[k] * by_view[k, rows].T, labels, costs)
        importances[k] = (without - _log_loss(full, labels, costs)) / (entr(rate) + entr(1 - rate))

    _for_each_problem(measure, held_out, held_out.scores[0, 0])
    return importances


def _for_each_problem(visit: Callable[..., None], held_out: HeldOut, scores: np.ndarray) -> None:
    """`visit(k, rows, scores, labels, costs)` on the usable rows of each problem that has any."""
    tables = scores, held_out.labels, held_out.costs

    def run(k: int) -> None:
        problem = [np.ascontiguousarray(table[:, k]) for table in tables]
        if (rows := _usable(*problem)).any():
            visit(k, rows, *(values[rows] for values in problem))

    list(thread_map(run, range(scores.shape[1]), held_out.training.n_jobs))


def _usable(scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The rows that can judge a problem: none, unless they have positives and negatives."""
    usable = np.isfinite(scores) & (costs > 0)
    return usable & (0 < labels[usable].sum() < usable.sum())


def _log_loss(log_odds: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return (np.logaddexp(0, log_odds) - labels * log_odds) @ costs / costs.sum()


def _mean_fold_ap(
    scores: np.ndarray, labels: np.ndarray, costs: np.ndarray, fold_of: np.ndarray
) -> np.ndarray:
    """AP within each fold, since different folds' scores need not share a scale."""
    total, count = np.zeros((2, scores.shape[1]))
    for fold in range(fold_of[-1] + 1):
        test = fold_of == fold
        for k, problem in enumerate(
            zip(scores[test].T, labels[test].T, costs[test].T, strict=True)
        ):
            if (usable := _usable(*problem)).any():
                ranking, truth, weight = (values[usable] for values in problem)
                total[k] += average_precision(truth, ranking, sample_weight=weight)
                count[k] += 1
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
