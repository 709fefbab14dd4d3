"""How kernels relate to each other and to the labels (Binder et al., 2012).

A stack is (n, n, M), with symmetric kernels. Labels are (n, k) of 0, 1 and NaN, and a class sees
only the rows where it is known. The stack is read in strips, and no centred copy is made.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from taxokern.kernels._strips import strips

_STRIP_CELLS = 2**21
_ROUNDING = 1e-12


def kernel_alignment(stack: np.ndarray, *, diagonal: bool = True) -> np.ndarray:
    """Return the (M, M) cosines between the centred kernels; 0 for a constant kernel.

    Without the `diagonal`, only pairs of different rows count. Then independent views have an
    alignment near 0 however many columns they have.
    """
    n, _, n_kernels = stack.shape
    products, row_sums = np.zeros((n_kernels, n_kernels)), np.empty((n, n_kernels))
    for rows, strip in _shifted_strips(stack, diagonal):
        pairs = strip.reshape(-1, n_kernels)
        products += pairs.T @ pairs
        row_sums[rows] = np.ones(n) @ strip
    totals = row_sums.sum(axis=0)
    centred = _centred(products, row_sums.T @ row_sums, np.outer(totals, totals), n, diagonal)
    norms = _norm(centred.diagonal(), products.diagonal())
    return np.clip(_ratio(centred, np.outer(norms, norms), 0), -1, 1)


def target_alignment(stack: np.ndarray, Y: np.ndarray, *, diagonal: bool = True) -> np.ndarray:
    """Return the (k, M) cosines between each class's ideal kernel and each centred kernel.

    The ideal is tt', with t = 1/n+ on positives and -1/n- on negatives. A class that lacks either
    gets NaN. `diagonal` is as in `kernel_alignment`; without it, each side needs two rows.
    """
    sums = _PairSums.of(stack, Y, diagonal)
    n = sums.positives + sums.negatives
    up, down = _ratio(1, sums.positives), _ratio(1, sums.negatives)
    both, mixed, neither = sums.values
    product = both * up**2 - mixed * up * down + neither * down**2
    ideal = (up + down) ** 2
    total, squares = sums.values.sum(axis=0), sums.squares.sum(axis=0)
    if not diagonal:  # row i of tt' then sums to -t_i^2, not to 0
        of_rows = (both + mixed / 2) * up**2 + (neither + mixed / 2) * down**2
        product = _centred(product, -of_rows, -total * (up + down), n, diagonal)
        fourth = up**3 + down**3
        ideal = _centred(ideal - fourth, fourth, ideal, n, diagonal)
    own = _centred(squares, sums.squared_row_sums, total**2, n, diagonal)
    ideal_norm = _norm(ideal, (up + down) ** 2)
    return np.where(ideal_norm > 0, _ratio(product, _norm(own, squares) * ideal_norm, 0), np.nan)


def conditional_deviations(stack: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return a kernel's standard deviation over equal-label pairs plus that over others, (k, M).

    A pair is two different rows. NaN where a class has no pair of one kind.
    """
    sums = _PairSums.of(stack, Y, diagonal=False)
    n, opposite = sums.positives + sums.negatives, 2 * sums.positives * sums.negatives

    def deviation(kinds: list[int], count: np.ndarray) -> np.ndarray:
        mean, square = (_ratio(s[kinds].sum(axis=0), count) for s in (sums.values, sums.squares))
        return np.sqrt(np.maximum(square - mean**2, 0))

    return deviation([0, 2], n * (n - 1) - opposite) + deviation([1], opposite)


