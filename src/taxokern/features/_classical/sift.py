"""SIFT descriptors on a regular grid."""

from functools import lru_cache
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from taxokern._compiled import compiled
from taxokern.exceptions import InputError

_SIDE = 4  # spatial bins along each side of a descriptor
_ORIENTATIONS = 8
_LENGTH = _SIDE * _SIDE * _ORIENTATIONS
_CLAMP = np.float32(0.2)
_TINY = np.float32(1e-30)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# atan(r) / r in eighths of a turn, as a polynomial in r^2; good to 1e-5 radians on [0, 1].
_ATAN = tuple(
    np.float32(term * 4 / np.pi) for term in (0.9998660, -0.3302995, 0.180141, -0.085133, 0.0208351)
)


def dense_sift(
    channel: ArrayLike, step: int = 6, *, bin_size: int = 4
) -> tuple[np.ndarray, np.ndarray]:
    """Compute upright SIFT descriptors on a regular grid.

    Geometry and layout are those of VLFeat's dense SIFT with its flat window: gradients are
    split linearly between 4 x 4 spatial bins and 8 orientations, and each spatial bin is
    weighted by the mean of Lowe's Gaussian window over it. The channel is not smoothed first.

    Parameters
    ----------
    channel : array-like of shape (height, width)
        Intensities, on any scale.
    step : int, default=6
        Pixels between neighbouring descriptors.
    bin_size : int, default=4
        Side of a spatial bin in pixels. A descriptor is four bins wide.

    Returns
    -------
    positions : float32 ndarray of shape (n, 2)
        The centres as (x, y), row by row. The first is at ``1.5 * bin_size`` on both axes.
        There are none if a side of the channel is shorter than ``3 * bin_size + 1``.
    descriptors : float32 ndarray of shape (n, 128)
        Of unit length, or zero where the patch is flat. ``reshape(n, 4, 4, 8)`` gives the axes
        y, x and orientation, which turns from +x (right) to +y (down).

    Examples
    --------
    >>> positions, descriptors = dense_sift(np.tile(np.arange(32), (32, 1)))
    >>> descriptors.shape
    (16, 128)
    """
    for name, value in (("step", step), ("bin_size", bin_size)):
        if not isinstance(value, Integral) or value < 1:
            raise InputError(
                f"{name} must be a whole number of pixels, 1 or more; got {value!r}.", option=name
            )
    pixels = np.asarray(channel, dtype=np.float32)
    if pixels.ndim != 2:
        raise InputError(
            f"dense_sift takes one channel of shape (height, width); got shape {pixels.shape}. "
            "Convert a colour image to grey, or pass one channel at a time."
        )
    peak = max(pixels.max(initial=0), -pixels.min(initial=0))
    if not np.isfinite(peak):
        raise InputError("The channel holds NaN or infinity. Replace them with finite values.")
    # A power of two changes no digit, and keeps squared gradients within float32's range.
    pixels = np.multiply(pixels, 2.0 ** -max(int(np.frexp(peak)[1]), -120), order="C")
    return sift_on_grid(pixels, int(step), int(bin_size))


