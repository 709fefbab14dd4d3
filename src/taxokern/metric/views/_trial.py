"""Trying the candidate metrics of one view on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from taxokern._threads import stop_if_cancelled, thread_map
from taxokern.metric.views._recipes import Recipe, Sample
from taxokern.metric.views._ridge import RowPairs, ridge_predictions
from taxokern.selection._internal import Fold
from taxokern.views._internal import Block

_RIDGES = (0.02, 0.2, 2.0)
_ROWS_TO_DROP_BY, _FINALISTS = 160, 6  # after so many held-out rows, only the best few go on
_TRAILING = 2  # standard errors
_MANY_VIEWS, _QUICK_ROWS = 4, 400  # with so many views, a first round learns from so few rows
_FEWEST_ROWS = 12
_LEAST_GAIN = 0.002  # in log loss
_FALSE_ALARM_RATE = 0.005  # per fit, and small because a view has many candidates


class Candidate(NamedTuple):
    recipe: Recipe | None  # None is the view's kernel without a metric
    kernel: str = ""
    width: float = 1


@dataclass(frozen=True)
class Trial:
    """A sample of one view's rows, on which kernel ridge regression scores the candidates.

    Attributes
    ----------
    block : (n, d)
    labels : (n, k) of 0, 1 and NaN, or centred numbers if `is_measured`
    weights : (n,)
    compete : whether a row's k labels share one softmax
    folds : positions among the n rows
    sample : from such positions to the `Sample` that metrics learn from
    plain_kernel : (n, n), the kernel of the candidate without a recipe
    rows : as in `Sample`
    """

    block: Block
    labels: np.ndarray
    weights: np.ndarray
    compete: bool
    folds: list[Fold]
    sample: Callable[[np.ndarray], Sample]
    plain_kernel: np.ndarray | None
    is_measured: bool = False
    rows: np.ndarray | None = None

    def winner(
        self, candidates: Sequence[Candidate], n_views: int, n_jobs: int | None
    ) -> Candidate:
        """Return the first candidate, unless another beats both it and chance by a clear margin.

        The held-out rows later calibrate the model too. A choice that followed their noise would
        flatter it.
        """
        default, sizes = candidates[0], np.cumsum([0] + [len(test) for _, test in self.folds])
        if sizes[-1] < _FEWEST_ROWS:
            return default
        first = min(int(np.searchsorted(sizes, _ROWS_TO_DROP_BY)), len(self.folds))
        tested = np.concatenate([test for _, test in self.folds])
        entries = [(candidate, ridge) for candidate in candidates for ridge in _RIDGES]
        train, test = self.folds[0]
        if n_views >= _MANY_VIEWS and len(train) > 1.5 * _QUICK_ROWS:
            quick = self._predict(entries, [(train[:_QUICK_ROWS], test)], n_jobs)
            going_on = {entries[i][0] for i in self._contenders(entries, quick, test)}
            if going_on == {default}:
                return default
            entries = [entry for entry in entries if entry[0] in (default, *going_on)]
        predictions = self._predict(entries, self.folds[:first], n_jobs)
        if first < len(self.folds):
            ranked = self._contenders(entries, predictions, tested[: sizes[first]])[:_FINALISTS]
            kept = sorted({*range(len(_RIDGES)), *ranked})
            entries = [entries[i] for i in kept]
            later = self._predict(entries, self.folds[first:], n_jobs)
            predictions = np.concatenate([predictions[kept], later], axis=1)

        losses, chance = self._losses(predictions, tested)
        gains = losses[losses[: len(_RIDGES)].sum(axis=1).argmin()] - losses
        sure_gains = gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(len(tested))
        # In cross-validation each pair of rows counts twice, which doubles this statistic.
        evidence = chance.sum() - losses.sum(axis=1)
        sure_gains[evidence < stats.norm.isf(_FALSE_ALARM_RATE / n_views) ** 2] = 0
        least = _LEAST_GAIN * min(1, chance.mean())
        return entries[sure_gains.argmax()][0] if sure_gains.max() > least else default

    def _contenders(
        self, entries: list[tuple[Candidate, float]], predictions: np.ndarray, rows: np.ndarray
    ) -> list[int]:
        """Return each candidate's best entry, best first, unless it clearly trails the leader."""
        losses, _ = self._losses(predictions, rows)
        order = np.argsort(losses.sum(axis=1), kind="stable")
        behind = losses - losses[order[0]]
        is_close = behind.mean(axis=1) <= _TRAILING * behind.std(axis=1) / np.sqrt(len(rows))
        best = {entries[i][0]: i for i in order[::-1]}
        return [i for i in order.tolist() if is_close[i] and best[entries[i][0]] == i]

    def _predict(
        self, entries: list[tuple[Candidate, float]], folds: list[Fold], n_jobs: int | None
    ) -> np.ndarray:
        """Return each entry's predictions of the held-out rows, (n_entries, t, k)."""
        by_fold = thread_map(partial(self._predict_fold, entries), folds, n_jobs)
        return np.concatenate(list(by_fold), axis=1)

    def _predict_fold(self, entries: list[tuple[Candidate, float]], fold: Fold) -> np.ndarray:
        train, rows = fold[0], np.concatenate(fold)
        sample = self.sample(train)

        @cache
        def mapped(steps: tuple) -> Block:
            if self.rows is not None:  # The steps leave a few columns of each row.
                single = (self.block[[row]].astype(np.float64) for row in self.rows[rows])
                return np.vstack([reduce(lambda x, step: step(x), steps, row) for row in single])
            return steps[-1](mapped(steps[:-1])) if steps else self.block[rows].astype(np.float64)

        found, pairs, paired = [], None, None
        for candidate in dict.fromkeys(candidate for candidate, _ in entries):
            stop_if_cancelled()
            if candidate.recipe is None:
                assert self.plain_kernel is not None
                kernel = self.plain_kernel[np.ix_(rows, train)]
            else:
                if pairs is None or candidate.recipe is not paired:
                    *shared, last = candidate.recipe.learn(sample)
                    pairs = RowPairs(last(mapped(tuple(shared))), len(train))
                    paired = candidate.recipe
                kernel = pairs.kernel(candidate.kernel, candidate.width)
            ridges = [ridge for other, ridge in entries if other == candidate]
            found += ridge_predictions(kernel, sample.targets, sample.weights, ridges)
        mapped.cache_clear()
        return np.array(found)

    def _losses(self, predictions: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' weighted log losses, (n_entries, t), and those of the base rates, (t,).

        An entry's log-odds are the base rates' plus its best multiple of its predictions.
        """
        labels, weights = self.labels[rows], self.weights[rows]
        known, truth = ~np.isnan(labels), np.nan_to_num(labels).astype(np.float32)
        if self.is_measured:
            return _gaussian_losses(predictions, truth, known * weights[:, None])
        if self.compete:
            known = known & (truth.sum(axis=1) == 1)[:, None]
        costs = (known * weights[:, None]).astype(np.float32)
        rates = ((costs * truth).sum(axis=0) + 0.5) / (costs.sum(axis=0) + 1)
        offsets = np.log(rates / rates.sum()) if self.compete else logit(rates)
        # As in Platt's method, a little doubt keeps the multiple finite on separable rows.
        doubted = truth + (rates - truth) / (len(rows) + 2)
        units = predictions / (predictions.std(axis=(1, 2), keepdims=True) + 1e-20)
        weighted = units * costs

        log_slopes = np.zeros((len(units), 1, 1), np.float32)
        for step in 4.5 / 2 ** np.arange(1, 8, dtype=np.float32):  # bisection
            residuals = self._probabilities(offsets + np.exp(log_slopes) * units) - doubted
            derivatives = np.einsum("ctk,ctk->c", residuals, weighted)
            log_slopes -= step * np.sign(derivatives)[:, None, None]

        def row_losses(log_odds: np.ndarray) -> np.ndarray:
            if self.compete:
                own = (self._probabilities(log_odds) * truth).sum(axis=-1, dtype=np.float64)
                return -np.log(own + 1e-12) * costs[:, 0]
            losses = np.logaddexp(0, log_odds) - truth * log_odds
            return (losses * costs).sum(axis=-1, dtype=np.float64)

        chance = row_losses(np.broadcast_to(offsets, truth.shape))
        return row_losses(offsets + np.exp(log_slopes) * units), chance

    def _probabilities(self, log_odds: np.ndarray) -> np.ndarray:
        if not self.compete:
            return expit(log_odds)
        odds = np.exp((log_odds - log_odds.max(axis=-1, keepdims=True)).clip(-50))
        return odds / odds.sum(axis=-1, keepdims=True)


def _gaussian_losses(
    predictions: np.ndarray, truth: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Trial._losses` for normal errors, whose variance is the best entry's."""
    products, squares = (
        np.sum(predictions * costs * other, (1, 2)) for other in (truth, predictions)
    )
    slopes = np.maximum(products, 0) / (squares + 1e-30)
    losses = np.sum((truth - slopes[:, None, None] * predictions) ** 2 * costs, axis=2)
    unit = 2 * losses.sum(axis=1).min() / max(costs.sum(), 1e-30) + 1e-12
    return losses / unit, np.sum(truth**2 * costs, axis=1) / unit
