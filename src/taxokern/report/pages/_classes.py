"""The results per class on a model's page. Each task has a subclass and a template."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

from taxokern.evaluation import Evaluation
from taxokern.report.pages._tables import MAX_CLASSES, HeatMap, shades, table, with_row_names
from taxokern.selection._internal import Truth

_N_MISTAKES = 10
_UNKNOWN = "(flagged unknown)"


class ClassResults(ABC):
    """`names` are the labels that have rows, in `order`. `shown` are those that get a figure."""

    template: str

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        self.predictions, self.y, self.scores = result._predictions, result._y, result.scores
        self.column_of = {name: j for j, name in enumerate(self.predictions.classes.tolist())}
        self._position = {name: at for at, name in enumerate(order)}
        self.names = self._in_order(self.scores["classes"])
        known = [name for name in self.names if name in self.column_of]
        self.shown = self._in_order(sorted(known, key=self.score)[:MAX_CLASSES])

    @abstractmethod
    def score(self, name: str) -> float:
        """Return the main score of a class."""

    @abstractmethod
    def node_score(self, name: str, classes: list[str]) -> tuple[str, float] | None:
        """Return the name and value of the score of a node, which has `classes` at or below it."""

    @abstractmethod
    def truth(self, name: str) -> np.ndarray:
        """Return 1 for the rows that have this label, 0 for the others, and NaN if unknown."""

    @abstractmethod
    def caption(self, row: int, name: str) -> tuple[str, bool | None]:
        """Describe a row in the gallery of a class, and say if it is wrong about that class.

        A row that neither has the label nor was given it is neither right nor wrong.
        """

    @abstractmethod
    def figures(self, items: list[str]) -> dict[str, Any]:
        """Return the table of "classes", and the other values that `template` needs."""

    def size(self, name: str) -> int:
        return self.scores["classes"][name]["rows"]

    def ranked_rows(self, name: str) -> np.ndarray:
        """Return the rows whose truth is known, by falling probability and then score."""
        j, outputs = self.column_of[name], (self.predictions.scores, self.predictions.probabilities)
        order = np.lexsort([-key[:, j].astype(float) for key in outputs if key is not None])
        return order[~np.isnan(self.truth(name)[order])]

    def _in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: self._position.get(name, len(self._position)))


class MulticlassResults(ClassResults):
    """Results for one label per row. Background rows are left out.

    A stranger, whose label the model never saw, is right if it is flagged as unknown.
    """

    template = "multiclass.html"

    def __init__(self, result: Evaluation, order: list[str]) -> None:
        super().__init__(result, order)
        self._truth = truth = Truth(self.predictions, self.y)
        self._best = self.predictions.chosen.argmax(axis=1)
        self._caught = truth.unseen & truth.flagged
        self._predicted = np.where(self._caught, _UNKNOWN, self.predictions.classes[self._best])
        self._right = truth.right | self._caught
        self._strangers = set(self.scores["unseen_labels"])

    def score(self, name: str) -> float:
        return self.scores["classes"][name]["accuracy"]

    def node_score(self, name: str, classes: list[str]) -> tuple[str, float] | None:
        if name in self.scores.get("nodes", {}):
            return "correct branch", self.scores["nodes"][name]["accuracy"]
        return ("accuracy", self.score(name)) if name in classes else None

    def truth(self, name: str) -> np.ndarray:
        has_label = self.y == name
        has_ancestor = ~has_label & self._truth.right & (self._predicted == name)
        return np.where(self._truth.background | self._caught | has_ancestor, np.nan, has_label)

    def caption(self, row: int, name: str) -> tuple[str, bool | None]:
        label, predicted = self.y[row], self._predicted[row]
        lines = [f"labelled {label}"] * int(label != name)
        lines += [f"predicted {predicted}"] * int(predicted != name)
        wrong = None if len(lines) == 2 else bool(lines)
        flag = "\nflagged unknown" if self._truth.flagged[row] else ""
        return "\n".join(lines or ["correct"]) + flag, wrong

    def _rows(self, items: list[str]) -> pd.DataFrame:
        """Return what the confusion matrix counts, indexed by the rows' positions."""
        columns = {"item": items, "label": self.y, "predicted": self._predicted}
        rows = pd.DataFrame(columns | {"right": self._right})
        if (probabilities := self.predictions.probabilities) is not None:
            rows["probability"] = probabilities[np.arange(len(rows)), self._best].round(4)
            rows["probability"] = rows["probability"].mask(self._caught)
        if "flagged_unknown" in self.scores:
            rows["flagged unknown"] = self._truth.flagged
        return rows[~self._truth.background]

    def figures(self, items: list[str]) -> dict[str, Any]:
        rows, unseen = self._rows(items), self.scores["unseen_labels"]
        names = [name for name in self.names if name not in self._strangers]
        counts = rows[~rows["right"]].groupby(["label", "predicted"]).size()
        mistakes = counts.sort_values(ascending=False, kind="stable").reset_index(name="n")
        precision = rows.groupby("predicted")["right"].mean()
        mistaken_for = mistakes.drop_duplicates("label").set_index("label")["predicted"]
        classes = {
            "Class": ("text", names),
            "Accuracy": ("bar", map(self.score, names)),
            "Precision": ("percent", precision.reindex(names)),
            "Rows": ("whole", map(self.size, names)),
            "Most often mistaken for": ("text", mistaken_for.reindex(names)),
        }
        strangers = {
            "Label": ("text", unseen),
            "Flagged unknown": ("bar", rows.groupby("label")["right"].mean().reindex(unseen)),
            "Rows": ("whole", map(self.size, unseen)),
            "Otherwise most often taken for": ("text", mistaken_for.reindex(unseen)),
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
            "strangers": table(strangers, keep_lowest="Flagged unknown"),
            "mistakes": table(commonest),
            "rows": rows,
            "confusion": self._confusion(rows, mistakes),
        }

    def _confusion(self, rows: pd.DataFrame, mistakes: pd.DataFrame) -> HeatMap:
        """Return the confusion matrix. A large one keeps the classes of the commonest mistakes."""
        unknown = [_UNKNOWN] if self._caught.any() else []
        classes = self._in_order(self.column_of)
        by_priority = [*mistakes[["label", "predicted"]].to_numpy().ravel(), *self.names, *classes]
        kept = set(list(dict.fromkeys(by_priority))[:MAX_CLASSES])
        labels, columns = ([n for n in names if n in kept] for names in (self.names, classes))
        columns += unknown
        i = pd.Index(labels).get_indexer(rows["label"])
        j = pd.Index(columns).get_indexer(rows["predicted"])
        inside = (i >= 0) & (j >= 0)
        counts = np.zeros((len(labels), len(columns)), int)  # negative for mistakes
        np.add.at(counts, (i[inside], j[inside]), np.where(rows["right"], 1, -1)[inside])
        fractions = counts / np.array([self.size(name) for name in labels]).reshape(-1, 1)
        # The square root makes rare mistakes visible.
        levels = shades(np.sign(fractions) * np.sqrt(np.abs(fractions)), np.ceil).tolist()
        texts = [[f"{abs(n):,}" if n else "" for n in row] for row in counts.tolist()]
        shape, ends = (len(self.names), len(classes + unknown)), ("all wrong", "all correct")
        saved = with_row_names(np.abs(counts), labels, columns)
        return HeatMap(labels, columns, levels, texts, shape, ends, signed=True, saved=saved)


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

    def caption(self, row: int, name: str) -> tuple[str, bool | None]:
        is_given = self.predictions.chosen[row, self.column_of[name]]
        if self.y[name].iloc[row] == 1:
            return ("correct", False) if is_given else ("missed", True)
        return ("wrong", True) if is_given else ("neither labelled nor predicted", None)

    def figures(self, items: list[str]) -> dict[str, Any]:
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
        steps = [(name, x / 100, y / 100) for name in curves for x, y in curves[name]["steps"]]
        return {
            "classes": table(columns, keep_lowest="Average precision"),
            "curves": curves,
            "curve_steps": pd.DataFrame(steps, columns=["class", "up to recall", "precision"]),
        }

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