def sift_on_grid(
    channel: np.ndarray, step: int, bin_size: int, root_contrast: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Compute `dense_sift` of a C-contiguous float32 channel, without checks.

    A positive `root_contrast` gives square-rooted descriptors (RootSIFT) that fade to zero in
    flat patches, where they would describe noise: at that mean gradient their length is 1/2.
    """
    (ys, rows, rows_of), (xs, columns, columns_of) = (
        _axis_layout(length, step, bin_size) for length in channel.shape
    )
    descriptors = np.empty((len(ys) * len(xs), _LENGTH), np.float32)
    if len(descriptors):
        triangle, window = _filters(bin_size)
        bins = np.empty((len(rows), len(columns) * _ORIENTATIONS), np.float32)
        _pool_gradients(channel, rows, columns, triangle, bins)
        _gather_bins(bins, rows_of, columns_of, descriptors)
        _normalise(descriptors, window, np.float32(root_contrast))
    return grid_positions(ys, xs), descriptors


@lru_cache(maxsize=64)
def _axis_layout(length: int, step: int, bin_size: int) -> tuple[np.ndarray, ...]:
    """Return, along one axis, the centres of descriptors and bins, and each descriptor's bins.

    Overlapping descriptors share spatial bins, which are listed, and so pooled, only once.
    """
    span = (_SIDE - 1) * bin_size
    firsts = np.arange(0, length - span, step)
    bins, bins_of = np.unique(firsts[:, None] + bin_size * np.arange(_SIDE), return_inverse=True)
    return firsts + span / 2, bins, bins_of


@lru_cache(maxsize=16)
def _filters(bin_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of a bin's pixels along one axis, and of a descriptor's entries."""
    reach = np.arange(1 - bin_size, bin_size) / bin_size
    triangle = (1 - abs(reach)) / bin_size
    from_centre = np.arange(_SIDE)[:, None] - (_SIDE - 1) / 2 + reach
    profile = np.exp(-0.5 * (from_centre / (_SIDE / 2)) ** 2).mean(axis=1)
    window = np.outer(profile, profile) / profile.sum() ** 2
    return triangle.astype(np.float32), np.repeat(window, _ORIENTATIONS).astype(np.float32)


def grid_positions(ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Return every (x, y) of a grid, row by row, as float32 of shape (n, 2)."""
    positions = np.empty((len(ys), len(xs), 2), np.float32)
    positions[..., 0], positions[..., 1] = xs, ys[:, None]
    return positions.reshape(-1, 2)


@compiled(fastmath=True, error_model="numpy")
def _row_gradients(channel: np.ndarray, y: int, magnitude: np.ndarray, angle: np.ndarray) -> None:
    """Fill in the gradients of row `y`, one-sided at the border. Angles are eighths of a turn."""
    height, width = channel.shape
    row, above, below = channel[y], channel[max(y - 1, 0)], channel[min(y + 1, height - 1)]
    y_scale = _HALF if 0 < y < height - 1 else _ONE
    across = angle  # holds the x derivative until the angle replaces it
    for x in range(width - 2):
        across[x + 1] = _HALF * (row[x + 2] - row[x])
    across[0], across[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    for x in range(width):
        dx, dy = across[x], y_scale * (below[x] - above[x])
        ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), _TINY)
        r2 = ratio * ratio
        turn = ratio * (
            _ATAN[0] + r2 * (_ATAN[1] + r2 * (_ATAN[2] + r2 * (_ATAN[3] + r2 * _ATAN[4])))
        )
        turn = np.float32(2) - turn if abs(dy) > abs(dx) else turn
        turn = np.float32(4) - turn if dx < _ZERO else turn
        angle[x] = np.float32(8) - turn if dy < _ZERO else turn
        magnitude[x] = np.sqrt(dx * dx + dy * dy)


@compiled(fastmath=True)
def _add_scaled(total: np.ndarray, weight: float, values: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += weight * values[i]


@compiled(fastmath=True)
def _pool_gradients(
    channel: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    triangle: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Fill `bins` with the orientation histogram around each of `rows` x `columns`.

    The image streams through row by row, so all buffers stay in cache. A row's eight orientation
    planes lie end to end, which makes both passes of the separable filter long vector loops.
    Gradients continue unchanged beyond the border.
    """
    height, width = channel.shape
    taps = len(triangle)
    pad = taps // 2
    padded = width + 2 * pad
    magnitude, angle = np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    planes = np.zeros(_ORIENTATIONS * padded, np.float32)
    smoothed = np.zeros(len(planes) - 2 * pad, np.float32)
    open_rows = np.zeros((taps, len(planes)), np.float32)
    first_open = 0
    for y in range(-pad, rows[-1] + pad + 1):
        _row_gradients(channel, min(max(y, 0), height - 1), magnitude[pad:], angle[pad:])
        for x in range(pad):
            magnitude[x], magnitude[-1 - x] = magnitude[pad], magnitude[-1 - pad]
            angle[x], angle[-1 - x] = angle[pad], angle[-1 - pad]
        for orientation in range(_ORIENTATIONS):
            plane = planes[orientation * padded :]
            for x in range(padded):
                apart = abs(angle[x] - np.float32(orientation))
                plane[x] = magnitude[x] * max(_ONE - min(apart, np.float32(8) - apart), _ZERO)

        for r in range(first_open, len(rows)):
            if rows[r] - pad > y:
                break
            _add_scaled(open_rows[r % taps], triangle[y - rows[r] + pad], planes)

        if y == rows[first_open] + pad:
            complete, out = open_rows[first_open % taps], bins[first_open]
            smoothed[:] = 0
            for tap in range(taps):
                _add_scaled(smoothed, triangle[tap], complete[tap:])
            for c in range(len(columns)):
                for orientation in range(_ORIENTATIONS):
                    source = np.uintp(orientation * padded + columns[c])
                    out[c * _ORIENTATIONS + orientation] = smoothed[source]
            complete[:] = 0
            first_open += 1


@compiled()
def _gather_bins(
    bins: np.ndarray, rows_of: np.ndarray, columns_of: np.ndarray, descriptors: np.ndarray
) -> None:
    for i in range(len(rows_of)):
        for j in range(len(columns_of)):
            n = i * len(columns_of) + j
            for y in range(_SIDE):
                row = np.uintp(rows_of[i, y])  # unsigned indices skip the check for negative ones
                for x in range(_SIDE):
                    source, target = columns_of[j, x] * _ORIENTATIONS, y * _SIDE + x
                    for k in range(_ORIENTATIONS):
                        descriptors[n, target * _ORIENTATIONS + k] = bins[row, np.uintp(source + k)]


@compiled(fastmath=True, error_model="numpy")
def _normalise(descriptors: np.ndarray, weights: np.ndarray, root_contrast: np.float32) -> None:
    length = len(weights)
    for n in range(len(descriptors)):
        descriptor = descriptors[n]
        contrast = squares = _ZERO
        for k in range(length):
            descriptor[k] *= weights[k]
            contrast += descriptor[k]
            squares += descriptor[k] * descriptor[k]
        limit = _CLAMP * np.sqrt(squares)
        total = squares = _TINY
        for k in range(length):
            descriptor[k] = min(descriptor[k], limit)
            total += descriptor[k]
            squares += descriptor[k] * descriptor[k]
        if root_contrast > 0:
            scale = contrast / (contrast + root_contrast) / np.sqrt(total)
            for k in range(length):
                descriptor[k] = scale * np.sqrt(descriptor[k])
        else:
            scale = _ONE / np.sqrt(squares)
            for k in range(length):
                descriptor[k] *= scale
