"""Features to learn from: visual words and histograms of images, and named attributes."""

from taxokern.features._attributes import AttributeFeatures
from taxokern.features._image_features import ImageFeatures
from taxokern.features._sift import dense_sift

__all__ = ["AttributeFeatures", "ImageFeatures", "dense_sift"]
