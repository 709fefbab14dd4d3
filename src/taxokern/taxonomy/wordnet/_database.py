"""WordNet 3.0's nouns, from the table that scripts/make_wordnet_table.py makes."""

import re
import zipfile
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

_SEPARATORS = str.maketrans("", "", "_-.'/")
_ID = re.compile(r"n(\d{8})(?:[\W_].*)?")  # Folders often add the name: n02085620-Chihuahua.
_NAME = re.compile(r"(.+)\.n\.(\d{1,9})")


@dataclass(frozen=True, eq=False)
class Synset:
    """One meaning, shared by `words`. Each synset has one object, and compares by identity."""

    offset: str
    lexicographer_file: int
    size: int  # The number of synsets at or below this one.
    parents: tuple["Synset", ...]
    words: tuple[str, ...]
    gloss: str

    @cached_property
    def lineage(self) -> tuple["Synset", ...]:
        """All ancestors through any parent, from the top down, and then the synset itself."""
        return (*dict.fromkeys(above for parent in self.parents for above in parent.lineage), self)


class WordNet:
    """Look-ups in the table. A row is parsed when first needed, which keeps loading short."""

    def __init__(self) -> None:
        table = files(__package__) / "nouns.zip"
        with table.open("rb") as file, zipfile.ZipFile(file) as archive:
            self._rows, self._senses, self.singulars = (
                dict(line.split("\t", 1) for line in archive.read(name).decode().split("\n"))
                for name in ("synsets.tsv", "words.tsv", "plurals.tsv")
            )
            glosses = archive.read("glosses.txt").decode().split("\n")
        self._glosses = dict(zip(self._rows, glosses, strict=True))
        self._synsets: dict[str, Synset] = {}
        self.root = self.synset(next(iter(self._rows)))

    def synset(self, offset: str) -> Synset:
        if offset not in self._synsets:
            file, size, parents, words = self._rows[offset].split("\t")
            above = tuple(map(self.synset, parents.split()))
            gloss = self._glosses[offset]
            synset = Synset(offset, int(file), int(size), above, tuple(words.split()), gloss)
            self._synsets.setdefault(offset, synset)  # Of two threads, the first one wins.
        return self._synsets[offset]

    def senses(self, word: str) -> dict[Synset, int]:
        """Return a lower-case word's synsets in WordNet's order, with their corpus counts."""
        pairs = (sense.partition(":") for sense in self._senses.get(word, "").split())
        return {self.synset(offset): int(count or 0) for offset, _, count in pairs}

    def name(self, synset: Synset) -> str:
        """Return a name such as ``dog.n.01``."""
        word = synset.words[0].lower()
        return f"{word}.n.{list(self.senses(word)).index(synset) + 1:02d}"

    def from_id(self, text: str) -> Synset | None:
        """Return the synset with an id such as ``n02084071`` or ``dog.n.01``, or None."""
        text = text.strip().lower()
        if (match := _ID.fullmatch(text)) and match[1] in self._rows:
            return self.synset(match[1])
        if match := _NAME.fullmatch(text):
            return dict(enumerate(self.senses(match[1].replace(" ", "_")), 1)).get(int(match[2]))
        return None

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """Words by their form without separators: ``diningtable`` leads to ``dining_table``."""
        keys = strip_separators("\n".join(self._senses)).split("\n")
        spellings: dict[str, list[str]] = {}
        for key, word in zip(keys, self._senses, strict=True):
            spellings.setdefault(key, []).append(word)
        return spellings

    @cached_property
    def sorted_spellings(self) -> list[str]:
        return sorted(self.spellings)


def strip_separators(word: str) -> str:
    return word.translate(_SEPARATORS)


@cache
def load_wordnet() -> WordNet:
    return WordNet()
