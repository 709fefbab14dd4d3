"""Softmax regression on the scores of one-vs-rest problems.

Such a problem spends its capacity on all other classes at once, so a class that lies between others
scores too low. With many rows that costs points of accuracy against a multinomial model, and
letting each class draw on every problem's score wins them back.
"""

from functools import partial

import numpy as np
from scipy import optimize, sparse

from taxokern._threads import serial_blas, thread_map
from taxokern.selection.tasks._task import Readout

_STEPS, _TOL = 60, 1e-5
_CHUNK_VALUES = 2**18
_FLOOR = 1e-3  # of the scores' mean variance: a direction with less holds only noise


def fit_mixing(
    start: Readout, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> Readout:
    """Return the readout with the lowest log loss on the finite float32 `scores`, (t, k).

    It is shrunk toward `start`, by a standard normal prior on the changes to the log-odds along
    each principal direction of the scores.
    """
    size, total = max(_CHUNK_VALUES // scores.shape[1], 1), weights.sum()
    chunks = [slice(first, first + size) for first in range(0, len(scores), size)]
    centre = scores.mean(axis=0, dtype=np.float64)
    shares = (np.bincount(codes, weights, len(start.offsets)) + 1) / total

    def readout(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights on the centred scores, and the offsets."""
        return start.weights + changes[:, :-1] @ whitening.T, start(centre) + changes[:, -1]

    def of_chunk(matrix: np.ndarray, offsets: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        centred = scores[rows].T - centre[:, None].astype(np.float32)
        log_odds = matrix.astype(np.float32) @ centred + offsets[:, None].astype(np.float32)
        log_odds -= log_odds.max(axis=0)
        own, costs = (codes[rows], np.arange(centred.shape[1])), weights[rows]
        odds = np.exp(log_odds.clip(-50))
        sums = odds.sum(axis=0)
        odds *= (costs / sums).astype(np.float32)
        odds[own] -= costs
        gradient = np.column_stack([(odds @ centred.T) @ whitening, odds.sum(axis=1)])
        return costs @ (np.log(sums) - log_odds[own]), gradient

    def loss(variables: np.ndarray) -> tuple[float, np.ndarray]:
        changes = variables.reshape(len(units), -1) * units
        losses, gradients = zip(
            *thread_map(partial(of_chunk, *readout(changes)), chunks, n_jobs), strict=True
        )
        value, gradient = sum(losses) + np.sum(changes**2) / 2, sum(gradients) + changes
        return value / total, (gradient * units).ravel() / total

    with serial_blas():
        covariance = sum((part := scores[rows] - centre).T @ part for rows in chunks) / len(scores)
        variances, axes = np.linalg.eigh(covariance)
        whitening = axes / np.sqrt(variances + (_FLOOR * variances.mean() or 1))
        units = shares[:, None] ** -0.5  # so that rare classes converge as fast as common ones
        zeros, options = np.zeros(len(units) * (len(axes) + 1)), {"maxiter": _STEPS, "ftol": _TOL}
        found = optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B", options=options).x
        matrix, offsets = readout(found.reshape(len(units), -1) * units)
        return Readout(sparse.csr_array(matrix), offsets - matrix @ centre)
