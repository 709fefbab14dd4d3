"""HTML pages. Each module gathers the values that a file in ../templates shows."""
