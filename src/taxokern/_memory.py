"""Parsing the memory budget, and formatting sizes for messages."""

import re
from numbers import Real

import psutil

from taxokern.exceptions import InputError

_DEFAULT_FRACTION = 0.5
_INTERPRETER = 500 * 10**6  # Python, the libraries, and the chunks in which kernels are computed
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(I?)B?|B)\s*", re.IGNORECASE)


def budget_bytes(max_memory: float | str | None) -> int:
    """Convert a number or a text such as "4GB" or "512 MiB" to bytes. None is half of the RAM."""
    size = 0.0
    if max_memory is None:
        size = psutil.virtual_memory().total * _DEFAULT_FRACTION
    elif isinstance(max_memory, Real):
        size = float(max_memory)
    elif isinstance(max_memory, str) and (match := _SIZE.fullmatch(max_memory)):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " KMGT".index((prefix or " ").upper())
    if not 1 <= size < float("inf"):
        raise InputError(
            f"The memory budget must be a size with its unit, such as 4GB; got {max_memory!r}.",
            option="max_memory",
        )
    return int(size)


def room_for_arrays(budget: int) -> int:
    """Return the budget less the interpreter's own memory, but at least two thirds of it."""
    return budget - min(_INTERPRETER, budget // 3)


def size_text(size: float) -> str:
    """Format a number of bytes, as in "1.5 GB"."""
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if size >= 0.9995 * unit:
            return f"{size / unit:.3g} {name}"
    return f"{size:.0f} bytes"
