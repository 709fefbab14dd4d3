"""Building a taxonomy from class names, with the bundled nouns of WordNet 3.0."""
