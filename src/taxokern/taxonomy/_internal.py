"""What other packages may import beside the public names. It can change in any release."""

from taxokern.taxonomy._labels import fit_labels, warn_of_matches, warn_of_merges
from taxokern.taxonomy._names import Node, name_key, new_root, node_text, parse_node, plain
from taxokern.taxonomy._ranks import names_by_rank
from taxokern.taxonomy._tree import Tree, depths, lineage, path_similarity
from taxokern.taxonomy.wordnet._senses import Sense, choose_senses, read_senses, write_senses
