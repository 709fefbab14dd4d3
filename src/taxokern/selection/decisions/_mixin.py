"""The methods by which every learner with probabilities gives its answers."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern.exceptions import InputError
from taxokern.selection._learner import Assessment
from taxokern.selection.decisions._multiclass import Decider
from taxokern.selection.decisions._multilabel import MultilabelDecider
from taxokern.selection.decisions._policy import Policy


class DecidingMixin:
    """Goes before a classifier's other bases, and needs a fitted `decider_` and `_assess`."""

    decider_: Decider | MultilabelDecider
    _assess: Callable[..., Assessment]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return accuracy, or for multi-label data the mean average precision over known labels.

        A row labelled with an inner node is right if its class lies below that node. Background
        rows are left out, and with no other row the score is NaN.
        """
        check_is_fitted(self)
        return self.decider_.score(self, X, y, sample_weight)

    def predict_node_proba(self, X: Any) -> pd.DataFrame:
        """Return probabilities with one column per node of the taxonomy.

        With one label per row, children sum to their parent. With multi-label data, a parent is
        never below its child.
        """
        probabilities = self._assess_to_decide(X).probabilities
        return self.decider_.node_table(probabilities)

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
        """Return answers that may stop at an inner node, or say that a row is of no known class.

        Parameters
        ----------
        X : as for `predict`
        choose : {"probable", "similar"}, default="probable"
            The best leaf is the most probable one, or that of the best expected semantic
            similarity to the truth.
        min_confidence : float, optional
            If the best leaf is less probable than this, answer with the deepest node that is not.
        target_accuracy : float, optional
            Give the most specific answers that were right this often on held-out rows of known
            classes. An answer is right if it is the true leaf or a node above it.
        unknown_rate : float, default=0.05
            The fraction of held-out rows of known classes that would be flagged as unknown.
        top : int, default=1
            How many leaves to list.

        Returns
        -------
        DataFrame
            `label` is the answer, with its `probability`, `rank`, `path` and `training_rows`.
            `status` is "ok", "coarse" or "unknown", and `novelty` runs from 0 to 1. With a
            confidence or a target, an unknown row's label is the root. `leaf` and
            `leaf_probability` are the best leaf's, followed by `leaf_2` and so on.

            For multi-label data it has one column of booleans per label. Each label has the
            threshold of its best held-out F1, or `min_confidence`, or the least whose held-out
            precision reached `target_accuracy`.
        """
        policy = Policy(choose, min_confidence, target_accuracy, unknown_rate, top)
        _, probabilities, novelty_scores = self._assess_to_decide(X)
        return self.decider_.decide(probabilities, novelty_scores, policy)

    def _assess_to_decide(self, X: Any) -> Assessment:
        if not hasattr(self, "predict_proba"):
            raise InputError("The paper's rule gives no probabilities to decide by. Use 'soft'.")
        return self._assess(X)
