"""How well a learner did on the training rows that it held out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taxokern.selection._splits import thinned
from taxokern.selection.scores._average_precision import average_precision
from taxokern.selection.scores._intervals import Estimate, as_json, wilson
from taxokern.selection.scores._named import SCORES, scores_for
from taxokern.selection.scores._scored import Scored

_MOST_CLASSES = 100  # with more, the scores of each class against the rest would slow a fit
_KEPT_ROWS, _KEPT_COLUMNS = 5000, 20  # for plots
_LEAST_SURE = 0.7  # below this probability, a prediction is no evidence against a label


@dataclass(frozen=True)
class Performance:
    """Scores on held-out rows. A row that was held out twice counts once in sizes.

    Attributes
    ----------
    n_rows : int
    score, balanced : (value, low, high)
        The task's usual score with its 95% interval; and for one label per row, the mean accuracy
        over classes.
    class_scores, class_rows : ndarray of shape (k,)
        Each class's recall or AP, which is NaN if it was never tested, and its held-out rows.
    mistaken_for : ndarray of shape (k,)
        The class that it is most often taken for, or -1.
    n_sure, n_contradicted : int
        The rows whose prediction is confident, and those of them whose label says otherwise.
    scores : dict
        The named scores and their "intervals", under the keys of `evaluate`.
    sample : Scored or None
        Held-out rows to plot, each once, unless there are very many classes or targets.
    """

    n_rows: int
    score: tuple[float, ...]
    balanced: tuple[float, ...] | None = None
    class_scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    class_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    mistaken_for: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    n_sure: int = 0
    n_contradicted: int = 0
    scores: dict[str, Any] = field(default_factory=dict)
    sample: Scored | None = None

    @classmethod
    def of_outcomes(cls, rows: np.ndarray, scored: Scored, scores: dict[str, Any]) -> "Performance":
        """Keep the `scores` of held-out measurements or survival times."""
        first, name = np.unique(rows, return_index=True)[1], scores_for(scored.kind)[0].name
        usual = np.array([scores[name], *(scores["intervals"][name] or [None, None])], float)
        return cls(len(first), tuple(usual.tolist()), scores=scores, sample=_sample(scored, first))

    @classmethod
    def of_multiclass(
        cls,
        rows: np.ndarray,
        groups: np.ndarray,
        codes: np.ndarray,
        probabilities: np.ndarray,
        evidence: np.ndarray | None = None,
        positive: int | None = None,
    ) -> "Performance | None":
        """Score t held-out `rows`, given their groups, codes and (t, k) probabilities.

        `evidence` holds the probabilities by which the labels are judged, if those are others.
        `positive` is that of `Scored`.
        """
        if not len(rows):
            return None
        k, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
        right, sizes = predicted == codes, np.bincount(codes, minlength=k)
        first = np.unique(rows, return_index=True)[1]
        scored = Scored.of_classes(codes, probabilities, positive)
        estimates = _estimates(scored, groups, [s.name for s in scores_for(scored.kind)])

        mistaken_for = np.full(k, -1)
        pairs, counts = np.unique(np.c_[codes, predicted][~right], axis=0, return_counts=True)
        for code, other in pairs[np.argsort(counts, kind="stable")]:
            mistaken_for[code] = other

        evidence = probabilities if evidence is None else evidence
        own, likeliest = evidence[np.arange(len(rows)), codes], evidence.argmax(axis=1)
        usual = np.bincount(codes, own, k) / sizes.clip(min=1)
        sure = _is_sure(evidence.max(axis=1), usual[likeliest])[first]
        return cls(
            len(first),
            tuple(estimates["accuracy"]),
            tuple(estimates["balanced_accuracy"]),
            np.bincount(codes, right, k) / np.where(sizes, sizes, np.nan),
            np.bincount(codes[first], minlength=k),
            mistaken_for,
            int(sure.sum()),
            int((sure & (likeliest != codes)[first]).sum()),
            as_json(estimates),
            _sample(scored, first),
        )

    @classmethod
    def of_multilabel(
        cls, rows: np.ndarray, groups: np.ndarray, truth: np.ndarray, probabilities: np.ndarray
    ) -> "Performance | None":
        """Score t held-out `rows`. `truth` is (t, k) like `probabilities`, and NaN if untested."""
        positive, negative = truth == 1, truth == 0
        tested = positive.any(axis=0) & negative.any(axis=0)
        if not tested.any():
            return None
        precisions = np.full(len(tested), np.nan)
        precisions[tested] = average_precision(truth[:, tested], probabilities[:, tested])
        first = np.unique(rows, return_index=True)[1]
        at, label = np.nonzero(positive & tested)
        weights, repeats = 1 / positive.sum(axis=0)[label], len(rows) / len(first)

        def sure_of(side: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
            usual = (probabilities * side).sum(axis=0) / side.sum(axis=0).clip(min=1)
            return _is_sure(probabilities, usual) & (positive | negative) & tested

        # The labels' thresholds are chosen on these rows, so only the ranking is scored.
        scored = Scored("multilabel", truth, probabilities, probabilities > 0.5)
        present, absent = sure_of(positive, probabilities), sure_of(negative, 1 - probabilities)
        return cls(
            int((positive | negative)[first].any(axis=1).sum()),
            _estimate(precisions[label], weights, groups[at], repeats),
            None,
            precisions,
            positive[first].sum(axis=0),
            np.full(len(tested), -1),
            int((present | absent)[first].any(axis=1).sum()),
            int((present & negative | absent & positive)[first].any(axis=1).sum()),
            as_json(_estimates(scored, groups, ["auroc"])),
            _sample(scored, first),
        )


def _estimates(scored: Scored, groups: np.ndarray, names: list[str]) -> dict[str, Estimate]:
    if scored.scores.shape[1] > _MOST_CLASSES:
        names = [name for name in names if name.endswith("accuracy")]
    return {name: SCORES[name].estimate(scored, groups) for name in names}


def _sample(scored: Scored, rows: np.ndarray) -> Scored | None:
    few = scored.scores.shape[1] <= _KEPT_COLUMNS
    return scored.take(thinned(rows, _KEPT_ROWS)) if few else None


def _is_sure(probabilities: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether a class is at least as probable as it usually is for the rows labelled with it.

    This is the rule of confident learning (Northcutt, Jiang and Chuang, 2021), with a floor.
    """
    return probabilities >= usual.clip(min=_LEAST_SURE)


def _estimate(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, repeats: float
) -> tuple[float, ...]:
    """Return the weighted mean of fractions, and the ends of its Wilson interval.

    Unequal weights, rows that were held out `repeats` times, and groups whose rows fail together
    all count as fewer rows.
    """
    weights = weights / weights.sum()
    mean = min(float(weights @ values), 1.0)
    n = 1 / (weights @ weights) / repeats
    variance = np.sum(np.bincount(groups, weights * (values - mean)) ** 2)
    if values.min() == values.max():
        # Nothing shows how alike a group's rows are, so expect the worst.
        n = min(n, len(np.unique(groups)))
    elif variance > 0:
        n = min(n, mean * (1 - mean) / variance)
    return mean, *wilson(mean, n)
