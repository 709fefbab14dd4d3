"""Wording that errors and notices share."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

from taxokern.exceptions import InputError, InputWarning


def listed(names: Iterable[object], limit: int = 8) -> str:
    """The first few names. Only text is quoted, so that 1 and '1' can be told apart."""
    spelled = [str(name) if isinstance(name, Number) else f"'{name}'" for name in names]
    more = f" and {len(spelled) - limit} more" if len(spelled) > limit else ""
    return (", ".join(spelled[:limit]) or "none") + more


def require_choice(what: str, value: Any, choices: Collection[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be one of {listed(choices, len(choices))}; got {value!r}.")


class TallyWarning(InputWarning):
    """A notice made of some text, a count or a set of names, and more text."""

    def __str__(self) -> str:
        before, amount, after = self.args
        return f"{before}{listed(sorted(amount)) if isinstance(amount, set) else amount}{after}"


@contextmanager
def tallied() -> Iterator[None]:
    """Hold back each `TallyWarning` until the end, and then give it once for all batches."""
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
