"""Labels and scale, as every metric learner takes them."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from taxokern.exceptions import InputError
from taxokern.selection._internal import encode_targets


def encode_classes(X: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's position among them."""
    targets = encode_targets(y)
    if targets.codes is None:
        raise InputError(
            "Metric learning needs one label a row, but y is a matrix of concepts. "
            "Use MKLClassifierCV for multi-label data."
        )
    check_consistent_length(X, targets.codes)
    return targets.classes, targets.codes


def centre_and_unit(X: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean row, and the one number that brings the columns' mean variance to 1."""
    centre = X.mean(axis=0)
    largest = np.abs(X - centre).max()
    if not largest:
        return centre, 1.0
    return centre, float(largest * np.sqrt(np.mean(((X - centre) / largest) ** 2)))


def unitless(X: np.ndarray, centre: np.ndarray, unit: float) -> np.ndarray:
    """Rounding to float32 also removes the last trace of a constant factor in X."""
    return ((X - centre) / unit).astype(np.float32)
