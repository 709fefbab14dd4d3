"""The warnings of many fits, as those of one comparison."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from taxokern._messages import TallyWarning

_NUMBERS = re.compile(r"('[^']*')|\d[\d,.]*")  # but not those in a quoted name
_UNCONVERGED = (
    "Some fits stopped before they converged, so a method's score may be a little too low. "
    "The usual causes are a large C, and columns whose scales differ widely."
)


def once_each() -> AbstractContextManager[None]:
    """Show a warning for the first fit only, even if its numbers differ in the others."""
    seen = set[Any]()

    def if_first(message: Any) -> Any:
        is_tally = isinstance(message, TallyWarning)
        key = message.args[::2] if is_tally else _NUMBERS.sub(r"\1", str(message))
        is_first = key not in seen
        seen.add(key)
        return message if is_first else None

    return _edited(if_first)


def without_solver_advice() -> AbstractContextManager[None]:
    """Replace a solver's advice to raise `max_iter` or `tol`, as `compare` has neither."""
    return _edited(lambda m: type(m)(_UNCONVERGED) if isinstance(m, ConvergenceWarning) else m)


@contextmanager
def _edited(edit: Callable[[Any], Any]) -> Iterator[None]:
    """Show what `edit` makes of each warning, unless that is None."""
    show = warnings.showwarning

    def edit_and_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if (edited := edit(message)) is not None:
            show(edited, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = edit_and_show
        yield
