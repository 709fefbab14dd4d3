"""The multi-label parts of a model's page: average precision and precision-recall curves."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

from taxokern.report.pages._classes import ClassResults
from taxokern.report.pages._tables import table


class MultilabelResults(ClassResults):
    """Results for any number of labels per row."""

    template = "multilabel.html"

    def score(self, name: str) -> float:
        return self.scores["classes"][name]["ap"][self.scores["ap_definition"]]

    def node_score(self, name: str, classes: list[str]) -> tuple[str, float] | None:
        if name in classes:
            return "AP", self.score(name)
        return ("mean AP", float(np.mean(list(map(self.score, classes))))) if classes else None

    def truth(self, name: str) -> np.ndarray:
        return self.y[name].to_numpy(float)

    def caption(self, row: int, *, missed: bool) -> str:
        return "missed" if missed else "wrong"

    def figures(self) -> dict[str, Any]:
        precision, recall = zip(*map(self._precision_and_recall, self.names), strict=True)
        columns = {
            "Class": ("text", self.names),
            "Average precision": ("bar", map(self.score, self.names)),
            "Chance": ("percent", [np.nanmean(self.truth(name)) for name in self.names]),
            "Precision": ("percent", precision),
            "Recall": ("percent", recall),
            "Positives": ("whole", map(self.size, self.names)),
        }
        curves = {name: self._curve(name) for name in self.shown}
        return {"classes": table(columns, keep_lowest="Average precision"), "curves": curves}

    def _curve(self, name: str) -> dict[str, Any]:
        """Return the curve as steps of (recall, precision) in percent, and what is marked on it."""
        truth = self.truth(name)
        known = ~np.isnan(truth)
        ranks = rankdata(self.predictions.scores[known, self.column_of[name]])  # some may be -inf
        precision, recall, _ = precision_recall_curve(truth[known], ranks)
        percents = np.arange(1, 101)
        reached = np.searchsorted(recall[::-1], percents / 100 - 1e-12)
        heights = np.rint(100 * precision[::-1][reached]).astype(int)
        corners = np.append(np.diff(heights) != 0, True)
        return {
            "steps": np.column_stack([percents, heights])[corners].tolist(),
            "ap": self.score(name),
            "chance": truth[known].mean(),
            "point": self._precision_and_recall(name),
        }

    def _precision_and_recall(self, name: str) -> tuple[float, float]:
        if name not in self.column_of:
            return np.nan, 0.0
        truth = self.truth(name)
        given = truth[self.predictions.chosen[:, self.column_of[name]] & ~np.isnan(truth)]
        return given.mean() if len(given) else np.nan, given.sum() / self.size(name)
