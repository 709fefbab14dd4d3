"""The methods by which every learner with probabilities gives its answers."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from taxokern.exceptions import InputError
from taxokern.selection._concepts import ConceptDecider, node_index
from taxokern.selection._decider import Decider, Policy
from taxokern.selection._learner import Assessment
from taxokern.selection.tasks._labels import background_of, check_sample_weight
from taxokern.taxonomy import Taxonomy


class DecidingMixin:
    """Goes before a classifier's other bases, and needs a fitted `decider_` and `_assess`."""

    decider_: Decider | ConceptDecider
    classes_: np.ndarray
    predict: Any
    taxonomy: Any

    def _assess(self, X: Any) -> Assessment:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or for multi-label data the mean average precision over known labels.

        A row labelled with an inner node is right if its class lies below that node. Background
        rows are left out, and with no other row the score is NaN.
        """
        check_is_fitted(self)
        if isinstance(self.decider_, Decider):
            tree, labels = self.decider_.tree, column_or_1d(y).tolist()
            others, background = set(labels) - set(self.classes_.tolist()), background_of(self)
            nodes = {} if self.taxonomy is None else _nodes_of(others, tree)
            if nodes or others & set(background):
                answers = self.predict(X).tolist()
                check_consistent_length(answers, labels)
                paths = {answer: {answer, *tree.ancestors(answer)} for answer in set(answers)}
                right = [nodes.get(a, a) in paths[b] for a, b in zip(labels, answers, strict=True)]
                weights = check_sample_weight(sample_weight, len(labels))
                weights *= [label not in background for label in labels]
                return float(np.average(right, weights=weights)) if weights.any() else np.nan
        return super().score(X, y, sample_weight)  # type: ignore[misc]

    def predict_node_proba(self, X: Any) -> pd.DataFrame:
        """A probability for every node of the taxonomy, one a column.

        With one label a row, children add up to their parent. With multi-label data, a parent is
        never below its child.
        """
        probabilities = self._assess_to_decide(X).probabilities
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
        _, probabilities, strangeness = self._assess_to_decide(X)
        if isinstance(self.decider_, ConceptDecider):
            return self.decider_.decide(probabilities, policy)
        return self.decider_.decide(probabilities, strangeness, policy)

    def _assess_to_decide(self, X: Any) -> Assessment:
        if not hasattr(self, "predict_proba"):
            raise InputError("The paper's rule gives no probabilities to decide by. Use 'soft'.")
        return self._assess(X)


def _nodes_of(labels: set[Any], tree: Taxonomy) -> dict[Any, Any]:
    """The node that each label means, if it means one."""
    nodes = {}
    for label in labels:
        with suppress(ValueError):
            nodes[label] = tree.find(label)
    return nodes
