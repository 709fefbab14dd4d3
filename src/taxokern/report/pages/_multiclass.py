"""The multi-class parts of a model's page: accuracy and the confusion matrix."""

from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Evaluation
from taxokern.report.pages._classes import ClassResults
from taxokern.report.pages._tables import MAX_CLASSES, HeatMap, shades, table
from taxokern.selection._internal import Truth

_N_MISTAKES = 10


class MulticlassResults(ClassResults):
    """Results for one label per row. Background rows are left out."""

    template = "multiclass.html"

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        super().__init__(result, order)
        self._predicted = self.predictions.classes[self.predictions.chosen.argmax(axis=1)]
        self._truth = Truth(self.predictions, self.y)

    def score(self, name: str) -> float:
        return self.scores["classes"][name]["accuracy"]

    def node_score(self, name: str, classes: list[str]) -> tuple[str, float] | None:
        if name in self.scores.get("nodes", {}):
            return "correct branch", self.scores["nodes"][name]["accuracy"]
        return ("accuracy", self.score(name)) if name in classes else None

    def truth(self, name: str) -> np.ndarray:
        has_label = self.y == name
        has_ancestor = ~has_label & self._truth.right & (self._predicted == name)
        return np.where(self._truth.background | has_ancestor, np.nan, has_label)

    def caption(self, row: int, *, missed: bool) -> str:
        return f"predicted {self._predicted[row]}" if missed else f"labelled {self.y[row]}"

    def figures(self) -> dict[str, Any]:
        columns = {"label": self.y, "predicted": self._predicted, "right": self._truth.right}
        rows = pd.DataFrame(columns)[~self._truth.background]
        counts = rows[~rows["right"]].groupby(["label", "predicted"]).size()
        mistakes = counts.sort_values(ascending=False, kind="stable").reset_index(name="n")
        precision = rows.groupby("predicted")["right"].mean()
        mistaken_for = mistakes.drop_duplicates("label").set_index("label")["predicted"]
        classes = {
            "Class": ("text", self.names),
            "Accuracy": ("bar", map(self.score, self.names)),
            "Precision": ("percent", precision.reindex(self.names)),
            "Rows": ("whole", map(self.size, self.names)),
            "Most often mistaken for": ("text", mistaken_for.reindex(self.names)),
        }
        top = mistakes.head(_N_MISTAKES)
        commonest = {
            "Label": ("text", top["label"]),
            "Predicted": ("text", top["predicted"]),
            "Rows": ("whole", top["n"]),
            "Fraction of the class": ("percent", top["n"] / list(map(self.size, top["label"]))),
        }
        return {
            "classes": table(classes, keep_lowest="Accuracy"),
            "mistakes": table(commonest),
            "confusion": self._confusion(rows, mistakes),
        }

    def _confusion(self, rows: pd.DataFrame, mistakes: pd.DataFrame) -> HeatMap:
        """Return the confusion matrix. A large one keeps the classes of the commonest mistakes."""
        classes = self._in_order(self.column_of)
        by_priority = [*mistakes[["label", "predicted"]].to_numpy().ravel(), *self.names, *classes]
        kept = set(list(dict.fromkeys(by_priority))[:MAX_CLASSES])
        labels, columns = ([n for n in names if n in kept] for names in (self.names, classes))
        i = pd.Index(labels).get_indexer(rows["label"])
        j = pd.Index(columns).get_indexer(rows["predicted"])
        inside = (i >= 0) & (j >= 0)
        counts = np.zeros((len(labels), len(columns)), int)  # negative for mistakes
        np.add.at(counts, (i[inside], j[inside]), np.where(rows["right"], 1, -1)[inside])
        fractions = counts / np.array([self.size(name) for name in labels]).reshape(-1, 1)
        # The square root makes rare mistakes visible.
        levels = shades(np.sign(fractions) * np.sqrt(np.abs(fractions)), np.ceil).tolist()
        texts = [[f"{abs(n):,}" if n else "" for n in row] for row in counts.tolist()]
        shape, ends = (len(self.names), len(classes)), ("all wrong", "all correct")
        return HeatMap(labels, columns, levels, texts, shape, ends, signed=True)
