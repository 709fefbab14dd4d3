"""What other packages may import beside the public names. It can change in any release."""

from taxokern.model._copies import (
    find_trained_on,
    groups_of_copies,
    groups_of_near_duplicates,
    has_backbone,
    short_hashes,
    with_pairs_joined,
)
from taxokern.model._heat_maps import heat_map, hottest_fifth, masked_scores
from taxokern.model._model import (
    default_names,
    learns_outcomes,
    rows_with_features,
    take_rows,
    takes_kernels,
)
from taxokern.model._name_scores import NAME_FEATURES, PROMPT, embed_names, name_scores
from taxokern.model._named import NamedClassifier, names_as_labelled
from taxokern.model._near_duplicates import near_duplicates, sketch
from taxokern.model._neighbours import NeighbourSearch, why_no_neighbours
from taxokern.model._predictions import batch_size, batches, predict_in_batches, predict_stream
from taxokern.model._taxonomies import LEARN, as_list, with_learned
from taxokern.model._training_rows import outcome_texts
