"""The piles into which predictions fall: one per answer, and a few for items without one."""

import numpy as np
import pandas as pd

from taxokern.selection._internal import MultilabelDecider, Predictions, Summary
from taxokern.taxonomy._internal import Node, node_text

# The kinds of pile. Only the first has a name, which is the answer.
NAMED = "named"
UNNAMED = UNKNOWN, UNSURE, NO_LABEL, UNREADABLE = "unknown", "unsure", "no-label", "unreadable"


def possible_answers(summary: Summary) -> dict[str, Node]:
    """Return every class and group that a model can answer with, by the text of its label."""
    inner = [] if summary.taxonomy is None else summary.taxonomy.internal_nodes
    nodes = [*summary.classes.tolist(), *summary.scored_nodes, *inner]
    return {node_text(node): node for node in nodes}


def piles_of(predictions: Predictions) -> pd.DataFrame:
    """Return the `row`, `kind`, `name`, `probability` and `guess` of each item in each pile.

    An item with several labels is in the pile of each, but not in those of the groups above them.
    For an item without an answer, `guess` is the best class and `probability` is that of the guess.
    """
    if (answers := predictions.answers) is None:
        chosen = _most_specific(predictions)
        named = chosen.sum(axis=1) > 0
        chosen[~named, predictions.scores[~named].argmax(axis=1)] = True
        rows, columns = np.nonzero(chosen)
        kinds = np.where(named[rows], NAMED, NO_LABEL)
        names = guesses = predictions.classes[columns]
        known = predictions.probabilities
        probabilities = np.full(len(rows), np.nan) if known is None else known[rows, columns]
    else:
        rows = np.arange(len(answers))
        names, guesses = (answers[name].map(node_text).to_numpy(str) for name in ("label", "leaf"))
        tree = predictions.summary.taxonomy
        is_class = np.isin(names, predictions.classes[: len(predictions.summary.classes)])
        is_root = ~is_class if tree is None else names == node_text(tree.root)
        kinds = np.select([answers["status"] == "unknown", is_root], [UNKNOWN, UNSURE], NAMED)
        probabilities = np.where(
            kinds == NAMED, answers["probability"], answers["leaf_probability"]
        )
    n_errors = len(predictions.errors)
    piles = {
        "row": np.array([*predictions.rows[rows], *predictions.errors], int),
        "kind": np.r_[kinds, [UNREADABLE] * n_errors],
        "name": [*np.where(kinds == NAMED, names, "").tolist(), *[""] * n_errors],
        "probability": np.r_[probabilities, [np.nan] * n_errors],
        "guess": [*guesses.tolist(), *predictions.errors.values()],
    }
    return pd.DataFrame(piles).sort_values("row", kind="stable")


def _most_specific(predictions: Predictions) -> np.ndarray:
    chosen, decider = predictions.chosen, predictions.summary.decider
    if isinstance(decider, MultilabelDecider):
        return chosen & (chosen.astype(float) @ decider.above == 1)
    return chosen.copy()
