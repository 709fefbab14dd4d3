"""A small trial of MKL against the average kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from taxokern.mkl._internal import Training, best_cells, search
from taxokern.selection._internal import Fold

PS = (1.0, 4 / 3, np.inf)
CS = (0.1, 1.0, 10.0)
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
    training: Training, tested: np.ndarray, folds: list[Fold], group_of: np.ndarray
) -> Outlook:
    """Score MKL and the average kernel on each fold, at the p and C best on the other folds.

    `tested` (n, k) holds the labels that count towards a mean AP, and NaN for the others.
    """
    found, task = search(training, folds), training.problems.task
    assert found.grid is not None
    places = found.grid.scores()
    outputs: tuple[list[np.ndarray], ...] = [], []
    for fold in range(len(folds)):
        cv_scores, test = found.grid.cv_scores(training.solver.shape, fold), places.fold_of == fold
        for by_fold, among in zip(outputs, (None, [PS.index(np.inf)]), strict=True):
            held_out = found.grid.at(best_cells(cv_scores, training.solver, among)).scores()
            readout, _ = task.calibrate(held_out.take(~test), training.n_jobs)
            by_fold.append(readout(held_out.scores[test]))
    mkl, average = map(np.concatenate, outputs)
    truth = replace(training.problems, matrix=tested).take(places.rows)

    def score(outputs: np.ndarray, rows: np.ndarray) -> float:
        return task.score(truth.take(rows), outputs[rows])[0]

    everything = np.ones(len(mkl), bool)
    of_average, of_mkl = score(average, everything), score(mkl, everything)
    margin = _jackknife_margin(
        lambda rows: score(mkl, rows) - score(average, rows), group_of[places.rows]
    )
    gain = of_mkl - of_average
    return Outlook(
        task.score_name, of_average, of_mkl, max(gain - margin, -1), min(gain + margin, 1)
    )


def _jackknife_margin(statistic: Callable[[np.ndarray], float], group_of: np.ndarray) -> float:
    """Return half of a 95% interval, from leaving out one block of whole groups at a time."""
    groups, codes = np.unique(group_of, return_inverse=True)
    block_of = np.random.default_rng(0).permutation(len(groups))[codes] % _BLOCKS
    values = np.array([statistic(block_of != block) for block in np.unique(block_of)])
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 1.0
    return float(stats.t.ppf(0.975, len(values) - 1) * np.sqrt((len(values) - 1) * values.var()))
