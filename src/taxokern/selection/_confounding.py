"""Warn when the groups or a covariate nearly determine the outcome, as a site may a diagnosis."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from taxokern._messages import listed, warn
from taxokern.exceptions import ReliabilityWarning
from taxokern.selection._splits import group_codes
from taxokern.selection.tasks._task import Targets
from taxokern.views import Views
from taxokern.views._internal import source_column, to_dense

# The share of the outcome's variance, beyond what chance explains. Two equally large classes
# reach it if about 93% of each group have the same class.
_NEARLY_ALL = 0.75
_MAX_P_VALUE = 1e-4
_MIN_MINORITY = 5  # Fewer rows of a class can well be together by chance.
# One individual's rows are expected to share a label. They are taken to be such if the typical
# row's group is smaller than this, or if the groups are named as individuals are.
_MIN_SITE_ROWS = 8
_INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|case|individual|person|donor|animal|mouse|sample|specimen"
    r"|slide|id)s?[ _.-]?(id|barcode|number|\d+)?"
)
_MAX_BINS, _ROWS_PER_BIN = 20, 8


class _Outcome(NamedTuple):
    name: str
    rows: np.ndarray  # the mask of the rows in which it is known
    values: np.ndarray  # (n_known, k), centred


def warn_of_confounding(targets: Targets, groups: Any, covariates: Views | None = None) -> None:
    """Warn if large `groups`, a covariate, or all covariates explain nearly all of an outcome."""
    if groups is not None and not _are_individuals(groups, len(targets.matrix)):
        codes = group_codes(groups, len(targets.matrix))
        if found := _determined(targets, _indicators(codes)):
            name = getattr(groups, "name", None)
            warn(
                f"The {codes.max() + 1} groups{f' of {name!r}' if name else ''} nearly determine "
                f"{found}. Whatever else differs between them, such as a batch effect, will look "
                "like the outcome, in the scores and in the features. If each group is one "
                "individual, this is as expected.",
                ReliabilityWarning,
            )
    if covariates is None:
        return
    table, names = _as_table(covariates)
    strong = {name: _determined(targets, _levels(table[:, names == name])) for name in set(names)}
    said = [f"covariate {n!r} nearly determines {strong[n]}" for n in sorted(strong) if strong[n]]
    if not said and len(strong) > 1:
        filled = pd.DataFrame(table).pipe(lambda frame: frame.fillna(frame.mean()).fillna(0))
        if found := _determined(targets, np.c_[np.ones(len(table)), filled]):
            said = [f"covariates {listed(sorted(strong))} together nearly determine {found}"]
    for text in said:
        warn(
            f"The {text}. That leaves the features little to add, even those that do go with the "
            "outcome, and the scores are mostly the covariates' own.",
            ReliabilityWarning,
        )


def _are_individuals(groups: Any, n_rows: int) -> bool:
    codes = group_codes(groups, n_rows)
    names = getattr(groups, "name", ""), np.asarray(groups).flat[0]
    is_named = any(_INDIVIDUAL.fullmatch(str(name)) for name in names)
    return is_named or bool(np.median(np.bincount(codes)[codes]) < _MIN_SITE_ROWS)


def _determined(targets: Targets, design: Any) -> str | None:
    """Describe the outcome that `design` explains best, if it explains nearly all of one."""
    shares = {each.name: _explained(each.values, design[each.rows]) for each in _outcomes(targets)}
    name = max(shares, key=shares.__getitem__, default=None)
    if name is None or shares[name] < _NEARLY_ALL:
        return None
    return f"{name} ({shares[name]:.0%} of its variance)"


def _outcomes(targets: Targets) -> Iterator[_Outcome]:
    """Yield the classes as 0/1 columns, or else each label, measurement, time or event as ranks."""
    outcomes = targets.outcomes
    if outcomes is None and targets.codes is not None:
        blocks = {"the label": targets.matrix}
    elif outcomes is None:
        blocks = {f"the label '{c}'": targets.matrix[:, [k]] for k, c in enumerate(targets.classes)}
    elif outcomes.ndim == 3:
        blocks = {"the time": outcomes[:, :, 0], "the event": outcomes[:, :, 1]}
    else:
        blocks = {f"the target '{c}'": outcomes[:, [k]] for k, c in enumerate(targets.classes)}
    for name, block in blocks.items():
        rows = ~np.isnan(block).any(axis=1)
        values = block[rows] if outcomes is None else stats.rankdata(block[rows], axis=0)
        if rows.any() and (values != np.median(values, axis=0)).any(axis=1).sum() >= _MIN_MINORITY:
            yield _Outcome(name, rows, values - values.mean(axis=0))


def _explained(values: np.ndarray, design: Any) -> float:
    """Return the adjusted R² of a least-squares fit, or 0 if chance could give as much.

    A sparse `design` has a single 1 in each row.
    """
    if sparse.issparse(design):
        sizes = design.sum(axis=0)
        rank = np.count_nonzero(sizes)
        fitted = design @ (design.T @ values / np.maximum(sizes, 1)[:, None])
    else:
        coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=None)
        fitted = design @ coefficients
    if not 1 < rank < len(values):
        return 0
    left = min(np.square(values - fitted).sum() / np.square(values).sum(), 1)
    if stats.beta.cdf(left, (len(values) - rank) / 2, (rank - 1) / 2) > _MAX_P_VALUE:  # the F-test
        return 0
    return float(1 - left * (len(values) - 1) / (len(values) - rank))


def _as_table(covariates: Views) -> tuple[np.ndarray, np.ndarray]:
    """Return all columns, and for each the name of the covariate that it is or comes from."""
    names = [
        source_column(name)
        for view, block in covariates.blocks.items()
        for name in covariates.columns.get(view) or [f"{view}[{j}]" for j in range(block.shape[1])]
    ]
    return to_dense(covariates.to_table()).astype(float), np.array(names, object)


def _levels(columns: np.ndarray) -> sparse.csr_array:
    """Return indicators of a text column's levels, or of a number's quantiles. NaN is a level."""
    n_bins = int(np.clip(len(columns) // _ROWS_PER_BIN, 2, _MAX_BINS))
    if columns.shape[1] == 1 and len(np.unique(columns)) > _MAX_BINS:
        columns = np.ceil(pd.DataFrame(columns).rank(pct=True).to_numpy() * n_bins)
    codes = np.unique(np.nan_to_num(columns, nan=np.inf), axis=0, return_inverse=True)[1]
    return _indicators(codes.ravel())


def _indicators(codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
