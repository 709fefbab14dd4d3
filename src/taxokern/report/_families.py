"""The order in which pages and plots show views."""

from collections.abc import Hashable, Iterable, Mapping


def by_family(views: Iterable[str], families: Mapping[str, Hashable]) -> list[str]:
    """Return `views` with each family brought together at the position of its first view."""
    groups: dict[Hashable, list[str]] = {}
    for view in views:
        groups.setdefault(families[view], []).append(view)
    return [view for group in groups.values() for view in group]
