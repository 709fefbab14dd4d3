"""A tree as arrays, from `parents` in depth-first order."""

import numpy as np
from scipy import sparse


def lineage(parents: np.ndarray) -> sparse.csr_array:
    """(n_nodes, n_nodes), with 1 where the column is the row's node or one above it."""
    nodes = above = np.arange(len(parents))
    pairs = []
    while len(nodes):
        pairs.append(np.stack([nodes, above]))
        nodes, above = nodes[above > 0], parents[above[above > 0]]
    rows, columns = np.hstack(pairs)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(parents),) * 2)


def depths(parents: np.ndarray) -> np.ndarray:
    """Steps from the root."""
    return np.diff(lineage(parents).indptr) - 1
