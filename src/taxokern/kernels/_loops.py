"""Compiled passes over strips of a kernel, and over rows of a stack.

A strip may be part of a larger array, but each of its rows must be contiguous.
`np.ascontiguousarray` then copies nothing, and tells the compiler that it can use vectors.
"""

import math

import numpy as np

from taxokern._compiled import compiled

# Smaller kernel values would soon be subnormal, which slows every later product.
_LOWEST_POWER, _NEGLIGIBLE = np.float32(-50), np.float32(1e-30)
# The Laplace kernel has a kink, and no gradient, at rows that are closer than this.
_COINCIDENT = np.float32(1e-3)
# The first part of log 2 has so few digits that its multiples are exact.
_LOG_2 = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)
_TAYLOR = tuple(np.float32(1 / math.factorial(order)) for order in range(7, -1, -1))
_RUN, _MIRRORED = 128, 32  # this many columns of a row, and of a strip, stay in cache

_fused = compiled(error_model="numpy", fastmath={"contract"})


@_fused
def _exp(power: np.float32) -> np.float32:
    """Return e to a `power` of at most 0, to float32's precision. Unlike libm's, it vectorises."""
    power = power if power > _LOWEST_POWER else _LOWEST_POWER
    twos = np.rint(power * np.float32(1 / math.log(2)))
    rest = power - twos * _LOG_2[0] - twos * _LOG_2[1]
    value = np.float32(0)
    for coefficient in _TAYLOR:
        value = value * rest + coefficient
    return value * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@_fused
def decay(strip: np.ndarray, rate: np.float32) -> None:
    """Replace each distance by ``exp(-rate * distance)``."""
    for i in range(len(strip)):
        row = np.ascontiguousarray(strip[i])
        for j in range(len(row)):
            row[j] = _exp(-rate * row[j])


@_fused
def times_slopes(weights: np.ndarray, strip: np.ndarray, rate: np.float32, root: bool) -> None:
    """Multiply by the derivative of `decay` by the distances, or with `root` by their squares."""
    for i in range(len(strip)):
        row, out = strip[i], weights[i]
        for j in range(len(row)):
            value = -rate * out[j] * _exp(-rate * row[j])
            if root:
                value = value / (row[j] + row[j]) if row[j] > _COINCIDENT else np.float32(0)
            out[j] = value if abs(value) > _NEGLIGIBLE else np.float32(0)


@compiled(fastmath={"contract", "reassoc"})
def lower_sums(strip: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return what the last rows of a lower triangle add to its symmetric ``matrix @ weights``."""
    n_rows, stop = strip.shape
    sums = np.zeros(len(weights))
    for i in range(stop - n_rows, stop):
        row, own = np.ascontiguousarray(strip[i - stop]), weights[i]
        total = row[i] * own
        for j in range(i):
            total += row[j] * weights[j]
            sums[j] += row[j] * own
        sums[i] += total
    return sums


@compiled()
def interleave(planes: np.ndarray, factors: np.ndarray, length: int) -> None:
    """Turn each (M, n) matrix into (n, M), times a factor per kernel, up to column `length`."""
    n_rows, n_kernels, n_columns = planes.shape
    scaled = np.empty((n_kernels, length), planes.dtype)
    for i in range(n_rows):
        for m in range(n_kernels):
            source, target, factor = planes[i, m], scaled[m], factors[m]
            for j in range(length):
                target[j] = source[j] * factor
        out = planes[i].reshape(n_columns, n_kernels)
        for start in range(0, length, _RUN):
            for m in range(n_kernels):
                run, strided = scaled[m, start : start + _RUN], out[start:, m]
                for j in range(len(run)):
                    strided[j] = run[j]


@compiled()
def separate(stack: np.ndarray, length: int) -> None:
    """Turn each (n, M) matrix into (M, n), up to column `length`."""
    n_rows, n_columns, n_kernels = stack.shape
    for i in range(n_rows):
        given, out = stack[i, :length].copy(), stack[i].reshape(n_kernels, n_columns)
        for start in range(0, length, _RUN):
            for m in range(n_kernels):
                strided, run = given[start : start + _RUN, m], out[m, start:]
                for j in range(len(strided)):
                    run[j] = strided[j]


@compiled()
def mirror(stack: np.ndarray, start: int, stop: int) -> None:
    """Copy these rows of the lower triangle of an (n, n, M) stack to the upper one."""
    for first in range(0, stop, _MIRRORED):
        for i in range(start, stop):
            # Unsigned indices are faster, as numba does not check them for being negative.
            for j in range(np.uintp(first), np.uintp(min(first + _MIRRORED, i))):
                for m in range(np.uintp(stack.shape[2])):
                    stack[j, np.uintp(i), m] = stack[np.uintp(i), j, m]
