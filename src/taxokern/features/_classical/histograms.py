"""From an image's local features to one compact record of counts, and from records to `Views`."""

from collections.abc import Mapping, Sequence

import numpy as np
from numba import njit
from scipy import sparse

from taxokern.features._cache import Record
from taxokern.features._classical.codebook import Codebook
from taxokern.features._classical.forest import ClusteringForest
from taxokern.features._classical.photo import BIN_COUNTS, Photo
from taxokern.features._classical.specs import FeatureSpec
from taxokern.views import Views

Codebooks = Mapping[str, Codebook | ClusteringForest]


def count_features(photo: Photo, specs: Sequence[FeatureSpec], codebooks: Codebooks) -> Record:
    """Return the photo's histograms: one bit per bin in `filled`, and the filled bins' `counts`.

    Each block starts a new byte, and is ordered by channel, then tile, then bin.
    """
    filled, values = [], []
    for spec in specs:
        layers = [photo.features(spec.family, channel) for channel in spec._channels]
        if spec.n_words:  # One word describes all channels at a position.
            words = codebooks[spec.stem].assign([descriptors for _, descriptors in layers])
            layers = [(layers[0][0], words)]
        for rows, columns in spec.tilings:
            # An image at its working size has fewer than 65,536 features of a kind in any bin.
            counts = np.zeros(_block_shape(spec, (rows, columns), codebooks), np.uint16)
            scales = rows / photo.height, columns / photo.width
            for (positions, bins), layer in zip(layers, counts, strict=True):
                _add_counts(positions, np.atleast_2d(bins), *scales, layer)
            is_filled = counts.ravel() > 0
            filled.append(np.packbits(is_filled))
            values.append(counts.compress(is_filled))
    return {"filled": np.concatenate(filled), "counts": np.concatenate(values)}


def stack_records(
    records: Sequence[Record | None], specs: Sequence[FeatureSpec], codebooks: Codebooks
) -> Views:
    """Return the records of all images as blocks of uint16 counts. None gives zeros."""
    blocks = {}
    first_byte, first_counts = 0, np.zeros(len(records), np.int64)
    for spec in specs:
        for name, tiling in zip(spec.block_names, spec.tilings, strict=True):
            length = int(np.prod(_block_shape(spec, tiling, codebooks)))
            block = _unpack_block(records, length, first_byte, first_counts)
            blocks[name] = block if spec.n_words else block.toarray()
            first_byte += -(-length // 8)
            first_counts += np.diff(block.indptr)
    return Views(
        blocks,
        kernels=dict.fromkeys(blocks, "chi2"),
        scales=dict.fromkeys(blocks, "l1"),
        products={spec.stem: spec.block_names for spec in specs if spec.stem in spec.view_names},
        families={name: spec.family for spec in specs for name in spec.view_names},
    )


def _block_shape(
    spec: FeatureSpec, tiling: tuple[int, int], codebooks: Codebooks
) -> tuple[int, ...]:
    if spec.n_words:
        return 1, *tiling, codebooks[spec.stem].n_words
    return len(spec._channels), *tiling, BIN_COUNTS[spec.family]


def _unpack_block(
    records: Sequence[Record | None], length: int, first_byte: int, first_counts: np.ndarray
) -> sparse.csr_array:
    bins, values = [np.empty(0, np.int32)], [np.empty(0, np.uint16)]
    sizes = np.zeros(len(records) + 1, np.int64)
    for row, (record, first) in enumerate(zip(records, first_counts, strict=True)):
        if record is not None:
            is_filled = np.unpackbits(record["filled"][first_byte:], count=length).view(bool)
            bins.append(np.flatnonzero(is_filled).astype(np.int32))
            values.append(record["counts"][first : first + len(bins[-1])])
            sizes[row + 1] = len(bins[-1])
    starts = sizes.cumsum(dtype=sparse.get_index_dtype(maxval=sizes.sum()))
    return sparse.csr_array(
        (np.concatenate(values), np.concatenate(bins), starts), (len(records), length)
    )


@njit(cache=True, nogil=True)
def _add_counts(
    positions: np.ndarray, bins: np.ndarray, y_scale: float, x_scale: float, counts: np.ndarray
) -> None:
    """Count `bins`, of shape (votes, n): a forest casts one vote per tree at each position."""
    for votes in bins:
        for i in range(len(votes)):
            row, column = (positions[i, 1] + 0.5) * y_scale, (positions[i, 0] + 0.5) * x_scale
            counts[np.uint32(row), np.uint32(column), np.uint32(votes[i])] += 1
