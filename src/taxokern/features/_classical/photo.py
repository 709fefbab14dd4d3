"""The local features of one image, each computed once however many specs use it."""

from functools import cached_property

import cv2
import numpy as np

from taxokern._compiled import compiled
from taxokern.features._classical.sift import grid_positions, sift_on_grid

# Weights of R, G and B, a divisor, and the range that histograms resolve. Few pixels are saturated
# enough to leave the middle half of an opponent channel's range; the end bins take those.
# A "-normalised" channel is also divided by R + G + B, and centred to be zero on grey.
_CHANNELS = {
    "grey": ((1, 1, 1), 3, (0.0, 1.0)),
    "red": ((1, 0, 0), 1, (0.0, 1.0)),
    "green": ((0, 1, 0), 1, (0.0, 1.0)),
    "blue": ((0, 0, 1), 1, (0.0, 1.0)),
    "red-green": ((1, -1, 0), 2**0.5, (-0.35, 0.35)),
    "yellow-blue": ((1, 1, -2), 6**0.5, (-0.4, 0.4)),
    "red-normalised": ((2, -1, -1), 3, (-0.25, 0.25)),
    "green-normalised": ((-1, 2, -1), 3, (-0.25, 0.25)),
    "blue-normalised": ((-1, -1, 2), 3, (-0.25, 0.25)),
    "red-green-normalised": ((1, -1, 0), (2 / 3) ** 0.5, (-0.45, 0.45)),
    "yellow-blue-normalised": ((1, 1, -2), 2**0.5, (-0.5, 0.5)),
}
_DARK = 0.1  # added to R + G + B: black becomes neutral, and noise near it is not magnified
_CLEAR_CHROMA = 0.04  # below it, hue is mostly rounding noise
_SIFT_STEP = 6
_SIFT_BIN_SIZES = (3, 6)
_SIFT_BLUR = 1 / 6  # of the bin size
_SIFT_HALF_CONTRAST = 0.003
_LEVELS = 15
_COLOUR_STEP = 9
_COLOUR_CELLS = 3  # a colour patch is this many steps wide
_HOC_STEP = 2
_HOG_ORIENTATIONS = 24
_CANNY_THRESHOLDS = (40, 100)

BIN_COUNTS = {"HoG": _HOG_ORIENTATIONS, "HoC": _LEVELS}

Located = tuple[np.ndarray, np.ndarray]


