"""Wording that errors and notices share."""

from collections.abc import Iterable
from numbers import Number


def listed(names: Iterable[object], limit: int = 8) -> str:
    """The first few names. Only text is quoted, so that 1 and '1' can be told apart."""
    spelled = [str(name) if isinstance(name, Number) else f"'{name}'" for name in names]
    more = f" and {len(spelled) - limit} more" if len(spelled) > limit else ""
    return (", ".join(spelled[:limit]) or "none") + more
