"""What other packages may import beside the public names. It can change in any release."""

from taxokern.features._attributes import attributes_of
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._backbones.text import embed_texts
from taxokern.features._cache import networks_folder, turned_off
from taxokern.features._capture import read_capture
from taxokern.features._classical.codebook import Codebook
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._classical.forest import ClusteringForest
from taxokern.features._decoding import read_file
from taxokern.features._extractors import extractors_for
from taxokern.features._image_features import PRECISIONS
from taxokern.features._images import (
    UnreadableImageWarning,
    content_hashes,
    list_images,
    pixels_or_error,
    read_pixels,
)
from taxokern.features._masking import masked_views
from taxokern.features._pixel_range import check_pixel_range, with_pixel_range
from taxokern.features._reduction import Projection, ViewReducer
