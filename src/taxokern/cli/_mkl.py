"""What the commands know about MKL in particular: its options, and its explanation."""

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from taxokern.cli._console import say, show_table
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.mkl import MKLClassifierCV

_VIEWS_SHOWN = 3
_LEAST_IMPORTANCE = 0.005


def parameters(
    ps: list[str] | None, Cs: list[str] | None, kernels: list[str] | None, scales: list[str] | None
) -> dict[str, Any]:
    """The parameters for the values of -p, -C, --kernel and --scale, checked before any work."""
    from taxokern.views._internal import KERNELS, SCALES

    settings: dict[str, Any] = {"missing": "impute"}
    if ps:
        settings["ps"] = _numbers("-p", ps)
        if min(settings["ps"]) < 1:
            raise InputError("-p must be at least 1, such as 1, 4/3, 2 or inf.")
    if Cs:
        settings["Cs"] = _numbers("-C", Cs)
        if not all(0 < C < math.inf for C in settings["Cs"]):
            raise InputError("-C must be positive and finite, such as 0.1, 1 or 10.")
    if kernels:
        settings["kernel"] = _for_all_or_by_view("--kernel", kernels, KERNELS)
    if scales:
        settings["scale"] = _for_all_or_by_view("--scale", scales, SCALES)
    return settings


def show_reliance(learner: "MKLClassifierCV") -> None:
    """Print, for each class and node, the views that its held-out predictions need most."""
    from taxokern.taxonomy._internal import node_text

    names, classes = [node_text(name) for name in learner.problem_names_], learner.classes_
    if len(names) < len(classes):
        names = [f"{classes[1]} against {classes[0]}"]
    names[len(classes) :] = [f"{name} (inner)" for name in names[len(classes) :]]
    rows = []
    for k, name in enumerate(names):
        lead = [name, f"{learner.p_[k]:.4g}", f"{learner.C_[k]:.3g}"]
        for view in _relied_on(
            learner.view_names_, learner.view_importances_[k], learner.kernel_weights_[k]
        ):
            rows.append(lead + view)
            lead = ["", "", ""]
    say(f"Views that each class{' and inner node' * (len(names) > len(classes))} relies on")
    show_table(["class", "p", "C", "view", "importance", "weight"], rows, "lrrlrr")
    say("Importance: the rise in held-out log loss without the view, over the class's entropy.")


def _relied_on(views: list[str], importances: Any, weights: Any) -> list[list[str]]:
    if any(math.isnan(importance) for importance in importances):
        return [["(too few rows to tell)", "", ""]]
    ranked = sorted(zip(views, importances, weights, strict=True), key=lambda view: -view[1])
    return [
        [view, f"{importance:.1%}", f"{weight:.2f}"]
        for view, importance, weight in ranked[:_VIEWS_SHOWN]
        if importance >= _LEAST_IMPORTANCE
    ] or [["(no single view matters)", "", ""]]


def _numbers(option: str, values: list[str]) -> list[float]:
    texts = [text for value in values for text in value.split(",")]
    try:
        return sorted({math.inf if text == "inf" else float(Fraction(text)) for text in texts})
    except (ValueError, ArithmeticError):
        raise InputError(
            f"{option} takes numbers separated by commas, such as 1,4/3,2, not {','.join(texts)!r}."
        ) from None


def _for_all_or_by_view(
    option: str, values: list[str], choices: tuple[str, ...]
) -> str | dict[str, str]:
    by_view = {view: choice for view, _, choice in (value.rpartition("=") for value in values)}
    for choice in by_view.values():
        if choice not in choices:
            raise InputError(f"{option} must be one of {', '.join(choices)}, not {choice!r}.")
    if "" not in by_view:
        return by_view
    if len(values) > 1:
        raise InputError(f"Give {option} once for all views, or as VIEW=VALUE each time.")
    return by_view[""]
