"""Probabilities and predictions for rows that lack views.

An absent view adds nothing to a row's scores, so the others would count for too little: the model
learned to share the evidence among all of them. For each pattern of absent views, the views that
remain are weighted again, on held-out rows from which the same views are taken away.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax

from taxokern.mkl._rows import Rows
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._refit import Expansion
from taxokern.selection import _internal as selection

# The sample has about this many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**19, 32, 2000
_ENOUGH_ROWS = 100


@dataclass(frozen=True)
class HeldOutViews:
    """A sample of t held-out rows, with what each of M views says about each of k problems.

    A view's score is its contribution before its kernel weight, less its mean on the training rows.
    So a view that got no weight beside a better one can stand in for it.
    """

    view_scores: np.ndarray  # (t, k, M)
    fold_weights: np.ndarray  # (n_folds, k, M) kernel weights
    fold_of: np.ndarray  # (t,)
    absent: np.ndarray  # (t, M)
    learned: np.ndarray  # (t, k) whether the row's fold could learn the problem
    baseline: np.ndarray  # (k,) the mean score of the training rows, in the folds
    labels: np.ndarray  # (t, n_outputs) of 0 and 1 for the outputs of the readout, or outcomes
    costs: np.ndarray  # (t, n_outputs) for multi-label data, or else (t, 1)
    log_priors: np.ndarray | None  # (n_classes,); None for multi-label data
    centres: np.ndarray  # (k, M) what to subtract to get the final model's view scores
    linear: np.ndarray | None = None  # (t, k) what the covariates add

    @classmethod
    def of(
        cls, held_out: CrossValidated, view_scores: list[np.ndarray], final: Expansion
    ) -> Self | None:
        """Sample from `CrossValidated.view_scores`. None if no row was held out."""
        problems, rows, log_priors = held_out.scores.problems, held_out.scores.rows, None
        usable = problems.costs[rows].any(axis=1)
        if problems.codes is not None:
            usable &= problems.codes[rows] >= 0
        if not usable.any():
            return None
        count = np.clip(_SAMPLE_VALUES // final.view_centres.size, _FEWEST_ROWS, _MOST_ROWS)
        positions = selection.thinned(np.flatnonzero(usable), count)
        sample, training = held_out.scores.take(positions), held_out.training
        labels, costs = sample.labels == 1, sample.costs
        if problems.outcomes is not None:
            labels = problems.outcomes[sample.rows]
        elif (codes := problems.codes) is not None:
            n_classes, inside = len(problems.classes), codes >= 0
            labels, costs = codes[sample.rows, None] == np.arange(n_classes), costs[:, :1]
            totals = np.bincount(codes[inside], problems.costs[inside, 0], n_classes)
            log_priors = np.log(totals + 0.5)
        folds, fold_of = np.unique(sample.fold_of, return_inverse=True)
        by_view = np.concatenate(view_scores, axis=1, dtype=np.float32).swapaxes(0, 1)[positions]
        weights = held_out.kernel_weights[folds].astype(np.float32)
        rest = np.ma.masked_invalid(sample.scores - np.vecdot(by_view, weights[fold_of]))
        if (linear := held_out.covariate_scores()) is not None:
            linear = linear[positions].astype(np.float32)
            rest -= linear
        return cls(
            by_view,
            weights,
            fold_of,
            Rows.of(training.kernels().kernels, training.source.X[sample.rows]).absent,
            np.isfinite(sample.scores),
            rest.mean(axis=0).filled(final.intercept + final.view_means.sum(axis=1)),
            labels,
            costs.astype(np.float32),
            log_priors,
            final.view_centres,
            linear,
        )

    def recalibrate(
        self,
        absent: np.ndarray,
        task: selection.Task,
        readout: selection.Readout,
        kernel_weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights of the view scores, (k, M), and the outputs if those are 0.

        The third result is each output's typical error, which is NaN except in regression.
        """
        rows, present = self._rows_like(absent), np.flatnonzero(~absent)
        view_scores = self.view_scores[rows]
        together = np.vecdot(view_scores, self.fold_weights[self.fold_of[rows]] * ~absent)
        scores = self.baseline + together + (0 if self.linear is None else self.linear[rows])
        start = readout.of_held_out(np.where(self.learned[rows], scores, -np.inf)).T
        # The present views together, as they were weighted, and then each on its own.
        inputs = [together, *(view_scores[:, :, m] for m in present)]
        features = np.stack([readout.weights @ values.T for values in inputs], axis=2)

        labels, costs = self.labels[rows].swapaxes(0, 1), self.costs[rows].T
        learned, spread = np.isfinite(start), np.full(len(start), np.nan)
        if isinstance(task, selection.OutcomeTask):
            slopes, offsets, spread = _correct_outcomes(task, start, features, labels, costs)
        else:
            compete = self.log_priors is not None
            costs = costs * ((labels & learned).any(axis=0) if compete else learned)
            loss = partial(_softmax_loss if compete else _sigmoid_loss, labels, costs)
            start = np.where(learned, start, -1e3)
            slopes, offsets = _fit_correction(start, features, loss, self.log_priors)
        weights = np.zeros(kernel_weights.shape)
        weights[:, present] = kernel_weights[:, present] * (1 + slopes[:, :1]) + slopes[:, 1:]
        return weights, readout(self.baseline) + offsets, spread

    def _rows_like(self, absent: np.ndarray) -> np.ndarray:
        """Prefer rows with the same gaps, which may go with the label, then rows with no others."""
        for alike in (self.absent == absent).all(axis=1), ~self.absent[:, ~absent].any(axis=1):
            if alike.sum() >= _ENOUGH_ROWS:
                return np.flatnonzero(alike)
        return np.arange(len(self.absent))


