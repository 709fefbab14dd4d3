"""The parts of scientific names: authors, open names such as "Lysandra sp.", and lineages."""

import re

from taxokern.files._internal import composed
from taxokern.taxonomy._names import name_key

RANK_PREFIX = re.compile(r"(?:[a-z]|sk|D_\d+)__")  # As in "g__Bacillus".
_OPEN_TREE_ID = re.compile(r"(?: \([^()]* in [^()]*\))? ott\d+$")
_OPEN_NAME = re.compile(r"(\S+) (?:gen\.? )?(?:spp?|indet|cf|aff|nr)(?:[. \d].*)?")
_BOOTSTRAP = re.compile(r"\(\d+\)$")  # mothur's, as in "Bacteria(100)"

_CAPITAL = r"[^\W\d_a-z]"
_YEAR = r"[12]\d{3}"
_PARTICLE = r"(?:&|ex|et|in|and|d[eu]|de[lnr]|l[ae]|v[ao]n|f\.|fil\.|al\.)"
_WORD = rf"[(\[]*(?:(?:d')?{_CAPITAL}[^\s\d]*+(?:{_YEAR})?|{_YEAR}|{_PARTICLE})[\]),]*(?!\S)"
_AUTHOR = re.compile(rf"(?: {_WORD})+(?=$| (?:subsp|ssp|var|f)\. [a-z])")
_SURNAME = re.compile(rf"{_CAPITAL}(?:[^\W\dA-Z]|\.)")
_TAXON = re.compile(r"[A-Z][a-z]+(?: \([A-Z][a-z]+\))?(?: [a-z×][a-zë.-]*)*")  # noqa: RUF001


def bare_key(name: object) -> str:
    """Return the `name_key` of a name without its author, rank prefix or Open Tree id.

    Examples
    --------
    >>> [bare_key(name) for name in ("Quercus robur L.", "g__Vibrio", "Canis_ott10", "Ford Focus")]
    ['quercus robur', 'vibrio', 'canis', 'ford focus']
    """
    text = composed(str(name))
    if prefix := RANK_PREFIX.match(text):
        text = text[prefix.end() :]
    text = _OPEN_TREE_ID.sub("", " ".join(text.replace("_", " ").split()))
    bare, authors = _AUTHOR.sub("", text), "".join(_AUTHOR.findall(text))
    # After a single word, a capital is not enough to tell an author from the rest of a name.
    cited = _SURNAME.search(authors) and (" " in bare or re.search(r"\.|\d\)|, ?\d", authors))
    return name_key(bare if cited and _TAXON.fullmatch(bare) and not open_group(text) else text)


def open_group(name: object) -> str | None:
    """Return the key of the group that a name such as "Lysandra sp." or "Pieris cf. napi" means."""
    match = _OPEN_NAME.fullmatch(name_key(name))
    return match[1] if match else None


def is_epithet(name: object) -> bool:
    """Return whether `name` could be the second word of a binomial."""
    return re.fullmatch(r"(s__)?[a-z][a-z-]+", str(name)) is not None


def lineage_steps(lineage: str, separator: str = ";") -> list[str]:
    """Split a lineage into names, without the ranks that are empty, such as "g__"."""
    steps = (_BOOTSTRAP.sub("", step.strip()) for step in lineage.split(separator))
    return [step for step in steps if step.strip("_") and not RANK_PREFIX.fullmatch(step)]
