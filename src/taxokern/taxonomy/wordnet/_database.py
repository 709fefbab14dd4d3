"""Look up WordNet 3.0's nouns, by id or as people spell them.

scripts/make_wordnet_table.py makes the table.
"""

import re
import unicodedata
import zipfile
from bisect import bisect
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from importlib.resources import files
from string import ascii_lowercase

_SEPARATORS = str.maketrans("", "", "_-.'/")
_ID = re.compile(r"n(\d{8})(?:[\W_].*)?")  # Folders often add the name: n02085620-Chihuahua.
_NAME = re.compile(r"(.+)\.n\.(\d{1,9})")
# Shortest first: "axes" is more likely "axe" than "ax", and "skis" is not "sky".
_PLURAL_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("oes", "o"), ("ies", "y"), ("men", "man")),
)
_NUMBERING = re.compile(r"^\d+\.(?=\D)")  # As in 001.Black_footed_Albatross.
_ALPHABET_NEIGHBOURS = 12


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
        keys = "\n".join(self._senses).translate(_SEPARATORS).split("\n")
        spellings: dict[str, list[str]] = {}
        for key, word in zip(keys, self._senses, strict=True):
            spellings.setdefault(key, []).append(word)
        return spellings

    @cached_property
    def sorted_spellings(self) -> list[str]:
        return sorted(self.spellings)


@cache
def load_wordnet() -> WordNet:
    return WordNet()


def normalised(name: str) -> str:
    """Return `name` as WordNet writes it: lower case, no accents, ``_`` between words."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    text = "".join(letters).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\s_+]+", "_", _NUMBERING.sub("", text)).strip("_")


def matching_words(name: str) -> list[str]:
    """Return the words that match all of `name`, closest first, and then those of its singular."""
    wordnet = load_wordnet()
    word = normalised(name)
    head, gap, last = word.rpartition("_")
    forms = [word, wordnet.singulars.get(word, "")]
    if last in wordnet.singulars:
        forms.append(head + gap + wordnet.singulars[last])
    if len(word) > 3 and not word.endswith("ss"):
        forms += [word[: -len(end)] + stem for end, stem in _PLURAL_ENDINGS if word.endswith(end)]
    found = []
    for form in forms:
        found += sorted(wordnet.spellings.get(form.translate(_SEPARATORS), []), key=form.__ne__)
    return list(dict.fromkeys(found))


def similar_words(name: str) -> list[str]:
    """Suggest words for a name that WordNet lacks: close spellings, then the name's parts."""
    wordnet = load_wordnet()
    word = normalised(name)
    key = word.translate(_SEPARATORS)
    place = bisect(wordnet.sorted_spellings, key)
    start = max(place - _ALPHABET_NEIGHBOURS, 0)
    nearby = set(wordnet.sorted_spellings[start : place + _ALPHABET_NEIGHBOURS])
    nearby |= wordnet.spellings.keys() & _typos(key)
    close = [wordnet.spellings[near][0] for near in get_close_matches(key, nearby, 2, 0.8)]
    parts = [matching_words(part) for part in re.split(r"[\W_]+", word) if len(part) > 2]
    return list(dict.fromkeys(close + [words[0] for words in parts if words]))


def _typos(word: str) -> set[str]:
    """Return every spelling with one letter added, dropped, changed or swapped."""
    typos = set()
    for i in range(len(word) + 1):
        left, right = word[:i], word[i:]
        typos |= {left + right[1:], left + right[1:2] + right[:1] + right[2:]}
        typos |= {left + c + rest for c in ascii_lowercase for rest in (right, right[1:])}
    return typos
