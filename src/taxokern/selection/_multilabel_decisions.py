"""From probabilities to the labels that are present, with thresholds learned on held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from taxokern.exceptions import InputError
from taxokern.selection._labels import node_index
from taxokern.selection._policy import THRESHOLDS, Policy, Settled
from taxokern.selection.scores._average_precision import mean_ap_scorer


@dataclass
class MultilabelDecider:
    """Decisions for multi-label data, where each label is present or not."""

    names: list[Any]
    above: sparse.csr_array  # (k, k), 1 where the column is the row's label or one above it
    thresholds: np.ndarray  # (k,), each of the best held-out F1
    precisions: np.ndarray  # (k, len(THRESHOLDS)), held out; NaN where no row passes

    @classmethod
    def learned(
        cls, names: list[Any], above: sparse.csr_array, probabilities: np.ndarray, truth: np.ndarray
    ) -> "MultilabelDecider":
        """Learn from (t, k) held-out values. NaN in either leaves a row out of that label."""
        thresholds = np.full(len(names), 0.5)
        precisions = np.full((len(names), len(THRESHOLDS)), np.nan)
        for k in range(len(names)):
            known = ~np.isnan(truth[:, k] + probabilities[:, k])
            order = np.argsort(-probabilities[known, k], kind="stable")
            ranked, hits = probabilities[known, k][order], truth[known, k][order].cumsum()
            if not hits.any():
                continue
            best = np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1]))
            thresholds[k] = ranked[best : best + 2].mean()
            passing = np.searchsorted(-ranked, -THRESHOLDS, side="right")
            np.divide(hits[passing - 1], passing, out=precisions[k], where=passing > 0)
        return cls(names, above, thresholds, precisions)

    def settle(self, policy: Policy) -> Policy:
        """Give each label a threshold: for a target, the least with that held-out precision."""
        if policy.choose != "probable" or policy.top != 1 or policy.has_prior:
            raise InputError(
                "prior, choose and top apply to one label per row, not to multi-label data."
            )
        thresholds = self.thresholds
        if policy.min_confidence is not None:
            thresholds = np.full(len(self.names), policy.min_confidence)
        elif policy.target is not None:
            enough = self.precisions >= policy.target
            thresholds = np.where(enough.any(axis=1), THRESHOLDS[enough.argmax(axis=1)], np.inf)
        return replace(policy, settled=Settled(thresholds))

    def under_prior(
        self, scores: np.ndarray, probabilities: np.ndarray, policy: Policy
    ) -> tuple[np.ndarray, np.ndarray]:
        return scores, probabilities

    def calibrated(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and probabilities, in which no label is below one that it contains."""
        scores = raise_ancestors(log_odds, self.above)
        return scores, expit(scores)

    def coefficients(self, log_odds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the (n, k) factors by which `log_odds` sum to each row's `chosen` score."""
        identity = np.eye(len(self.names))
        contained = identity[chosen] @ self.above.T > 0
        return identity[np.where(contained, log_odds, -np.inf).argmax(axis=1)]

    def score(self, learner: Any, X: Any, y: Any, sample_weight: Any) -> float:
        return mean_ap_scorer(learner, X, y, sample_weight)

    def node_table(self, probabilities: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(probabilities, columns=node_index(self.names))

    def decide(
        self,
        probabilities: np.ndarray,
        novelty_scores: np.ndarray,
        policy: Policy,
        lacks_views: Any = False,
    ) -> pd.DataFrame:
        """Mark the labels that are present. Rows that lack views are treated as in `Decider`."""
        present = probabilities >= Settled.of(self.settle(policy)).threshold
        if policy.target is not None:
            present &= ~(np.reshape(lacks_views, (-1, 1)) & (probabilities < policy.target))
        return self.node_table(present @ self.above > 0)


def raise_ancestors(scores: np.ndarray, above: sparse.csr_array) -> np.ndarray:
    """Give each label the highest of the (n, k) scores at or below it."""
    if above.nnz == above.shape[0]:
        return scores
    below = above.tocsc()
    return np.maximum.reduceat(scores[:, below.indices], below.indptr[:-1], axis=1)
