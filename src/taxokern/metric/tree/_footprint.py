"""How much memory the fit of a tree of metrics takes."""

import math
from typing import Any

from taxokern._threads import thread_count
from taxokern.metric.solver._solve import default_rank

_BYTES_PER_VALUE = 40  # the table in float64, and the copies that centre, split and project it
_BYTES_PER_VOTE = 56  # a neighbour's position, distance, class and weight
_BYTES_PER_TRIPLET = 80
_SOLVER_COPIES = 56  # of a metric: the history of L-BFGS, gradients, and a node's trials
_TILE_BYTES, _TILE_ROWS = 2**23, 48


def tree_memory(tree: Any, shape: tuple[int, int], n_queries: int) -> float:
    """Return the peak in bytes for a table of this `shape`, and as many rows to validate on.

    `tree` has its `taxonomy_`. Nodes that are learned at the same time share no rows.
    """
    (n_rows, width), taxonomy = shape, tree.taxonomy_
    n_inner, threads = len(taxonomy.internal_nodes), thread_count(tree.n_jobs)
    metric, axes = 8 * width, 0
    if tree.metric == "full":
        metric *= min(tree.rank or default_rank(width) or width, width)
        axes = 40 * width * min(width, n_rows)
    solvers = min(threads, n_inner) * (_SOLVER_COPIES * metric + axes)
    solvers += _BYTES_PER_TRIPLET * tree.n_triplets * len(taxonomy.leaves)
    neighbours = tree.n_neighbors or math.sqrt(n_rows)
    votes = n_queries * (_BYTES_PER_VOTE * neighbours + 32 * len(taxonomy.nodes))
    searched = n_rows if tree.n_candidates else n_queries
    tiles = threads * min(max(_TILE_BYTES, 16 * _TILE_ROWS * n_rows), 16 * n_rows * searched)
    labels = n_rows * (8 * len(taxonomy.leaves) + 200)
    kept = _BYTES_PER_VALUE * (n_rows + n_queries / 2) * width + 2 * n_inner * metric + labels
    return kept + solvers + votes + tiles
