"""The stored classes of `taxokern.taxonomy`."""

import numpy as np

from taxokern.model.format._checks import is_array
from taxokern.model.format._schema import Schema
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree


def _is_tree(parents: np.ndarray, n_nodes: int) -> bool:
    """Whether the root comes first, and every other node after its parent."""
    return (
        is_array(parents, "i", n_nodes)
        and parents[0] == -1
        and bool(np.all((parents[1:] >= 0) & (parents[1:] < np.arange(1, n_nodes))))
    )


SCHEMAS = [
    Schema(
        "Taxonomy",
        Taxonomy,
        parameters="nodes parents _tree _kept _graph",
        transient="_positions _children _finder _compact",
        check=lambda taxonomy: _is_tree(taxonomy.parents, len(taxonomy.nodes)),
    ),
    Schema(
        "TaxonomyTree",
        Tree,
        parameters="names parents ranks",
        check=lambda tree: _is_tree(np.array(tree.parents), len(tree.names)),
    ),
]
