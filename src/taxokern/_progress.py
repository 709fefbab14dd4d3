"""Progress of long loops. The library reports it; the command line draws it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Pass `items` through the current display, if there is one."""
    display = _display.get()
    return items if display is None else display(items, description, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send every `track` call of this thread to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