def information_split(stack: np.ndarray, dual_coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of alpha_i alpha_j K_ij over equal-label and over opposite-label pairs.

    `dual_coef` is ``y * alpha``, (k, n). Each result is (k, M), and their difference is the
    quantity from which lp-norm MKL sets a kernel's weight (eq. 12 of the paper).
    """
    signed = np.asarray(dual_coef, np.float64)
    coef = np.concatenate([signed, np.abs(signed)])
    forms = np.zeros((len(coef), stack.shape[2]))
    for rows in _strips(stack):
        forms += _weighted(coef[:, rows], _times(coef, stack[rows]))
    difference, total = np.split(forms, 2)
    return (total + difference) / 2, (total - difference) / 2


@dataclass(frozen=True)
class _PairSums:
    """Sums of shifted kernels over ordered pairs: of two positives, mixed, and of two negatives."""

    positives: np.ndarray  # (k, 1)
    negatives: np.ndarray  # (k, 1)
    values: np.ndarray  # (3, k, M)
    squares: np.ndarray  # (3, k, M)
    squared_row_sums: np.ndarray  # (k, M)

    @classmethod
    def of(cls, stack: np.ndarray, Y: np.ndarray, diagonal: bool) -> "_PairSums":
        labels = np.asarray(Y, np.float64).reshape(len(stack), -1).T
        positive, known = (labels == 1).astype(np.float64), ~np.isnan(labels)
        negative = known - positive
        patterns, pattern_of = np.unique(known, axis=0, return_inverse=True)
        masks = np.concatenate([positive, patterns])
        sums = np.zeros((2, 3, len(labels), stack.shape[2]))
        squared_row_sums = np.zeros(sums.shape[2:])
        for rows, strip in _shifted_strips(stack, diagonal):
            for power, entries in enumerate((strip, strip**2)):
                to_positive, to_pattern = np.split(_times(masks, entries), [len(labels)])
                to_known = to_pattern[pattern_of.ravel()]
                sums[power, 0] += _weighted(positive[:, rows], to_positive)
                sums[power, 1] += 2 * _weighted(negative[:, rows], to_positive)
                sums[power, 2] += _weighted(negative[:, rows], to_known - to_positive)
                if not power:
                    squared_row_sums += _weighted(known[:, rows], to_known**2)
        counts = positive.sum(axis=1, keepdims=True), negative.sum(axis=1, keepdims=True)
        return cls(*counts, sums[0], sums[1], squared_row_sums)


def _strips(stack: np.ndarray) -> list[slice]:
    return strips(len(stack), max(1, _STRIP_CELLS // stack[0].size))


def _shifted_strips(stack: np.ndarray, diagonal: bool) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield float64 strips minus a typical value, which changes no result but keeps precision."""
    typical = np.median(stack[0], axis=0).astype(np.float64)
    for rows in _strips(stack):
        strip = stack[rows] - typical
        if not diagonal:
            strip[np.arange(len(strip)), np.arange(rows.start, rows.stop)] = 0
        yield rows, strip


def _times(vectors: np.ndarray, strip: np.ndarray) -> np.ndarray:
    """Return each kernel's strip (s, n, M) times each of `vectors` (k, n), as (k, s, M)."""
    return np.tensordot(vectors, strip, axes=(1, 1))


def _weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("ks,ksm->km", weights, values)


def _centred(
    entries: np.ndarray, rows: np.ndarray, totals: np.ndarray, n: int | np.ndarray, diagonal: bool
) -> np.ndarray:
    """Return the product of two centred matrices, from those of their entries, row sums and totals.

    Without the diagonal this is U-centring (Szekely and Rizzo, 2014), which needs four rows.
    """
    if diagonal:
        return entries - _ratio(2 * rows, n) + _ratio(totals, n**2)
    return entries - _ratio(2 * rows, n - 2) + _ratio(totals, (n - 1) * (n - 2))


def _norm(centred: np.ndarray, uncentred: np.ndarray) -> np.ndarray:
    """Return norms from squared norms. Rounding error left by centring a constant counts as 0."""
    return np.sqrt(np.where(centred > _ROUNDING * uncentred, centred, 0))


def _ratio(top: float | np.ndarray, bottom: int | np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), empty)
