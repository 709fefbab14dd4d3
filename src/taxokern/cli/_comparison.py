"""The result of `taxokern compare`, as text. The answer comes first."""

import math
from typing import TYPE_CHECKING

from taxokern.cli._console import percent, points, say, show_table

if TYPE_CHECKING:
    from taxokern.evaluation import Comparison

_VIEWS_SHOWN = 10
_FOR_MKL = {"better": "MKL is better", "worse": "MKL is worse"}


def show_comparison(result: "Comparison", noun: str) -> None:
    """Print the conclusions, and then the tables that they rest on."""
    from taxokern.evaluation._internal import FIT, describe_splits, is_variant

    say("\n".join(result.verdicts))
    say(f"\nScored by {describe_splits(result, noun)}")
    names = result.summary.index.tolist()
    if FIT in names:
        _show_methods(result, [name for name in names if not is_variant(name)], "lead")
        say("A lead above 0 speaks for MKL. SD is the standard deviation over splits.")
        names = list(filter(is_variant, names))
        if names:
            say("\nOn fixed kernels, against the average kernel")
    if names:
        _show_methods(result, names, "gain")
    say("Intervals allow for the overlap of splits, and p-values also for the number of methods.")
    if len(result.stability) > 1:
        _show_views(result)
    say("\n" + "\n".join(result.shared))


def _show_methods(result: "Comparison", names: list[str], difference: str) -> None:
    """Print each method's score, with MKL's "lead" over it or its "gain" over the baseline."""
    from taxokern.evaluation._internal import Unit, label_of, p_text

    unit, summary, of_mkl = Unit.of(result), result.summary.loc[names], difference == "lead"
    tests = result.margins if of_mkl else summary.drop(result.baseline, errors="ignore")
    columns = {
        "method": [*map(label_of, names)],
        result.metric: [*map(unit.score, summary["mean"])],
        "SD": [*map(unit.number, summary["sd"])],
    }
    if result.score_name in ("r2", "rmse") or summary["mean"].isna().any():
        columns["pooled"] = [*map(unit.score, summary["pooled"])]
    if "similarity" in summary:
        columns["similarity"] = [*map(percent, summary["similarity"])]
    rows = []
    for name, *cells in zip(names, *columns.values(), strict=True):
        if name in tests.index:
            test = tests.loc[name]
            middle, low, high = (test[difference + end] for end in ("", "_low", "_high"))
            cells += [unit.number(middle, "+"), unit.span(low, high, "+"), p_text(test["p_value"])]
            cells.append((_FOR_MKL if of_mkl else {}).get(test["verdict"], test["verdict"]))
        rows.append(cells)
    header = [*columns, "MKL's lead" if of_mkl else "gain", "95% interval", "p-value", "verdict"]
    show_table(header, rows, "l" + "r" * (len(header) - 2) + "l")


def _show_views(result: "Comparison") -> None:
    rows = [
        [
            str(view),
            _with_spread(100 * row["weight"], 100 * row["weight_sd"], "%"),
            _with_spread(row["rank"], row["rank_sd"]),
            points(row["importance"]),
        ]
        for view, row in result.stability.head(_VIEWS_SHOWN).iterrows()
    ]
    say("\nThe heaviest views in MKL with a norm per class (standard deviation over splits)")
    show_table(["view", "weight", "rank", "importance"], rows, "lrrr")


def _with_spread(mean: float, deviation: float, unit: str = "") -> str:
    return f"{mean:.1f}{unit}" + ("" if math.isnan(deviation) else f" ({deviation:.1f})")
