"""Reading and writing ``.npz`` archives of views, and reading precomputed kernels."""
