"""From each split's scores to means, tests and verdicts. Only this file reads test labels."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation._comparing._kernel_methods import KernelFit
from taxokern.evaluation._comparing._result import AVERAGE, PER_CLASS, Comparison, p_name
from taxokern.evaluation._comparing._significance import corrected_t, holm, wilcoxon
from taxokern.evaluation._comparing._splits import Split
from taxokern.selection._internal import Targets, best_class
from taxokern.taxonomy import Taxonomy
from taxokern.views import Views

_LEVEL = 0.05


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
        summary = summarize(scores, n_test / (len(self.targets.matrix) - n_test), step)
        return Comparison(
            metric=metric,
            baseline=AVERAGE,
            fit_method=fit_method,
            summary=summary,
            scores=scores,
            class_scores=_long(np.stack(list(by_class.values()), axis=1), "score", axes),
            class_tests=_class_tests(by_class, classes),
            weights=weights,
            stability=_stability(weights, self.importances),
            choices=pd.concat(self.choices, ignore_index=True),
            shared=shared,
            verdicts=_verdicts(summary, metric, fit_method, weights),
        )

    def _by_class(self, by_problem: np.ndarray) -> np.ndarray:
        """Repeat the one problem of two classes for both."""
        return np.broadcast_to(by_problem, (len(self.targets.classes), *by_problem.shape[1:]))


def _long(values: np.ndarray, name: str, axes: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.Series(values.ravel(), index, name=name).reset_index()


def summarize(scores: pd.DataFrame, test_over_train: float, step: float) -> pd.DataFrame:
    by_split, rows = scores.pivot(index="split", columns="method", values="score"), {}
    for method in scores["method"].unique():
        own = by_split[method].to_numpy()
        level = corrected_t(own, test_over_train, step)
        gain = corrected_t(own - by_split[AVERAGE].to_numpy(), test_over_train, step)
        rows[method] = [
            *np.clip(level[:3], 0, 1),
            *((0, 0, 0, np.nan) if method == AVERAGE else gain),
        ]
    columns = ["mean", "low", "high", "gain", "gain_low", "gain_high", "p_value"]
    summary = pd.DataFrame.from_dict(rows, "index", float, columns).rename_axis("method")
    summary["p_value"] = p_values = holm(summary["p_value"].to_numpy())
    summary["verdict"] = np.select(
        [summary.index == AVERAGE, np.isnan(p_values), p_values >= _LEVEL, summary["gain"] > 0],
        ["baseline", "too few splits", "no clear difference", "better"],
        "worse",
    )
    if "similarity" in scores:
        summary["similarity"] = scores.groupby("method")["similarity"].mean()
    return summary


def _class_tests(by_method: dict[str, np.ndarray], classes: np.ndarray) -> pd.DataFrame:
    """`by_method` holds (n_splits, n_classes) scores."""
    tables = []
    for method, scores in by_method.items():
        gains = scores - by_method[AVERAGE]
        columns = {
            "mean": pd.DataFrame(scores).mean(),
            "gain": pd.DataFrame(gains).mean(),
            "wilcoxon_p": np.nan if method == AVERAGE else list(map(wilcoxon, gains.T)),
        }
        tables.append(pd.DataFrame({"method": method, "class": classes} | columns))
    return pd.concat(tables, ignore_index=True)


def _stability(weights: pd.DataFrame, importances: list[np.ndarray]) -> pd.DataFrame:
    """`importances` holds a (k, M) array for each split that has one."""
    weights = weights[weights["method"] == PER_CLASS]
    families = weights.groupby("view", sort=False)["family"].first()
    by_split = weights.pivot_table("weight", "split", "view").reindex(columns=families.index)
    ranks = by_split.round(9).rank(axis=1, ascending=False)
    held_out = pd.DataFrame(
        np.vstack(importances) if importances else [], None, families.index, float
    )
    table = {
        "family": families,
        "weight": by_split.mean(),
        "weight_sd": by_split.std(),
        "rank": ranks.mean(),
        "rank_sd": ranks.std(),
        "importance": held_out.mean(),
    }
    return pd.DataFrame(table).sort_values("weight", ascending=False, kind="stable")


def _verdicts(
    summary: pd.DataFrame, metric: str, fit_method: str, weights: pd.DataFrame
) -> list[str]:
    best = summary["mean"].idxmax()
    sentences = [f"Highest {metric}: {best}, at {summary.loc[best, 'mean']:.1%}."]
    for verdict, opening in {
        "better": "Better than",
        "worse": "Worse than",
        "no clear difference": "Not clearly different from",
        "too few splits": "One split cannot tell these from",
    }.items():
        if names := summary.index[summary["verdict"] == verdict].tolist():
            sentences.append(f"{opening} the average kernel: {'; '.join(names)}.")
    if fit_method in summary.index and not np.isnan((row := summary.loc[fit_method])["gain_low"]):
        gain, low, high = (f"{100 * row[name]:+z.1f}" for name in ("gain", "gain_low", "gain_high"))
        sentences.append(
            f"Learning the weights as fit does ({fit_method}) changes the {metric} by {gain} "
            f"points, with a 95% interval from {low} to {high}. That is fit --metric none: by "
            "default fit also learns a metric for each view, which this table leaves out."
        )
    return sentences + _steadiness(weights[weights["method"] == PER_CLASS])


def _steadiness(weights: pd.DataFrame) -> list[str]:
    by_split = weights.pivot_table("weight", "split", "view").round(9)
    if min(by_split.shape) < 2:
        return []
    if (by_split.nunique(axis=1) == 1).all():
        return ["Every class chose equal weights in every split."]
    top = by_split.mean().idxmax()
    wins = (by_split[top] > by_split.drop(columns=top).max(axis=1)).sum()
    return [f"The heaviest view, {top}, comes first in {wins} of {len(by_split)} splits."]
