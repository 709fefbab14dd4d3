"""The views that a photo would have with parts of it hidden. They never enter the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from taxokern._threads import thread_map
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._image_features import ImageFeatures
from taxokern.features._images import read_pixels
from taxokern.features._pixel_range import with_pixel_range
from taxokern.features._protocol import Extractor
from taxokern.views import Views


def masked_views(features: ImageFeatures, image: Any, masks: Sequence[np.ndarray]) -> Views:
    """Return a row for each of `masks`: the views of `image` with that part in its mean colour.

    A mask is a boolean grid of any size, which is stretched over the whole image.
    """
    source, parts = with_pixel_range(image, features.pixel_range_), []
    for extractor in features.extractors_:
        pixels = _pixels_for(extractor, source)
        images = [_painted(pixels, mask) for mask in masks]
        records: Any
        if isinstance(extractor, Handcrafted):  # `extract` would enlarge a tiny image once more
            records = thread_map(extractor.count, images, features.n_jobs)
        else:
            rows = range(len(images))
            records = extractor.extract(
                images, rows, n_jobs=features.n_jobs, device=features.device
            )
        parts.append(extractor.views(list(records)))
    return Views.join(parts)


def _pixels_for(extractor: Extractor, source: Any) -> np.ndarray:
    if not isinstance(extractor, Backbone):
        return read_pixels(source, 0)
    settings = extractor.preprocessing
    return read_pixels(source, 0, (settings["width"], settings["height"]), settings["resample"])


def _painted(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    hidden = np.asarray(Image.fromarray(mask).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    return np.where(hidden[..., None], pixels.mean(axis=(0, 1)).astype(np.uint8), pixels)
