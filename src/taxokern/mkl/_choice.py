"""What held-out scores decide: p and C, the calibration, and the views that matter."""

import numpy as np
from scipy.special import entr

from taxokern.mkl._held_out import HeldOut
from taxokern.selection import average_precision
from taxokern.selection._calibration import fit_sigmoid, fit_temperature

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
    slopes = np.full(scores.shape[1], np.log(len(held_out.training.problems.costs)))
    offsets = np.zeros(scores.shape[1])
    for k, problem in enumerate(zip(scores.T, held_out.labels.T, held_out.costs.T, strict=True)):
        if _usable(*problem).any():
            slopes[k], offsets[k] = fit_sigmoid(*problem)
    return np.maximum(slopes, _LEAST_SLOPE), offsets


def view_importances(held_out: HeldOut, log_odds: np.ndarray, by_view: np.ndarray) -> np.ndarray:
    """The rise in log loss when a view's part of the log-odds is taken out, (k, M).

    `log_odds` is (t, k) and `by_view` is (k, t, M). The unit is the problem's entropy: the loss
    of always predicting its base rate.
    """
    importances = np.full((len(by_view), by_view.shape[2]), np.nan)
    for k, problem in enumerate(zip(log_odds.T, held_out.labels.T, held_out.costs.T, strict=True)):
        usable = _usable(*problem)
        if not usable.any():
            continue
        full, labels, costs = (values[usable] for values in problem)
        rate = np.average(labels, weights=costs)
        rise = _log_loss(full - by_view[k, usable].T, labels, costs) - _log_loss(
            full, labels, costs
        )
        importances[k] = rise / (entr(rate) + entr(1 - rate))
    return importances


def _usable(scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The rows that can judge a problem: none, unless they have positives and negatives."""
    usable = np.isfinite(scores) & (costs > 0)
    return usable & (len(np.unique(labels[usable])) == 2)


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
