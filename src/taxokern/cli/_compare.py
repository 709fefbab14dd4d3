"""`taxokern compare`"""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _mkl
from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify, percent, say, show_table
from taxokern.cli._outputs import check_output, write_table
from taxokern.cli._report import check_report, data_name
from taxokern.cli._trees import TreeSource
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.evaluation import Comparison

_VIEWS_SHOWN = 10


def compare(
    data: options.Data,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write every table there as CSV."),
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    splits: Annotated[
        int, typer.Option("--splits", metavar="N", help="How many splits.", min=1)
    ] = 10,
    test_size: Annotated[
        float,
        typer.Option(
            "--test-size", metavar="SHARE", help="Of the rows, in each split.", min=0.01, max=0.99
        ),
    ] = 0.25,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods", metavar="NAME,...", help='Such as "p=2,p per class". Default: all.'
        ),
    ] = None,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    transpose: options.Transpose = False,
    precomputed: options.Precomputed = False,
    features: options.FeatureSet = "fast",
    taxonomy: Annotated[
        str | None,
        typer.Option(
            "--taxonomy",
            metavar="FILE|wordnet|folders|learn",
            help="Adds k-NN, LMNN and the trees.",
        ),
    ] = None,
    ranks: options.Ranks = None,
    senses: options.Senses = None,
    unmatched: options.Unmatched = None,
    cv: Annotated[int, typer.Option("--cv", metavar="N", help="Folds within a split.", min=2)] = 3,
    ps: options.Norms = None,
    Cs: options.Costs = None,
    kernels: options.Kernels = None,
    scales: options.Scales = None,
    memory: options.Memory = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Compare methods over repeated splits, with intervals and tests."""
    from taxokern import evaluation
    from taxokern._memory import budget_bytes
    from taxokern.cli._inputs import extraction, image_paths
    from taxokern.cli._views import as_views, read_all
    from taxokern.evaluation._internal import method_names
    from taxokern.features._internal import extractors_for
    from taxokern.mkl._internal import DEFAULT_PS
    from taxokern.selection._internal import encode_targets
    from taxokern.views import Views

    settings = _mkl.parameters(ps, Cs, kernels, scales)
    source = TreeSource([taxonomy] if taxonomy else [], ranks, senses, unmatched)
    run = extraction(jobs, strict, device, cache, no_cache)
    extractors_for(features)  # wrong names and sizes fail before the data are read
    budget_bytes(memory)

    reading = options.for_tables(label_column, groups, id_column, drop, transpose)
    dataset = read_all(data, precomputed, settings, labels=labels, split=split, **reading)
    images = image_paths(dataset)
    inputs = [*data, labels, split, taxonomy, senses, features, *features.split("+"), *images]
    _check_outputs(output, report, inputs)
    asked = [name for name in ",".join(methods or []).split(",") if name.strip()] or None
    names = method_names(
        asked, settings.get("ps", DEFAULT_PS), encode_targets(dataset.y), bool(taxonomy)
    )
    trees = source.for_dataset(dataset, beside=report or output or Path("compare"))

    dataset, shared = as_views(dataset, features, seed, run)
    assert isinstance(dataset.X, Views)
    if precomputed:
        shared.append(
            "The kernels were computed beforehand. Methods that need features got their principal "
            "components, which were found once on all rows, unlabelled."
        )
    if stamps(data):
        shared.append(
            "The codebooks of these features were fitted beforehand. If one is a forest that saw "
            "these rows' labels, the scores are too high."
        )
    result = evaluation.compare(
        dataset.X,
        dataset.y,
        taxonomy=next(iter(trees), None),
        groups=dataset.groups,
        methods=names,
        n_splits=splits,
        test_size=test_size,
        cv=cv,
        ap_definition=dataset.ap_definition,
        max_memory=memory,
        random_state=seed,
        n_jobs=jobs,
        **settings,
    )
    result.shared[:0] = shared

    if as_json:
        print(json.dumps(_plain(result), allow_nan=False))
    else:
        sizes = {
            "image" if images else "row": len(dataset),
            "view": len(dataset.X.view_names),
            "split": result.scores["split"].nunique(),
        }
        say(", ".join(count(number, noun) for noun, number in sizes.items()) + "\n")
        _show(result)
    if output:
        output.mkdir(exist_ok=True)
        for name, table in result.tables().items():
            write_table(table, output / f"{name}.csv")
    if report:
        from taxokern.report import write_report

        write_report(result, report, title=f"Methods compared on {data_name(data, split)}")
        notify(f"Wrote {report}.")


def _check_outputs(folder: Path | None, report: Path | None, inputs: list[Any]) -> None:
    from taxokern.evaluation._internal import TABLES

    check_report(report, inputs, to_be_made=folder)
    if folder is None:
        return
    if folder.is_file() or folder == report or folder.suffix.lower() in (".csv", ".jsonl"):
        raise InputError(f"compare writes several tables. Give -o a folder, not the file {folder}.")
    for path in [folder / f"{name}.csv" for name in TABLES] if folder.exists() else [folder]:
        check_output(path, inputs)


def _plain(result: "Comparison") -> dict[str, Any]:
    """JSON has neither NaN, which becomes null, nor infinity, which becomes "inf"."""
    tables = {
        name: [
            {key: _strict(value) for key, value in row.items()} for row in table.to_dict("records")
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
    say("Gains are in points over the average kernel. Intervals and p-values allow for the overlap")
    say("of the splits, and p-values also for the number of methods.")

    if len(result.stability) > 1:
        views = [
            [
                str(view),
                _with_spread(100 * row["weight"], 100 * row["weight_sd"], "%"),
                _with_spread(row["rank"], row["rank_sd"]),
                percent(None if math.isnan(row["importance"]) else row["importance"]),
            ]
            for view, row in result.stability.head(_VIEWS_SHOWN).iterrows()
        ]
        say("\nThe heaviest views of p per class, with standard deviations between splits")
        show_table(["view", "weight", "rank", "importance"], views, "lrrr")
    say("\n" + "\n".join(result.verdicts))
    say("\nWhat the splits share\n" + "\n".join(result.shared))


def _points(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}"


def _with_spread(mean: float, deviation: float, unit: str = "") -> str:
    return f"{mean:.1f}{unit}" + ("" if math.isnan(deviation) else f" ({deviation:.1f})")


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
