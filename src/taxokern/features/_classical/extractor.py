"""The extractor of visual words and of gradient and colour histograms."""

import hashlib
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from typing import Any, Literal, TypeVar

import numpy as np

from taxokern._cluster import on_cluster
from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.features._cache import Record, cache_key
from taxokern.features._classical.codebook import Codebook, fit_codebook
from taxokern.features._classical.forest import ClusteringForest, draw_labels, fit_forest
from taxokern.features._classical.histograms import count_features, stack_records
from taxokern.features._classical.photo import Photo
from taxokern.features._classical.specs import FeatureSpec, require_distinct_names
from taxokern.features._images.batches import map_batches
from taxokern.features._images.hashing import content_hashes
from taxokern.features._images.reading import UnreadableImageError, note_unreadable, pixels_or_error
from taxokern.features._protocol import FitOptions, Results
from taxokern.views import Views

R = TypeVar("R")
Sample = dict[str, list[np.ndarray]]

_VERSION = 3  # raise it whenever the same specs give other counts, so that caches miss
_SAMPLED_IMAGES = 240
_SAMPLED_DESCRIPTORS = 120_000
_CLUSTER_BATCH = 8  # images a task, so that the work outweighs the trip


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
        rows, labels = self.sample(len(images), y, options.seed)

        def current_key() -> bytes:
            hashes = content_hashes(images, rows, options.n_jobs)
            return cache_key(
                self._settings(),
                repr((options.seed, rows, None if labels is None else labels.tolist())),
                *(content if isinstance(content, bytes) else b"" for content in hashes),
            )

        def still_skipped(row: int) -> bool:
            # A new Pillow plugin, or a disk that is back, can make the same bytes readable.
            readable = isinstance(pixels_or_error(images[row], row), np.ndarray)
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
        self,
        images: Sequence[Any],
        rows: Sequence[int],
        *,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> Results:
        return _map_photos(
            lambda photo, _: count_features(photo, self.specs, self.codebooks), images, rows, n_jobs
        )

    def views(self, records: Sequence[Record | None]) -> Views:
        return stack_records(records, self.specs, self.codebooks)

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
        samples = self._sample_descriptors(images, rows, options)

        def cluster(spec: FeatureSpec) -> Codebook | ClusteringForest:
            parts = [sample.pop(spec.stem) for sample in samples.values()]
            sizes = [len(part[0]) for part in parts]
            channels = [np.concatenate(channel) for channel in zip(*parts, strict=True)]
            rng = np.random.default_rng([options.seed, spec.seed])
            if spec.codebook == "kmeans":
                return fit_codebook(channels, spec.n_words, spec._n_dimensions, rng, spec.exact)
            descriptor_labels = np.asarray(labels)[list(samples)].repeat(sizes)
            return fit_forest(channels, descriptor_labels, spec.n_words, rng)

        with closing(thread_map(cluster, bags, options.n_jobs)) as results:
            codebooks = track(results, "Fitting codebooks", len(bags))
            self.codebooks = dict(zip((spec.stem for spec in bags), codebooks, strict=True))
        return [row for place, row in enumerate(rows) if place not in samples]

    def _sample_descriptors(
        self, images: Sequence[Any], rows: list[int], options: FitOptions
    ) -> dict[int, Sample]:
        """Return some descriptors of each readable image, by its place in `rows` and by spec."""
        # `sample` may be sent to a cluster, so it must not refer to the cache in `options`.
        per_image, seed = _SAMPLED_DESCRIPTORS // len(rows), options.seed

        def sample(photo: Photo, row: int) -> Sample:
            rng, chosen = np.random.default_rng([seed, row]), {}
            for spec in self._bags:
                channels = [photo.features(spec.family, name)[1] for name in spec._channels]
                kept = rng.permutation(len(channels[0]))[:per_image]
                chosen[spec.stem] = [descriptors[kept] for descriptors in channels]
            return chosen

        samples = {}
        errors: list[UnreadableImageError] = []
        with closing(_map_photos(sample, images, rows, options.n_jobs)) as results:
            for place, result in enumerate(track(results, "Sampling descriptors", len(rows))):
                if isinstance(result, UnreadableImageError):
                    note_unreadable(result, errors, options.on_error)
                else:
                    samples[place] = result
        if not samples:
            raise InputError(f"None of the {len(rows)} images tried is readable. {errors[0]}")
        return samples


def _map_photos(
    function: Callable[[Photo, int], R],
    images: Sequence[Any],
    rows: Sequence[int],
    n_jobs: int | None,
) -> Generator[R | UnreadableImageError, None, None]:
    def apply(pixels: list[np.ndarray], readable: list[int]) -> list[R]:
        return list(map(function, map(Photo, pixels), readable))

    return map_batches(apply, images, rows, _CLUSTER_BATCH if on_cluster() else 1, n_jobs)
