"""The results per class on a model's page. Each task has a subclass and a template."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from taxokern.evaluation import Evaluation
from taxokern.report.pages._tables import MAX_CLASSES


class ClassResults(ABC):
    """`names` are the labels that have rows, in `order`. `shown` are those that get a figure."""

    template: str

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        self.predictions, self.y, self.scores = result._predictions, result._y, result.scores
        self.column_of = {name: j for j, name in enumerate(self.predictions.classes.tolist())}
        self._position = {name: at for at, name in enumerate(order)}
        self.names = self._in_order(self.scores["classes"])
        known = [name for name in self.names if name in self.column_of]
        self.shown = self._in_order(sorted(known, key=self.score)[:MAX_CLASSES])

    @abstractmethod
    def score(self, name: str) -> float:
        """Return the main score of a class."""

    @abstractmethod
    def node_score(self, name: str, classes: list[str]) -> tuple[str, float] | None:
        """Return the name and value of the score of a node, which has `classes` at or below it."""

    @abstractmethod
    def truth(self, name: str) -> np.ndarray:
        """Return 1 for the rows that have this label, 0 for the others, and NaN if unknown."""

    @abstractmethod
    def caption(self, row: int, *, missed: bool) -> str:
        """Describe the mistake of a false negative, if `missed`, or else of a false positive."""

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """Return the table of "classes", and the other values that `template` needs."""

    def size(self, name: str) -> int:
        return self.scores["classes"][name]["rows"]

    def ranked_rows(self, name: str) -> np.ndarray:
        """Return the rows whose truth is known, by falling probability and then score."""
        j, outputs = self.column_of[name], (self.predictions.scores, self.predictions.probabilities)
        order = np.lexsort([-key[:, j].astype(float) for key in outputs if key is not None])
        return order[~np.isnan(self.truth(name)[order])]

    def _in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: self._position.get(name, len(self._position)))
