"""Grouping features that are so correlated that one can stand in for another."""

import numpy as np

from taxokern.kernels._internal import block_ops as ops
from taxokern.mkl._features import Features
from taxokern.mkl._rows import Rows
from taxokern.views._internal import to_dense

_LEAST_CORRELATION, _FEWEST_ROWS = 0.8, 30
_MOST_PAIRS, _FEWEST_LEADERS = 2**22, 20


def stand_in_groups(
    rows: Rows, view_of: dict[str, int], features: Features, leaders: np.ndarray
) -> np.ndarray:
    """Return each feature's leader, or -1 if it is in no group.

    `leaders` are features by falling importance. Each takes those that are still free, in any view,
    and that it correlates with in these rows. Text is in no group.
    """
    groups = np.full(len(features.names), -1, np.int32)
    column_of = np.unique(features.feature_of, return_index=True)[1]
    is_number = ~np.isin(column_of, [*features.levels])
    leaders = leaders[is_number[leaders]][: max(_MOST_PAIRS // len(groups), _FEWEST_LEADERS)]
    if len(rows.absent) < _FEWEST_ROWS:
        return groups
    moments, chosen = {}, np.zeros((len(rows.absent), len(leaders)))
    for name, block in rows.blocks.items():
        present = ~rows.absent[:, view_of[name]]
        shares = present / max(present.sum(), 1)
        means, variances = ops.column_moments(block, shares)
        factors = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        moments[name] = shares, means, factors
        columns = column_of[leaders] - features.starts[name]
        inside = (columns >= 0) & (columns < block.shape[1])
        own = columns[inside]
        chosen[:, inside] = (to_dense(block[:, own]) - means[own]) * factors[own] * present[:, None]
    parts = []
    for name, (shares, means, factors) in moments.items():
        weighted = chosen.T * shares
        correlations = weighted @ rows.blocks[name]
        correlations -= np.outer(weighted.sum(axis=1), means)
        correlations *= factors
        parts.append(np.abs(correlations, out=correlations) >= _LEAST_CORRELATION)
    for leader, is_alike in zip(leaders, np.hstack(parts)[:, column_of], strict=True):
        members = is_alike & is_number & (groups < 0)
        if members[leader] and members.sum() > 1:
            groups[members] = leader
    return groups
