"""The extractor of visual words and of gradient and colour histograms."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from taxokern._compiled import compiled
from taxokern._memory import require_memory
from taxokern._progress import track
from taxokern._threads import thread_count, thread_map
from taxokern.exceptions import InputError
from taxokern.features import _images
from taxokern.features._batches import map_batches
from taxokern.features._cache import Record, cache_key
from taxokern.features._classical.codebook import Codebook, fit_codebook
from taxokern.features._classical.forest import ClusteringForest, draw_labels, fit_forest
from taxokern.features._classical.photo import BIN_COUNTS, Photo
from taxokern.features._classical.specs import FeatureSpec, require_distinct_names
from taxokern.features._protocol import FitOptions, Results
from taxokern.views import Views

Sample = dict[str, list[np.ndarray]]

_VERSION = 3  # raise it whenever the same specs give other counts, so that caches miss
_SAMPLED_IMAGES = 240
_SAMPLED_DESCRIPTORS = 120_000
_IMAGE_BYTES = 60 * 10**6  # the descriptors of one image at its working size
_REMEDY = "use fewer threads or a backbone"


class Handcrafted:
    """The `Extractor` of all specs together, so that they share decoding and descriptors."""

    name = "handcrafted"
    pretrained = None

    def __init__(self, specs: Sequence[FeatureSpec]) -> None:
        require_distinct_names(specs)
        self.specs = tuple(specs)
        self.codebooks: dict[str, Codebook | ClusteringForest] = {}

    @property
    def learns_from(self) -> Literal["nothing", "images", "labels"]:
        if any(spec.codebook == "forest" for spec in self.specs):
            return "labels"
        return "images" if self._bags else "nothing"

    def fit(self, images: Sequence[Any], y: Any, options: FitOptions) -> None:
        """Fit the codebooks on a sample, or take those that the cache has for the same sample."""
        require_memory(thread_count(options.n_jobs) * _IMAGE_BYTES, "Describing images", _REMEDY)
        rows, labels = self.sample(len(images), y, options.seed)

        def current_key() -> bytes:
            hashes = _images.content_hashes(images, rows, options.n_jobs)
            return cache_key(
                self._settings(),
                repr((options.seed, rows, None if labels is None else labels.tolist())),
                *(content if isinstance(content, bytes) else b"" for content in hashes),
            )

        def still_skipped(row: int) -> bool:
            # A new Pillow plugin, or a disk that is back, can make the same bytes readable.
            readable = isinstance(_images.pixels_or_error(images[row], row), np.ndarray)
            return options.on_error == "absent" and not readable

        key, store = current_key(), options.store
        state = store.read([key]).get(key)
        if state is not None and all(map(still_skipped, state.get("skipped", ()))):
            self.restore(state)
            return
        skipped = self._fit_codebooks(images, rows, labels, options)
        if store.writable and current_key() == key:  # No file has changed meanwhile.
            store.write(key, self.state() | ({"skipped": np.array(skipped)} if skipped else {}))

    def sample(self, n_images: int, y: Any, seed: int) -> tuple[list[int], np.ndarray | None]:
        """Return the rows that `fit` reads, and a label for each if a forest needs them."""
        rng = np.random.default_rng(seed)
        rows = np.sort(rng.permutation(n_images)[: _SAMPLED_IMAGES if self._bags else 0])
        labels = draw_labels(y, n_images, rows, rng) if self.learns_from == "labels" else None
        return rows.tolist(), labels

    def state(self) -> dict[str, np.ndarray]:
        """Return the fitted codebooks as plain arrays."""
        return {
            f"{number}-{field.name}": getattr(codebook, field.name)
            for number, codebook in enumerate(self.codebooks[spec.stem] for spec in self._bags)
            for field in fields(codebook)
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Restore the codebooks from the result of `state`, instead of fitting them."""
        for number, spec in enumerate(self._bags):
            kind = Codebook if spec.codebook == "kmeans" else ClusteringForest
            arrays = [np.array(state[f"{number}-{field.name}"]) for field in fields(kind)]
            self.codebooks[spec.stem] = kind(*arrays)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self._settings().encode())
        for array in self.state().values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def extract(
        self, images: Sequence[Any], rows: Sequence[int], *, n_jobs: int | None, device: str
    ) -> Results:
        return map_batches(lambda batch, _: map(self.count, batch), images, rows, n_jobs)

    def count(self, pixels: np.ndarray) -> Record:
        """Return the histograms: one bit per bin in `filled`, and the filled bins' `counts`.

        Each block starts a new byte, and is ordered by channel, then tile, then bin.
        """
        photo, filled, values = Photo(pixels), [], []
        for spec in self.specs:
            layers = [photo.features(spec.family, channel) for channel in spec._channels]
            if spec.n_words:  # One word describes all channels at a position.
                words = self.codebooks[spec.stem].assign([descriptors for _, descriptors in layers])
                layers = [(layers[0][0], words)]
            for rows, columns in spec.tilings:
                # An image at its working size has fewer than 65,536 features of a kind in any bin.
                counts = np.zeros(self._block_shape(spec, (rows, columns)), np.uint16)
                scales = rows / photo.height, columns / photo.width
                for (positions, bins), layer in zip(layers, counts, strict=True):
                    _add_counts(positions, np.atleast_2d(bins), *scales, layer)
                is_filled = counts.ravel() > 0
                filled.append(np.packbits(is_filled))
                values.append(counts.compress(is_filled))
        return {"filled": np.concatenate(filled), "counts": np.concatenate(values)}

    def views(self, records: Sequence[Record | None]) -> Views:
        """Return the records of all images as blocks of uint16 counts. None gives zeros."""
        blocks = {}
        first_byte, first_counts = 0, np.zeros(len(records), np.int64)
        for spec in self.specs:
            for name, tiling in zip(spec.block_names, spec.tilings, strict=True):
                length = int(np.prod(self._block_shape(spec, tiling)))
                block = _unpack_block(records, length, first_byte, first_counts)
                blocks[name] = block if spec.n_words else block.toarray()
                first_byte += -(-length // 8)
                first_counts += np.diff(block.indptr)
        return Views(
            blocks,
            kernels=dict.fromkeys(blocks, "chi2"),
            scales=dict.fromkeys(blocks, "l1"),
            products={s.stem: s.block_names for s in self.specs if s.stem in s.view_names},
            families={name: spec.family for spec in self.specs for name in spec.view_names},
        )

    def _block_shape(self, spec: FeatureSpec, tiling: tuple[int, int]) -> tuple[int, ...]:
        if spec.n_words:
            return 1, *tiling, self.codebooks[spec.stem].n_words
        return len(spec._channels), *tiling, BIN_COUNTS[spec.family]

    @property
    def _bags(self) -> list[FeatureSpec]:
        return [spec for spec in self.specs if spec.n_words]

    def _settings(self) -> str:
        """Return all that determines a fit, besides the seed and the sampled images and labels."""
        specs = [
            asdict(spec) | {"words": spec.n_words, "dimensions": spec._n_dimensions}
            for spec in self.specs
        ]
        return json.dumps({"handcrafted": _VERSION, "specs": specs}, sort_keys=True)

    def _fit_codebooks(
        self, images: Sequence[Any], rows: list[int], labels: np.ndarray | None, options: FitOptions
    ) -> list[int]:
        """Fit the codebooks on the images of `rows`, and return the rows that were unreadable."""
        if not (bags := self._bags):
            return []
        require_memory(self._codebook_memory(options.n_jobs), "Fitting the codebooks", _REMEDY)
        samples, sizes = self._sample_descriptors(images, rows, options)

        def cluster(spec: FeatureSpec) -> Codebook | ClusteringForest:
            own = sizes[spec.stem]
            channels = [channel[: sum(own.values())] for channel in samples.pop(spec.stem)]
            rng = np.random.default_rng([options.seed, spec.seed])
            if spec.codebook == "kmeans":
                return fit_codebook(channels, spec.n_words, spec._n_dimensions, rng, spec.exact)
            descriptor_labels = np.asarray(labels)[[*own]].repeat([*own.values()])
            return fit_forest(channels, descriptor_labels, spec.n_words, rng)

        with closing(thread_map(cluster, bags, options.n_jobs)) as results:
            codebooks = track(results, "Fitting codebooks", len(bags))
            self.codebooks = dict(zip((spec.stem for spec in bags), codebooks, strict=True))
        return [row for place, row in enumerate(rows) if place not in sizes[bags[0].stem]]

    def _codebook_memory(self, n_jobs: int | None) -> int:
        """Return the bytes of the sampled descriptors, and of clustering some kinds at once."""
        threads, sampled = thread_count(n_jobs), 4 * _SAMPLED_DESCRIPTORS
        work = sorted(sampled * (spec._length + 2 * spec._n_dimensions) for spec in self._bags)
        samples = sampled * sum(spec._length for spec in self._bags)
        return samples + max(sum(work[-threads:]), threads * _IMAGE_BYTES)

    def _sample_descriptors(
        self, images: Sequence[Any], rows: list[int], options: FitOptions
    ) -> tuple[Sample, dict[str, dict[int, int]]]:
        """Return by spec some descriptors, and how many each readable place in `rows` gave."""
        # `sample` may be sent to a cluster, so it must not refer to the cache in `options`.
        per_image, seed = _SAMPLED_DESCRIPTORS // len(rows), options.seed

        def sample(pixels: np.ndarray, row: int) -> Sample:
            photo, rng, chosen = Photo(pixels), np.random.default_rng([seed, row]), {}
            for spec in self._bags:
                channels = [photo.features(spec.family, name)[1] for name in spec._channels]
                kept = rng.permutation(len(channels[0]))[:per_image]
                chosen[spec.stem] = [descriptors[kept] for descriptors in channels]
            return chosen

        # Unlike many small arrays, a large one goes back to the system when it is freed.
        samples: Sample = {}
        sizes: dict[str, dict[int, int]] = {spec.stem: {} for spec in self._bags}
        errors: list[_images.UnreadableImageError] = []
        with closing(map_batches(partial(map, sample), images, rows, options.n_jobs)) as results:
            for place, result in enumerate(track(results, "Sampling descriptors", len(rows))):
                if isinstance(result, _images.UnreadableImageError):
                    _images.note_unreadable(result, errors, options.on_error)
                    continue
                for stem, channels in result.items():
                    if stem not in samples:
                        shape = _SAMPLED_DESCRIPTORS, channels[0].shape[1]
                        samples[stem] = [np.empty(shape, part.dtype) for part in channels]
                    start, sizes[stem][place] = sum(sizes[stem].values()), len(channels[0])
                    for gathered, part in zip(samples[stem], channels, strict=True):
                        gathered[start : start + len(part)] = part
        if not samples:
            raise InputError(f"None of the {len(rows)} images tried is readable. {errors[0]}")
        return samples, sizes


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


@compiled()
def _add_counts(
    positions: np.ndarray, bins: np.ndarray, y_scale: float, x_scale: float, counts: np.ndarray
) -> None:
    """Count `bins`, of shape (votes, n): a forest casts one vote per tree at each position."""
    for votes in bins:
        for i in range(len(votes)):
            row, column = (positions[i, 1] + 0.5) * y_scale, (positions[i, 0] + 0.5) * x_scale
            counts[np.uint32(row), np.uint32(column), np.uint32(votes[i])] += 1
