"""`taxokern analyze`"""

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _mkl
from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify, percent, say, show_table
from taxokern.cli._report import check_report, data_name

if TYPE_CHECKING:
    from taxokern.evaluation import Analysis

_CLASSES_SHOWN = 20


def analyze(
    data: options.Data,
    report: options.Report = None,
    as_json: options.Json = False,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    transpose: options.Transpose = False,
    precomputed: options.Precomputed = False,
    features: options.FeatureSet = "fast",
    kernels: options.Kernels = None,
    scales: options.Scales = None,
    max_rows: Annotated[
        int, typer.Option("--max-rows", metavar="N", min=10, help="Larger data are sampled.")
    ] = 4000,
    memory: options.Memory = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Find redundant and noise views, and whether MKL will pay."""
    from taxokern import evaluation
    from taxokern._memory import budget_bytes
    from taxokern.cli._inputs import extraction, image_paths
    from taxokern.cli._views import as_views, read_all
    from taxokern.features._internal import extractors_for
    from taxokern.views import Views

    settings = _mkl.parameters(None, None, kernels, scales)
    run = extraction(jobs, strict, device, cache, no_cache)
    extractors_for(features)  # wrong names and sizes fail before the data are read
    budget_bytes(memory)

    reading = options.for_tables(label_column, groups, id_column, drop, transpose)
    dataset = read_all(data, precomputed, settings, labels=labels, split=split, **reading)
    images = image_paths(dataset)
    check_report(report, [*data, labels, split, features, *features.split("+"), *images])
    dataset, shared = as_views(dataset, features, seed, run)
    assert isinstance(dataset.X, Views)
    if stamps(data):
        shared.append(
            "The codebooks of these features were fitted beforehand. If one is a forest that saw "
            "these rows' labels, its views look too good."
        )
    for sentence in shared:
        notify(sentence)
    result = evaluation.analyze(
        dataset.X,
        dataset.y,
        groups=dataset.groups,
        max_rows=max_rows,
        max_memory=memory,
        random_state=seed,
        n_jobs=jobs,
        **settings,
    )

    if as_json:
        print(json.dumps(_plain(result) | {"shared": shared}, allow_nan=False))
    else:
        unit = "image" if images else "row"
        say(f"{count(result.n_rows, unit)}, {count(len(result.summary), 'view')}\n")
        _show_views(result)
        _show_classes(result)
        say("\n".join(result.findings))
    if report:
        from taxokern.report import write_report

        write_report(result, report, title=f"The views of {data_name(data, split)}")
        notify(f"Wrote {report}.")


def _plain(result: "Analysis") -> dict[str, Any]:
    """Tables become {row: {column: value}}, with null for NaN."""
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
        nearest = f"{others.idxmax()} ({_number(others.max())})" if others.any() else "-"
        numbers = [_number(row[column]) for column in ("alignment", "diversity", "deviation")]
        finding = ["noise"] * row["noise"] + ["redundant"] * isinstance(row["repeats"], str)
        rows.append([str(view), percent(row["mean_ap"]), *numbers, nearest, ", ".join(finding)])
    header = ["view", "mean AP", "alignment", "diversity", "deviation", "most like", ""]
    show_table(header, rows, "lrrrrll")
    say("Mean AP: of the view alone, held out. Alignment: with the classes. Diversity: how far it")
    say("gets other rows right than the other views, 0 to 2. Deviation: its kernel's scatter.\n")


def _show_classes(result: "Analysis") -> None:
    scores = result.single_scores.dropna(how="all")
    if len(scores) < 2:
        return
    hardest = scores.max(axis=1).sort_values(kind="stable").index[:_CLASSES_SHOWN]
    rows = []
    for name in hardest:
        best = scores.loc[name].idxmax()
        ap, alignment = scores.loc[name, best], result.class_alignment.loc[name, best]
        rows.append([str(name), str(best), percent(ap), _number(alignment)])
    show_table(["class", "best view", "AP", "alignment"], rows, "llrr")
    if len(scores) > len(rows):
        say(f"These are the {len(rows)} hardest of {len(scores):,}; --json has all.")
    say()


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:z.2f}"
