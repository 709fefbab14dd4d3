"""Reading and writing ``.npz`` archives of views, and reading MATLAB files and kernels."""
