"""Priors: how common each class is among the rows to predict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.selection._labels import find_nodes
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import node_text

NAMED_PRIORS = ("training", "uniform")
# Stands for a probability of 0, so that a row survives a prior that rules out all it voted for.
TINY = 1e-30


def class_shares(prior: Any, tree: Taxonomy, classes: list[Any]) -> np.ndarray:
    """Return a share for each of `classes`, from "uniform", a mapping, or numbers in order."""
    if isinstance(prior, str):
        return np.full(len(classes), 1 / len(classes))
    if isinstance(prior, Mapping | pd.Series):
        prior = _in_order(list(prior.items()), tree, classes)
    try:
        shares = np.array(prior, np.float64)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(classes),):
        raise InputError(
            f"The prior must be one number for each of the {len(classes)} classes, by name or in "
            "the order of classes_.",
            option="prior",
        )
    if len(wrong := np.flatnonzero(~np.isfinite(shares) | (shares < 0))):
        names = listed(classes[k] for k in wrong)
        raise InputError(f"The prior of {names} must be finite and not negative.", option="prior")
    if not shares.any():
        raise InputError("The prior is 0 for every class. Give some a share.", option="prior")
    return shares / shares.sum()


def _in_order(pairs: list[tuple[Any, Any]], tree: Taxonomy, classes: list[Any]) -> list[Any]:
    by_text = {node_text(name): name for name in classes}
    respelled = find_nodes(tree, (name for name, _ in pairs if node_text(name) not in by_text))
    shares, others = {}, []
    for name, share in pairs:
        text = node_text(respelled.get(name, name))
        if text in shares:
            raise InputError(f"The prior gives {text!r} twice. Keep one share.", option="prior")
        if text in by_text:
            shares[text] = share
        else:
            others.append(name)
    if lacking := [text for text in by_text if text not in shares]:
        hint = f" It names {listed(others)}, which the model does not have." if others else ""
        raise InputError(
            f"The prior lacks {listed(lacking)}. Give every class a share, and 0 to rule one "
            f"out.{hint}",
            option="prior",
        )
    if others:
        warn(f"Ignored {listed(others)} in the prior, as the model has no such class.")
    return [shares[text] for text in by_text]


def reweighted(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Apply Bayes' rule. `factors` holds each class's new share over its old one."""
    weighted = np.maximum(probabilities, TINY, dtype=np.float64) * factors
    return weighted / weighted.sum(axis=1, keepdims=True)
