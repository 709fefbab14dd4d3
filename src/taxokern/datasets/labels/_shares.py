"""Read a table of labels, each with its share or count."""

from pathlib import Path

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.files._internal import Hints, read_table

_LABELS = ("label", "class")
_SHARES = ("share", "count", "prior", "proportion")


def read_shares(path: Path) -> pd.Series:
    """Return the numbers by label. Without their usual names, labels come first."""
    table = read_table(path, Hints(names=(*_LABELS, *_SHARES)))
    labels, shares = table.find(*_LABELS), table.find(*_SHARES)
    if labels is None:
        labels = int(shares == 0)
    if shares is None and len(table.columns) == 2:
        shares = 1 - labels
    if shares is None or len(table.columns) < 2:
        raise InputError(f"{path} needs two columns: label, and share or count.", option="prior")
    values = table.numbers([shares])[:, 0]
    if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        place = table.where(int(wrong[0]), shares)
        raise InputError(f"{place}: give a share or a count of 0 or more.", option="prior")
    if "" in (names := table.text(labels)):
        raise InputError(f"{table.where(names.index(''), labels)}: give a label.", option="prior")
    return pd.Series(values, names)
