"""The table of methods that `fit` offers, and their learners' parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from taxokern._memory import budget_bytes
from taxokern.exceptions import InputError
from taxokern.metric import TreeOfMetricsCV
from taxokern.mkl import MKLClassifierCV
from taxokern.model import KernelForest
from taxokern.views._internal import KERNELS, SCALES
from taxokern.workflows._options import Method, Options
from taxokern.workflows._reading import NEEDS_FEATURES


@dataclass(frozen=True)
class MethodSpec:
    """A learner, the options that it takes and not every method does, and the input it takes."""

    learner: Callable[..., Any]
    options: tuple[str, ...]
    multilabel: bool = False
    precomputed: bool = False
    several_taxonomies: bool = False


_SVM = ("p", "C", "memory", "landmarks", "background")
METHODS = {
    Method.mkl: MethodSpec(
        MKLClassifierCV, (*_SVM, "kernel", "scale"), multilabel=True, precomputed=True
    ),
    Method.tom: MethodSpec(TreeOfMetricsCV, ("metric", "rule")),
    Method.forest: MethodSpec(KernelForest, _SVM, several_taxonomies=True),
}


def make_learner(options: Options) -> Any:
    """Return the unfitted learner. An option that its method does not take is an error."""
    learner, precomputed = options.learner, options.reading.precomputed
    method = METHODS[learner.method]
    if precomputed:
        learner.refuse(NEEDS_FEATURES, "attributes")
        if not method.precomputed:
            raise InputError(f"--method {learner.method} {NEEDS_FEATURES}.", option="--method")
    for group in learner, options.mkl:
        for name in group.given():
            takers = [key for key, other in METHODS.items() if name in other.options]
            if takers and learner.method not in takers:
                group.refuse(f"applies only to --method {' or '.join(takers)}", name)
    parameters = {
        "cv": learner.cv,
        "background": learner.background,
        "metric": learner.metric and learner.metric.value,
        "rule": learner.rule and learner.rule.value,
        "views": "precomputed" if precomputed else None,
    }
    given = {name: value for name, value in parameters.items() if value is not None}
    return method.learner(**given, **learning_parameters(options))


def learning_parameters(options: Options) -> dict[str, Any]:
    """Return checked arguments for a learner, `compare` or `analyze`."""
    mkl, run = options.mkl, options.run
    if options.reading.precomputed:
        mkl.refuse(NEEDS_FEATURES, "kernel", "scale", "landmarks")
    parameters: dict[str, Any] = {"missing": "impute", "random_state": run.seed, "n_jobs": run.jobs}
    if mkl.p:
        parameters["ps"] = _numbers("-p", mkl.p)
        if min(parameters["ps"]) < 1:
            raise InputError("-p must be at least 1, such as 1, 4/3, 2 or inf.", option="-p")
    if mkl.C:
        parameters["Cs"] = _numbers("-C", mkl.C)
        if not all(0 < C < math.inf for C in parameters["Cs"]):
            raise InputError("-C must be positive and finite, such as 0.1, 1 or 10.", option="-C")
    if mkl.kernel:
        parameters["kernel"] = _for_all_or_per_view("--kernel", mkl.kernel, KERNELS)
    if mkl.scale:
        parameters["scale"] = _for_all_or_per_view("--scale", mkl.scale, SCALES)
    if mkl.memory is not None:
        budget_bytes(mkl.memory)  # a wrong size fails before the data are read
        parameters["max_memory"] = mkl.memory
    if mkl.landmarks:
        parameters["landmarks"] = mkl.landmarks
    return parameters


def _numbers(flag: str, values: list[str]) -> list[float]:
    text = ",".join(values)
    try:
        return sorted({math.inf if x == "inf" else float(Fraction(x)) for x in text.split(",")})
    except (ValueError, ArithmeticError):
        raise InputError(
            f"{flag} takes numbers separated by commas, such as 1,4/3,2, not {text!r}.", option=flag
        ) from None


def _for_all_or_per_view(
    flag: str, values: list[str], choices: tuple[str, ...]
) -> str | dict[str, str]:
    per_view = {view: choice for view, _, choice in (value.rpartition("=") for value in values)}
    for choice in per_view.values():
        if choice not in choices:
            message = f"{flag} must be one of {', '.join(sorted(choices))}, not {choice!r}."
            raise InputError(message, option=flag)
    if "" not in per_view:
        return per_view
    if len(values) > 1:
        raise InputError(f"Give {flag} once for all views, or as VIEW=NAME each time.", option=flag)
    return per_view[""]
