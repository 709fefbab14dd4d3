"""Pairs of columns that matter only together, found by trying their products.

Trees seldom find such a pair among thousands of columns, because neither is any use as a first
split. One matrix product tries them all.
"""

import numpy as np

from taxokern._threads import stop_if_cancelled
from taxokern.metric.selector._chance import chance_until_beaten
from taxokern.metric.selector._samples import Sample, stand_ins

_MOST_MULTIPLICATIONS, _MOST_CELLS = 4e9, 2**23  # in one scan
_MOST_PAIRS, _MOST_TARGETS = 25, 3


def pair_scores(
    sample: Sample, targets: np.ndarray, fdr: float, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Return each column's statistic with its best partner, over the bar that it must pass."""
    scan, targets = _Scan(sample), _leading_components(targets)
    found = scan(targets)
    chance = chance_until_beaten(
        lambda rng: scan(sample.shuffled(targets, rng))[0].max(axis=1),
        found[0].max(),
        "Testing pairs of features",
        fdr,
        rng,
        n_jobs,
    )
    scores, total = np.zeros(sample.X.shape[1]), np.square(targets).sum()
    for n_pairs in range(1, 1 + _MOST_PAIRS):
        stop_if_cancelled()
        statistics, anchors = found
        row, partner = np.unravel_index(statistics.argmax(), statistics.shape)
        if statistics[row, partner] <= (bar := chance.bar(n_pairs)):
            return np.maximum(scores, statistics.max(axis=0) / bar)
        for one, other in ((anchors[row], partner), (partner, anchors[row])):
            close = stand_ins(sample.unit_columns, int(one))
            with_other = scan.statistics(targets, np.array([other]))[0, close]
            scores[close] = np.maximum(scores[close], with_other / bar)
        # Without this pair's effect, its correlates have nothing more to show.
        product = sample.centred(scan.X[:, [partner]] * scan.X[:, [anchors[row]]])
        targets = targets - product @ np.linalg.lstsq(product, targets, rcond=None)[0]
        if (left := np.square(targets).sum()) < 1e-6 * total:
            break
        found = scan(targets := targets * np.sqrt(total / left))
    return scores


def _leading_components(targets: np.ndarray) -> np.ndarray:
    vectors, values, _ = np.linalg.svd(targets, full_matrices=False)
    return (vectors * values)[:, :_MOST_TARGETS]


class _Scan:
    """The sum of squares of the targets that the product of two columns explains."""

    def __init__(self, sample: Sample) -> None:
        self.X = (sample.X - sample.X.mean(axis=0)).astype(np.float32)
        self._squares = np.square(self.X)
        cost = self.X.size * min(sample.targets.shape[1], _MOST_TARGETS)
        affordable = min(_MOST_MULTIPLICATIONS / cost, _MOST_CELLS / self.X.shape[1])
        self._n_anchors = max(int(affordable), 1)
        self._all_weights = None
        if self._n_anchors >= self.X.shape[1]:
            self._all_weights = self._weights(np.arange(self.X.shape[1]))

    def __call__(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (a, d) statistics of the pairs, and the a columns that are tried with all.

        If there are too many pairs, these anchors are the columns that say the most alone.
        """
        anchors = np.arange(self.X.shape[1])
        if self._all_weights is None:
            alone = np.square(self.X.T @ targets.astype(np.float32)).sum(axis=1)
            anchors = np.argsort(-alone / (self._squares.sum(axis=0) + 1e-9))[: self._n_anchors]
        return self.statistics(targets, anchors), anchors

    def statistics(self, targets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        chosen = self.X[:, anchors]
        sums = sum(np.square((chosen.T * t) @ self.X) for t in targets.T.astype(np.float32))
        known = self._all_weights
        return sums * (self._weights(anchors) if known is None else known[anchors])

    def _weights(self, anchors: np.ndarray) -> np.ndarray:
        """Return 1 over each product's sum of squares."""
        squares = self._squares[:, anchors].T @ self._squares
        return 1 / np.where(squares > 1e-6, squares, np.inf)
