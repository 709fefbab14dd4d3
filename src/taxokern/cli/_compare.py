"""`taxokern compare`, and its result as text or JSON."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taxokern import workflows
from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import percent, say, show_table
from taxokern.cli._outputs import data_name, write_page, write_table

if TYPE_CHECKING:
    from taxokern.evaluation import Comparison

_VIEWS_SHOWN = 10
_ONE_TAXONOMY = flags.option(
    "--taxonomy",
    flags.TAXONOMY_SOURCES,
    "The tree of the classes. Adds k-NN, LMNN and the trees of metrics to the methods.",
    rich_help_panel=flags.TAXONOMY,
)


def compare(
    data: flags.Data,
    *,
    folder: Annotated[
        Path | None, flags.option("-o --output", "DIR", "Also write every table there, as CSV.")
    ] = None,
    as_json: flags.Json = False,
    report: flags.Report = None,
    options: workflows.ComparisonOptions,
    reading: workflows.ReadingOptions,
    images: workflows.ImageOptions,
    source: Annotated[str | None, _ONE_TAXONOMY] = None,
    tree: Annotated[workflows.TaxonomyOptions, flags.without("taxonomy")],
    mkl: Annotated[workflows.MKLOptions, flags.without("landmarks")],
    run: workflows.RunOptions,
    scheduler: flags.Scheduler = None,
) -> None:
    """Compare methods over repeated splits, with intervals and p-values."""
    from taxokern.workflows._internal import compare_methods

    tree = replace(tree, taxonomy=[source] if source else None)
    result, study = compare_methods(data, reading, images, tree, options, mkl, run, folder, report)
    if as_json:
        print(json.dumps(_as_json(result), allow_nan=False))
    else:
        rows, views = count(len(study.X), study.noun), count(len(study.X.view_names), "view")
        say(f"{rows}, {views}, {count(result.scores['split'].nunique(), 'split')}\n")
        _show(result)
    if folder:
        folder.mkdir(exist_ok=True)
        for name, table in result.tables().items():
            write_table([table], folder / f"{name}.csv")
    write_page(result, report, f"Methods compared on {data_name(data, reading.split)}")


def _as_json(result: "Comparison") -> dict[str, Any]:
    """Return plain data. JSON lacks NaN and infinity, so they become null and "inf"."""
    tables = {
        name: [
            {key: _json_value(value) for key, value in row.items()}
            for row in table.to_dict("records")
        ]
        for name, table in result.tables().items()
    }
    return vars(result) | tables


def _show(result: "Comparison") -> None:
    rows = []
    for method, row in result.summary.iterrows():
        tested = not math.isnan(row["p_value"])
        cells = [
            f"{method} (as fit)" if method == result.fit_method else str(method),
            percent(row["mean"]),
            "" if math.isnan(row["low"]) else f"{100 * row['low']:.1f} to {100 * row['high']:.1f}",
            "" if method == result.baseline else _points(row["gain"]),
            f"{_points(row['gain_low'])} to {_points(row['gain_high'])}" if tested else "",
            "" if not tested else f"{row['p_value']:.3f}" if row["p_value"] >= 1e-3 else "<0.001",
        ]
        similarity = [percent(row["similarity"])] if "similarity" in row else []
        rows.append([*cells, *similarity, row["verdict"]])
    header = ["method", result.metric, "95% interval", "gain", "95% interval", "p-value"]
    header += ["similarity"] * ("similarity" in result.summary)
    show_table([*header, "verdict"], rows, "l" + "r" * (len(header) - 1) + "l")
    say("Gains are percentage points over the average kernel. Intervals and p-values allow for")
    say("the overlap of the splits, and p-values also for the number of methods.")

    if len(result.stability) > 1:
        views = [
            [
                str(view),
                _with_spread(100 * row["weight"], 100 * row["weight_sd"], "%"),
                _with_spread(row["rank"], row["rank_sd"]),
                percent(row["importance"]),
            ]
            for view, row in result.stability.head(_VIEWS_SHOWN).iterrows()
        ]
        say("\nViews with the largest weights under 'p per class' (standard deviation over splits)")
        show_table(["view", "weight", "rank", "importance"], views, "lrrr")
    say("\n" + "\n".join(result.verdicts))
    say("\nWhat was fitted once for all splits\n" + "\n".join(result.shared))


def _points(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}"


def _with_spread(mean: float, deviation: float, unit: str = "") -> str:
    return f"{mean:.1f}{unit}" + ("" if math.isnan(deviation) else f" ({deviation:.1f})")


def _json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
