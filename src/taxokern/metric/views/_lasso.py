"""Column weights from the lasso, for measurements that a few of many columns explain.

Ridge regression on columns that are scaled by the roots of a lasso's coefficients gives that lasso
back. The coefficients are averaged over samples of the rows, which makes the choice of columns
steadier (Meinshausen and Buehlmann, 2010).
"""

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled

_SAMPLES, _SAMPLED = 8, 0.75
_SWEEPS, _ROUNDS = 10, 3
# Penalties, as fractions of the smallest one that keeps every coefficient at 0.
_PATH = np.geomspace(0.7, 0.05, 8)


def lasso_sizes(
    X: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, seed: int
) -> np.ndarray:
    """Return the mean absolute coefficients of `X`, (n, d), along a path of falling penalties.

    `targets` is (n, k), and the result (n_penalties, d).
    """
    rng, sizes = np.random.default_rng(seed), np.zeros((len(_PATH), X.shape[1]))
    for sample in range(max(_SAMPLES, targets.shape[1])):
        stop_if_cancelled()
        rows = rng.permutation(len(X))[: max(round(_SAMPLED * len(X)), 1)]
        shares = (row_weights[rows] / row_weights[rows].sum()).astype(np.float32)
        table, values = X[rows], targets[rows, sample % targets.shape[1]]
        columns = np.ascontiguousarray((table - shares @ table).T * np.sqrt(shares))
        sizes += np.abs(_path(columns, (values - shares @ values) * np.sqrt(shares)))
    return sizes


def _path(columns: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Coordinate descent, for a fixed time: the sizes need only be about right."""
    coef, path = np.zeros(len(columns), np.float32), np.zeros((len(_PATH), len(columns)))
    for step, penalty in enumerate(_PATH * np.abs(columns @ residuals).max()):
        for _ in range(_ROUNDS):
            active = np.flatnonzero((np.abs(columns @ residuals) > penalty) | (coef != 0))
            _sweep(columns, active, penalty, coef, residuals)
        path[step] = coef
    return path


@compiled(fastmath=True)
def _sweep(
    columns: np.ndarray, active: np.ndarray, penalty: float, coef: np.ndarray, residuals: np.ndarray
) -> None:
    for _ in range(_SWEEPS):
        for j in active:
            column, product, square = columns[j], np.float32(0), np.float32(0)
            for i in range(len(column)):
                product += column[i] * residuals[i]
                square += column[i] * column[i]
            free = product + coef[j] * square
            change = np.float32(np.sign(free) * max(abs(free) - penalty, 0) / square - coef[j])
            coef[j] += change
            for i in range(len(column) if change else 0):
                residuals[i] -= change * column[i]
