"""The names of the methods, and which of them run."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.selection._internal import Targets

FIT, SINGLE, AVERAGE = "MKL", "best single view", "average kernel"
PER_CLASS, ONE_P = "p per class", "one p for all"
COVARIATES, LOGISTIC = "covariates alone", "logistic regression"
LASSO, FOREST, BOOSTING = "lasso", "random forest", "boosting"
FOR_SURVIVAL = {LASSO: "lasso Cox", FOREST: "forest on Cox residuals", BOOSTING: "boosted Cox"}
NEIGHBOURS = (
    *("Euclidean k-NN", "LMNN", "multi-metric LMNN"),
    *("tree", "tree + sparsity", "tree + disjoint"),
)
TAXONOMY_COMPARISON = "A comparison with a taxonomy"
_MOST_CLASSES = 30  # lasso and boosting take time for each, so with more they must be asked for


def p_name(p: float) -> str:
    """Return a name such as "p = 1.125" or "p = 4/3"."""
    if p == np.inf:
        return AVERAGE
    spellings = f"{p:g}", Fraction(p).limit_denominator(100)
    return f"p = {next((text for text in spellings if float(text) == p), p)}"


def label_of(method: str) -> str:
    """Return the name that people are shown, in which p cannot be taken for a p-value."""
    if method.startswith("p = "):
        return f"MKL with norm {method.removeprefix('p = ')}"
    return {ONE_P: "MKL with one norm", PER_CLASS: "MKL with a norm per class"}.get(method, method)


def is_variant(method: str) -> bool:
    """Whether this is MKL on fixed kernels, and thus no baseline."""
    return label_of(method) != method


def fixed_fit_method(targets: Targets) -> str:
    """Return the method that does what a classifier with ``metric="none"`` does."""
    return ONE_P if len(targets.classes) > 2 and not targets.task.multilabel else PER_CLASS


def shares_grid(targets: Targets, adjusted: bool) -> bool:
    """Whether the kernel methods come from one search, and not from an estimator each."""
    return targets.outcomes is None and not adjusted


def method_names(
    methods: Sequence[str] | None,
    ps: Sequence[float],
    targets: Targets,
    has_taxonomy: bool,
    adjusted: bool = False,
) -> list[str]:
    """Return the methods to run, in the order of the table. Case and spaces do not matter."""
    renamed = FOR_SURVIVAL if targets.task.name == "survival" else {}
    variants, usual = [p_name(p) for p in ps if p != np.inf], shares_grid(targets, adjusted)
    offered = [FIT, *[COVARIATES] * adjusted, SINGLE, AVERAGE, *variants]
    offered += [fixed_fit_method(targets), PER_CLASS] * usual
    offered += [LOGISTIC] * (targets.outcomes is None)
    offered += [renamed.get(name, name) for name in (LASSO, FOREST, BOOSTING)]
    offered = list(dict.fromkeys(offered))
    if has_taxonomy:
        if targets.outcomes is not None:
            message = f"A taxonomy is a tree of classes, and {targets.task.name} has none."
            raise InputError(f"{message} Leave it out.", option="taxonomy")
        targets.class_codes(TAXONOMY_COMPARISON)
        offered += NEIGHBOURS
    if methods is None:
        slow = [LASSO, BOOSTING] * (len(targets.classes) > _MOST_CLASSES) + variants * (not usual)
        return [name for name in offered if name not in slow]

    aliases = {"p=inf": AVERAGE, "p=infinity": AVERAGE} | renamed
    known = aliases | {spelling: name for name in offered for spelling in (name, label_of(name))}
    by_key = {_key(spelling): name for spelling, name in known.items()}
    asked = [methods] if isinstance(methods, str) else list(methods)
    if not all(isinstance(name, str) for name in asked):
        raise InputError("methods takes names. Give your own as estimators=.", option="methods")
    if unknown := [name for name in asked if _key(name) not in by_key]:
        hint = " A taxonomy adds the nearest-neighbour methods."
        raise InputError(
            f"There is no method {listed(unknown)} for these data. Choose from "
            f"{listed(offered, len(offered))}.{hint * (not has_taxonomy and usual)}",
            option="methods",
        )
    wanted = {AVERAGE, COVARIATES, *(by_key[_key(name)] for name in asked)}
    return [name for name in offered if name in wanted]


def _key(name: str) -> str:
    return "".join(name.lower().split())
