"""What other packages may import beside the public names. It can change in any release."""

from taxokern.metric._inputs import centre_and_scale, encode_classes, rescale
from taxokern.metric._neighbours import majority_vote, nearest
from taxokern.metric._whitening import Whitening
from taxokern.metric.solver._solve import default_rank
from taxokern.metric.tree._base import BaseTree, inner_position
from taxokern.metric.tree._footprint import tree_memory
from taxokern.metric.tree._learner import SCREENED_ABOVE
from taxokern.metric.tree._nodes import as_matrix
from taxokern.metric.tree._provider import NodeMetrics, node_view_families
from taxokern.metric.views._choice import MetricLearner
from taxokern.metric.views._steps import LinearMap, ScaleRows, Standardize
