"""Decides from their pixels whether two images are one photo, recropped, resized or saved again.

Matching corners align the two, and then their fine detail must agree in every part of the overlap.
Two specimens beside the same ruler and label agree in only some parts.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from taxokern.features._internal import pixels_or_error

_SIDE = 224
_N_CORNERS = 250
_MOST_BITS_APART = 50  # of a corner's 256
_FEWEST_MATCHES = 15
_LEAST_OVERLAP = 0.25  # of either image
_PARTS_PER_SIDE = 5
_LEAST_AGREEMENT = 0.6
_LEAST_AGREEMENT_UNALIGNED = 0.97  # a higher bar, where no corners vouch for the pair
_FAINTEST_DETAIL = 0.3  # in grey levels


@dataclass(frozen=True)
class Photo:
    """An image in grey at a standard size, with its ORB corners and their descriptors."""

    grey: np.ndarray
    corners: np.ndarray
    descriptors: np.ndarray | None

    @classmethod
    def read(cls, image: Any) -> Self | None:
        """Return the photo of a path, PIL image or array, or None if it cannot be read."""
        if not isinstance(pixels := pixels_or_error(image, 0), np.ndarray):
            return None
        scale = _SIDE / max(pixels.shape)
        how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=how)
        orb = cv2.ORB.create(_N_CORNERS, nlevels=6, edgeThreshold=15, patchSize=19)
        orb.setFastThreshold(10)
        corners, descriptors = orb.detectAndCompute(grey, None)
        return cls(grey, np.array([corner.pt for corner in corners], np.float32), descriptors)


def copy_score(photo: Photo, other: Photo) -> float:
    """Return the agreement of two copies of a photo, up to 1, or 0 for different photos."""
    if (mapping := _alignment(photo, other)) is not None:
        if np.linalg.det(mapping[:, :2]) > 1:  # Compare them at the coarser one's resolution.
            photo, other, mapping = other, photo, cv2.invertAffineTransform(mapping)
        if (score := _agreement(photo.grey, other.grey, mapping)) >= _LEAST_AGREEMENT:
            return score
    stretched = cv2.resize(photo.grey, other.grey.shape[::-1])
    score = _agreement(stretched, other.grey, np.eye(2, 3))
    return score if score >= _LEAST_AGREEMENT_UNALIGNED else 0.0


def _alignment(photo: Photo, other: Photo) -> np.ndarray | None:
    """Return the affine map, (2, 3), that takes many corners of `photo` to those of `other`."""
    if photo.descriptors is None or other.descriptors is None:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(photo.descriptors, other.descriptors)
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance <= _MOST_BITS_APART])
    if len(pairs) < _FEWEST_MATCHES:
        return None
    points = photo.corners[pairs[:, 0]], other.corners[pairs[:, 1]]
    mapping, inliers = cv2.estimateAffine2D(*points, ransacReprojThreshold=3, maxIters=200)
    if mapping is None or inliers.sum() < _FEWEST_MATCHES:
        return None
    return mapping


def _agreement(grey: np.ndarray, other: np.ndarray, mapping: np.ndarray) -> float:
    """Return 1 minus the relative squared difference in detail, in the part where it is worst."""
    size = other.shape[::-1]
    covered = cv2.warpAffine(np.ones_like(grey), mapping, size)
    area = np.count_nonzero(covered)
    if area <= _LEAST_OVERLAP * max(other.size, grey.size * abs(np.linalg.det(mapping[:, :2]))):
        return 0.0
    # Near an edge, the detail depends on what was cropped away.
    inside = cv2.erode(covered, np.ones((11, 11), np.uint8), borderValue=(0,))
    warped = cv2.warpAffine(grey, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    details = [_detail(image) * inside for image in (warped, other)]
    strengths = [float(np.sqrt(np.mean(detail**2))) for detail in details]
    if min(strengths) < _FAINTEST_DETAIL:
        return 0.0
    a, b = details[0] / strengths[0], details[1] / strengths[1]
    parts = (_PARTS_PER_SIDE, _PARTS_PER_SIDE)
    difference = cv2.resize((a - b) ** 2, parts, interpolation=cv2.INTER_AREA)
    energy = cv2.resize(a**2 + b**2, parts, interpolation=cv2.INTER_AREA)
    # A plain part, such as sky, holds only noise, so it is measured against the whole image.
    return float(1 - np.max(difference / np.maximum(energy, energy.mean())))


def _detail(grey: np.ndarray) -> np.ndarray:
    values = grey.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), 1.5) - cv2.GaussianBlur(values, (0, 0), 4)
