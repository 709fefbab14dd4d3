"""What the model's held-out answers say about the person's, and the other way round."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from taxokern.labelling._checklist import Checklist
from taxokern.labelling._pile import Pile
from taxokern.labelling._quick_model import QuickModel
from taxokern.labelling._sheet import RANDOM, Answer
from taxokern.model._internal import near_duplicates
from taxokern.selection._internal import merge_groups

_DOUBTFUL = 0.1  # a label's probability, relative to the best class's, that is worth a second look
_FEWEST = 3  # photos of a class, so that it is still known when one is held out


def accuracy(
    model: QuickModel, answers: Mapping[int, Answer], checklist: Checklist
) -> dict[str, float] | None:
    """Score the photos that were drawn at random, each by the model that was fitted without it."""
    sample = {p: a.labels for p, a in answers.items() if RANDOM in a.marks and a.labels}
    rows = np.flatnonzero(np.isin(model.pile.photos, list(sample)))
    if not len(rows) or not model.classes:
        return None
    right = 0
    for row in rows.tolist():
        [guess], labels = model.guesses(row, top=1), sample[model.pile.photos[row]]
        # A class that only this photo has is unknown to the model without it.
        n_other_photos = model.sizes[model.classes.index(guess)] - (guess in labels)
        is_known = guess in model.names or n_other_photos > 0
        right += bool(is_known and any(checklist.covers(label, guess) for label in labels))
    low, high = binomtest(right, len(rows)).proportion_ci(method="wilson")
    return {"checked": len(rows), "right": right, "low": float(low), "high": float(high)}


def doubtful_rows(model: QuickModel, answers: Mapping[int, Answer]) -> list[int]:
    """Return the labelled rows that the other labels contradict, the worst first."""
    columns, margins = {name: j for j, name in enumerate(model.classes)}, {}
    for row in np.flatnonzero(np.isin(model.pile.photos, list(answers))).tolist():
        answer, probabilities = answers[model.pile.photos[row]], model.probabilities[row]
        own = [columns[label] for label in answer.labels if label in columns]
        if not own or answer.is_rechecked or model.sizes[own].max() < _FEWEST:
            continue
        if (odds := probabilities[own].max() / probabilities.max()) <= _DOUBTFUL:
            margins[row] = odds
    return sorted(margins, key=margins.__getitem__)


def duplicate_groups(pile: Pile, paths: Sequence[Path]) -> list[list[int]]:
    """Return the groups of photos that are copies of each other, the surest first."""
    pairs = near_duplicates(pile.views, [paths[p] for p in pile.photos])
    rows, others = pairs[["row", "other"]].to_numpy(int).T
    group_of = merge_groups(np.arange(len(pile.photos)), rows, others)
    return [pile.photos[group_of == group].tolist() for group in dict.fromkeys(group_of[rows])]
