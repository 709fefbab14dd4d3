"""The methods by which every learner with probabilities gives its answers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taxokern.selection._concepts import ConceptDecider, node_index
from taxokern.selection._decider import Decider, Policy


class Assessment(NamedTuple):
    """A learner's opinion of n rows. Columns are its classes; for concepts, then inner nodes."""

    scores: np.ndarray
    probabilities: np.ndarray
    strangeness: np.ndarray  # (n,), larger for a row that is less like any class


class DecidingMixin:
    """Needs a fitted `decider_`, and `_assess`."""

    decider_: Decider | ConceptDecider

    def _assess(self, X: Any) -> Assessment:
        raise NotImplementedError

    def predict_node_proba(self, X: Any) -> pd.DataFrame:
        """A probability for every node of the taxonomy, one a column.

        With one label a row, children add up to their parent. With multi-label data, a parent is
        never below its child.
        """
        probabilities = self._assess(X).probabilities
        if isinstance(self.decider_, ConceptDecider):
            return pd.DataFrame(probabilities, columns=node_index(self.decider_.names))
        by_node = self.decider_.node_probabilities(probabilities)
        return pd.DataFrame(by_node, columns=node_index(self.decider_.tree.nodes))

    def decide(
        self,
        X: Any,
        *,
        choose: str = "probable",
        min_confidence: float | None = None,
        target_accuracy: float | None = None,
        unknown_rate: float = 0.05,
        top: int = 1,
    ) -> pd.DataFrame:
        """Answers that may stop at an inner node, or say that a row is of no known class.

        Parameters
        ----------
        X : as for `predict`
        choose : {"probable", "similar"}, default="probable"
            The best leaf is the most probable one, or that of the best expected semantic
            similarity to the truth.
        min_confidence : float, optional
            If the best leaf is less probable than this, answer with the deepest node that is not.
        target_accuracy : float, optional
            Answer as deep as possible, while this share of held-out answers was the true leaf or
            a node above it. It covers rows of known classes only.
        unknown_rate : float, default=0.05
            The share of held-out known rows that the gate on novelty would call unknown.
        top : int, default=1
            How many leaves to list.

        Returns
        -------
        DataFrame
            `label` is the answer, with its `probability`, `rank`, `path` and `training_rows`.
            `status` is "ok", "coarse" or "unknown", and `novelty` runs from 0 to 1. With a
            confidence or a target, an unknown row's label is the root. `leaf` and
            `leaf_probability` are the best leaf's, followed by `leaf_2` and so on.

            For multi-label data it has one column of booleans a concept. Each concept has the
            threshold of its best held-out F1, or `min_confidence`, or the least whose held-out
            precision reached `target_accuracy`.
        """
        policy = Policy(choose, min_confidence, target_accuracy, unknown_rate, top)
        _, probabilities, strangeness = self._assess(X)
        if isinstance(self.decider_, ConceptDecider):
            return self.decider_.decide(probabilities, policy)
        return self.decider_.decide(probabilities, strangeness, policy)
