"""`taxokern compare` and `taxokern analyze`, and their results as text or JSON."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._comparison import show_comparison
from taxokern.cli._console import (
    data_name,
    decimal,
    percent,
    say,
    show_table,
    write_page,
    write_table,
)
from taxokern.cli._fit import show_reading
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    from taxokern.evaluation import Analysis, Comparison

_ONE_TAXONOMY = flags.option(
    "--taxonomy",
    flags.TAXONOMY_SOURCES,
    "The tree of the classes. Adds k-NN, LMNN and the trees of metrics to the methods.",
    rich_help_panel=flags.TAXONOMY,
)
_CLASSES_SHOWN = 20


def compare(
    data: flags.Data,
    *,
    folder: Annotated[
        Path | None,
        flags.option("-o --output", "DIR", "Also write each table as CSV in this folder."),
    ] = None,
    predictions: Annotated[
        Path | None,
        flags.option("--predictions", "FILE", "Also write each method's held-out predictions."),
    ] = None,
    as_json: flags.Json = False,
    report: flags.Report = None,
    source: Annotated[str | None, _ONE_TAXONOMY] = None,
    options: Annotated[
        Options,
        flags.offer("comparison reading images taxonomy mkl run", without="taxonomy landmarks"),
    ],
) -> None:
    """Test whether the model that fit makes beats the baselines."""
    from taxokern.workflows._internal import compare_methods

    result, study = compare_methods(
        data, options.with_taxonomy(source), folder, report, predictions, show_reading
    )
    if as_json:
        print(json.dumps(_comparison_as_json(result), allow_nan=False))
    else:
        rows, views = count(result.n_rows, study.noun), count(study.n_views, "view")
        say(f"{rows}, {views}, {count(result.scores['split'].nunique(), 'split')}\n")
        show_comparison(result, study.noun)
    if folder:
        folder.mkdir(exist_ok=True)
        for name, table in result.tables().items():
            # Scripts may rely on finding every table of classes, even an empty one.
            if len(table) or study.dataset._task == "classification":
                write_table([table], folder / f"{name}.csv")
    if predictions:
        write_table([result.predictions], predictions)
    write_page(result, report, f"Methods compared on {data_name(data, options)}")


def _comparison_as_json(result: "Comparison") -> dict[str, Any]:
    """Return plain data. JSON lacks NaN and infinity, so they become null and "inf"."""
    tables = {
        name: [
            {key: _json_value(value) for key, value in row.items()}
            for row in table.to_dict("records")
        ]
        for name, table in result.tables().items()
    }
    plain = {name: value for name, value in vars(result).items() if name != "predictions"}
    return plain | tables | {"permutation_scores": [*map(_json_value, result.permutation_scores)]}


def _json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def analyze(
    data: flags.Data,
    *,
    as_json: flags.Json = False,
    report: flags.Report = None,
    max_rows: Annotated[
        int, flags.option("--max-rows", "N", "Use a sample of at most N rows.", min=10)
    ] = 4000,
    options: Annotated[
        Options,
        flags.offer(
            "reading images mkl run",
            without=f"p C full_grid landmarks scheduler {flags.CLASSES_ONLY}",
        ),
    ],
) -> None:
    """Find redundant or useless views, and whether weighting them helps."""
    from taxokern.workflows._internal import analyze_views

    result, study = analyze_views(data, options, max_rows, report, show_reading)
    if as_json:
        print(json.dumps(_analysis_as_json(result) | {"shared": study.caveats}, allow_nan=False))
    else:
        say(f"{count(result.n_rows, study.noun)}, {count(len(result.summary), 'view')}\n")
        _show_views(result)
        _show_classes(result)
        say("\n".join(result.findings))
    write_page(result, report, f"The views of {data_name(data, options)}")


def _analysis_as_json(result: "Analysis") -> dict[str, Any]:
    """Return plain data. Tables become {row: {column: value}}, with null for NaN."""
    import pandas as pd

    plain = {
        name: value.astype(object)
        .where(value.notna(), None)
        .to_dict("records" if name == "split" else "index")
        for name, value in vars(result).items()
        if isinstance(value, pd.DataFrame)
    }
    outlook = result.outlook and asdict(result.outlook) | {"verdict": result.outlook.verdict}
    return vars(result) | plain | {"families": result.families.to_dict(), "outlook": outlook}


def _show_views(result: "Analysis") -> None:
    rows = []
    best_first = result.summary.sort_values("mean_ap", ascending=False, kind="stable")
    for view, row in best_first.iterrows():
        others = result.kernel_alignment[view].drop(view)
        nearest = f"{others.idxmax()} ({decimal(others.max())})" if others.any() else "-"
        numbers = [decimal(row[column]) for column in ("alignment", "diversity", "deviation")]
        finding = [flag for flag in ("noise", "undecided") if row[flag]]
        finding += ["redundant"] * isinstance(row["repeats"], str)
        rows.append([str(view), percent(row["mean_ap"]), *numbers, nearest, ", ".join(finding)])
    header = ["view", "mean AP", "alignment", "diversity", "deviation", "most like", ""]
    show_table(header, rows, "lrrrrll")
    say("Mean AP: the view's held-out average precision on its own. Alignment: how well its kernel")
    say("matches the classes. Diversity: how much its errors differ from other views', 0 to 2.")
    say("Deviation: the spread of its kernel's values. Low is not better: a view of many noise")
    say("columns has the least.\n")


def _show_classes(result: "Analysis") -> None:
    scores = result.single_scores.dropna(how="all")
    if len(scores) < 2:
        return
    hardest = scores.max(axis=1).sort_values(kind="stable").index[:_CLASSES_SHOWN]
    rows = []
    for name in hardest:
        best = scores.loc[name].idxmax()
        ap, alignment = scores.loc[name, best], result.class_alignment.loc[name, best]
        rows.append([str(name), str(best), percent(ap), decimal(alignment)])
    show_table(["class", "best view", "AP", "alignment"], rows, "llrr")
    if len(scores) > len(rows):
        say(f"These are the {len(rows)} hardest of {len(scores):,}; --json has all.")
    say()
