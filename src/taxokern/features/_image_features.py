"""The transformer from images to views."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.features._codebook import Codebook, fit_codebook
from taxokern.features._histograms import Counts, count_features, empty_row, stack_rows
from taxokern.features._images import (
    UnreadableImageError,
    UnreadableImageWarning,
    list_images,
    read_pixels,
)
from taxokern.features._photo import Photo
from taxokern.features._specs import FEATURE_SETS, Spec
from taxokern.views import Views

R = TypeVar("R")

_SAMPLED_IMAGES = 240
_SAMPLED_DESCRIPTORS = 120_000


class ImageFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn images into views: bags of SIFT and colour words, and gradient and colour histograms.

    Images are paths, PIL images or arrays, in a list or as one array of shape
    (n, height, width) or (n, height, width, 3). They may differ in size and mode.

    Parameters
    ----------
    features : {"fast"}, default="fast"
        The feature set.
    on_error : {"raise", "absent"}, default="raise"
        What an unreadable image does: raise a ValueError, or give a warning and a row that is
        marked absent in every block.
    random_state : int, RandomState instance or None, default=0
        Seeds the codebooks and the sample of images they are fitted on.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.

    Attributes
    ----------
    specs_ : tuple
        The family, colour set and tilings of each part of the feature set.
    codebooks_ : dict
        The visual words of each bag of words, by name.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 64, 64, 3))
    >>> X = ImageFeatures().fit_transform(images)
    >>> X["hog-grey-4x4"].shape
    (5, 384)
    """

    def __init__(
        self,
        features: str = "fast",
        *,
        on_error: str = "raise",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.features = features
        self.on_error = on_error
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the codebooks on a bounded sample of the images `X`. `y` is ignored."""
        self._check_parameters()
        specs = FEATURE_SETS[self.features]
        bags = [spec for spec in specs if spec.words]
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        samples = self._sample_descriptors(list_images(X), bags, seed)

        def cluster(spec: Spec) -> Codebook:
            parts = [sample[spec.name] for sample in samples]
            channels = [np.concatenate(channel) for channel in zip(*parts, strict=True)]
            return fit_codebook(channels, spec.words, spec.dimensions, np.random.default_rng(seed))

        codebooks = track(thread_map(cluster, bags, self.n_jobs), "Fitting codebooks", len(bags))
        self.codebooks_ = dict(zip((spec.name for spec in bags), codebooks, strict=True))
        self.specs_ = specs
        return self

    def transform(self, X: Any) -> Views:
        """The views of the images `X`, one row an image, as uint16 counts."""
        check_is_fitted(self)
        self._check_parameters()
        images = list_images(X)

        def count(photo: Photo, row: int) -> dict[str, Counts]:
            return count_features(photo, self.specs_, self.codebooks_)

        rows, absent = [], np.zeros(len(images), bool)
        for result in self._map_photos(count, images, range(len(images)), "Extracting features"):
            if isinstance(result, UnreadableImageError):
                warning = UnreadableImageWarning(str(result), result.row, result.reason)
                warnings.warn(warning, stacklevel=2)
                absent[result.row] = True
                result = empty_row(self.specs_, self.codebooks_)
            rows.append(result)
        return stack_rows(rows, self.specs_, absent)

    def fit_transform(self, X: Any, y: Any = None) -> Views:
        """Fit the codebooks on the images `X` and return their views. `y` is ignored."""
        images = list_images(X)  # a generator can be read only once
        return self.fit(images).transform(images)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _check_parameters(self) -> None:
        for name, choices in (("features", [*FEATURE_SETS]), ("on_error", ["raise", "absent"])):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(
                    f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}."
                )

    def _sample_descriptors(
        self, images: list[Any], specs: Sequence[Spec], seed: int
    ) -> list[dict[str, list[np.ndarray]]]:
        """For each sampled image and spec, some descriptors, as one array a channel."""
        rows = np.sort(np.random.default_rng(seed).permutation(len(images))[:_SAMPLED_IMAGES])
        per_image = _SAMPLED_DESCRIPTORS // len(rows)

        def sample(photo: Photo, row: int) -> dict[str, list[np.ndarray]]:
            rng, chosen = np.random.default_rng([seed, row]), {}
            for spec in specs:
                channels = [photo.descriptors(spec.family, name)[1] for name in spec.channels]
                kept = rng.permutation(len(channels[0]))[:per_image]
                chosen[spec.name] = [descriptors[kept] for descriptors in channels]
            return chosen

        results = list(self._map_photos(sample, images, rows.tolist(), "Sampling descriptors"))
        samples = [result for result in results if isinstance(result, dict)]
        if not samples:
            raise ValueError(f"None of the {len(rows)} images tried is readable. {results[0]}")
        return samples

    def _map_photos(
        self,
        function: Callable[[Photo, int], R],
        images: list[Any],
        rows: Sequence[int],
        description: str,
    ) -> Iterator[R | UnreadableImageError]:
        """Stream the images of `rows` through `function`; errors go as `on_error` says."""

        def apply(row: int) -> R | UnreadableImageError:
            try:
                pixels = read_pixels(images[row], row)
            except UnreadableImageError as error:
                if self.on_error == "raise":
                    error.args = (f"{error} Repair it or leave it out.",)
                    raise
                return error
            return function(Photo(pixels), row)

        yield from track(thread_map(apply, rows, self.n_jobs), description, len(rows))
