"""Whether two kernels get different rows right (Binder et al., 2012, eqs. 13 and 14)."""

import numpy as np


def kernel_diversities(scores: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the diversity of kernels' true positives plus that of true negatives, (k, M, M).

    `scores` (n, k, M) are held-out outputs of single-kernel SVMs, and `Y` (n, k) holds 0, 1 and
    NaN. A class's rows are those with a label and finite scores; NaN if these are all on one side.
    """
    _, n_classes, n_kernels = scores.shape
    diversities = np.full((n_classes, n_kernels, n_kernels), np.nan)
    for k in range(n_classes):
        rows = ~np.isnan(Y[:, k]) & np.isfinite(scores[:, k]).all(axis=1)
        positive, accepted = Y[rows, k, None] == 1, scores[rows, k] > 0
        if positive.any() and not positive.all():
            diversities[k] = _pairwise(accepted & positive) + _pairwise(~accepted & ~positive)
    return diversities


def _pairwise(masks: np.ndarray) -> np.ndarray:
    """Return the diversity of each pair of columns of `masks`, (n, M).

    It is 0 if one set of rows contains the other, and 1 if they overlap as little as they can.
    """
    members = masks.astype(np.float64)
    shared = members.T @ members
    sizes = shared.diagonal()
    summed, larger = np.add.outer(sizes, sizes), np.maximum.outer(sizes, sizes)
    room = np.minimum(summed, len(masks)) - larger
    return np.divide(summed - shared - larger, room, out=np.zeros_like(room), where=room > 0)
