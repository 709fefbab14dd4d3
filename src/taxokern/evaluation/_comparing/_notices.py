"""The warnings of many fits, as those of one comparison."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from taxokern._messages import TallyWarning

_NUMBERS = re.compile(r"('[^']*')|\d[\d,.]*")  # but not those in a quoted name
_UNCONVERGED = (
    "Some fits stopped before they converged, so a method's score may be a little too low. "
    "The usual causes are a large C, and columns whose scales differ widely."
)


@contextmanager
def once_each() -> Iterator[None]:
    """Show a warning for the first fit only, even if its numbers differ in the others.

    A solver's advice to raise `max_iter` or `tol` is replaced, as `compare` has neither.
    """
    show, seen = warnings.showwarning, set[Any]()

    def show_first(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, ConvergenceWarning) and "Raise max_iter or tol" in str(message):
            message = ConvergenceWarning(_UNCONVERGED)
        is_tally = isinstance(message, TallyWarning)
        key = getattr(message, "args", ())[::2] if is_tally else _NUMBERS.sub(r"\1", str(message))
        if key not in seen:
            seen.add(key)
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_first
        yield
