"""The conclusions of an analysis: a small trial of MKL, and all findings as sentences."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from taxokern._messages import listed
from taxokern.mkl._internal import Training, best_cells, search
from taxokern.selection._internal import Fold

PS = (1.0, 4 / 3, np.inf)
CS = (0.1, 1.0, 10.0)
_BLOCKS = 20
_WORTHWHILE, _LARGE = 0.005, 0.02  # gains, as fractions
_MOST_GROUPS = 6
_VERDICTS = {
    "likely": "MKL is likely to beat the average kernel",
    "unlikely": "MKL is unlikely to beat the average kernel by much",
    "unclear": "These rows cannot tell whether MKL will beat the average kernel",
}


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


def findings(summary: pd.DataFrame, outlook: Outlook | None) -> list[str]:
    """Return sentences on the best, the redundant and the noise views, and last on MKL."""
    noise = summary.index[summary["noise"]].tolist()
    if len(noise) == len(summary):
        return [
            "No view ranks held-out rows clearly better than chance, so there is nothing for MKL "
            "to weigh. Check the labels, or add rows, groups or other views."
        ]
    if outlook is None:
        return ["With one view, MKL is the same as a plain SVM. Add a view to compare it with."]
    scores = summary.loc[~summary["noise"], "mean_ap"]
    best = f"The best view on its own is '{scores.idxmax()}', with a mean AP of {scores.max():.1%}."
    return [best, *_redundancy(summary["repeats"].dropna()), _noise(noise), _mkl(outlook)]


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


def _mkl(outlook: Outlook) -> str:
    lead = f"{_VERDICTS[outlook.verdict]}: in a small trial,"
    if outlook.low == outlook.high == 0:
        return f"{lead} both had a held-out {outlook.metric} of {outlook.average:.1%}."
    return (
        f"{lead} MKL's held-out {outlook.metric} was {outlook.mkl:.1%} against "
        f"{outlook.average:.1%} (95% interval of the gain: "
        f"{100 * outlook.low:+.1f} to {100 * outlook.high:+.1f} points)."
    )
