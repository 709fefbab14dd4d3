"""Score a name's senses by how common and concrete each is, and by the other classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from taxokern.taxonomy.wordnet._database import Synset, load_wordnet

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


def prior_scores(words: Sequence[str]) -> Scores:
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


def add_overlap(priors: Sequence[Scores]) -> list[Scores]:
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
