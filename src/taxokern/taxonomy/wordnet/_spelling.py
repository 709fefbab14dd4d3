"""From a class name as people spell it to the WordNet words it may stand for."""

import re
import unicodedata
from bisect import bisect
from difflib import get_close_matches
from string import ascii_lowercase

from taxokern.taxonomy.wordnet._database import joined, load_wordnet

# Shortest first: "axes" is more likely "axe" than "ax", and "skis" is no "sky".
_PLURAL_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("oes", "o"), ("ies", "y"), ("men", "man")),
)
_NUMBERING = re.compile(r"^\d+\.(?=\D)")  # As in 001.Black_footed_Albatross.
_ALPHABET_NEIGHBOURS = 12


def normalised(name: str) -> str:
    """`name` as WordNet would write it: lower case, no accents, ``_`` between words."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    text = "".join(letters).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\s_+]+", "_", _NUMBERING.sub("", text)).strip("_")


def matching_words(name: str) -> list[str]:
    """The words that spell the whole of `name`, the closest first, then those of its singular."""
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
        found += sorted(wordnet.spellings.get(joined(form), []), key=form.__ne__)
    return list(dict.fromkeys(found))


def similar_words(name: str) -> list[str]:
    """Words to suggest for a name that WordNet lacks: near spellings, then the name's parts."""
    wordnet = load_wordnet()
    word = normalised(name)
    key = joined(word)
    place = bisect(wordnet.sorted_spellings, key)
    start = max(place - _ALPHABET_NEIGHBOURS, 0)
    nearby = set(wordnet.sorted_spellings[start : place + _ALPHABET_NEIGHBOURS])
    nearby |= wordnet.spellings.keys() & _slips(key)
    close = [wordnet.spellings[near][0] for near in get_close_matches(key, nearby, 2, 0.8)]
    parts = [matching_words(part) for part in re.split(r"[\W_]+", word) if len(part) > 2]
    return list(dict.fromkeys(close + [words[0] for words in parts if words]))


def _slips(word: str) -> set[str]:
    """Every spelling that is one letter added, dropped, changed or swapped away."""
    slips = set()
    for i in range(len(word) + 1):
        left, right = word[:i], word[i:]
        slips |= {left + right[1:], left + right[1:2] + right[:1] + right[2:]}
        slips |= {left + c + rest for c in ascii_lowercase for rest in (right, right[1:])}
    return slips
