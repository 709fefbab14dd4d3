"""Encoding the labels and rescaling the features for metric learning."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from taxokern.selection._internal import encode_targets


def encode_classes(X: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, and each row's position among them."""
    targets = encode_targets(y)
    codes = targets.class_codes("Metric learning")
    check_consistent_length(X, codes)
    return targets.classes, codes


def centre_and_scale(X: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mean row, and the divisor that makes the columns' mean variance 1."""
    centre = X.mean(axis=0)
    largest = np.abs(X - centre).max()
    if not largest:
        return centre, 1.0
    return centre, float(largest * np.sqrt(np.mean(((X - centre) / largest) ** 2)))


def rescale(X: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """Centre and scale X. Rounding to float32 makes the result the same for any multiple of X."""
    return ((X - centre) / scale).astype(np.float32)
