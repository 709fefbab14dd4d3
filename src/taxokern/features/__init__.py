"""Images to views: bags of visual words and histograms of gradients and colours."""

from taxokern.features._image_features import ImageFeatures
from taxokern.features._sift import dense_sift

__all__ = ["ImageFeatures", "dense_sift"]
