"""Keep the rows that have the same id in one fold."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from taxokern._messages import count, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options

# Ids such as "site_id" and "class_id" repeat too, but do not name an individual.
INDIVIDUAL_ID = re.compile(
    r"(case|patient|subject|participant|individual|person|donor|animal|sample|specimen)[ _.-]?id",
    re.IGNORECASE,
)


def with_repeats_grouped(
    dataset: Dataset, ids: Sequence[str], source: object, fix: str, options: Options
) -> Dataset:
    """Return training data in which rows with equal `ids` are in one group, with a notice.

    `fix` tells how to keep such rows apart.
    """
    lacks_groups = options.groups and dataset.groups is None  # which the caller reports
    if lacks_groups or not (options.labelled and options.training) or len({*ids}) == len(ids):
        return dataset
    names = np.array([name or f"row {row + 1}" for row, name in enumerate(ids)])
    codes, distinct = pd.factorize(names)
    if not len(repeated := distinct[np.bincount(codes) > 1]):
        return dataset
    warn(
        f"Repeated ids in {source}: {count(len(ids), 'row')} have {count(len(distinct), 'id')}, "
        f"and '{repeated[0]}' is on several. Rows with the same id stay in one fold. If they are "
        f"unrelated, {fix}."
    )
    groups = names if dataset.groups is None else _merged(dataset.groups, codes)
    return replace(dataset, groups=groups)


def _merged(names: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Merge the groups that have an id in common. Each takes the name of its first row's group."""
    groups = pd.factorize(names)[0]
    first_group = groups[np.unique(ids, return_index=True)[1]]
    links = sparse.coo_array((np.ones(len(ids)), (groups, first_group[ids])), (len(ids),) * 2)
    merged = connected_components(links, directed=False)[1][groups]
    _, first_row, inverse = np.unique(merged, return_index=True, return_inverse=True)
    return names[first_row[inverse]]
