"""Helpers for errors and warnings."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

from taxokern.exceptions import InputError, InputWarning


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Join the first `limit` names. Only text is quoted, so that 1 and '1' can be told apart."""
    spelled = [str(name) if isinstance(name, Number) else f"'{name}'" for name in names]
    more = f" and {len(spelled) - limit} more" if len(spelled) > limit else ""
    return (", ".join(spelled[:limit]) or "none") + more


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 image" or "2,501 images"."""
    plural = {"class": "classes", "leaf": "leaves"}.get(noun, f"{noun}s")
    return f"{number:,} {noun if number == 1 else plural}"


def require_choice(what: str, value: Any, choices: Collection[str]) -> None:
    """Check that `value` is one of `choices`. `what` is a parameter's name, or a phrase."""
    if not isinstance(value, str) or value not in choices:
        message = f"{what} must be one of {listed(choices, len(choices))}; got {value!r}."
        raise InputError(message, option=what if what.isidentifier() else None)


def check_number(value: Any, name: str, kind: Any, **bounds: Any) -> None:
    """Run scikit-learn's `check_scalar`, with an `InputError` for a value out of range."""
    from sklearn.utils import check_scalar

    try:
        check_scalar(value, name, kind, **bounds)
    except ValueError as error:
        raise InputError(str(error), option=name) from None


def warn(message: str | Warning, category: type[Warning] = InputWarning) -> None:
    """Issue a warning that points at the nearest caller outside taxokern."""
    frame, level = inspect.currentframe(), 1
    # A cached property puts a frame of functools between two of ours.
    while frame and frame.f_globals.get("__name__", "").startswith(("taxokern.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class TallyWarning(InputWarning):
    """A warning that `tallied` can add up. Its arguments are text, a count or a set, and text."""

    def __str__(self) -> str:
        before, amount, after = self.args
        return f"{before}{listed(sorted(amount)) if isinstance(amount, set) else amount}{after}"


@contextmanager
def tallied() -> Iterator[None]:
    """Delay each `TallyWarning` until the block ends, and issue it once with its total."""
    show, totals = warnings.showwarning, dict[tuple[str, str], Any]()

    def add_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if not isinstance(message, TallyWarning):
            show(message, *details, **more)
            return
        before, amount, after = message.args
        if isinstance(amount, set):
            totals.setdefault((before, after), set()).update(amount)
        else:
            totals[before, after] = totals.get((before, after), 0) + amount

    with warnings.catch_warnings():
        warnings.showwarning = add_or_show
        yield
    for (before, after), total in totals.items():
        warnings.warn(TallyWarning(before, total, after), stacklevel=3)
