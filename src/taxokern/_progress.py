"""Progress of long loops. The library reports it; the command line draws it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Loop(NamedTuple):
    """What a display is told about a loop. See `track`."""

    description: str
    total: int | None
    unit: str
    minor: bool


Display = Callable[[Iterable[Any], Loop], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(
    items: Iterable[T], description: str, total: int | None, *, unit: str = "", minor: bool = False
) -> Iterable[T]:
    """Pass `items` through the current display, if there is one.

    `total` is None if it is unknown. A `minor` loop is usually quick, so a log omits its start.
    """
    display = _display.get()
    return items if display is None else display(items, Loop(description, total, unit, minor))


def has_display() -> bool:
    """Return whether the loops of this thread are sent to a display."""
    return _display.get() is not None


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send every `track` call of this thread to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
