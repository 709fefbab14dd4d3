"""The names that a person can choose from, and which of them are coarser than a class."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from taxokern.exceptions import InputError
from taxokern.files._internal import composed
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import name_key, node_text

_LONGEST_NAME = 500


class Checklist:
    """The classes that `descriptions` names, and the nodes of `taxonomy`."""

    def __init__(
        self, descriptions: Mapping[str, str] | None = None, taxonomy: Taxonomy | None = None
    ) -> None:
        self.descriptions, self.taxonomy = dict(descriptions or {}), taxonomy
        self._names = [*map(node_text, taxonomy.nodes[1:] if taxonomy else []), *self.descriptions]
        self._spellings = {name_key(name): name for name in self._names}
        self.node_of = cache(self._find)

    def entries(self, in_use: Iterable[str]) -> list[dict[str, Any]]:
        """Return what the page's type-ahead offers: the checklist, and the labels `in_use`."""
        in_use = set(in_use)
        described = {name_key(name): text for name, text in self.descriptions.items()}
        entries = []
        for name in sorted({*in_use, *self.spelled(self._names, in_use)}, key=str.casefold):
            tree, node, text = self.taxonomy, self.node_of(name), described.get(name_key(name))
            parent = tree.parent(node) if tree and node is not None else None
            entries.append(
                {
                    "name": name,
                    "description": text if text and name_key(text) != name_key(name) else "",
                    "parent": "" if parent is None else node_text(parent),
                    "coarse": self.is_coarse(name),
                }
            )
        return entries

    def spelled(self, names: Iterable[str], in_use: Iterable[str]) -> list[str]:
        """Return `names` as the labels `in_use` or the checklist spell them, if they do."""
        in_use = set(in_use)
        known = self._spellings | {name_key(name): name for name in sorted(in_use)}
        return [n if n in in_use else known.get(name_key(n), n) for n in names]

    def labels(self, typed: object, in_use: Iterable[str]) -> tuple[str, ...]:
        """Return the sorted labels that a list of typed names stands for."""
        if not isinstance(typed, list) or not all(isinstance(name, str) for name in typed):
            raise InputError("The labels must be a list of names.")
        names = [composed(" ".join(name.split())) for name in typed]
        for name in names:
            if not 0 < len(name) <= _LONGEST_NAME or any(map(_is_unwritable, name)):
                raise InputError(f"{name[:40]!r} cannot be a label. Type a short, plain name.")
        return tuple(sorted({*self.spelled(names, in_use)}))

    def is_coarse(self, name: str) -> bool:
        """Return whether `name` is a group of classes, such as a genus."""
        node = self.node_of(name)
        return bool(self.taxonomy and node is not None and self.taxonomy.children(node))

    def covers(self, answer: str, guess: str) -> bool:
        """Return whether `guess` is `answer`, or lies below it in the taxonomy."""
        if self.taxonomy is None or (node := self.node_of(guess)) is None:
            return answer == guess
        return self.node_of(answer) in (node, *self.taxonomy.ancestors(node))

    def _find(self, name: str) -> Any:
        try:
            return self.taxonomy and self.taxonomy.find(name)
        except InputError:  # a new class
            return None


def _is_unwritable(character: str) -> bool:
    return character < " " or "\ud800" <= character <= "\udfff"
