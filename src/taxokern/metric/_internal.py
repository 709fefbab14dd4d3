"""What other packages may import beside the public names. It can change in any release."""

from taxokern.metric._inputs import centre_and_unit, encode_classes, unitless
from taxokern.metric._solver import default_rank
from taxokern.metric._tree_base import BaseTree
from taxokern.metric._tree_explained import ExplainedTree, _position
from taxokern.metric._votes import majority
