"""Find the genes that a model's top sets rely on, and those that carry several sets."""

from dataclasses import dataclass

import pandas as pd

from taxokern.datasets._internal import Cut
from taxokern.model import Model
from taxokern.selection._internal import summary_of

_N_SETS = 5
_LEAST_IMPORTANCE = 0.005  # of a set
_CLEAR_LEAD = 1.5  # times the importance of the set's next gene


@dataclass(frozen=True)
class TopSet:
    """A gene set that the model uses. `genes` has their importances, the largest first."""

    view: str
    n_measured: int
    n_listed: int
    genes: pd.Series

    @property
    def leader(self) -> str | None:
        """The gene that is clearly the most important, if one is."""
        first, second = [*self.genes.iloc[:2], 0, 0][:2]
        return str(self.genes.index[0]) if first > _CLEAR_LEAD * second else None


def top_sets(model: Model) -> list[TopSet]:
    """Return the most used sets of an MKL model that was fitted with --sets, or else nothing."""
    cut, summary = Cut.recorded_in(model.metadata), summary_of(model)
    if not (cut and cut.set_sizes and summary.has_feature_importances) or model.attributes_:
        return []
    assert summary.view_importances is not None
    used = summary.view_importances.iloc[: len(summary.classes)][list(cut.set_sizes)]
    means, lines = used.mean(), model.feature_importances()
    found = []
    for view in means[means >= _LEAST_IMPORTANCE].nlargest(_N_SETS).index:
        own = lines[lines["view"] == view]
        # A class counts as much as it uses the set. Two classes share their one row.
        weights = own["class"].map(used[view].clip(lower=0).to_dict()) if len(used) > 2 else 1
        genes = (own["importance"] * weights).groupby(own["feature"]).sum()
        sizes = len({*cut.columns(view)}), cut.set_sizes[view]
        found.append(TopSet(view, *sizes, genes[genes > 0].sort_values(ascending=False)))
    return found


def shared_leaders(sets: list[TopSet]) -> dict[str, list[str]]:
    """Return the genes that lead several of `sets`, each with the names of those."""
    led = {gene: [s.view for s in sets if s.leader == gene] for s in sets if (gene := s.leader)}
    return {gene: views for gene, views in led.items() if len(views) > 1}
