"""A small trial of MKL against the average kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from taxokern.evaluation._single_views import make_training
from taxokern.mkl._internal import HeldOut, Problems, best_cells, grid_scores, hold_out, sigmoids
from taxokern.selection import mean_average_precision
from taxokern.selection._internal import Fold

_PS = [1.0, 4 / 3, np.inf]
_CS = [0.1, 1.0, 10.0]
_BLOCKS = 20
_WORTHWHILE, _LARGE = 0.005, 0.02  # gains, as fractions


@dataclass(frozen=True)
class Outlook:
    """Held-out scores as fractions. `low` and `high` bound the gain of MKL, at 95%."""

    metric: str
    average: float
    mkl: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """Whether MKL will beat the average kernel: "likely", "unlikely" or "unclear"."""
        if self.mkl - self.average >= _WORTHWHILE:
            return "likely" if self.low > 0 else "unclear"
        return "unlikely" if self.high < _LARGE else "unclear"


def try_mkl(
    stack: np.ndarray,
    problems: Problems,
    tested: np.ndarray,
    folds: list[Fold],
    group_of: np.ndarray,
    n_jobs: int | None,
) -> Outlook:
    """Score both on each fold, at the p and C that did best on the other folds.

    `tested` (n, k) holds the labels that count towards a mean AP, and NaN for the others.
    """
    held_out = hold_out(make_training(stack, problems, _PS, _CS, n_jobs), folds)
    mkl, average = np.empty((2, *held_out.scores.shape[2:]))
    for fold in range(len(folds)):
        test = held_out.fold_of == fold
        others = replace(
            held_out,
            rows=held_out.rows[~test],
            fold_of=held_out.fold_of[~test],
            scores=held_out.scores[:, :, ~test],
        )
        merit = grid_scores(others)
        for out, first_p in (mkl, 0), (average, len(_PS) - 1):
            cells = best_cells(merit[:, first_p:], np.array(_PS[first_p:]), np.array(_CS))
            i, j = np.transpose(cells)
            scores = held_out.scores[first_p + i, j, :, np.arange(len(cells))].T
            out[test] = scores[test]
            if problems.multilabel or len(cells) == 1:
                slopes, offsets = sigmoids(others, scores[~test])
                out[test] = scores[test] * slopes + offsets

    metric, score = _scorer(held_out, tested[held_out.rows])
    everything = np.ones(len(mkl), bool)
    of_average, of_mkl = score(average, everything), score(mkl, everything)
    margin = _jackknife_margin(
        lambda rows: score(mkl, rows) - score(average, rows), group_of[held_out.rows]
    )
    gain = of_mkl - of_average
    return Outlook(metric, of_average, of_mkl, max(gain - margin, -1), min(gain + margin, 1))


def _scorer(
    held_out: HeldOut, labels: np.ndarray
) -> tuple[str, Callable[[np.ndarray, np.ndarray], float]]:
    """A metric's name, and its value for scores (t, k) on a mask of the rows."""
    codes = held_out.training.problems.codes

    def mean_ap(scores: np.ndarray, rows: np.ndarray) -> float:
        return mean_average_precision(labels[rows], scores[rows])

    def accuracy(scores: np.ndarray, rows: np.ndarray) -> float:
        assert codes is not None
        predicted = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return float(np.mean((predicted == codes[held_out.rows])[rows]))

    return ("mean AP", mean_ap) if codes is None else ("accuracy", accuracy)


def _jackknife_margin(statistic: Callable[[np.ndarray], float], group_of: np.ndarray) -> float:
    """Half a 95% interval, from leaving out one block of whole groups at a time."""
    groups, codes = np.unique(group_of, return_inverse=True)
    block_of = np.random.default_rng(0).permutation(len(groups))[codes] % _BLOCKS
    values = np.array([statistic(block_of != block) for block in np.unique(block_of)])
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 1.0
    return float(stats.t.ppf(0.975, len(values) - 1) * np.sqrt((len(values) - 1) * values.var()))
