"""What other packages may import beside the public names. It can change in any release."""

from taxokern.features._attribute_table import attributes_of
from taxokern.features._backbone import Backbone
from taxokern.features._cache import turned_off
from taxokern.features._codebook import Codebook
from taxokern.features._content import content_hashes
from taxokern.features._extractors import extractors_for
from taxokern.features._forest import ClusteringForest
from taxokern.features._handcrafted import Handcrafted
from taxokern.features._images import UnreadableImageWarning, list_images, pixels_or_error
from taxokern.features._reduction import Projection, ViewReducer
