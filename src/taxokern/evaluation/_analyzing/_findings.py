"""The conclusions of an analysis: a small trial of MKL, and all findings as sentences."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from taxokern._messages import listed
from taxokern.mkl._internal import Search, Training, best_cells, search
from taxokern.selection import average_precision
from taxokern.selection._internal import Fold

PS = (1.0, 4 / 3, np.inf)
CS = (0.1, 1.0, 10.0)
_BLOCKS = 20
# The jackknife sees only the choice of test rows. To allow for that of training rows, `compare`
# takes 1/10 + 1/3 of the variance on a quarter of the rows, with 9 degrees of freedom.
_AS_IN_COMPARE = np.sqrt(4 * (1 / 10 + 1 / 3)) * stats.t.ppf(0.975, 9) / stats.t.ppf(0.975, 19)
_WORTHWHILE, _LARGE = 0.005, 0.02  # gains, as fractions
_MOST_GROUPS = 6
_VERDICTS = {
    "likely": "MKL is likely to beat the average kernel",
    "unlikely": "MKL is unlikely to beat the average kernel by much",
    "unclear": "These rows cannot tell whether MKL will beat the average kernel",
}


@dataclass(frozen=True)
class Outlook:
    """Held-out scores as fractions. `low` and `high` bound the gain of MKL, at 95%.

    `single` is the score of one view alone, which is chosen without the rows that it is tested on.
    """

    metric: str
    average: float
    mkl: float
    low: float
    high: float
    single: float

    @property
    def verdict(self) -> str:
        """Whether MKL will beat the average kernel: "likely", "unlikely" or "unclear"."""
        if self.mkl - self.average >= _WORTHWHILE:
            return "likely" if self.low > 0 else "unclear"
        return "unlikely" if self.high < _LARGE else "unclear"


def try_mkl(
    training: Training,
    single_scores: np.ndarray,
    tested: np.ndarray,
    folds: list[Fold],
    group_of: np.ndarray,
) -> Outlook:
    """Score MKL, the average kernel and the best view on each fold, as chosen on the other folds.

    `single_scores` (n, k, M) are held out. `tested` (n, k) holds the labels that count towards a
    mean AP, and NaN for the others.
    """
    found, task = search(training, folds), training.problems.task
    assert found.grid is not None
    places, numbers = found.grid.scores(), range(len(folds))
    mkl = np.concatenate([_outputs(found, fold) for fold in numbers])
    average = np.concatenate([_outputs(found, fold, [PS.index(np.inf)]) for fold in numbers])
    best = [_best_view(single_scores[train], tested[train]) for train, _ in folds]
    svm = training.solver.with_grid([np.inf], CS)
    alone = {view: search(training.variant(svm, view), folds) for view in set(best)}
    single = np.concatenate([_outputs(alone[view], fold) for fold, view in enumerate(best)])
    truth = replace(training.problems, matrix=tested).take(places.rows)

    def score(outputs: np.ndarray, rows: np.ndarray) -> float:
        return task.score(truth.take(rows), outputs[rows])[0]

    everything = np.ones(len(mkl), bool)
    of_average, of_mkl = score(average, everything), score(mkl, everything)
    margin = _AS_IN_COMPARE * _jackknife_margin(
        lambda rows: score(mkl, rows) - score(average, rows), group_of[places.rows]
    )
    gain = of_mkl - of_average
    low, high = np.clip([gain - margin, gain + margin], -1, 1).tolist()
    return Outlook(task.score_name, of_average, of_mkl, low, high, score(single, everything))


def _outputs(found: Search, fold: int, among: list[int] | None = None) -> np.ndarray:
    """Return a fold's calibrated scores at the best grid point, of the values of p `among`."""
    assert found.grid is not None
    solver, task = found.training.solver, found.training.problems.task
    cells = best_cells(found.grid.cv_scores(solver.shape, fold), found.training, among)
    held_out = found.grid.at(cells).scores()
    test = held_out.fold_of == fold
    readout, _ = task.calibrate(held_out.take(~test), found.training.n_jobs)
    return readout(held_out.scores[test])


def _best_view(scores: np.ndarray, labels: np.ndarray) -> int:
    precisions = [average_precision(labels, of_view) for of_view in np.moveaxis(scores, 2, 0)]
    return int(np.nansum(precisions, axis=1).argmax())


def _jackknife_margin(statistic: Callable[[np.ndarray], float], group_of: np.ndarray) -> float:
    """Return half of a 95% interval, from leaving out one block of whole groups at a time."""
    groups, codes = np.unique(group_of, return_inverse=True)
    block_of = np.random.default_rng(0).permutation(len(groups))[codes] % _BLOCKS
    values = np.array([statistic(block_of != block) for block in np.unique(block_of)])
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 1.0
    return float(stats.t.ppf(0.975, len(values) - 1) * np.sqrt((len(values) - 1) * values.var()))


def findings(summary: pd.DataFrame, outlook: Outlook | None) -> list[str]:
    """Return sentences on the best, the redundant and the noise views, and last on MKL."""
    noise, undecided = (summary.index[summary[flag]].tolist() for flag in ("noise", "undecided"))
    if len(noise) == len(summary):
        return [
            "No view ranks held-out rows clearly better than chance, so there is nothing for MKL "
            "to weigh. Check the labels, or add rows, groups or other views."
        ]
    if outlook is None:
        one = "With one view, MKL is the same as a plain SVM. Add a view to compare it with."
        return [*_undecided(undecided), one]
    best = (
        f"The best view on its own is '{summary.loc[~summary['noise'], 'mean_ap'].idxmax()}'. "
        f"The held-out {outlook.metric} is {outlook.single:.1%} with the best single view, and "
        f"{outlook.average:.1%} with the average of all kernels. This does not test the gap."
    )
    chance = [_noise(noise)] * bool(noise or not undecided) + _undecided(undecided)
    mkl = f"{_VERDICTS[outlook.verdict]}. The trial was small: run compare to measure the gain."
    return [best, *_redundancy(summary["repeats"].dropna()), *chance, mkl]


def _redundancy(repeats: pd.Series) -> list[str]:
    if repeats.empty:
        return ["No view is redundant: none repeats another."]
    originals = repeats.value_counts().index
    sentences = []
    for original in originals[:_MOST_GROUPS]:
        views = repeats.index[repeats == original].tolist()
        verbs = "is redundant: it has" if len(views) == 1 else "are redundant: they have"
        sentences.append(
            f"{listed(views)} {verbs} nearly the kernel and the held-out scores of '{original}'."
        )
    if rest := repeats.index[repeats.isin(originals[_MOST_GROUPS:])].tolist():
        sentences.append(f"Also redundant: {listed(rest)}.")
    return sentences


def _noise(views: list[str]) -> str:
    if not views:
        return "No view is noise: each ranks held-out rows better than chance."
    verbs = "looks like noise: it ranks" if len(views) == 1 else "look like noise: they rank"
    return f"{listed(views)} {verbs} held-out rows no better than chance would explain."


def _undecided(views: list[str]) -> list[str]:
    if not views:
        return []
    verb = "scores" if len(views) == 1 else "score"
    return [f"{listed(views)} {verb} well, but on too few rows or groups to rule out chance."]
