"""Sequential minimal optimisation for a quadratic over a box, at a constant sum."""

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled
from taxokern.mkl.solvers._stack import sum_rows

_AT_BOUND = 1e30
_STEPS_PER_CALL = 20_000  # compiled code cannot be interrupted, so it returns now and then
_MAX_CALLS = 100


def minimise_quadratic(
    hessian: np.ndarray,
    linear: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    start: np.ndarray,
    tol: float,
) -> tuple[np.ndarray, float]:
    """Minimise ``x'Hx / 2 - linear'x`` over ``lower <= x <= upper`` and ``sum(x) = sum(start)``.

    Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005). Returns x and the multiplier
    of the sum, which for an SVM is its intercept. At the end no variable's residual
    ``linear - Hx`` is more than `tol` on the wrong side of that multiplier.
    """
    x = start.copy()
    diagonal = hessian.diagonal().copy()
    for _ in range(_MAX_CALLS):
        stop_if_cancelled()
        # Large terms cancel in this sum, so it needs the float64 of x. The updates do not.
        residual = (linear - sum_rows(hessian, x)).astype(hessian.dtype)
        if _descend(hessian, diagonal, residual, lower, upper, x, 2 * tol):
            break
    ends = [
        residual.max(where=x < upper, initial=-np.inf),
        residual.min(where=x > lower, initial=np.inf),
    ]
    finite = [float(end) for end in ends if np.isfinite(end)] or [0.0]
    return x, sum(finite) / len(finite)


@compiled(inline="always")
def _ordered_bits(value: float) -> np.int32:
    """Return an int32 that sorts like `value`. LLVM vectorises integer maxima, not float ones."""
    bits = np.float32(value).view(np.int32)
    return np.int32(bits ^ (np.int32(bits >> 31) & 0x7FFFFFFF))


@compiled(fastmath=True, error_model="numpy")
def _descend(
    hessian: np.ndarray,
    diagonal: np.ndarray,
    residual: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    x: np.ndarray,
    tol: float,
) -> bool:
    """Update `x` and `residual` in place. Returns whether the violation fell to `tol`."""
    n = len(x)
    real = residual.dtype.type
    zero = real(0)
    cannot_rise = np.empty_like(residual)
    cannot_fall = np.empty_like(residual)
    largest = 1e-20  # keeps the gains of an all-zero kernel finite in float32
    for t in range(n):
        cannot_rise[t] = 0 if x[t] < upper[t] else _AT_BOUND
        cannot_fall[t] = 0 if x[t] > lower[t] else _AT_BOUND
        largest = max(largest, abs(diagonal[t]))
    least_curvature = real(1e-10 * largest)

    # An argmax is one integer maximum, with the index in the low bits of the value.
    index_bits = 1
    while index_bits < n:
        index_bits = 2 * index_bits + 1
    value_bits = np.int32(~index_bits)

    i = j = 0
    step = level = zero
    for count in range(_STEPS_PER_CALL):
        row_i, row_j = hessian[i], hessian[j]
        best = np.int32(-(2**31))
        for t in range(n):
            residual[t] -= step * (row_i[t] - row_j[t])
            key = _ordered_bits(residual[t] - level - cannot_rise[t])
            best = max(best, np.int32((key & value_bits) | np.int32(t)))
        i = int(best & index_bits)
        if cannot_rise[i]:
            return True

        row_i, top, diagonal_i = hessian[i], residual[i], diagonal[i]
        best = widest = np.int32(0)
        for t in range(n):
            slope = max(top - residual[t] - cannot_fall[t], zero)
            curvature = max(diagonal_i + diagonal[t] - row_i[t] - row_i[t], least_curvature)
            key = np.float32(slope * slope / curvature).view(np.int32)
            best = max(best, np.int32((key & value_bits) | np.int32(t)))
            widest = max(widest, np.float32(slope).view(np.int32))
        violation = np.int32(widest).view(np.float32)
        j = int(best & index_bits)
        # Keys are relative to `level`, so the first choice of i is too coarse to stop on.
        if violation <= tol and count > 0:
            return True
        level = top
        if cannot_fall[j] or residual[j] >= top:
            step = zero
            continue

        curvature = max(diagonal_i + diagonal[j] - row_i[j] - row_i[j], least_curvature)
        room_i, room_j = upper[i] - x[i], x[j] - lower[j]
        move = min((top - residual[j]) / curvature, room_i, room_j)
        x[i] = upper[i] if move == room_i else x[i] + move
        x[j] = lower[j] if move == room_j else x[j] - move
        step = real(move)
        cannot_fall[i] = cannot_rise[j] = 0
        cannot_rise[i] = 0 if x[i] < upper[i] else _AT_BOUND
        cannot_fall[j] = 0 if x[j] > lower[j] else _AT_BOUND
    return False
