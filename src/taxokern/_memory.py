"""The memory that is available, the budget, and sizes in messages.

A fit runs inside `memory_budget`. Each step that needs much memory estimates its peak, and calls
`require_memory` first. Nothing is measured, so the same call always has the same outcome.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from pathlib import Path, PurePosixPath

import psutil

from taxokern.exceptions import InputError

_DEFAULT_FRACTION = 0.5
_INTERPRETER = 500 * 10**6  # Python, the libraries, and the chunks in which kernels are computed
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(I?)B?|B)\s*", re.IGNORECASE)
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The file with the limit, by controller. Version 2 of cgroups names no controller.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@dataclass
class _Budget:
    size: int
    reserved: int = 0  # for what stays in memory until the fit ends


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


def total_memory() -> int:
    """Return the machine's memory in bytes, or the limit of the container or batch job if lower."""
    sizes = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # No such group, or "max".
            sizes.append(int(file.read_text()))
    return min(sizes)


def _limit_files() -> list[Path]:
    """Return the files that may limit this process: those of its cgroups, and of all above them."""
    files = []
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for name in _LIMIT_FILES.keys() & controllers.split(","):
                folders = (_CGROUP_ROOT / name / part for part in (group, *group.parents))
                files += [folder / _LIMIT_FILES[name] for folder in folders]
    return files


def budget_bytes(max_memory: float | str | None) -> int:
    """Convert a number or a text such as "4GB" or "512 MiB" to bytes. None is half of all."""
    size = 0.0
    if max_memory is None:
        size = total_memory() * _DEFAULT_FRACTION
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
    """Return the budget less what is reserved, and less the interpreter's own memory."""
    return budget - min(_INTERPRETER, budget // 3) - _reserved()


def budget_for(size: float) -> str:
    """Return the smallest budget with room for `size` bytes, rounded up to two digits."""
    size += _reserved()
    needed = max(size + min(_INTERPRETER, size / 2), 1000)
    step = 10 ** (int(math.log10(needed)) - 1)
    return size_text(math.ceil(needed / step) * step)


@contextmanager
def memory_budget(max_memory: float | str | None) -> Iterator[None]:
    """Make `require_memory` keep this thread within `max_memory`, unless it has a budget."""
    if max_memory is None or _budget.get() is not None:
        yield
        return
    token = _budget.set(_Budget(budget_bytes(max_memory)))
    try:
        yield
    finally:
        _budget.reset(token)


def available_memory() -> float:
    """Return the bytes that a step may have alive. Without a budget, there is no limit."""
    budget = _budget.get()
    return math.inf if budget is None else room_for_arrays(budget.size)


def require_memory(size: float, step: str, remedy: str = "use fewer rows or columns") -> None:
    """Refuse a `step`, such as "Reading a.csv", if its peak of `size` bytes breaks the budget.

    `size` includes what earlier steps still hold, such as the features, but not what is reserved.
    """
    if (budget := _budget.get()) is not None and size > available_memory():
        raise InputError(
            f"{step} needs about {budget_for(size)}, and the memory budget is "
            f"{size_text(budget.size)}. Raise it (max_memory, --memory), or {remedy}.",
            option="max_memory",
        )


def threads_within(threads: int, each: float, share: float = 1 / 8) -> int:
    """Return how many of `threads` can have `each` bytes in a `share` of the room; at least 1."""
    return max(int(min(threads, share * available_memory() / max(each, 1))), 1)


def reserve_memory(size: float) -> None:
    """Take `size` bytes from the budget of all later steps."""
    if (budget := _budget.get()) is not None:
        budget.reserved += int(size)


@contextmanager
def holding(size: float) -> Iterator[None]:
    """Take `size` bytes from the budget of the steps inside, which do not know of them."""
    reserve_memory(size)
    try:
        yield
    finally:
        reserve_memory(-size)


def release_memory() -> None:
    """Hand freed memory back to the system. Allocators keep it, of no use to large arrays."""
    import pyarrow as pa

    for pool in pa.default_memory_pool(), pa.system_memory_pool():
        pool.release_unused()


def _reserved() -> int:
    return 0 if (budget := _budget.get()) is None else budget.reserved


def size_text(size: float) -> str:
    """Format a number of bytes, as in "1.5 GB"."""
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if size >= 0.9995 * unit:
            return f"{size / unit:.3g} {name}"
    return f"{size:.0f} bytes"
