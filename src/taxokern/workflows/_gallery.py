"""What a page of predictions shows, gathered from any number of batches in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern.model import Model
from taxokern.selection._internal import Decider, Policy, Predictions, estimate_counts, summary_of

BANDS = 0.9, 0.5  # the least probabilities of the first two bands of confidence
_MAX_EXAMPLES = 2000
_MAX_ROWS_PER_BAND = 40  # of a table, where a page can show no more than their ids
_FEW_LABELS = 5  # per class
_GROUP = ["kind", "name", "band"]


class Gallery:
    """Counts the items of each pile and band of confidence, and keeps a random sample of each.

    Attributes
    ----------
    sizes : Counter
        The number of items, by kind, name and band.
    examples : DataFrame
        The columns of `piles_of`, with `band`, `item` and `image`. Large groups are thinned first.
    n_items, n_counted : int
        All items, and those that `estimates` are about: the readable ones that are not unknown.
    """

    def __init__(self, model: Model, policy: Policy) -> None:
        self.summary, self.policy = summary_of(model), policy
        self.pixel_range = None if model.features_ is None else model.features_.pixel_range_
        self.sizes: Counter[tuple[str, str, int]] = Counter()
        self.examples = pd.DataFrame()
        self.n_items = self.n_counted = 0
        self.has_images = False
        self._sums = np.zeros(len(self.summary.classes))
        self._rng = np.random.default_rng(0)

    def add(
        self,
        predictions: Predictions,
        piles: pd.DataFrame,
        items: Sequence[str],
        images: Sequence[Path],
    ) -> None:
        """Take in a batch. `images` is empty for a table."""
        self.n_items += len(items)
        self.has_images = bool(images)
        if (probabilities := predictions.probabilities) is not None:
            if predictions.answers is not None:
                probabilities = probabilities[predictions.answers["status"] != "unknown"]
            self._sums += probabilities[:, : len(self._sums)].sum(axis=0, dtype=np.float64)
            self.n_counted += len(probabilities)
        new = piles.assign(
            band=(piles["probability"].to_numpy()[:, None] < BANDS).sum(axis=1),
            item=[items[row] for row in piles["row"]],
            image=[images[row] if images else None for row in piles["row"]],
            lot=self._rng.random(len(piles)),
        )
        new.loc[new["name"] == "", "band"] = 0
        self.sizes.update(new[_GROUP].itertuples(False, None))
        both = pd.concat([self.examples, new], ignore_index=True).sort_values("lot")
        both["turn"] = both.groupby(_GROUP).cumcount()
        if not images:
            both = both[both["turn"] < _MAX_ROWS_PER_BAND]
        self.examples = both.sort_values("turn", kind="stable").head(_MAX_EXAMPLES)

    @property
    def has_few_labels(self) -> bool:
        """Whether most classes had too few held-out rows to show how they are mistaken."""
        held_out = getattr(self.summary.decider, "held_out", None)
        return held_out is not None and bool(np.median(held_out.class_rows) < _FEW_LABELS)

    def estimates(self) -> dict[str, np.ndarray]:
        """Return each class's `estimate`, `low` and `high`, as far as the model can tell them."""
        decider, settled = self.summary.decider, self.policy.settled
        if not self.summary.decides or settled is None:
            return {}
        if not isinstance(decider, Decider):  # multi-label
            return {"estimate": self._sums}
        found = estimate_counts(decider, self._sums, settled.factors)
        return {} if found is None else dict(zip(("estimate", "low", "high"), found, strict=True))
