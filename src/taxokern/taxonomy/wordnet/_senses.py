"""Choose a WordNet sense for each class name, and store the choices in an editable table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import atomic_write, read_table, unescape_formula, write_csv
from taxokern.taxonomy.wordnet._database import Synset, load_wordnet
from taxokern.taxonomy.wordnet._scores import Scores, add_overlap, prior_scores
from taxokern.taxonomy.wordnet._spelling import matching_words, normalised, similar_words

_MIN_LEAD = 1.5  # In log odds. A smaller lead over the second best sense is doubtful.
_N_SUGGESTIONS = 3


@dataclass(frozen=True)
class Sense:
    """The WordNet sense that was chosen for a class name.

    Attributes
    ----------
    name : str
        As it was given.
    synset : str or None
        Such as ``dog.n.01``; None if WordNet lacks the name.
    gloss : str
        The synset's definition.
    doubtful : bool
        Whether another sense scored nearly as well.
    suggestions : tuple of str
        The next best senses or, for a missing name, those of similar words. Each is a synset
        and what it is a kind of, such as ``mouse.n.04 (electronic device)``.
    """

    name: str
    synset: str | None
    gloss: str
    doubtful: bool
    suggestions: tuple[str, ...]


def choose_senses(names: Iterable[str], overrides: Mapping[str, str] | None = None) -> list[Sense]:
    """Choose one sense per distinct name, in the order given.

    `overrides` maps names to a synset (``dog.n.01``, ``n02084071``) or to another word.
    """
    if isinstance(names, str):
        raise TypeError(f"names must be a list of class names, not the string {names!r}.")
    names = list(dict.fromkeys(names))
    fixed = _overridden(names, overrides or {})
    priors = [fixed.get(name) or _candidates(str(name)) for name in names]
    return list(map(_choose, names, add_overlap(priors)))


def write_senses(path: str | os.PathLike[str], senses: Sequence[Sense]) -> None:
    """Write a CSV file in which the column ``synset`` can be edited."""
    rows = [(s.name, s.synset or "", s.gloss, _status(s), "; ".join(s.suggestions)) for s in senses]
    frame = pd.DataFrame(rows, columns=["name", "synset", "gloss", "check", "suggestions"])
    with atomic_write(path) as file:
        write_csv(frame, file)


def read_senses(path: str | os.PathLike[str]) -> dict[str, str]:
    """Read the columns ``name`` and ``synset`` as overrides. Rows without a synset are left out."""
    table = read_table(path)
    name_column, synset_column = table.find("name"), table.find("synset")
    if name_column is None or synset_column is None:
        raise InputError(
            f"{path} needs the columns 'name' and 'synset', but has {listed(table.columns)}. "
            "Start it with the line: name,synset"
        )
    overrides: dict[str, str] = {}
    names = map(unescape_formula, table.text(name_column))
    for row, (name, synset) in enumerate(zip(names, table.text(synset_column), strict=True)):
        if synset and overrides.setdefault(name, synset) != synset:
            raise InputError(
                f"{table.where(row, synset_column)}: {name!r} is both {overrides[name]!r} and "
                f"{synset!r}. Keep one row for it."
            )
    return overrides


def _status(sense: Sense) -> str:
    return "missing" if sense.synset is None else "doubtful" if sense.doubtful else ""


def _candidates(text: str) -> Scores:
    if synset := load_wordnet().from_id(text):
        return {synset: 0.0}
    # ImageNet names a class by all its synonyms: "tench, Tinca tinca".
    first, *others = (prior_scores(matching_words(part)) for part in text.split(","))
    return {s: score for s, score in first.items() if all(s in other for other in others)}


def _overridden(names: Sequence[str], overrides: Mapping[str, str]) -> dict[str, Scores]:
    """Return the candidate senses of the names that have an override, under any spelling."""
    spelled = {normalised(str(name)): text for name, text in overrides.items()}
    known = {normalised(str(name)) for name in names}
    if unused := [name for name in overrides if normalised(str(name)) not in known]:
        warn(f"Senses were given for {listed(unused)}, but no class has such a name.")
    fixed = {}
    for name in names:
        text = overrides.get(name) or spelled.get(normalised(str(name)))
        if not text:
            continue
        text = str(text).partition(" (")[0]  # A suggestion may be pasted whole.
        fixed[name] = _candidates(text)
        if not fixed[name]:
            senses = prior_scores(matching_words(text.partition(".n.")[0]))
            examples = ", ".join(map(_describe, list(senses)[:5])) or "dog.n.01 or n02084071"
            raise InputError(
                f"The sense {text!r} given for {name!r} is not a noun in WordNet 3.0. "
                f"Write a synset such as {examples}.",
                option="senses",
            )
    return fixed


def _choose(name: str, scores: Scores) -> Sense:
    if not scores:
        options = [prior_scores([word]) for word in similar_words(str(name))[:_N_SUGGESTIONS]]
        likeliest = dict.fromkeys(max(option, key=option.__getitem__) for option in options)
        return Sense(name, None, "", False, tuple(map(_describe, likeliest)))
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    doubtful = bool(others) and scores[best] - scores[others[0]] < _MIN_LEAD
    suggestions = tuple(map(_describe, others[:_N_SUGGESTIONS]))
    return Sense(name, load_wordnet().name(best), best.gloss, doubtful, suggestions)


def _describe(synset: Synset) -> str:
    kind = (synset.parents or (synset,))[0].words[0].replace("_", " ")
    return f"{load_wordnet().name(synset)} ({kind})"
