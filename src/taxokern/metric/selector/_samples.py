"""From views, targets and groups to rows whose targets can be shuffled to see what chance gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata

from taxokern.views import Views
from taxokern.views._internal import count_columns, to_dense, view_error

_CELLS_AT_ONCE = 2**21
_CLIP = 3  # standard deviations
_STAND_IN = 0.9  # a correlation
_RARE_ROWS = 10  # a class with fewer rows than this gets less weight than the others


@dataclass(frozen=True)
class Sample:
    """Rows that are exchangeable within each stratum, if `X` says nothing of the targets."""

    X: np.ndarray  # (n, d)
    targets: np.ndarray  # (n, k), centred in each stratum, and 0 where unknown
    strata: np.ndarray  # (n,) of 0, 1, ...
    feature_of: np.ndarray  # (d,): the 0/1 columns of a text column share a number

    def count(self, columns: Any) -> int:
        """Return how many features these columns are."""
        return len(np.unique(self.feature_of[columns]))

    @property
    def freedom(self) -> int:
        """The degrees of freedom that are left once each stratum has its own mean."""
        return len(self.X) - int(self.strata.max()) - 1

    @cached_property
    def unit_columns(self) -> np.ndarray:
        """`X`, centred in each stratum. Each column has length 1, or 0 if it is constant."""
        X = self.centred(self.X)
        lengths = np.linalg.norm(X, axis=0)
        return X / np.where(lengths > 1e-5, lengths, np.inf)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Return `values` less the means of their strata."""
        return values - means_by(self.strata, values)[self.strata]

    def shuffled(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `targets` with their rows permuted within each stratum."""
        result = np.empty_like(targets)
        order = np.lexsort((rng.random(len(targets)), self.strata))
        result[np.argsort(self.strata, kind="stable")] = targets[order]
        return result


def tamed_columns(X: Views, rng: np.random.Generator) -> np.ndarray:
    """Return all columns side by side, on one scale and without outliers.

    A gap gets a random known value of its column. A fixed value would let the trees find the
    gaps, and credit every column of a view when only the view's absence goes with the label.
    """
    scores = np.empty((count_columns(X), len(X)), np.float32)
    done, step = 0, 1 + _CELLS_AT_ONCE // len(X)
    for name, block in X.blocks.items():
        for start in range(0, block.shape[1], step):
            columns = to_dense(block[:, start : start + step]).T.astype(np.float64, order="C")
            columns[:, X.absent.get(name, slice(0))] = np.nan
            if np.isinf(columns).any():
                row = np.isinf(columns).any(axis=0).argmax()
                raise view_error(name, "contains infinity in row {row}. Replace it.", row)
            for j in np.flatnonzero(np.isnan(columns).any(axis=1)):
                gaps = np.isnan(columns[j])
                columns[j, gaps] = 0 if gaps.all() else rng.choice(columns[j, ~gaps], gaps.sum())
            scores[done : done + len(columns)] = _tamed(columns)
            done += len(columns)
    return scores.T


def _tamed(columns: np.ndarray) -> np.ndarray:
    """Average the clipped values and the normal quantiles of their ranks, for each row.

    The effect of a skewed column may follow either, and what a line misses goes to its correlates.
    """
    quantiles = ndtri((rankdata(columns, axis=1) - 0.5) / columns.shape[1])
    clipped = _standardised(columns).clip(-_CLIP, _CLIP)
    return (_standardised(clipped) + _standardised(quantiles)) / 2


def _standardised(columns: np.ndarray) -> np.ndarray:
    spans = np.ptp(columns, axis=1, keepdims=True)
    centred = (columns - columns.mean(axis=1, keepdims=True)) / np.where(spans, spans, np.inf)
    return centred / np.where(spans, centred.std(axis=1, keepdims=True), 1)


def make_samples(
    X: np.ndarray, targets: np.ndarray, group_of: np.ndarray, feature_of: np.ndarray
) -> list[Sample]:
    """Return the evidence between groups and that within them, each only if its targets vary.

    Between groups, each group is one row: its mean. Means of few rows scatter more than those of
    many, so only groups of like size are exchanged. `targets` are real numbers, NaN if unknown.
    """
    sizes = np.bincount(group_of)
    like_size = np.unique(np.log2(sizes).astype(int), return_inverse=True)[1]
    parts = [
        (means_by(group_of, X), means_by(group_of, targets), like_size),
        (X, targets, group_of),
    ]
    samples = []
    for rows, values, strata in parts:
        values = values.astype(np.float64)
        centred = np.nan_to_num(values - means_by(strata, values)[strata])
        varies = np.abs(centred) > 1e-9 * np.abs(np.nan_to_num(values)).max(axis=0)
        if varies.any():
            kept = np.isin(strata, strata[varies.any(axis=1)])
            centred = centred[np.ix_(kept, varies.any(axis=0))]
            floor = np.ptp(centred, axis=0) ** 2 * _RARE_ROWS / len(centred)
            centred /= np.sqrt(centred.var(axis=0) + floor)
            codes = np.unique(strata[kept], return_inverse=True)[1]
            samples.append(Sample(rows[kept], centred, codes, feature_of))
    return samples


def stand_ins(unit_columns: np.ndarray, column: int) -> np.ndarray:
    """Return `column` and those so like it that the choice between them is largely chance."""
    likeness = np.abs(unit_columns[:, column] @ unit_columns)
    return np.union1d(np.flatnonzero(likeness >= _STAND_IN), [column])


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of the known `values` of the rows with each code, or NaN if none is known."""
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    with np.errstate(invalid="ignore"):
        return (members @ np.nan_to_num(values)) / (members @ ~np.isnan(values))
