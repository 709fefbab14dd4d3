"""Match a class name, as people spell it, to words of WordNet."""

import re
import unicodedata
from bisect import bisect
from difflib import get_close_matches
from string import ascii_lowercase

from taxokern.taxonomy.wordnet._database import load_wordnet, strip_separators

# Shortest first: "axes" is more likely "axe" than "ax", and "skis" is not "sky".
_PLURAL_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("oes", "o"), ("ies", "y"), ("men", "man")),
)
_NUMBERING = re.compile(r"^\d+\.(?=\D)")  # As in 001.Black_footed_Albatross.
_ALPHABET_NEIGHBOURS = 12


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
        found += sorted(wordnet.spellings.get(strip_separators(form), []), key=form.__ne__)
    return list(dict.fromkeys(found))


def similar_words(name: str) -> list[str]:
    """Suggest words for a name that WordNet lacks: close spellings, then the name's parts."""
    wordnet = load_wordnet()
    word = normalised(name)
    key = strip_separators(word)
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
