"""How well a learner did on the training rows that it held out."""

from dataclasses import dataclass

import numpy as np

from taxokern.selection.scores._average_precision import average_precision

_Z = 1.96  # for 95% intervals
_LEAST_SURE = 0.7  # below this probability, a prediction is no evidence against a label


@dataclass(frozen=True)
class Performance:
    """Scores of k classes on held-out rows. A row that was held out twice counts once in sizes.

    Attributes
    ----------
    n_rows : int
    score, balanced : (value, low, high)
        Accuracy and its mean over classes; or for multi-label data, mean AP and None. The interval
        is one of 95%.
    class_scores, class_rows : ndarray of shape (k,)
        Each class's recall or AP, which is NaN if it was never tested, and its held-out rows.
    mistaken_for : ndarray of shape (k,)
        The class that it is most often taken for, or -1.
    n_sure, n_contradicted : int
        The rows whose prediction is confident, and those of them whose label says otherwise.
    """

    n_rows: int
    score: tuple[float, ...]
    balanced: tuple[float, ...] | None
    class_scores: np.ndarray
    class_rows: np.ndarray
    mistaken_for: np.ndarray
    n_sure: int
    n_contradicted: int

    @classmethod
    def of_multiclass(
        cls,
        rows: np.ndarray,
        groups: np.ndarray,
        codes: np.ndarray,
        probabilities: np.ndarray,
        evidence: np.ndarray | None = None,
    ) -> "Performance | None":
        """Score t held-out `rows`, given their groups, codes and (t, k) probabilities.

        `evidence` holds the probabilities by which the labels are judged, if those are others.
        """
        if not len(rows):
            return None
        k, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
        right, sizes = predicted == codes, np.bincount(codes, minlength=k)
        first = np.unique(rows, return_index=True)[1]
        repeats = len(rows) / len(first)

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
            _estimate(right, np.ones(len(rows)), groups, repeats),
            _estimate(right, 1 / sizes[codes], groups, repeats),
            np.bincount(codes, right, k) / np.where(sizes, sizes, np.nan),
            np.bincount(codes[first], minlength=k),
            mistaken_for,
            int(sure.sum()),
            int((sure & (likeliest != codes)[first]).sum()),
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
        )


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
    centre = (n * mean + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * np.sqrt(n * mean * (1 - mean) + _Z**2 / 4) / (n + _Z**2)
    return mean, max(float(centre - margin), 0.0), min(float(centre + margin), 1.0)
