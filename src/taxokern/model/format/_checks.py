"""Building blocks for the checks of loaded objects.

A schema needs a check if its indices reach a compiled loop or a walk up a tree, which would read
past the end of an array or never stop. Elsewhere NumPy checks its own indices.
"""

from typing import Any

import numpy as np


def is_array(value: Any, kinds: str, *shape: int) -> bool:
    """Whether `value` is an array of this shape, with one of these `dtype.kind` codes."""
    return isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.shape == shape


def is_within(indices: np.ndarray, low: Any, high: int) -> bool:
    return bool(np.all((low <= indices) & (indices < high)))


def is_partition(starts: Any, n_parts: int, n_items: int, *, empty_parts: bool) -> bool:
    """Whether `starts` cuts `n_items` items into `n_parts` consecutive parts."""
    return (
        is_array(starts, "i", n_parts + 1)
        and (starts[0], starts[-1]) == (0, n_items)
        and bool(np.all(starts[1:] >= starts[:-1] if empty_parts else starts[1:] > starts[:-1]))
    )
