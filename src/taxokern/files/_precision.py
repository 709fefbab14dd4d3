"""Choosing how precisely to hold the numbers of a large file."""

import numpy as np

from taxokern._memory import available_memory, budget_bytes, size_text
from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning

_SMALL = 2**26  # bytes. Less is always read as it is stored.
_SHARE = 1 / 4  # of the memory. The rest is for the kernels, and for a copy.


def is_large(size: float, share: float = _SHARE) -> bool:
    """Return whether `size` bytes exceed a `share` of the fit's budget, or of the default one."""
    return size > _SMALL and size > share * min(available_memory(), budget_bytes(None))


def float_type(name: object, n_values: int, *, is_double: bool) -> type[np.floating]:
    """Return float64, or float32 for many values, with a notice if `name` has more digits."""
    if not is_large(8 * n_values):
        return np.float64
    if is_double:
        warn(
            f"{name}: its numbers are rounded to single precision, about 7 digits, as they would "
            f"take {size_text(8 * n_values)} of the memory budget otherwise.",
            FallbackWarning,
        )
    return np.float32
