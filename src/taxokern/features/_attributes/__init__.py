"""Named attributes, learned from a class-by-attribute table."""
