"""Score a name's senses: by how common and picturable each is, and by the other classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from taxokern.taxonomy.wordnet._database import Synset, load_wordnet

Scores = dict[Synset, float]  # Log odds, up to a constant.

# By lexicographer file. The others hold acts, states, quantities and the like, and count 0.
_PICTURABLE = {
    3: 1.0,  # The most general nouns: person, animal, plant, food.
    5: 1.0,  # Animals.
    6: 1.0,  # Artifacts.
    8: 0.5,  # Body parts.
    13: 1.0,  # Food.
    17: 0.8,  # Natural objects.
    18: 0.4,  # People: most senses are roles or insults, which do not show.
    20: 0.8,  # Plants.
    27: 0.3,  # Substances.
}
_PICTURABLE_WEIGHT = 5.0
_COUNT_WEIGHT = 0.7
_ORDER_WEIGHT = 1.0
_SYNONYM_PENALTY = 1.0  # The synset usually goes by another word.
_CAPITAL_PENALTY = 1.0  # Proper names and trademarks.
_RESPELLING_PENALTY = 1.0  # "Glasses" are spectacles before they are more than one glass.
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
                _PICTURABLE_WEIGHT * _PICTURABLE.get(synset.lexicographer_file, 0.0)
                + _COUNT_WEIGHT * math.log1p(count)
                - _ORDER_WEIGHT * math.log1p(len(scores))
                - _SYNONYM_PENALTY * (synset.words[0].lower() not in words)
                - _CAPITAL_PENALTY * (word not in synset.words)
                - _RESPELLING_PENALTY * (word != words[0])
            )
    return scores


def add_overlap(priors: Sequence[Scores]) -> list[Scores]:
    """Raise the senses that share narrow ancestors with the likely senses of the other names.

    All names are updated at once, so their order does not matter.
    """
    scores = list(priors)
    for _ in range(_ROUNDS):
        shares = [_shares_below(own) for own in scores]
        total: Counter[Synset] = Counter()
        for share in shares:
            total.update(share)
        scores = [
            {s: value + _OVERLAP_WEIGHT * _overlap(s, total, own) for s, value in prior.items()}
            if len(prior) > 1
            else prior
            for prior, own in zip(priors, shares, strict=True)
        ]
    return scores


def _shares_below(scores: Scores) -> dict[Synset, float]:
    """For each ancestor of a name's senses, the chance that the name belongs below it."""
    best = max(scores.values(), default=0.0)
    odds = {synset: math.exp(score - best) for synset, score in scores.items()}
    total = sum(odds.values())
    shares: dict[Synset, float] = defaultdict(float)
    for synset, value in odds.items():
        for ancestor in synset.lineage:
            shares[ancestor] += value / total
    return shares


def _overlap(synset: Synset, total: Counter[Synset], own: dict[Synset, float]) -> float:
    """Along the best path from the root: how much each step narrows, times the company it keeps.

    Counting narrowing and not steps keeps WordNet's finely graded branches from always winning.
    """
    reached: Scores = {}
    for node in synset.lineage:
        company = math.log1p(total[node] - own[node])
        steps = (reached[up] + math.log(up.size / node.size) * company for up in node.parents)
        reached[node] = max(steps, default=0.0)
    return reached[synset]
