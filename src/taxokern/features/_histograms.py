"""From an image's local features to one row of counts a block, and from rows to `Views`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from taxokern.features._codebook import Codebook
from taxokern.features._photo import Photo
from taxokern.features._specs import Spec
from taxokern.views import Views


class Counts(NamedTuple):
    """The non-zero bins of a histogram."""

    bins: np.ndarray
    values: np.ndarray
    length: int


def count_features(
    photo: Photo, specs: Sequence[Spec], codebooks: Mapping[str, Codebook]
) -> dict[str, Counts]:
    """The photo's histogram for every block, ordered by channel, then tile, then bin."""
    row = {}
    for spec in specs:
        if spec.words:
            codebook = codebooks[spec.name]
            located = [photo.descriptors(spec.family, channel) for channel in spec.channels]
            words = codebook.assign([descriptors for _, descriptors in located])
            layers = [(located[0][0], words, len(codebook.words))]
        else:
            layers = [photo.symbols(spec.family, channel) for channel in spec.channels]
        for name, tiling in zip(spec.block_names, spec.tilings, strict=True):
            counts = np.concatenate([_tiled_counts(photo, tiling, *layer) for layer in layers])
            bins = np.flatnonzero(counts > 0).astype(np.int32)
            row[name] = Counts(bins, counts[bins], len(counts))
    return row


def stack_rows(
    rows: Sequence[dict[str, Counts]], specs: Sequence[Spec], absent: np.ndarray
) -> Views:
    """Join the rows of all images. Those marked `absent` hold zeros."""
    blocks = {}
    for spec in specs:
        for name in spec.block_names:
            bins, values, lengths = zip(*(row[name] for row in rows), strict=True)
            starts = np.append(0, np.cumsum([len(part) for part in bins]))
            starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
            block = sparse.csr_array(
                (np.concatenate(values), np.concatenate(bins), starts), (len(rows), lengths[0])
            )
            blocks[name] = block if spec.words else block.toarray()
    return Views(
        blocks,
        kernels=dict.fromkeys(blocks, "chi2"),
        scales=dict.fromkeys(blocks, "l1"),
        products={spec.name: spec.block_names for spec in specs if spec.product},
        families={name: spec.family for spec in specs for name in spec.view_names},
        absent=dict.fromkeys(blocks, absent) if absent.any() else None,
    )


def empty_row(specs: Sequence[Spec], codebooks: Mapping[str, Codebook]) -> dict[str, Counts]:
    """A row without counts, with the lengths that every image's row has."""
    row = count_features(Photo(np.zeros((32, 32, 3), np.uint8)), specs, codebooks)
    return {name: Counts(bins[:0], values[:0], size) for name, (bins, values, size) in row.items()}


def _tiled_counts(
    photo: Photo, tiling: tuple[int, int], positions: np.ndarray, symbols: np.ndarray, n_bins: int
) -> np.ndarray:
    # An image at its working size has fewer than 65,536 features of a kind in any bin.
    counts = np.zeros((*tiling, n_bins), np.uint16)
    _add_counts(positions, symbols, tiling[0] / photo.height, tiling[1] / photo.width, counts)
    return counts.ravel()


@njit(cache=True, nogil=True)
def _add_counts(
    positions: np.ndarray, symbols: np.ndarray, y_scale: float, x_scale: float, counts: np.ndarray
) -> None:
    for i in range(len(symbols)):
        row, column = (positions[i, 1] + 0.5) * y_scale, (positions[i, 0] + 0.5) * x_scale
        counts[np.uint32(row), np.uint32(column), np.uint32(symbols[i])] += 1
