"""Finding images, and reading their labels from folders and annotation files."""
