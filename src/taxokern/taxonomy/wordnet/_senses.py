"""Choose a WordNet sense for each class name, and store the choices in an editable table."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import atomic_write, read_table, unescape_formula, write_csv
from taxokern.taxonomy.wordnet import _database
from taxokern.taxonomy.wordnet._database import Synset, load_wordnet, normalised

_MIN_LEAD = 1.5  # In log odds. A smaller lead over the second best sense is doubtful.
_N_SUGGESTIONS = 3

Scores = dict[Synset, float]  # Log odds, up to a constant.

# How likely a photo is to show a sense, by lexicographer file. Acts, states and the like get 0.
_CONCRETE = {
    3: 1.0,  # The most general nouns: person, animal, plant, food.
    5: 1.0,  # Animals.
    6: 1.0,  # Artifacts.
    8: 0.5,  # Body parts.
    13: 1.0,  # Food.
    17: 0.8,  # Natural objects.
    18: 0.4,  # People: most senses are roles or insults, which a photo does not show.
    20: 0.8,  # Plants.
    27: 0.3,  # Substances.
}
_CONCRETE_WEIGHT = 5.0
_COUNT_WEIGHT = 0.7
_ORDER_WEIGHT = 1.0
_SYNONYM_PENALTY = 1.0  # Another word is more usual for the synset.
_CAPITAL_PENALTY = 1.0  # Proper names and trademarks.
_RESPELLING_PENALTY = 1.0  # "Glasses" more likely means spectacles than the plural of "glass".
_OVERLAP_WEIGHT = 0.6
_ROUNDS = 4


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
    return list(map(_choose, names, _add_overlap(priors)))


def write_senses(path: str | os.PathLike[str], senses: Sequence[Sense]) -> None:
    """Write a CSV file in which the column ``synset`` can be edited."""
    rows = []
    for sense in senses:
        check = "missing" if sense.synset is None else "doubtful" if sense.doubtful else ""
        rows.append((sense.name, sense.synset, sense.gloss, check, "; ".join(sense.suggestions)))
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


def _candidates(text: str) -> Scores:
    if synset := load_wordnet().from_id(text):
        return {synset: 0.0}
    # ImageNet names a class by all its synonyms: "tench, Tinca tinca".
    first, *others = (_prior_scores(_database.matching_words(part)) for part in text.split(","))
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
            senses = _prior_scores(_database.matching_words(text.partition(".n.")[0]))
            examples = ", ".join(map(_describe, list(senses)[:5])) or "dog.n.01 or n02084071"
            raise InputError(
                f"The sense {text!r} given for {name!r} is not a noun in WordNet 3.0. "
                f"Write a synset such as {examples}.",
                option="senses",
            )
    return fixed


def _choose(name: str, scores: Scores) -> Sense:
    if not scores:
        options = [
            _prior_scores([word]) for word in _database.similar_words(str(name))[:_N_SUGGESTIONS]
        ]
        likeliest = dict.fromkeys(max(option, key=option.__getitem__) for option in options)
        return Sense(name, None, "", False, tuple(map(_describe, likeliest)))
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    doubtful = bool(others) and scores[best] - scores[others[0]] < _MIN_LEAD
    suggestions = tuple(map(_describe, others[:_N_SUGGESTIONS]))
    return Sense(name, load_wordnet().name(best), best.gloss, doubtful, suggestions)


def _describe(synset: Synset) -> str:
    kind = (synset.parents or (synset,))[0].words[0].replace("_", " ")
    return f"{load_wordnet().name(synset)} ({kind})"


def _prior_scores(words: Sequence[str]) -> Scores:
    """Score every sense of `words`, the spellings of one name, without regard to other classes."""
    scores: Scores = {}
    for word in words:
        for synset, count in load_wordnet().senses(word).items():
            if synset in scores:
                continue
            scores[synset] = (
                _CONCRETE_WEIGHT * _CONCRETE.get(synset.lexicographer_file, 0.0)
                + _COUNT_WEIGHT * math.log1p(count)
                - _ORDER_WEIGHT * math.log1p(len(scores))
                - _SYNONYM_PENALTY * (synset.words[0].lower() not in words)
                - _CAPITAL_PENALTY * (word not in synset.words)
                - _RESPELLING_PENALTY * (word != words[0])
            )
    return scores


def _add_overlap(priors: Sequence[Scores]) -> list[Scores]:
    """Raise the scores of senses that share specific ancestors with other names' likely senses.

    All names are updated at once, so their order does not matter.
    """
    scores = list(priors)
    for _ in range(_ROUNDS):
        probabilities = [_ancestor_probabilities(own) for own in scores]
        total: Counter[Synset] = Counter()
        for own in probabilities:
            total.update(own)
        scores = [
            {s: value + _OVERLAP_WEIGHT * _overlap(s, total, own) for s, value in prior.items()}
            if len(prior) > 1
            else prior
            for prior, own in zip(priors, probabilities, strict=True)
        ]
    return scores


def _ancestor_probabilities(scores: Scores) -> dict[Synset, float]:
    """Return, for each ancestor of a name's senses, the probability that the name is below it."""
    best = max(scores.values(), default=0.0)
    odds = {synset: math.exp(score - best) for synset, score in scores.items()}
    total = sum(odds.values())
    probabilities: dict[Synset, float] = defaultdict(float)
    for synset, value in odds.items():
        for ancestor in synset.lineage:
            probabilities[ancestor] += value / total
    return probabilities


def _overlap(synset: Synset, total: Counter[Synset], own: dict[Synset, float]) -> float:
    """Score the best path from the root to `synset` by how many other classes share its steps.

    Each step is weighted by how much it narrows the set of synsets. If all steps counted alike,
    WordNet's most finely divided branches would always win.
    """
    reached: Scores = {}
    for node in synset.lineage:
        others = math.log1p(total[node] - own[node])
        steps = (reached[up] + math.log(up.size / node.size) * others for up in node.parents)
        reached[node] = max(steps, default=0.0)
    return reached[synset]
