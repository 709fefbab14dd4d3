"""Read users' folders, tables and arrays as labelled items."""

from taxokern.datasets._dataset import Dataset
from taxokern.datasets._read import read_dataset

__all__ = ["Dataset", "read_dataset"]
