"""The parts of the pages of `compare` and `analyze`."""

from typing import Any

import numpy as np
import pandas as pd

from taxokern.evaluation import Analysis, Comparison
from taxokern.evaluation._internal import PER_CLASS, p_name
from taxokern.report.pages._tables import HeatMap, by_family, heat_map, table, weight_map

_SIGNIFICANT = 0.05


def comparison_page(result: Comparison) -> dict[str, Any]:
    """What comparison.html shows."""
    summary, stability = result.summary, result.stability
    gains = summary[["gain", "gain_low", "gain_high"]].to_numpy(float)
    ends = np.append(gains[np.isfinite(gains)], 0)
    places = 100 * (np.c_[gains, np.zeros(len(gains))] - ends.min()) / (np.ptp(ends) or 1)
    columns = {
        "Method": ("text", summary.index),
        "Mean": ("bar", summary["mean"]),
        "From": ("percent", summary["low"]),
        "To": ("percent", summary["high"]),
    }
    if "similarity" in summary:
        columns["Semantic similarity"] = ("percent", summary["similarity"])
    parts = {
        "result": result,
        "best": summary["mean"].idxmax(),
        "n_splits": result.scores["split"].nunique(),
        "n_classes": result.class_scores["class"].nunique(),
        "methods": list(
            zip(summary.index, summary.to_dict("records"), places.round(1), strict=True)
        ),
        "scores": table(columns),
        "class_gains": _class_gains(result),
        "choices": _choices(result.choices) if PER_CLASS in summary.index else None,
        "stability": None,
    }
    if len(stability) > 1:
        parts["stability"] = table(
            {
                "View": ("text", stability.index),
                "Weight": ("bar", stability["weight"]),
                "Its spread": ("percent", stability["weight_sd"]),
                "Rank": ("number", stability["rank"]),
                "Spread of the rank": ("number", stability["rank_sd"]),
                "Importance": ("percent", stability["importance"]),
            }
        )
    return parts | _weights(result)


def analysis_page(result: Analysis) -> dict[str, Any]:
    """What analysis.html shows."""
    summary, families = result.summary, result.families.to_dict()
    views = by_family(list(summary.index), families)
    notes = [
        "looks like noise" if noise else None if pd.isna(other) else f"repeats {other}"
        for noise, other in zip(summary["noise"], summary["repeats"], strict=True)
    ]
    split = result.split.assign(share=result.split["opposite"] / result.split["equal"])

    def pairs(frame: pd.DataFrame) -> HeatMap:
        return heat_map(frame.loc[views], text=_decimals, families=families)

    return {
        "result": result,
        "n_views": len(views),
        "best": summary["mean_ap"].idxmax(),
        "views": table(
            {
                "View": ("text", summary.index),
                "Mean AP alone": ("bar", summary["mean_ap"]),
                "Alignment": ("number", summary["alignment"]),
                "Diversity": ("number", summary["diversity"]),
                "Deviation": ("number", summary["deviation"]),
                "Note": ("text", notes),
            }
        ),
        "single_scores": heat_map(result.single_scores, stretch=True, families=families),
        "class_alignment": heat_map(result.class_alignment, text=_decimals, families=families),
        "kernel_alignment": pairs(result.kernel_alignment),
        "diversity_mean": pairs(result.diversity_mean),
        "diversity_max": pairs(result.diversity_max),
        "deviations": heat_map(result.deviations, text=_decimals, stretch=True, families=families),
        "opposition": heat_map(_wide(split, "view", "share"), stretch=True, families=families),
    }


def _class_gains(result: Comparison) -> HeatMap | None:
    tests = result.class_tests[result.class_tests["method"] != result.baseline]
    if tests["gain"].isna().all():
        return None
    gains = _wide(tests, "method", "gain")
    starred = _wide(tests, "method", "wilcoxon_p") < _SIGNIFICANT
    # One method far behind must not wash out the others.
    sizes = tests["gain"].abs()
    top = min(sizes.max(), 2 * sizes[sizes > 0].quantile(0.8)) if sizes.max() > 0.01 else 0.01
    return heat_map(gains, text=_points, top=top, starred=starred)


def _weights(result: Comparison) -> dict[str, Any]:
    """Of "p per class" or, failing that, of the best method that weighs views."""
    found = result.weights[result.weights["method"] != result.baseline]
    if found["view"].nunique() < 2:
        return {"weights": None}
    methods = found["method"].unique().tolist()
    method = PER_CLASS if PER_CLASS in methods else result.summary["mean"][methods].idxmax()
    families = dict(zip(found["view"], found["family"], strict=True))
    shares = _wide(found[found["method"] == method], "view", "weight")
    return {"weights": weight_map(shares, families), "weighted_by": method}


def _choices(choices: pd.DataFrame) -> HeatMap | None:
    """In how many splits each class takes each p."""
    scored = choices.dropna(subset="inner_score").reset_index(drop=True)
    if scored["p"].nunique() < 2:
        return None
    # Ties go as in `best_cells`: to the C nearest 1, then to the p nearest 2.
    order = np.lexsort([abs(1 / scored["p"] - 0.5), abs(np.log(scored["C"])).round(9)])
    winners = scored.iloc[order].groupby(["split", "class"])["inner_score"].idxmax()
    taken = _wide(scored.assign(taken=scored.index.isin(winners)), "p", "taken", "sum")
    return heat_map(taken.sort_index(axis=1).rename(columns=p_name), text="{:.0f}".format)


def _wide(long: pd.DataFrame, columns: str, values: str, how: str = "mean") -> pd.DataFrame:
    """Class by `columns`, both in the order in which they first occur."""
    wide = long.groupby(["class", columns])[values].agg(how).unstack()
    return wide.reindex(index=long["class"].unique(), columns=long[columns].unique())


def _decimals(value: float) -> str:
    return f"{value:z.2f}".replace("0.", ".", abs(value) < 1).replace("-", "\N{MINUS SIGN}")


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}".replace("+0.0", "0").replace("-", "\N{MINUS SIGN}")