class Photo:
    """Local features of uint8 RGB pixels, as (positions (n, 2), values (n, ...))."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.height, self.width = pixels.shape[:2]
        self._rgb = pixels.transpose(2, 0, 1).reshape(3, -1).astype(np.float32, order="C")
        self._channels: dict[str, np.ndarray] = {}
        self._features: dict[tuple[str, str], Located] = {}

    def features(self, family: str, channel: str) -> Located:
        """Return descriptors for a bag-of-words family, and histogram bins for the others."""
        if (family, channel) not in self._features:
            compute = {
                "BoW-S": self._sift,
                "BoW-C": self._patch_histograms,
                "HoG": self._edge_orientations,
                "HoC": self._pixel_levels,
            }[family]
            self._features[family, channel] = compute(channel)
        return self._features[family, channel]

    def _channel(self, name: str) -> np.ndarray:
        if name not in self._channels:
            weights, divisor, _ = _CHANNELS[name]
            # Whole weights keep the opponent colours of a grey pixel exactly zero.
            mixed = np.array(weights, np.float32) @ self._rgb
            mixed /= 255 * divisor
            if name.endswith("-normalised"):
                mixed /= 3 * self._channel("grey").ravel() + _DARK
            self._channels[name] = mixed.reshape(self.height, self.width)
        return self._channels[name]

    def _levels(self, name: str, step: int = 1) -> np.ndarray:
        """Return a channel in units of histogram bins, whose centres are the whole numbers."""
        low, high = _CHANNELS[name][2]
        levels = (self._channel(name)[::step, ::step] - low) * (_LEVELS / (high - low)) - 0.5
        return levels.clip(0, _LEVELS - 1, out=levels)

    def _sift(self, name: str) -> Located:
        scales = []
        for bin_size in _SIFT_BIN_SIZES:
            smooth = cv2.GaussianBlur(self._channel(name), (5, 5), _SIFT_BLUR * bin_size)
            scales.append(sift_on_grid(smooth, _SIFT_STEP, bin_size, _SIFT_HALF_CONTRAST))
        positions, descriptors = zip(*scales, strict=True)
        return np.concatenate(positions), np.concatenate(descriptors)

    def _patch_histograms(self, name: str) -> Located:
        """Return square roots of the channel's histogram in overlapping square patches."""
        cells = np.zeros(
            (self.height // _COLOUR_STEP, self.width // _COLOUR_STEP, _LEVELS), np.float32
        )
        if name == "hue":
            across, up = self._channel("red-green"), self._channel("yellow-blue")
            turns = np.arctan2(up, across) / np.float32(2 * np.pi)
            _fill_hue_histograms(turns, cv2.magnitude(across, up), self._channel("grey"), cells)
        else:
            _fill_cell_histograms(self._levels(name), cells)
        rows, columns = (count - _COLOUR_CELLS + 1 for count in cells.shape[:2])
        strips = np.add.reduce([cells[i : i + rows] for i in range(_COLOUR_CELLS)])
        patches = np.add.reduce([strips[:, i : i + columns] for i in range(_COLOUR_CELLS)])
        side = _COLOUR_CELLS * _COLOUR_STEP
        corners = _COLOUR_STEP * grid_positions(np.arange(rows), np.arange(columns))
        return corners + (side - 1) / 2, np.sqrt(patches.reshape(-1, _LEVELS)) / side

    @cached_property
    def _edges(self) -> np.ndarray:
        """Flat indices of the Canny edge pixels."""
        grey = cv2.GaussianBlur(cv2.convertScaleAbs(self._channel("grey"), alpha=255), (5, 5), 1)
        return np.flatnonzero(cv2.Canny(grey, *_CANNY_THRESHOLDS, L2gradient=True) > 0)

    def _edge_orientations(self, name: str) -> Located:
        dx, dy = (
            cv2.Sobel(self._channel(name), cv2.CV_32F, *order, ksize=5).take(self._edges)
            for order in ((1, 0), (0, 1))
        )
        bins = np.rint(np.arctan2(dy, dx) * (_HOG_ORIENTATIONS / (2 * np.pi))).astype(np.int32)
        ys, xs = np.divmod(self._edges, self.width)
        return np.column_stack([xs, ys]).astype(np.float32), bins % _HOG_ORIENTATIONS

    def _pixel_levels(self, name: str) -> Located:
        ys, xs = (np.arange(0, side, _HOC_STEP) for side in (self.height, self.width))
        levels = np.rint(self._levels(name, _HOC_STEP)).astype(np.int32)
        return grid_positions(ys, xs), levels.ravel()


@compiled()
def _fill_cell_histograms(levels: np.ndarray, cells: np.ndarray) -> None:
    """Split each pixel between the two nearest bins of its cell's histogram."""
    for y in range(cells.shape[0] * _COLOUR_STEP):
        row, histograms = levels[y], cells[y // _COLOUR_STEP]
        # Cells take turns, so that an addition seldom waits for the one before it.
        for offset in range(_COLOUR_STEP):
            for cell in range(cells.shape[1]):
                level = row[cell * _COLOUR_STEP + offset]
                lower = min(int(level), _LEVELS - 2)
                fraction = level - np.float32(lower)
                histograms[cell, np.uintp(lower)] += np.float32(1) - fraction
                histograms[cell, np.uintp(lower + 1)] += fraction


@compiled(fastmath=True)
def _fill_hue_histograms(
    turns: np.ndarray, chroma: np.ndarray, grey: np.ndarray, cells: np.ndarray
) -> None:
    """Split each pixel's grey level between the two nearest bins on the circle of hues.

    A colourless pixel has no hue, so as chroma fades its vote is spread over all the bins.
    """
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            histogram, colourless = cells[row, column], 0.0
            for y in range(row * _COLOUR_STEP, (row + 1) * _COLOUR_STEP):
                for x in range(column * _COLOUR_STEP, (column + 1) * _COLOUR_STEP):
                    vote = grey[y, x] * min(chroma[y, x] / _CLEAR_CHROMA, 1.0)
                    colourless += grey[y, x] - vote
                    level = (turns[y, x] + 1) * _LEVELS
                    lower = int(level)
                    histogram[lower % _LEVELS] += vote * (lower + 1 - level)
                    histogram[(lower + 1) % _LEVELS] += vote * (level - lower)
            for level_bin in range(_LEVELS):
                histogram[level_bin] += max(colourless, 0.0) / _LEVELS
