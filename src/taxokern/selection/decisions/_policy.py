"""The options by which probabilities become answers."""

from dataclasses import dataclass

import numpy as np

from taxokern._messages import require_choice
from taxokern.exceptions import InputError

# Finer toward 1, where a small step changes many answers.
THRESHOLDS = np.r_[np.linspace(0, 0.8, 81), 1 - np.geomspace(0.2, 1e-4, 200)[1:], 1]


@dataclass(frozen=True)
class Policy:
    """The options of `decide`, which documents them."""

    choose: str = "probable"
    min_confidence: float | None = None
    target_accuracy: float | None = None
    unknown_rate: float = 0.05
    top: int = 1

    def __post_init__(self) -> None:
        require_choice("choose", self.choose, ("probable", "similar"))
        if self.min_confidence is not None and self.target_accuracy is not None:
            raise InputError("Give a minimum confidence or a target accuracy, not both.")
        for name in "min_confidence", "target_accuracy", "unknown_rate":
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                message = f"{name} is a fraction from 0 to 1, such as 0.95; got {value!r}."
                raise InputError(message, option=name)
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a positive integer; got {self.top!r}.", option="top")

    @property
    def cautious(self) -> bool:
        """Whether an answer may stop above the leaves."""
        return self.min_confidence is not None or self.target_accuracy is not None
