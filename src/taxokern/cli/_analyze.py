"""`taxokern analyze`, and its result as text or JSON."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from taxokern import workflows
from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import decimal, percent, say, show_table
from taxokern.cli._outputs import data_name, write_page

if TYPE_CHECKING:
    from taxokern.evaluation import Analysis

_CLASSES_SHOWN = 20


def analyze(
    data: flags.Data,
    *,
    as_json: flags.Json = False,
    report: flags.Report = None,
    max_rows: Annotated[
        int, flags.option("--max-rows", "N", "Use a sample of at most N rows.", min=10)
    ] = 4000,
    reading: workflows.ReadingOptions,
    images: workflows.ImageOptions,
    mkl: Annotated[workflows.MKLOptions, flags.without("p", "C", "landmarks")],
    run: workflows.RunOptions,
) -> None:
    """Find redundant or useless views, and whether weighting them helps."""
    from taxokern.workflows._internal import analyze_views

    result, study = analyze_views(data, reading, images, mkl, run, max_rows, report)
    if as_json:
        print(json.dumps(_as_json(result) | {"shared": study.caveats}, allow_nan=False))
    else:
        say(f"{count(result.n_rows, study.noun)}, {count(len(result.summary), 'view')}\n")
        _show_views(result)
        _show_classes(result)
        say("\n".join(result.findings))
    write_page(result, report, f"The views of {data_name(data, reading.split)}")


def _as_json(result: "Analysis") -> dict[str, Any]:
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
        finding = ["noise"] * row["noise"] + ["redundant"] * isinstance(row["repeats"], str)
        rows.append([str(view), percent(row["mean_ap"]), *numbers, nearest, ", ".join(finding)])
    header = ["view", "mean AP", "alignment", "diversity", "deviation", "most like", ""]
    show_table(header, rows, "lrrrrll")
    say("Mean AP: the view's held-out average precision on its own. Alignment: how well its kernel")
    say("matches the classes. Diversity: how much its errors differ from other views', 0 to 2.")
    say("Deviation: the variation in its kernel that the labels do not explain.\n")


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
