"""Estimate how many of the predicted rows belong to each class.

Counting answers favours the classes that were common in training, and so does summing
probabilities. Held-out rows show how each class spreads its probability over the classes, so the
sums are linear in the true counts: the probabilistic adjusted count. Solving for the counts
magnifies noise, so they get a normal prior, and the data choose among several.
"""

from itertools import product

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtri, softmax

from taxokern.selection._decisions import Decider
from taxokern.selection._priors import reweighted

MAX_COUNTED_CLASSES = 1000  # the work is cubic
_COVERAGE = 0.9
# A prior's shares lie this far from those of training toward equal ones, and vary by this much.
_PRIORS = [*product((0, 0.5, 1), (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1))]
_VARIATION_ROUND_ESTIMATE = 0.3
_ROUNDS = 3  # the noise depends on the counts
# The sums add up to the number of rows, so their covariance is singular. Its rounding errors grow
# with the square of that number.
_RIDGE, _ROUNDING = 0.05, 1e-12


def estimate_counts(
    decider: Decider, sums: np.ndarray, factors: np.ndarray | None = None
) -> np.ndarray | None:
    """Return the (3, k) estimates and ends of their 90% ranges, or None if they cannot be made.

    `sums` has each class's probability, summed over the rows. `factors` are those by which a prior
    changed the probabilities.
    """
    held_out, totals, k = decider.held_out, decider.class_totals, len(sums)
    if held_out is None or totals is None or not len(held_out.codes) or k > MAX_COUNTED_CLASSES:
        return None
    if not (n_rows := sums.sum()):
        return np.zeros((3, k))
    factors = np.ones(k) if factors is None else factors
    probabilities, codes = reweighted(held_out.probabilities, factors), held_out.codes
    # Each class gets one more row, so that one without held-out rows has a wide range.
    guessed = (np.eye(k) + sums / n_rows) / 2
    sizes = np.bincount(codes, minlength=k) + 1
    spread = (np.eye(k)[codes].T @ probabilities + guessed) / sizes[:, None]
    trained, equal = (shares / shares.sum() for shares in (totals * factors, 1.0 * (factors > 0)))
    priors = [((1 - mix) * trained + mix * equal, variation) for mix, variation in _PRIORS]

    counts = sums
    for _ in range(_ROUNDS):
        # Rows scatter round their class's mean, and that mean is known from few rows.
        scatter = (counts + 0.5) * (1 + counts / (sizes + 1))
        weights = scatter / sizes
        noise = (probabilities.T * weights[codes]) @ probabilities - (spread.T * scatter) @ spread
        noise += np.diag(weights @ guessed + _RIDGE + _ROUNDING * n_rows**2)
        # A loose prior round the last estimate suits rows that lack most of the classes.
        smoothed = counts + 0.5 * (factors > 0)
        own = smoothed / smoothed.sum(), _VARIATION_ROUND_ESTIMATE
        posteriors = (_posterior(sums, spread, noise, *prior) for prior in [*priors, own])
        evidence, means, variances = map(np.array, zip(*posteriors, strict=True))
        mean = softmax(evidence) @ means
        variance = softmax(evidence) @ (variances + (means - mean) ** 2)
        counts = n_rows * mean.clip(0) / mean.clip(0).sum()
    margin = ndtri((1 + _COVERAGE) / 2) * np.sqrt(variance.clip(0))
    ends = np.floor(counts - margin), np.ceil(counts + margin)
    return np.array([counts, *ends]).clip(0, round(n_rows))


def _posterior(
    sums: np.ndarray, spread: np.ndarray, noise: np.ndarray, shares: np.ndarray, variation: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log evidence, means and variances of counts for `sums = counts @ spread + noise`.

    The prior has the mean and covariance of a Dirichlet-multinomial round `shares`.
    """
    n_rows = sums.sum()
    scale = n_rows * (1 + n_rows * variation)
    covariance = scale * shares[:, None] * (spread - shares @ spread)  # of counts with sums
    root = cholesky(spread.T @ covariance + noise, lower=True)
    surprise = solve_triangular(root, sums - n_rows * shares @ spread, lower=True)
    gain = solve_triangular(root, covariance.T, lower=True)
    evidence = -surprise @ surprise / 2 - np.log(root.diagonal()).sum()
    variances = scale * shares * (1 - shares) - (gain**2).sum(axis=0)
    return evidence, n_rows * shares + surprise @ gain, variances
