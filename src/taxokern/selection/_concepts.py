"""Decisions for multi-label data, where each concept is present or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern.exceptions import InputError
from taxokern.selection._decider import THRESHOLDS, Policy


@dataclass
class ConceptDecider:
    """`above` is (k, k), with 1 where the column is the row's concept or one above it."""

    names: list[Any]
    above: sparse.csr_array
    thresholds: np.ndarray  # (k,), each of the best held-out F1
    precisions: np.ndarray  # (k, len(THRESHOLDS)), held out; NaN where no row passes

    @classmethod
    def learned(
        cls,
        names: list[Any],
        above: sparse.csr_array,
        probabilities: np.ndarray,
        truth: np.ndarray,
    ) -> "ConceptDecider":
        """From held-out rows, (t, k). NaN in either leaves a row out of that concept."""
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

    def threshold(self, policy: Policy) -> np.ndarray:
        """For a target: each concept's least threshold with that held-out precision, if any."""
        if policy.min_confidence is not None:
            return np.full(len(self.names), policy.min_confidence)
        if policy.target_accuracy is None:
            return self.thresholds
        enough = self.precisions >= policy.target_accuracy
        return np.where(enough.any(axis=1), THRESHOLDS[enough.argmax(axis=1)], np.inf)

    def decide(self, probabilities: np.ndarray, policy: Policy) -> pd.DataFrame:
        if policy.choose != "probable" or policy.top != 1:
            raise InputError("choose and top apply to one label a row, not to multi-label data.")
        present = probabilities >= self.threshold(policy)
        return pd.DataFrame(present @ self.above > 0, columns=node_index(self.names))


def lifted(scores: np.ndarray, above: sparse.csr_array) -> np.ndarray:
    """Scores (n, k) in which no concept is below one that it contains."""
    if above.nnz == above.shape[0]:
        return scores
    below = above.tocsc()
    return np.maximum.reduceat(scores[:, below.indices], below.indptr[:-1], axis=1)


def node_index(names: list[Any], name: str | None = None) -> pd.Index:
    return pd.Index(names, name=name, tupleize_cols=False)
