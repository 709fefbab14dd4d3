"""The decorator of the hot loops."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import njit

from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function on first use, to run without the GIL. `options` are those of `njit`.

    The machine code is cached on disk, if numba finds a folder that it may write to.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            _warn_once_of_no_cache()
            return njit(nogil=True, **options)(function)

    return decorate


@cache
def _warn_once_of_no_cache() -> None:
    warn(
        "No folder can be written to keep compiled code, so every run compiles it again. "
        "To start faster, set NUMBA_CACHE_DIR to a writable folder.",
        FallbackWarning,
    )
