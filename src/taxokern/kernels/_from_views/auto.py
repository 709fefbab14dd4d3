"""Choosing a block's kernel and scaling by their alignment with the targets."""

import numpy as np

from taxokern.kernels._blocks import column_moments, has_negatives, stored, with_values
from taxokern.kernels._from_views.block import BlockKernel
from taxokern.views._internal import KERNEL_TYPES, Block, needs_histograms

_SAMPLE_ROWS = 384
# A later candidate must beat an earlier one by this fraction, so that noise does not decide.
_MARGIN = 0.02
# Alignment overrates a kernel that sees only one good column. So where the columns' spreads
# differ this much, as those of different units do, standardising gets a bonus.
_MIXED_UNITS = 100
_STANDARD_BONUS = 1.3


def choose_kernel(
    requested: BlockKernel, block: Block, targets: np.ndarray, row_weights: np.ndarray
) -> BlockKernel:
    """Return `requested` with every "auto" replaced. `row_weights` sum to 1."""
    counted = np.flatnonzero(row_weights)
    signed = has_negatives(block) and has_negatives(block[counted])
    options = _candidates(requested.kernel, requested.scale, signed, block.shape[1])
    best = options[0]
    if len(options) > 1:
        rows, sample_weights, means = _sample(block, _centred(targets, row_weights), row_weights)
        sample, ideal = block[rows], _centred_pairs(means @ means.T, sample_weights)
        matrix = np.empty(ideal.shape, np.float32)
        to_beat = -np.inf
        mixed_units = _has_mixed_units(sample, sample_weights)
        for option in options:
            if BlockKernel(*option, requested.width).fit(sample, sample_weights, matrix, n_jobs=1):
                alignment = _cosine(_centred_pairs(matrix, sample_weights), ideal)
                if mixed_units and option[1] == "standard":
                    alignment *= _STANDARD_BONUS
                if alignment > to_beat:
                    best, to_beat = option, alignment + _MARGIN * abs(alignment) + 1e-6
    return BlockKernel(*best, requested.width)


def _candidates(kernel: str, scale: str, signed: bool, n_columns: int) -> list[tuple[str, str]]:
    """Return the (kernel, scale) pairs to try, the simplest first."""
    kernels = [kernel]
    if kernel == "auto":
        kernels = [name for name, kind in KERNEL_TYPES.items() if kind.automatic]
        if signed or scale == "standard":
            kernels = [name for name in kernels if not needs_histograms(name)]
    if scale != "auto":
        return [(name, scale) for name in kernels]
    # Dividing a few columns by their sum would throw away much of what they say.
    for_histograms = ["none", "l1"] if n_columns >= 8 else ["none"]
    return [
        (name, option)
        for name in kernels
        for option in (for_histograms if needs_histograms(name) else ["none", "standard"])
    ]


def _has_mixed_units(block: Block, row_weights: np.ndarray) -> bool:
    spreads = np.sqrt(column_moments(block, row_weights)[1])
    spreads = spreads[spreads > 0]
    return bool(spreads.size and spreads.max() > _MIXED_UNITS * np.quantile(spreads, 0.25))


def _centred(targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return the targets minus their mean, with 0 for an unknown label."""
    known = ~np.isnan(targets)
    totals = row_weights @ known
    means = row_weights @ np.nan_to_num(targets) / np.where(totals > 0, totals, 1)
    return np.where(known, targets - means, 0)


def _sample(
    block: Block, targets: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some distinct rows, with the summed weights and mean targets of their copies.

    Rows are drawn by a checksum of their content. So their order does not matter, and a
    repeated row is the same as a heavier one.
    """
    counted = np.flatnonzero(row_weights)
    checksums = _checksums(block)[counted]
    _, first, group = np.unique(checksums, return_index=True, return_inverse=True)
    members, group = counted[group < _SAMPLE_ROWS], group[group < _SAMPLE_ROWS]
    totals = np.bincount(group, row_weights[members])
    means = np.zeros((len(totals), targets.shape[1]))
    np.add.at(means, group, targets[members] * (row_weights[members] / totals[group])[:, None])
    return counted[first[:_SAMPLE_ROWS]], totals / totals.sum(), means


def _checksums(block: Block) -> np.ndarray:
    """Return one number per row, equal for equal rows whatever their dtype or sparsity."""
    # The last digits are rounded away, because imputed values may differ there.
    bits = (stored(block).astype(np.float64).view(np.uint64) + 2**23) >> 24
    bits[stored(block) == 0] = 0
    keys = np.random.default_rng(0).integers(2**64, size=block.shape[1], dtype=np.uint64)
    return with_values(block, bits) @ keys


def _centred_pairs(matrix: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Centre and weight the matrix, and drop its diagonal, which would favour noisy views."""
    matrix = matrix.astype(np.float64)
    np.fill_diagonal(matrix, 0)
    means = matrix @ row_weights / np.maximum(1 - row_weights, 1e-12)
    matrix -= means
    matrix -= (means - row_weights @ means)[:, None]
    np.fill_diagonal(matrix, 0)
    roots = np.sqrt(row_weights)
    matrix *= roots
    matrix *= roots[:, None]
    return matrix


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / norms) if norms > 1e-12 else 0.0
