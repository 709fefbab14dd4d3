"""Additive effects, by forward selection and backward elimination in least squares.

A column's statistic is the sum of squares that it explains beyond the chosen columns, relative to
what those leave. So a column that only correlates with a chosen one gets no credit for that.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from taxokern.metric.selector._chance import Chance, fewest_shuffles
from taxokern.metric.selector._samples import Sample, stand_ins

_SHUFFLES = 399
_MOST_STEPS, _EXTRA_STEPS, _ROWS_PER_EXTRA_STEP = 100, 12, 40
_ALIKE = 0.7  # a correlation
_NOT_QUITE = 0.99  # the score of a column that passes the bar, but is not to be selected
_NOTHING_LEFT = 1e-6  # of a sum of squares


def stepwise_scores(
    sample: Sample, fdr: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's statistic over the bar that it must pass, and the residual targets."""
    X = sample.unit_columns
    chance = _chance(sample, X, fdr, rng)
    fit = _LeastSquares(X, sample.targets, sample.freedom)

    _choose(fit, sample, chance)

    scores = np.minimum(fit.gains() / chance.bar(sample.count(fit.chosen) + 1), _NOT_QUITE)
    gains = [fit.gains_in_place_of(position, slice(None)) for position in range(len(fit.chosen))]
    strongest = max((in_place.max() for in_place in gains), default=0)
    for column, in_place in zip(fit.chosen, gains, strict=True):
        close = stand_ins(X, column)
        own = in_place[close] / chance.bar(sample.count(fit.chosen))
        if in_place.max() < strongest and _share_of_rivals(sample, column, in_place) > fdr:
            own = np.minimum(own, _NOT_QUITE)
        scores[close] = np.maximum(scores[close], own)
    return scores, fit.residuals * fit.rescaling(fit.left)


def _choose(fit: "_LeastSquares", sample: Sample, chance: Chance) -> None:
    """Add columns while they pass the bar, then improve the choice."""
    most = min(_MOST_STEPS, fit.freedom // 2)
    while len(fit.chosen) < most and fit.gains().max() > chance.bar(sample.count(fit.chosen) + 1):
        fit.add(int(fit.gains().argmax()))
    if not fit.chosen:
        return
    # An early choice may be a blend of several true columns, and hide them until all are in.
    for _ in range(min(_EXTRA_STEPS, fit.freedom // _ROWS_PER_EXTRA_STEP)):
        if fit.gains().max() > 0:
            fit.add(int(fit.gains().argmax()))
    fit.swap_for_better()
    while len(fit.chosen) > 1:
        losses = np.concatenate([fit.gains_in_place_of(i, [j]) for i, j in enumerate(fit.chosen)])
        if losses.min() > chance.bar(sample.count(fit.chosen)):
            break
        fit.remove(int(losses.argmin()))
    fit.swap_for_better()


def _share_of_rivals(sample: Sample, column: int, in_place: np.ndarray) -> float:
    """Return the probability that the effect of `column` belongs to one that is unlike it.

    `in_place` are all columns' statistics in its place, and give their likelihoods.
    """
    likelihoods = softmax(in_place / (2 * sample.targets.var()))
    alike = np.abs(sample.unit_columns[:, column] @ sample.unit_columns) >= _ALIKE
    return float(likelihoods[~alike & (sample.feature_of != sample.feature_of[column])].sum())


def _chance(sample: Sample, X: np.ndarray, fdr: float, rng: np.random.Generator) -> Chance:
    columns, targets = np.ascontiguousarray(X.T, np.float32), sample.targets.astype(np.float32)
    shuffles = (
        np.square(columns @ sample.shuffled(targets, rng)).sum(axis=1)
        for _ in range(max(_SHUFFLES, fewest_shuffles(fdr)))
    )
    return Chance(shuffles, fdr)


class _LeastSquares:
    """The fit of `targets` by some columns of `X`, all of which have length 1 or 0."""

    def __init__(self, X: np.ndarray, targets: np.ndarray, freedom: int) -> None:
        self.X, self.targets, self.freedom = X, targets, freedom
        self._totals = np.square(targets).sum(axis=0)
        self._clear()

    def _clear(self) -> None:
        self.chosen: list[int] = []
        self.residuals = self.targets.copy()
        self._basis = np.empty((len(self.X), 0))
        self._products = self.X.T @ self.targets  # with the residuals
        self._unexplained = np.einsum("ij,ij->j", self.X, self.X)

    @property
    def left(self) -> np.ndarray:
        """The residual sum of squares of each target."""
        return np.square(self.residuals).sum(axis=0)

    def add(self, column: int) -> None:
        direction = self.X[:, column] - self._basis @ (self._basis.T @ self.X[:, column])
        direction /= np.linalg.norm(direction)
        of_columns, of_targets = direction @ self.X, direction @ self.residuals
        self.chosen.append(column)
        self.residuals -= np.outer(direction, of_targets)
        self._basis = np.c_[self._basis, direction]
        self._products -= np.outer(of_columns, of_targets)
        self._unexplained -= of_columns**2

    def remove(self, position: int) -> None:
        kept = self.chosen[:position] + self.chosen[position + 1 :]
        self._clear()
        for column in kept:
            self.add(column)

    def swap_for_better(self) -> None:
        """Replace each chosen column in turn by the one that does best in its place."""
        for column in list(self.chosen):
            position = self.chosen.index(column)
            gains = self.gains_in_place_of(position, slice(None))
            if gains.max() > gains[column] * (1 + 1e-6):
                self.remove(position)
                self.add(int(gains.argmax()))

    def rescaling(self, left: np.ndarray) -> np.ndarray:
        """Return the factors that make residuals as large as the targets that were shuffled."""
        return np.sqrt(self._totals / np.where(left > _NOTHING_LEFT * self._totals, left, np.inf))

    def gains(self) -> np.ndarray:
        """Return the statistic of each column, if it were added."""
        return self._statistics(self._products, self._unexplained, self.left, len(self.chosen))

    def gains_in_place_of(self, position: int, columns: Any) -> np.ndarray:
        """Return the statistic of each of `columns`, if `chosen[position]` were removed first."""
        triangle = self._basis.T @ self.X[:, self.chosen]
        own = self._basis @ np.linalg.inv(triangle)[position]  # what the other chosen ones lack
        own /= np.linalg.norm(own)
        of_columns, of_targets = own @ self.X[:, columns], own @ self.targets
        return self._statistics(
            self._products[columns] + of_columns[:, None] * of_targets,
            self._unexplained[columns] + of_columns**2,
            self.left + of_targets**2,
            len(self.chosen) - 1,
        )

    def _statistics(
        self, products: np.ndarray, unexplained: np.ndarray, left: np.ndarray, n_fitted: int
    ) -> np.ndarray:
        explained = np.square(products * self.rescaling(left)).sum(axis=1)
        lengths = np.where(unexplained > _NOTHING_LEFT, unexplained, np.inf)
        return explained / lengths * (1 - n_fitted / self.freedom)
