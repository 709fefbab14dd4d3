"""Each class's scores, its telling rows, and the confusion matrix or the curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

from taxokern.evaluation import Evaluation
from taxokern.evaluation._internal import Truth, concept_columns
from taxokern.report.pages._tables import MAX_CLASSES, HeatMap, Table, shades, table

_COMMONEST_MISTAKES = 10
_CURVE_STEPS = 100


class Classes:
    """What both kinds of labels share. `names` are the labels that have rows, in `order`."""

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        self._predictions, self._scores = result._predictions, result.scores
        self._column = {name: j for j, name in enumerate(self._predictions.classes.tolist())}
        self._place = {name: at for at, name in enumerate(order)}
        self.names = self._in_order(self._scores["classes"])

    def score(self, name: str) -> float:
        """Accuracy or average precision."""
        raise NotImplementedError

    def truth(self, name: str) -> np.ndarray:
        """1 where a row has the label, 0 where it has not, and NaN where that is unknown."""
        raise NotImplementedError

    def size(self, name: str) -> int:
        return self._scores["classes"][name]["rows"]

    def shown(self) -> list[str]:
        """The model's classes that get a figure: of too many, the weakest."""
        known = [name for name in self.names if name in self._column]
        return self._in_order(sorted(known, key=self.score)[:MAX_CLASSES])

    def probability(self, row: int, name: str) -> float | None:
        given = self._predictions.probabilities
        return None if given is None else float(given[row, self._column[name]])

    def telling_rows(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All rows from the best-ranked, the false alarms likewise, the misses from the worst."""
        predictions, j, truth = self._predictions, self._column[name], self.truth(name)
        keys = [-predictions.scores[:, j].astype(float)]
        if predictions.probabilities is not None and not predictions.multilabel:
            keys.append(-predictions.probabilities[:, j])
        ranked = np.lexsort(keys)
        ranked = ranked[~np.isnan(truth[ranked])]
        chosen, has = predictions.chosen[ranked, j], truth[ranked] == 1
        return ranked, ranked[chosen & ~has], ranked[has & ~chosen][::-1]

    def _in_order(self, names: Any) -> list[str]:
        return sorted(names, key=lambda name: self._place.get(name, len(self._place)))


class OneLabel(Classes):
    """One label a row. Background rows are left out."""

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        super().__init__(result, order)
        self.labels = result._y.astype(str)
        self.answers = self._predictions.classes[self._predictions.chosen.argmax(axis=1)]
        truth = Truth(result.model, self._predictions, self.labels)
        rows = pd.DataFrame({"label": self.labels, "answer": self.answers, "right": truth.right})
        self._background, self._right, self._rows = (
            truth.background,
            truth.right,
            rows[~truth.background],
        )
        mistakes = self._rows[~self._rows["right"]].groupby(["label", "answer"]).size()
        self._mistakes = mistakes.sort_values(ascending=False, kind="stable").reset_index(name="n")

    def score(self, name: str) -> float:
        return self._scores["classes"][name]["accuracy"]

    def truth(self, name: str) -> np.ndarray:
        has = self.labels == name
        coarser = ~has & self._right & (self.answers == name)  # labelled with a node above it
        return np.where(self._background | coarser, np.nan, has)

    def table(self) -> Table:
        precision = self._rows.groupby("answer")["right"].mean()
        rival = self._mistakes.drop_duplicates("label").set_index("label")["answer"]
        columns = {
            "Class": ("text", self.names),
            "Accuracy": ("bar", map(self.score, self.names)),
            "Precision": ("percent", precision.reindex(self.names)),
            "Rows": ("whole", map(self.size, self.names)),
            "Most often taken for": ("text", rival.reindex(self.names)),
        }
        return table(columns, keep_lowest="Accuracy")

    def commonest_mistakes(self) -> Table:
        top = self._mistakes.head(_COMMONEST_MISTAKES)
        return table(
            {
                "Label": ("text", top["label"]),
                "Taken for": ("text", top["answer"]),
                "Rows": ("whole", top["n"]),
                "Share of the label": ("percent", top["n"] / list(map(self.size, top["label"]))),
            }
        )

    def confusion(self) -> HeatMap:
        """Of too many classes, those of the commonest mistakes."""
        answers = self._in_order(self._column)
        everyone = [*self._mistakes[["label", "answer"]].to_numpy().ravel(), *self.names, *answers]
        kept = set(list(dict.fromkeys(everyone))[:MAX_CLASSES])
        labels = [name for name in self.names if name in kept]
        columns = [name for name in answers if name in kept]
        i = pd.Index(labels).get_indexer(self._rows["label"])
        j = pd.Index(columns).get_indexer(self._rows["answer"])
        inside = (i >= 0) & (j >= 0)
        counts = np.zeros((len(labels), len(columns)), int)
        np.add.at(counts, (i[inside], j[inside]), np.where(self._rows["right"], 1, -1)[inside])
        shares = counts / np.array([self.size(name) for name in labels]).reshape(-1, 1)
        # The root lets rare mistakes show.
        levels = shades(np.sign(shares) * np.sqrt(np.abs(shares)), np.ceil)
        rows = [
            (name, [(level, f"{n:,}" if n else "") for level, n in zip(*row, strict=True)])
            for name, *row in zip(labels, levels.tolist(), np.abs(counts).tolist(), strict=True)
        ]
        return HeatMap(
            columns, [], rows, (len(self.names), len(answers)), ("all wrong", "all right"), True
        )


@dataclass(frozen=True)
class Curve:
    """Precision at each step of recall, in percent, and the point at which `predict` works."""

    name: str
    ap: float
    steps: list[tuple[int, int]]
    chance: float
    precision: float
    recall: float


class Concepts(Classes):
    """Any number of labels a row."""

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        super().__init__(result, order)
        self._y = concept_columns(self._predictions, result._y)

    def score(self, name: str) -> float:
        return self._scores["classes"][name]["ap"][self._scores["ap_definition"]]

    def truth(self, name: str) -> np.ndarray:
        return self._y[name].to_numpy(float)

    def table(self) -> Table:
        precision, recall = zip(*map(self._decisions, self.names), strict=True)
        columns = {
            "Concept": ("text", self.names),
            "Average precision": ("bar", map(self.score, self.names)),
            "Chance": ("percent", [np.nanmean(self.truth(name)) for name in self.names]),
            "Precision": ("percent", precision),
            "Recall": ("percent", recall),
            "Positives": ("whole", map(self.size, self.names)),
        }
        return table(columns, keep_lowest="Average precision")

    def curve(self, name: str) -> Curve:
        truth = self.truth(name)
        known = ~np.isnan(truth)
        ranks = rankdata(self._predictions.scores[known, self._column[name]])  # scores may be -inf
        precision, recall, _ = precision_recall_curve(truth[known], ranks)
        levels = np.arange(1, _CURVE_STEPS + 1)
        reached = np.searchsorted(recall[::-1], levels / _CURVE_STEPS - 1e-12)
        heights = np.rint(100 * precision[::-1][reached]).astype(int)
        last = np.append(np.diff(heights) != 0, True)
        steps = list(zip(levels[last].tolist(), heights[last].tolist(), strict=True))
        return Curve(name, self.score(name), steps, truth[known].mean(), *self._decisions(name))

    def _decisions(self, name: str) -> tuple[float, float]:
        """Precision and recall."""
        if name not in self._column:
            return np.nan, 0.0
        truth = self.truth(name)
        given = truth[self._predictions.chosen[:, self._column[name]] & ~np.isnan(truth)]
        return given.mean() if len(given) else np.nan, given.sum() / self.size(name)
