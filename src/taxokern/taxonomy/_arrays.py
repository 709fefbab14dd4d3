"""Array operations on a tree, given as each node's parent in depth-first order."""

import numpy as np
from scipy import sparse


def lineage(parents: np.ndarray) -> sparse.csr_array:
    """Return an (n_nodes, n_nodes) matrix whose rows mark each node and its ancestors."""
    nodes = above = np.arange(len(parents))
    pairs = []
    while len(nodes):
        pairs.append(np.stack([nodes, above]))
        nodes, above = nodes[above > 0], parents[above[above > 0]]
    rows, columns = np.hstack(pairs)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(parents),) * 2)


def depths(parents: np.ndarray) -> np.ndarray:
    """Return each node's number of steps from the root."""
    steps = [0]
    for parent in parents[1:].tolist():
        steps.append(steps[parent] + 1)
    return np.array(steps)


def path_similarity(parents: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return how many nodes the paths to `a` and `b` share, over the longer path's length."""
    length = depths(parents) + 1
    longer = np.maximum(length[a], length[b])
    # Parents come before their children, so the later of two nodes is never the other's ancestor.
    while (differ := a != b).any():
        a, b = np.minimum(a, b), np.where(differ, parents[np.maximum(a, b)], b)
    return np.asarray(length[a] / longer)
