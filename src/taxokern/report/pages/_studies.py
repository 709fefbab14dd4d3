"""The values on the pages of `compare` and `analyze`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from taxokern.evaluation import Analysis, Comparison
from taxokern.evaluation._internal import (
    FIT,
    PER_CLASS,
    Unit,
    best_baseline,
    describe_splits,
    is_variant,
    label_of,
    p_name,
)
from taxokern.mkl._internal import preference
from taxokern.report.pages._tables import HeatMap, by_family, heat_map, table, weight_map
from taxokern.report.pages._view_names import explain_names

_SIGNIFICANT = 0.05
_LARGE_GAIN = 0.1  # the least that gets the darkest shade


def comparison_page(result: Comparison) -> dict[str, Any]:
    """Return the values for comparison.html."""
    summary, stability = result.summary, result.stability
    unit, rival = Unit.of(result), best_baseline(result)
    in_percent, decimal = bool(unit.points), "figure" if result.score_name == "rmse" else "precise"
    kind = "percent" if in_percent else decimal
    columns = {
        "Method": ("text", map(label_of, summary.index)),
        "Mean": ("bar" if in_percent else kind, summary["mean"]),
        "SD": (kind, summary["sd"]),
        "Lower bound": (kind, summary["low"]),
        "Upper bound": (kind, summary["high"]),
    }
    if summary["pooled"].notna().any():
        columns["Pooled"] = (kind, summary["pooled"])
    if "similarity" in summary:
        columns["Semantic similarity"] = ("percent", summary["similarity"])
    has_fit = FIT in summary.index
    gains = summary[[is_variant(name) or not has_fit for name in summary.index]]
    values = {
        "result": result,
        "unit": unit,
        "scored": describe_splits(result),
        "own": summary.loc[FIT] if has_fit else None,
        "rival": rival,
        "leads": _intervals(result.margins, "lead", unit),
        "gains": _intervals(gains, "gain", unit),
        "scores": table(columns),
        "class_gains": _class_gains(result) if len(result.class_tests) > len(summary) else None,
        "choices": _choices(result.choices) if PER_CLASS in summary.index else None,
    }
    if len(stability) > 1:
        columns = {
            "View": ("text", stability.index),
            "Weight": ("bar", stability["weight"]),
            "SD of weight": ("percent", stability["weight_sd"]),
            "Rank": ("number", stability["rank"]),
            "SD of rank": ("number", stability["rank_sd"]),
            "Importance": ("points", stability["importance"]),
        }
        values["stability"] = table(columns)
    return values | _weights(result)


def _intervals(tests: pd.DataFrame, name: str, unit: Unit) -> dict[str, Any] | None:
    """Lay out differences with their intervals. Positions are in percent of the axis."""
    if tests.empty:
        return None
    columns = [name, f"{name}_low", f"{name}_high"]
    values = tests[columns].to_numpy(float)
    ends = unit.factor * np.append(values[np.isfinite(values)], 0)
    limits = (ends.min(), ends.max()) if np.ptp(ends) else (-1, 1)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*limits)

    def position(value: Any) -> Any:
        return np.round(100 * (value - ticks[0]) / np.ptp(ticks), 1)

    rows = [
        {"name": label_of(method), "values": own, "at": position(unit.factor * own), "test": test}
        for method, own, test in zip(tests.index, values, tests.to_dict("records"), strict=True)
    ]
    return {
        "rows": rows,
        "zero": position(0),
        "ticks": [
            (position(tick), f"{round(tick, 10):zg}".replace("-", "\N{MINUS SIGN}"))
            for tick in ticks
        ],
        "saved": tests[[*columns, "p_value", "verdict"]].reset_index(),
    }


def analysis_page(result: Analysis) -> dict[str, Any]:
    """Return the values for analysis.html."""
    summary, families = result.summary, result.families.to_dict()
    views = by_family(summary.index, families)
    notes = [_note(row) for _, row in summary.iterrows()]
    columns = {
        "View": ("text", summary.index),
        "Mean AP alone": ("bar", summary["mean_ap"]),
        "Alignment": ("number", summary["alignment"]),
        "Diversity": ("number", summary["diversity"]),
        "Note": ("text", notes),
    }
    return {
        "result": result,
        "best": summary["mean_ap"].idxmax(),
        "views": table(columns),
        "meanings": explain_names(families),
        "single_scores": heat_map(result.single_scores, families, top=1),
        "class_alignment": heat_map(result.class_alignment, families, text=_decimals),
        "kernel_alignment": heat_map(result.kernel_alignment.loc[views], families, text=_decimals),
        "diversity_mean": heat_map(result.diversity_mean.loc[views], families, text=_decimals),
        "diversity_max": heat_map(result.diversity_max.loc[views], families, text=_decimals),
    }


def _note(view: pd.Series) -> str | None:
    if view["noise"]:
        return "looks like noise"
    if isinstance(view["repeats"], str):
        return f"redundant with {view['repeats']}"
    return "too few rows or groups to tell" if view["undecided"] else None


def _class_gains(result: Comparison) -> HeatMap | None:
    tests = result.class_tests[result.class_tests["method"] != result.baseline]
    if tests["gain"].isna().all():
        return None
    gains = _pivot(tests, "method", "gain")
    starred = _pivot(tests, "method", "wilcoxon_p") < _SIGNIFICANT
    # Cap the scale, so that one very poor method does not make all the others pale.
    sizes = tests["gain"].abs()
    top = max(_LARGE_GAIN, min(sizes.max(), 2 * sizes[sizes > 0].quantile(0.8)))
    gains, starred = (frame.rename(columns=label_of) for frame in (gains, starred))
    return heat_map(gains, text=_points, top=top, starred=starred)


def _weights(result: Comparison) -> dict[str, Any]:
    """Return the view weights of "p per class", or else of the best method that has any."""
    found = result.weights[result.weights["method"] != result.baseline]
    if found["view"].nunique() < 2:
        return {}
    methods = found["method"].unique().tolist()
    method = PER_CLASS if PER_CLASS in methods else result.summary["mean"][methods].idxmax()
    families = dict(zip(found["view"], found["family"], strict=True))
    weights = _pivot(found[found["method"] == method], "view", "weight")
    shaded, meanings = weight_map(weights, families), explain_names(families)
    return {"weights": shaded, "weighted_by": label_of(method), "meanings": meanings}


def _choices(choices: pd.DataFrame) -> HeatMap | None:
    """Count the splits in which each class chose each p."""
    scored = choices.dropna(subset="inner_score").reset_index(drop=True)
    if scored["p"].nunique() < 2:
        return None
    ties = list(map(preference, scored["p"], scored["C"]))  # broken as in fitting
    order = sorted(scored.index, key=ties.__getitem__)
    winners = scored.iloc[order].groupby(["split", "class"])["inner_score"].idxmax()
    chosen = _pivot(scored.assign(chosen=scored.index.isin(winners)), "p", "chosen", "sum")
    return heat_map(chosen.sort_index(axis=1).rename(columns=_norm_name), text="{:.0f}".format)


def _norm_name(p: float) -> str:
    return p_name(p).replace("p =", "norm")


def _pivot(long: pd.DataFrame, columns: str, values: str, how: str = "mean") -> pd.DataFrame:
    """Pivot to one row per class, keeping rows and columns in order of first appearance."""
    wide = long.groupby(["class", columns])[values].agg(how).unstack()
    return wide.reindex(index=long["class"].unique(), columns=long[columns].unique())


def _decimals(value: float) -> str:
    return f"{value:z.2f}".replace("0.", ".", abs(value) < 1).replace("-", "\N{MINUS SIGN}")


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}".replace("+0.0", "0").replace("-", "\N{MINUS SIGN}")
