"""From views, targets and groups to rows whose targets can be shuffled to see what chance gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtri
from scipy.stats import rankdata

from taxokern.views import Views
from taxokern.views._internal import count_columns, to_dense, view_error

_CELLS_AT_ONCE = 2**21
_CLIP = 3  # standard deviations
_STAND_IN = 0.9  # a correlation
_RARE_ROWS = 10  # a class with fewer rows than this gets less weight than the others
_MOST_BANDS, _ROWS_PER_BAND = 8, 25


@dataclass(frozen=True)
class Sample:
    """Rows that are exchangeable within each stratum, if `X` says nothing of the targets.

    With covariates, it is what they leave of the targets that is exchanged (Freedman and Lane).
    """

    X: np.ndarray  # (n, d)
    targets: np.ndarray  # (n, k), centred in each stratum, and 0 where unknown
    strata: np.ndarray  # (n,) of 0, 1, ...
    feature_of: np.ndarray  # (d,): the 0/1 columns of a text column share a number
    covariates: np.ndarray  # (n, c), centred in each stratum, and orthonormal

    def count(self, columns: Any) -> int:
        """Return how many features these columns are."""
        return len(np.unique(self.feature_of[columns]))

    @property
    def freedom(self) -> int:
        """The degrees of freedom that are left after the strata's means and the covariates."""
        return len(self.X) - int(self.strata.max()) - 1 - self.covariates.shape[1]

    @cached_property
    def unit_columns(self) -> np.ndarray:
        """`X`, centred in each stratum. Each column has length 1, or 0 if it is constant."""
        X = self.centred(self.X)
        lengths = np.linalg.norm(X, axis=0)
        return X / np.where(lengths > 1e-4, lengths, np.inf)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Return `values` less the means of their strata, and less what the covariates explain."""
        values = values - means_by(self.strata, values)[self.strata]
        if self.covariates.size:
            values -= self.covariates @ (self.covariates.T @ values)
        return values

    def shuffled(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `targets` with their rows permuted within each stratum."""
        result = np.empty_like(targets)
        order = np.lexsort((rng.random(len(targets)), self.strata))
        result[np.argsort(self.strata, kind="stable")] = targets[order]
        if self.covariates.size:  # As the true targets, they have no part along the covariates.
            result -= self.covariates @ (self.covariates.T @ result)
            result *= np.linalg.norm(targets, axis=0) / np.linalg.norm(result, axis=0).clip(1e-9)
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
            scores[done : done + len(columns)] = tamed(columns)
            done += len(columns)
    return scores.T


def tamed(columns: np.ndarray) -> np.ndarray:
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


def covariate_terms(table: np.ndarray) -> np.ndarray:
    """Return the columns to adjust for: each covariate, a bend in it, and where it is missing.

    Features that follow age would otherwise get the credit for an effect of age that is not a line.
    """
    gaps = np.isnan(table)
    filled = np.where(gaps, means_by(np.zeros(len(table), int), table), table)
    columns = np.nan_to_num(filled).T
    smooth = tamed(columns[[len(np.unique(column)) > 2 for column in columns]])
    terms = _standardised(np.vstack([columns, smooth, smooth**2, gaps.T])).T
    return _orthonormal(terms) * np.sqrt(len(table))


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    vectors, values, _ = linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-6 * np.sqrt(len(columns))]


def make_samples(
    X: np.ndarray,
    targets: np.ndarray,
    group_of: np.ndarray,
    feature_of: np.ndarray,
    covariates: np.ndarray,
) -> list[Sample]:
    """Return the evidence between groups and that within them, each only if its targets vary.

    Between groups, each group is one row: its mean. Means of few rows scatter more than those of
    many, so only groups of like size are exchanged. `targets` are real numbers, NaN if unknown.
    """
    sizes = np.bincount(group_of)
    means = [means_by(group_of, values) for values in (X, targets, covariates)]
    kinds = np.log2(sizes).astype(int) * _MOST_BANDS + _bands(*means[1:])
    alike = np.unique(kinds, return_inverse=True)[1]
    samples = []
    for rows, values, terms, strata in [(*means, alike), (X, targets, covariates, group_of)]:
        values = values.astype(np.float64)
        centred = np.nan_to_num(values - means_by(strata, values)[strata])
        varies = np.abs(centred) > 1e-9 * np.abs(np.nan_to_num(values)).max(axis=0)
        if varies.any():
            kept = np.isin(strata, strata[varies.any(axis=1)])
            centred = centred[np.ix_(kept, varies.any(axis=0))]
            floor = np.ptp(centred, axis=0) ** 2 * _RARE_ROWS / len(centred)
            codes = np.unique(strata[kept], return_inverse=True)[1]
            basis = _orthonormal((terms - means_by(strata, terms)[strata])[kept])
            centred -= basis @ (basis.T @ centred)
            centred /= np.sqrt(centred.var(axis=0) + floor)
            sample = Sample(rows[kept], centred, codes, feature_of, basis)
            if sample.freedom > 0 and np.abs(centred).max() > 1e-6:
                samples.append(sample)
    return samples


def _bands(targets: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Number the bands of rows for which the covariates predict about the same.

    Only within one is the noise alike: a class varies least where the covariates foretell it.
    """
    if not covariates.size:
        return np.zeros(len(targets), int)
    centred = np.nan_to_num(targets - means_by(np.zeros(len(targets), int), targets))
    basis = _orthonormal(covariates - covariates.mean(axis=0))
    leading = linalg.svd(basis @ (basis.T @ centred), full_matrices=False)[0][:, 0]
    n_bands = np.clip(len(targets) // _ROWS_PER_BAND, 1, _MOST_BANDS)
    return ((rankdata(leading.round(9)) - 0.5) * n_bands / len(targets)).astype(int)


def stand_ins(unit_columns: np.ndarray, column: int) -> np.ndarray:
    """Return `column` and those so like it that the choice between them is largely chance."""
    likeness = np.abs(unit_columns[:, column] @ unit_columns)
    return np.union1d(np.flatnonzero(likeness >= _STAND_IN), [column])


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of the known `values` of the rows with each code, or NaN if none is known."""
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    with np.errstate(invalid="ignore"):
        return (members @ np.nan_to_num(values)) / (members @ ~np.isnan(values))
