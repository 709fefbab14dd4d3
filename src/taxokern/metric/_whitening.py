"""Whitening as the identity plus a low-rank term, so that a wide table costs only its rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

_ROUNDING = 10  # eigenvalues below this many epsilons of the largest are noise
_FLOOR = 0.01  # of the mean variance, so that directions without any are not blown up


@dataclass(frozen=True, eq=False)
class Whitening:
    """Multiplies rows by ``(S + ridge * mean eigenvalue * I)^(-1/2)``, up to a constant factor.

    S is a covariance. It has `variances` along the orthonormal columns of `basis`, and `remainder`
    along every other direction, both relative to its mean eigenvalue. Nothing else depends on
    `ridge`, so ``dataclasses.replace(whitening, ridge=...)`` tries another for free.
    """

    basis: np.ndarray
    variances: np.ndarray
    remainder: float
    ridge: float

    @classmethod
    def of(
        cls, centred_rows: np.ndarray, ridge: float | None = None, *, max_rank: int | None = None
    ) -> Self:
        """Learn from dense rows that are already centred, overall or within classes.

        A `ridge` of None is Ledoit and Wolf's (2004) shrinkage, with a floor. Directions beyond
        the `max_rank` largest share their mean variance, as in probabilistic PCA.
        """
        n_rows, n_columns = centred_rows.shape
        largest = np.abs(centred_rows).max(initial=0)
        if not largest:
            return cls(np.zeros((n_columns, 0), np.float32), np.zeros(0), 1.0, ridge or _FLOOR)
        rows, wide = centred_rows / largest, n_rows < n_columns
        products = rows @ rows.T if wide else rows.T @ rows
        values, vectors = linalg.eigh(products, driver="evd", overwrite_a=True, check_finite=False)
        values, vectors = values[::-1].clip(0), vectors[:, ::-1]
        rank = int(np.sum(values > _ROUNDING * np.finfo(rows.dtype).eps * values[0]))
        # The identity covers the last direction.
        rank = min(rank, n_columns - 1, n_columns if max_rank is None else max_rank)
        basis = vectors[:, :rank]
        if wide:
            basis = rows.T @ (basis / np.sqrt(values[:rank]))
        variances = values.astype(np.float64) * (n_columns / values.sum(dtype=np.float64))
        if ridge is None:
            ridge = _ledoit_wolf_ridge(rows, variances)
        remainder = float(variances[rank:].sum() / (n_columns - rank))
        return cls(np.ascontiguousarray(basis, np.float32), variances[:rank], remainder, ridge)

    @classmethod
    def within_classes(
        cls,
        rows: np.ndarray,
        codes: np.ndarray,
        ridge: float | None = None,
        *,
        max_rank: int | None = None,
    ) -> Self:
        """Like `of`, from the spread of the rows around the means of their classes."""
        _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        members = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(codes)))))
        means = (members @ rows).astype(np.result_type(rows, np.float32))
        return cls.of(rows - means[codes], ridge, max_rank=max_rank)

    @property
    def gains(self) -> np.ndarray:
        """The map is ``I + basis @ diag(gains) @ basis.T``. Each gain is between -1 and 0."""
        excess = (self.variances - self.remainder) / (self.remainder + self.ridge)
        return 1 / np.sqrt(1 + excess) - 1

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return the whitened (n, d) rows. Single precision stays single."""
        along = rows @ self.basis
        along *= self.gains
        return rows + along @ self.basis.T

    def backward(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return self(gradients)  # the map is symmetric


def _ledoit_wolf_ridge(rows: np.ndarray, variances: np.ndarray) -> float:
    """Return the ridge that has the effect of the shrinkage. It is infinite if that is total."""
    n_rows, n_columns = rows.shape
    lengths = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    lengths *= n_columns / lengths.mean()
    squared_norm = variances @ variances
    noise, distance = (np.mean(lengths**2) - squared_norm) / n_rows, squared_norm - n_columns
    if distance <= max(noise, 0):
        return np.inf
    shrinkage = noise / distance
    return float((shrinkage + _FLOOR) / (1 - shrinkage))
