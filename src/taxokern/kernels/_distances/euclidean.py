"""Squared Euclidean distances and centred inner products, between dense or sparse rows."""

import numpy as np
from scipy import sparse

from taxokern.kernels._block_ops import squared_norms
from taxokern.kernels._strips import Pairs
from taxokern.views._internal import Block, to_dense


def euclidean_pairs(left: Block, right: Block, centre: np.ndarray, *, distance: bool) -> Pairs:
    """Return the squared distances between rows, or else their inner products about `centre`."""
    if sparse.issparse(right):
        return _sparse_pairs(left, right, centre, distance)
    right = right - centre
    right_norms = squared_norms(right)

    def pairs(rows: slice, n_columns: int) -> np.ndarray:
        part = to_dense(left[rows]) - centre
        if not distance:
            return part @ right[:n_columns].T
        values = (-2 * part) @ right[:n_columns].T
        values += squared_norms(part)[:, None]
        values += right_norms[:n_columns]
        return values

    return pairs


def _sparse_pairs(left: Block, right: Block, centre: np.ndarray, distance: bool) -> Pairs:
    """Centre after multiplying, so that the rows stay sparse."""
    left, transposed = sparse.csr_array(left), sparse.csr_array(right.T)
    if distance:
        factor, left_terms, right_terms = -2, squared_norms(left), squared_norms(right)
    else:
        factor, left_terms, right_terms = 1, centre @ centre - left @ centre, -(right @ centre)

    def pairs(rows: slice, n_columns: int) -> np.ndarray:
        products = (left[rows] @ transposed).toarray()[:, :n_columns]
        return factor * products + left_terms[rows, None] + right_terms[:n_columns]

    return pairs
