"""The scores that `fit`, `evaluate` and `compare` give, by name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.selection.scores import _censored
from taxokern.selection.scores._average_precision import mean_average_precision
from taxokern.selection.scores._intervals import (
    Estimate,
    Interval,
    Measured,
    error_interval,
    fraction_interval,
    mean_of,
    proportion_interval,
    ratio,
    ratio_of_pairs,
)
from taxokern.selection.scores._scored import Scored


@dataclass(frozen=True)
class Score:
    """A way to score predictions. Call it on `Scored` rows for the value, or NaN if it has none."""

    name: str  # in options and in JSON
    label: str  # in a sentence
    kinds: tuple[str, ...]  # of `Scored`
    measure: Callable[[Scored], Measured]
    interval: Interval | None = fraction_interval
    higher_is_better: bool = True

    def __call__(self, scored: Scored) -> float:
        return self.measure(scored).value

    def estimate(self, scored: Scored, groups: np.ndarray | None = None) -> Estimate:
        """Return the value with its 95% interval. `groups` are codes from 0, one for each row."""
        return Estimate.of(self.measure(scored), self.interval, groups)


def _accuracy(scored: Scored) -> Measured:
    assert scored.chosen is not None
    right = np.sum(scored.chosen & (scored.truth == 1), axis=1)
    return ratio(right, np.ones(len(right)))


def _classes(scored: Scored) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the masks of positive, negative and chosen rows, and the scores, for each class.

    A mean over classes leaves out those that no row has.
    """
    assert scored.chosen is not None
    for k, truth, known in scored.columns():
        if truth.any() or scored.positive is not None:
            yield truth == 1, known & (truth == 0), known & scored.chosen[:, k], scored.scores[:, k]


def _sensitivity(scored: Scored) -> Measured:
    return mean_of(ratio(yes & chosen, yes) for yes, _, chosen, _ in _classes(scored))


def _specificity(scored: Scored) -> Measured:
    return mean_of(ratio(no & ~chosen, no) for _, no, chosen, _ in _classes(scored))


def _f1(scored: Scored) -> Measured:
    return mean_of(
        ratio(yes & chosen, (1.0 * yes + chosen) / 2) for yes, _, chosen, _ in _classes(scored)
    )


def _auroc(scored: Scored) -> Measured:
    def of_class(yes: np.ndarray, no: np.ndarray, scores: np.ndarray) -> Measured:
        right = np.zeros(len(scores))
        for side, others, signed in (yes, no, scores), (no, yes, -scores):
            ranked, own = np.sort(signed[others]), signed[side]
            right[side] = (ranked.searchsorted(own) + ranked.searchsorted(own, "right")) / 2
        return ratio_of_pairs(right, yes * no.sum() + no * yes.sum())

    return mean_of(of_class(yes, no, scores) for yes, no, _, scores in _classes(scored))


def _mean_ap(scored: Scored) -> Measured:
    return Measured(mean_average_precision(scored.truth, scored.scores), np.empty(0), np.empty(0))


def _errors(scored: Scored) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each target's squared errors, those of its mean, and the mask of known rows."""
    for k, truth, known in scored.columns():
        if known.any():
            errors = np.where(known, truth - scored.scores[:, k], 0) ** 2
            varies = np.ptp(truth[known]) > 0
            yield errors, varies * known * (truth - truth[known].mean()) ** 2, known


def _r2(scored: Scored) -> Measured:
    left = mean_of(ratio(errors, spread) for errors, spread, _ in _errors(scored))
    return Measured(1 - left.value, -left.influence, left.shares)


def _r2_interval(score: Measured, groups: np.ndarray) -> tuple[float, float]:
    low, high = error_interval(score._replace(value=1 - score.value), groups)
    return 1 - high, 1 - low


def _rmse(scored: Scored) -> Measured:
    def root(mean: Measured) -> Measured:
        value = float(np.sqrt(mean.value))
        return Measured(value, mean.influence / (2 * value or 1), mean.shares)

    return mean_of(root(ratio(errors, known)) for errors, _, known in _errors(scored))


def _harrell_c(scored: Scored) -> Measured:
    time, event = scored.truth.T
    return _censored.concordance(time, event, scored.scores[:, 0], scored.folds)


def _uno_c(scored: Scored) -> Measured:
    time, event = scored.truth.T
    return _censored.uno_concordance(time, event, scored.scores[:, 0], scored.folds)


def _integrated_brier(scored: Scored) -> Measured:
    time, event = scored.truth.T
    if scored.survival is None:
        raise InputError("The Brier score needs survival curves, and there are only risks.")
    return _censored.integrated_brier(time, event, scored.survival(_censored.scored_times(time)))


def _balanced_accuracy(scored: Scored) -> Measured:
    return _sensitivity(replace(scored, positive=None))


_CLASSES = ("multiclass", "multilabel")
# The first score of each kind is its usual one.
SCORES = {
    score.name: score
    for score in (
        Score("accuracy", "accuracy", ("multiclass",), _accuracy, proportion_interval),
        Score(
            "balanced_accuracy",
            "balanced accuracy",
            ("multiclass",),
            _balanced_accuracy,
            proportion_interval,
        ),
        Score("mean_ap", "mean AP", ("multilabel",), _mean_ap, None),
        Score("auroc", "AUROC", _CLASSES, _auroc),
        Score("f1", "F1", _CLASSES, _f1),
        Score("sensitivity", "sensitivity", _CLASSES, _sensitivity, proportion_interval),
        Score("specificity", "specificity", _CLASSES, _specificity),
        Score("r2", "R²", ("regression",), _r2, _r2_interval),
        Score("rmse", "RMSE", ("regression",), _rmse, error_interval, False),
        Score("harrell_c", "Harrell's C", ("survival",), _harrell_c),
        Score("uno_c", "Uno's C", ("survival",), _uno_c),
        Score(
            "ibs", "integrated Brier score", ("survival",), _integrated_brier, error_interval, False
        ),
    )
}


def scores_for(kind: str) -> list[Score]:
    """Return the scores of a kind of `Scored` rows, the usual one first."""
    return [score for score in SCORES.values() if kind in score.kinds]


def estimate_all(scored: Scored, groups: np.ndarray | None = None) -> dict[str, Estimate]:
    """Return every score that the rows can have and that has an interval."""
    return {s.name: s.estimate(scored, groups) for s in scores_for(scored.kind) if s.interval}


def find_score(name: str | None, kind: str) -> Score:
    """Return the score that a user has named, or else the usual one."""
    offered = scores_for(kind)
    if name is None:
        return offered[0]
    if (score := SCORES.get(str(name).lower().replace("-", "_"))) not in offered:
        names = listed([score.name for score in offered], len(offered))
        message = f"There is no score {name!r} for {kind} data. Choose from {names}."
        raise InputError(message, option="score")
    assert score is not None
    return score
