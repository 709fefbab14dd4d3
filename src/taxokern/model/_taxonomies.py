"""The forms of a model's `taxonomy` parameter: a tree, the word "learn", or a list of them."""

from typing import Any

import numpy as np

from taxokern.model._learned_taxonomy import learn_taxonomy
from taxokern.selection._internal import encode_targets
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views

LEARN = "learn"


def as_list(taxonomy: Any) -> list[Any]:
    """Return None, one taxonomy or several, as a list."""
    if taxonomy is None:
        return []
    return list(taxonomy) if isinstance(taxonomy, list | tuple) else [taxonomy]


def check_holds_labels(taxonomy: Any, y: Any, background: list[Any]) -> None:
    """Check that the first tree holds all labels but the background, and the others its leaves."""
    if trees := [tree for tree in as_list(taxonomy) if tree != LEARN]:
        labels = [label for label in encode_targets(y).classes.tolist() if label not in background]
        for tree in trees:
            labels = fit_labels(tree, labels)[0].leaves


def with_learned(taxonomy: Any, X: Views, y: Any, background: list[Any]) -> Any:
    """Return `taxonomy`, with a tree learned from `X` in place of the word "learn"."""
    if isinstance(taxonomy, list | tuple):
        return [with_learned(tree, X, y, background) for tree in taxonomy]
    if taxonomy != LEARN:
        return taxonomy
    if background and np.ndim(y) == 1:
        inside = np.array([label not in background for label in np.asarray(y).tolist()])
        X, y = X[inside], np.asarray(y)[inside]
    return learn_taxonomy(X, y)
