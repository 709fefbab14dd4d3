"""The options by which `predict` and `evaluate` turn probabilities into answers."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli._options import refuse

if TYPE_CHECKING:
    from taxokern.model import Model
    from taxokern.selection._internal import Policy


class Choice(StrEnum):
    probable = "probable"
    similar = "similar"


def _fraction(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="FRACTION", min=0, max=1, help=help)


Choose = Annotated[
    Choice | None,
    typer.Option("--choose", help="The most probable leaf (the default), or the least far off."),
]
MinConfidence = Annotated[
    float | None,
    _fraction("--min-confidence", "Answer with the deepest node that is this probable."),
]
TargetAccuracy = Annotated[
    float | None,
    _fraction("--target-accuracy", "Go as deep as is this often right on known classes."),
]
UnknownRate = Annotated[
    float | None,
    _fraction("--unknown-rate", "The share of known rows to flag as unknown. Default: 0.05."),
]
Top = Annotated[
    int | None, typer.Option("--top", metavar="K", min=1, help="Take the K best leaves.")
]


def given(*values: Any) -> dict[str, Any]:
    """The values of the options above, in their order, by flag."""
    flags = "--choose", "--min-confidence", "--target-accuracy", "--unknown-rate", "--top"
    return dict(zip(flags, values, strict=True))


def policy_for(model: "Model", model_file: Path, asked: dict[str, Any]) -> "Policy":
    """The policy for the options that were `given`, checked against the model before any work."""
    from taxokern.selection._internal import Policy

    policy = Policy(**{flag[2:].replace("-", "_"): v for flag, v in asked.items() if v is not None})
    if not hasattr(model, "decide"):
        refuse(asked, f"needs probabilities to decide by, and {model_file} gives none")
        return policy
    if getattr(model.learner_, "multilabel_", False):
        unfit = {flag: asked[flag] for flag in ("--choose", "--unknown-rate", "--top")}
        refuse(unfit, f"needs one label a row, but {model_file} is multi-label")
    model.learner_.decider_.threshold(policy)  # a target needs held-out predictions
    return policy
