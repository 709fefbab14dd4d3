"""Features to learn from: visual words, histograms and embeddings of images, and attributes."""

from taxokern.features._attributes import AttributeFeatures
from taxokern.features._cache import FeatureCache
from taxokern.features._classical.sift import dense_sift
from taxokern.features._classical.specs import FeatureSpec
from taxokern.features._image_features import ImageFeatures

__all__ = ["AttributeFeatures", "FeatureCache", "FeatureSpec", "ImageFeatures", "dense_sift"]