def _softmax_loss(
    labels: np.ndarray, costs: np.ndarray, log_odds: np.ndarray
) -> tuple[float, np.ndarray]:
    logs = log_softmax(log_odds, axis=0)
    return -np.sum(logs * labels * costs), (np.exp(logs) - labels) * costs


def _sigmoid_loss(
    labels: np.ndarray, costs: np.ndarray, log_odds: np.ndarray
) -> tuple[float, np.ndarray]:
    losses = np.logaddexp(0, log_odds) - labels * log_odds
    return np.sum(losses * costs), (expit(log_odds) - labels) * costs


def _correct_outcomes(
    task: selection.OutcomeTask,
    start: np.ndarray,
    features: np.ndarray,
    outcomes: np.ndarray,
    costs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Correct each target on its own. Measurements are taken in units of their error."""
    slopes, offsets = np.zeros((len(start), features.shape[2])), np.zeros(len(start))
    spread = np.full(len(start), np.nan)
    for k, rows in enumerate(np.isfinite(start) & (costs > 0)):
        if not rows.any():
            continue
        own, inputs, labels, unit = start[k, rows], features[k, rows], outcomes[k, rows], 1.0
        if task is selection.REGRESSION:
            unit = np.sqrt(np.mean((labels - own) ** 2)) or 1
            own, labels = 0 * own, (labels - own) / unit
        loss = partial(_smooth_loss, task.loss(labels, costs[k, rows]))
        (slopes[k],), (offset,) = _fit_correction(own[None], inputs[None] / unit, loss, None)
        offsets[k] = offset * unit
        if task is selection.REGRESSION:
            spread[k] = np.sqrt(np.mean((labels * unit - inputs @ slopes[k] - offsets[k]) ** 2))
    return slopes, offsets, spread


def _smooth_loss(loss: selection.Loss, scores: np.ndarray) -> tuple[float, np.ndarray]:
    terms = loss(scores[0])
    return terms.losses.sum(), -terms.residuals[None]


def _fit_correction(
    start: np.ndarray,
    features: np.ndarray,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    log_priors: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and offsets with which `features`, (K, t, d), best correct `start`, (K, t).

    `loss` gives its value and gradient. Outputs have d slopes each, and classes that compete share
    theirs. A penalty keeps the correction small where few rows speak for it, and the slopes' bounds
    keep any view from counting backward.
    """
    n_outputs, _, n_features = features.shape
    compete, squares = log_priors is not None, np.mean(features**2, axis=1)
    spreads = np.sqrt(squares.mean(axis=0, keepdims=True) if compete else squares)
    units = 1 / np.where(spreads > 1e-9, spreads, np.inf)
    # The more views there are, the less each may add on its own.
    units[:, 1:] /= np.sqrt(max(n_features - 1, 1))
    trend = np.zeros(n_outputs) if log_priors is None else log_priors - log_priors.mean()

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x[: units.size].reshape(units.shape) * units, x[units.size : -1] + x[-1] * trend

    def penalised(x: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = unpack(x)
        value, errors = loss(start + (features @ slopes[:, :, None])[:, :, 0] + offsets[:, None])
        by_slope, by_offset = (errors[:, None] @ features)[:, 0], errors.sum(axis=1)
        by_slope = (by_slope.sum(axis=0) if compete else by_slope) * units
        gradient = np.r_[by_slope.ravel(), by_offset, by_offset @ trend]
        return value + x @ x / 2, gradient + x

    lowest = np.zeros(units.shape)
    lowest[:, 0] = -spreads[:, 0]
    bounds = optimize.Bounds(np.r_[lowest.ravel(), np.full(n_outputs + 1, -np.inf)])
    nothing = np.zeros(len(bounds.lb))
    return unpack(optimize.minimize(penalised, nothing, (), "L-BFGS-B", True, bounds=bounds).x)
