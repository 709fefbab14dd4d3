"""Collecting the scores. The test rows' labels are read here and nowhere else."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation._comparing import _summary as summarizing
from taxokern.evaluation._comparing._kernel_methods import KernelFit
from taxokern.evaluation._comparing._result import AVERAGE, Comparison, p_name
from taxokern.evaluation._comparing._splits import Split
from taxokern.selection._internal import Targets, best_class
from taxokern.taxonomy import Taxonomy
from taxokern.views import Views


class ScoreTable:
    """Collects each method's results, split after split, and turns them into a `Comparison`."""

    def __init__(
        self,
        X: Views,
        targets: Targets,
        splits: list[Split],
        tree: Taxonomy | None,
        definition: str,
    ) -> None:
        self.targets, self.splits, self.tree, self.definition = targets, splits, tree, definition
        self.views = X.view_names
        self.families = [X.families.get(view, view) for view in self.views]
        self.scores: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.class_scores: dict[str, list[np.ndarray]] = defaultdict(list)
        self.weights: dict[str, list[np.ndarray]] = defaultdict(list)
        self.choices: list[pd.DataFrame] = []
        self.importances: list[np.ndarray] = []

    def add(self, method: str, outputs: np.ndarray) -> None:
        """Score the (n_test, k) `outputs` of `method` on its next split."""
        truth = self.targets.take(self.splits[len(self.scores[method])].test)
        overall, each = truth.task.score(truth, outputs, self.definition)
        scores = {"score": overall}
        if self.tree is not None:
            pairs = truth.classes[best_class(outputs)], truth.classes[truth.class_codes()]
            scores["similarity"] = float(np.mean(self.tree.similarity(*pairs)))
        self.scores[method].append(scores)
        self.class_scores[method].append(each)

    def add_kernel_fits(
        self, split: int, fits: dict[str, KernelFit], ps: np.ndarray, inner_scores: np.ndarray
    ) -> None:
        """Score the kernel methods, and record what each of `ps` chose."""
        for method, fit in fits.items():
            self.add(method, fit.scores)
            self.weights[method].append(self._by_class(fit.weights))
        for p, inner in zip(ps, inner_scores.T, strict=True):
            table = {"split": split, "class": self.targets.classes, "p": p}
            table["C"] = self._by_class(fits[p_name(p)].Cs)
            table["inner_score"] = self._by_class(inner)
            table["test_score"] = self.class_scores[p_name(p)][split]
            self.choices.append(pd.DataFrame(table))

    def to_comparison(self, methods: list[str], fit_method: str, shared: list[str]) -> Comparison:
        classes, numbers = self.targets.classes, range(len(self.splits))
        n_test = np.mean([len(split.test) for split in self.splits])
        metric, step = self.targets.task.score_name, 1 / n_test  # accuracy moves in such steps
        if self.targets.task.multilabel:
            metric, step = metric + f" ({self.definition})" * (self.definition != "step"), 0
        scores = pd.DataFrame(
            {"split": i, "method": m} | self.scores[m][i] for i in numbers for m in methods
        )
        by_class = {method: np.array(self.class_scores[method]) for method in methods}
        axes = {"split": numbers, "method": methods, "class": classes}
        weighted = [method for method in methods if method in self.weights]
        stacked = np.stack([self.weights[method] for method in weighted], axis=1)
        weights = _long(stacked, "weight", axes | {"method": weighted, "view": self.views})
        weights.insert(4, "family", np.tile(self.families, len(weights) // len(self.views)))
        summary = summarizing.summarize(scores, n_test / (len(self.targets.matrix) - n_test), step)
        return Comparison(
            metric=metric,
            baseline=AVERAGE,
            fit_method=fit_method,
            summary=summary,
            scores=scores,
            class_scores=_long(np.stack(list(by_class.values()), axis=1), "score", axes),
            class_tests=summarizing.class_tests(by_class, classes),
            weights=weights,
            stability=summarizing.stability(weights, self.importances),
            choices=pd.concat(self.choices, ignore_index=True),
            shared=shared,
            verdicts=summarizing.verdicts(summary, metric, fit_method, weights),
        )

    def _by_class(self, by_problem: np.ndarray) -> np.ndarray:
        """Repeat the one problem of two classes for both."""
        return np.broadcast_to(by_problem, (len(self.targets.classes), *by_problem.shape[1:]))


def _long(values: np.ndarray, name: str, axes: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.Series(values.ravel(), index, name=name).reset_index()
