"""Keeping the score. Test labels are read here and nowhere else."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import _compare_summary as summarizing
from taxokern.evaluation._compare_mkl import Fit, GridResult
from taxokern.evaluation._compare_splits import Split
from taxokern.evaluation._comparison import AVERAGE, Comparison, p_name
from taxokern.selection import average_precision
from taxokern.selection._internal import Targets
from taxokern.taxonomy import Taxonomy
from taxokern.views import Views


class Ledger:
    """Takes each method's answers, split after split, and ends in a `Comparison`."""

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

    def add(self, method: str, answers: np.ndarray) -> None:
        """The next split's `answers`: (n_test, k) scores, or (n_test,) positions of classes."""
        test, classes = self.splits[len(self.scores[method])].test, self.targets.classes
        if self.targets.codes is None:
            each = average_precision(self.targets.matrix[test], answers, definition=self.definition)
            scores = {"score": float(np.nanmean(each))}
        else:
            if answers.ndim == 2:
                answers = answers.argmax(1) if answers.shape[1] > 1 else 1 * (answers[:, 0] > 0)
            truth = self.targets.codes[test]
            sizes = np.bincount(truth, minlength=len(classes))
            each = np.bincount(truth, answers == truth, len(classes)) / np.where(
                sizes, sizes, np.nan
            )
            scores = {"score": float(np.mean(answers == truth))}
            if self.tree is not None:
                similarity = self.tree.similarity(classes[answers], classes[truth])
                scores["similarity"] = float(np.mean(similarity))
        self.scores[method].append(scores)
        self.class_scores[method].append(each)

    def add_fits(self, fits: dict[str, Fit]) -> None:
        for method, fit in fits.items():
            self.add(method, fit.scores)
            self.weights[method].append(self._by_class(fit.weights))

    def add_grid(self, split: int, ps: np.ndarray, grid: GridResult) -> None:
        self.add_fits(grid.fits)
        for p, merits in zip(ps, grid.merits.T, strict=True):
            table = {"split": split, "class": self.targets.classes, "p": p}
            table["C"] = self._by_class(grid.fits[p_name(p)].Cs)
            table["inner_score"] = self._by_class(merits)
            table["test_score"] = self.class_scores[p_name(p)][split]
            self.choices.append(pd.DataFrame(table))
        if grid.importances is not None:
            self.importances.append(grid.importances)

    def close(self, methods: list[str], fit_method: str, shared: list[str]) -> Comparison:
        classes, numbers = self.targets.classes, range(len(self.splits))
        n_test = np.mean([len(split.test) for split in self.splits])
        metric, step = "accuracy", 1 / n_test
        if self.targets.multilabel:
            metric, step = "mean AP" + f" ({self.definition})" * (self.definition != "step"), 0
        scores = pd.DataFrame(
            {"split": i, "method": m} | self.scores[m][i] for i in numbers for m in methods
        )
        by_class = {method: np.array(self.class_scores[method]) for method in methods}
        axes = {"split": numbers, "method": methods, "class": classes}
        weighted = [method for method in methods if method in self.weights]
        shares = np.stack([self.weights[method] for method in weighted], axis=1)
        weights = _long(shares, "weight", axes | {"method": weighted, "view": self.views})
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
        """Two classes share their one problem."""
        return np.broadcast_to(by_problem, (len(self.targets.classes), *by_problem.shape[1:]))


def _long(values: np.ndarray, name: str, axes: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.Series(values.ravel(), index, name=name).reset_index()
