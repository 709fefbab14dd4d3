"""From the scores of every split to means, tests and sentences."""

import numpy as np
import pandas as pd

from taxokern.evaluation._comparing._result import AVERAGE, PER_CLASS
from taxokern.evaluation._comparing._significance import corrected_t, holm, wilcoxon

_LEVEL = 0.05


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


def class_tests(by_method: dict[str, np.ndarray], classes: np.ndarray) -> pd.DataFrame:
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


def stability(weights: pd.DataFrame, importances: list[np.ndarray]) -> pd.DataFrame:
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


def verdicts(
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
            f"points, with a 95% interval from {low} to {high}."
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
