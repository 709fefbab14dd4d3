"""Trees of classes: from edges, paths, files or WordNet."""

from taxokern.taxonomy._taxonomy import Taxonomy

__all__ = ["Taxonomy"]
