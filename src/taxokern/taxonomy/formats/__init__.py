"""Reading and writing taxonomy files."""
