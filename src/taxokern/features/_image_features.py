"""The transformer from images to views."""

import math
import os
import warnings
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from taxokern._memory import available_memory, require_memory
from taxokern._messages import require_choice
from taxokern._progress import track
from taxokern.exceptions import InputError
from taxokern.features import _images
from taxokern.features._cache import FeatureCache, Record, Store, cache_key
from taxokern.features._extractors import extractors_for
from taxokern.features._pixel_range import check_new_images, fit_pixel_range, with_pixel_range
from taxokern.features._protocol import Extractor, FitOptions
from taxokern.views import Views
from taxokern.views._internal import views_in_bytes

PRECISIONS = ("auto", "int8", "float32")
_ON_ERROR = ("raise", "absent")
_PILOT_IMAGES = 16
_BYTES_PER_ARRAY, _BYTES_PER_IMAGE = 200, 1000  # of Python's objects, hashes and keys


@dataclass(eq=False, repr=False)
class ImageFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn images into views: bags of visual words, histograms, and pretrained embeddings.

    Images are paths, PIL images or arrays, in a list or as one array of shape
    (n, height, width) or (n, height, width, 3). They may differ in size and mode.

    Parameters
    ----------
    features : str, path, FeatureSpec, or a list of them, default="fast"
        "fast", "paper", "dinov2", "dinov2-base", "siglip", "hf:NAME", the folder of a pretrained
        model, or a .toml file of specs. Names can also be joined, as in "fast+dinov2".
    pixel_range : "auto", float or (float, float), default="auto"
        The values of black and white in images of more than 8 bits per channel; one number is
        white. "auto" finds one range for all training images, such as 0 to 4095 for 12-bit pixels
        in 16-bit files.
    precision : {"auto", "int8", "float32"}, default="auto"
        The arithmetic of "dinov2", "dinov2-base" and "siglip". "auto" is int8 on the CPU, which is
        faster, and about as accurate. Other backbones and GPUs use float32.
    device : str, default="cpu"
        Where backbones run, such as "cuda". It is not saved with the model.
    cache : bool, path or FeatureCache, default=True
        Where codebooks and features are kept for later runs: the default folder, none, or the one
        given. It is not saved with the model.
    on_error : {"raise", "absent"}, default="raise"
        Whether an unreadable image raises an `InputError`, or gives a warning and a row that is
        marked absent in every block.
    random_state : int, RandomState instance or None, default=0
        Seeds the codebooks and the sample of images they are fitted on.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.

    Attributes
    ----------
    extractors_ : list
        The hand-crafted features with their codebooks, if any, and then each backbone.
    pixel_range_ : (float, float) or None
        The values of black and white, or None if each image's data type gives them.
    fingerprint_ : str
        Equal for two fits only if their views can be mixed. The views carry it too.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 64, 64, 3))
    >>> X = ImageFeatures(cache=False).fit_transform(images)
    >>> X["hog-grey-4x4"].shape
    (5, 384)
    """

    features: Any = "fast"
    _: KW_ONLY
    pixel_range: str | float | tuple[float, float] = "auto"
    precision: str = "auto"
    device: str = "cpu"
    cache: bool | str | os.PathLike[str] | FeatureCache | None = True
    on_error: str = "raise"
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the codebooks on a bounded sample of the images `X`. Only forests need `y`."""
        require_choice("on_error", self.on_error, _ON_ERROR)
        require_choice("precision", self.precision, PRECISIONS)
        extractors, images = extractors_for(self.features), _images.list_images(X)
        if y is not None and np.shape(y)[:1] != (len(images),):
            raise InputError(f"There are {len(images)} images, but y has shape {np.shape(y)}.")
        pixel_range = fit_pixel_range(images, self.pixel_range, self.n_jobs)
        images = [with_pixel_range(image, pixel_range) for image in images]
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with Store(self.cache) as store:
            options = FitOptions(
                seed, self.on_error, self.n_jobs, self.device, store, self.precision
            )
            for extractor in reversed(extractors):  # A missing backbone fails before the long work.
                extractor.fit(images, y, options)
        Views.join([extractor.views([None]) for extractor in extractors])  # So do repeated names.
        self.extractors_, self.pixel_range_ = extractors, pixel_range
        parts = [extractor.fingerprint() for extractor in extractors]
        self.fingerprint_ = cache_key(*parts, *map(repr, pixel_range or ())).hex()[:16]
        return self

    def transform(self, X: Any) -> Views:
        """Return the views of the images `X`, with one row per image."""
        check_is_fitted(self)
        require_choice("on_error", self.on_error, _ON_ERROR)
        images = _images.list_images(X)
        check_new_images(images, self.pixel_range_, self.n_jobs)
        return self._views(images)

    def fit_transform(self, X: Any, y: Any = None) -> Views:
        """Fit the codebooks on the images `X` and return their views. Only forests need `y`."""
        images = _images.list_images(X)  # a generator can be read only once
        return self.fit(images, y)._views(images)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _views(self, images: list[Any]) -> Views:
        images = [with_pixel_range(image, self.pixel_range_) for image in images]
        hashes: dict[int, bytes] = {}  # of the rows that have not proved unreadable
        errors: list[_images.UnreadableImageError] = []
        for row, content in enumerate(
            _images.content_hashes(images, range(len(images)), self.n_jobs)
        ):
            if isinstance(content, _images.UnreadableImageError):
                _images.note_unreadable(content, errors, self.on_error)
            else:
                hashes[row] = content
        with Store(self.cache) as store:
            self._require_memory(images, hashes, store)
            records = []
            for extractor in self.extractors_:
                records.append(self._records(extractor, images, hashes, store, errors))
                hashes = {row: hashes[row] for row in records[-1]}
        for error in sorted(errors, key=lambda error: error.row):
            warnings.warn(
                _images.UnreadableImageWarning(str(error), error.row, error.reason), stacklevel=3
            )
        views = Views.join(
            [
                extractor.views([of[row] if row in hashes else None for row in range(len(images))])
                for extractor, of in zip(self.extractors_, records, strict=True)
            ]
        )
        if errors:
            absent = np.array([row not in hashes for row in range(len(images))])
            views.absent = dict.fromkeys(views.names, absent)
        views.fingerprint = self.fingerprint_
        return views

    def _require_memory(self, images: list[Any], hashes: dict[int, bytes], store: Store) -> None:
        """Check the budget, if there is one, by the size of a few images' features."""
        if math.isinf(available_memory()) or len(hashes) < 2 * _PILOT_IMAGES:
            return
        some = dict(list(hashes.items())[:: len(hashes) // _PILOT_IMAGES])
        per_image = float(_BYTES_PER_IMAGE)
        for extractor in self.extractors_:
            if records := list(self._records(extractor, images, some, store, []).values()):
                arrays = (array for record in records for array in record.values())
                size = sum(array.nbytes + _BYTES_PER_ARRAY for array in arrays)
                # The views are made from the records, and copied if an image is unreadable.
                per_image += (size + 2 * views_in_bytes(extractor.views(records))) / len(records)
        step = f"Extracting the features of {len(images):,} images"
        require_memory(per_image * len(images), step, "use fewer images or features")

    def _records(
        self,
        extractor: Extractor,
        images: list[Any],
        hashes: dict[int, bytes],
        store: Store,
        errors: list[_images.UnreadableImageError],
    ) -> dict[int, Record]:
        """Return the records of the readable rows in `hashes`, extracting those not cached."""
        fingerprint = extractor.fingerprint()
        keys = {row: cache_key(fingerprint, content) for row, content in hashes.items()}
        found = store.read(dict.fromkeys(keys.values()))
        first_copies = {key: row for row, key in reversed(keys.items())}
        wanted = sorted(row for key, row in first_copies.items() if key not in found)
        # Copies of an unreadable image come second, so that each gets an error with its own name.
        for rows in (wanted, sorted(keys.keys() - first_copies.values())):
            if not (rows := [row for row in rows if keys[row] not in found]):
                continue
            stream = extractor.extract(images, rows, n_jobs=self.n_jobs, device=self.device)
            with closing(stream):  # an error stops its threads at once
                progress = track(stream, "Extracting features", len(rows))
                for row, result in zip(rows, progress, strict=True):
                    if isinstance(result, _images.UnreadableImageError):
                        _images.note_unreadable(result, errors, self.on_error)
                        continue
                    found[keys[row]] = result
                    if store.writable and _images.content_hash(images[row], row) == hashes[row]:
                        store.write(keys[row], result)
        return {row: found[key] for row, key in keys.items() if key in found}
