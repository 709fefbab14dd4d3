"""The options of `decide`, which both kinds of decider take, and those of forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.selection._priors import NAMED_PRIORS

# Finer toward 1, where a small step changes many answers.
THRESHOLDS = np.r_[np.linspace(0, 0.8, 81), 1 - np.geomspace(0.2, 1e-4, 200)[1:], 1]
_CAUTIONS = ("min_confidence", "target_accuracy", "target_precision")


class Settled(NamedTuple):
    """What a policy comes to for one model."""

    threshold: Any  # a number, or for multi-label data one per label
    factors: np.ndarray | None = None  # (k,), by which the prior multiplies the probabilities

    @staticmethod
    def of(policy: "Policy") -> "Settled":
        """Return that of a policy that a decider's `settle` has filled in."""
        assert policy.settled is not None
        return policy.settled


@dataclass(frozen=True, eq=False)
class Policy:
    """The options of `decide`, which documents them. A decider's `settle` fills in `settled`."""

    choose: str = "probable"
    min_confidence: float | None = None
    target_accuracy: float | None = None
    unknown_rate: float = 0.05
    top: int = 1
    target_precision: float | None = None
    prior: Any = "training"
    settled: Settled | None = None
    positive: Any = None  # of two classes, the one whose sensitivity is scored
    coverage: float = 0.9  # of a regression's prediction intervals
    times: Sequence[float] = ()  # at which a survival model gives its probabilities

    def __post_init__(self) -> None:
        require_choice("choose", self.choose, ("probable", "similar"))
        if isinstance(self.prior, str):
            require_choice("prior", self.prior, NAMED_PRIORS)
        if len(given := [name for name in _CAUTIONS if getattr(self, name) is not None]) > 1:
            first, second, *_ = (name.replace("min", "minimum").replace("_", " ") for name in given)
            raise InputError(f"Give a {first} or a {second}, not both.")
        for name in *_CAUTIONS, "unknown_rate":
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                message = f"{name} is a fraction from 0 to 1, such as 0.95; got {value!r}."
                raise InputError(message, option=name)
        if not 0 < self.coverage < 1:
            message = (
                f"coverage is a fraction between 0 and 1, such as 0.95; got {self.coverage!r}."
            )
            raise InputError(message, option="coverage")
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a positive integer; got {self.top!r}.", option="top")

    @property
    def cautious(self) -> bool:
        """Whether an answer may stop above the leaves."""
        return self.min_confidence is not None or self.target is not None

    @property
    def target(self) -> float | None:
        """The target accuracy or precision."""
        return self.target_precision if self.target_accuracy is None else self.target_accuracy

    @property
    def has_prior(self) -> bool:
        """Whether the probabilities are to be changed from those that the learner gives."""
        return not (isinstance(self.prior, str) and self.prior == "training")
