"""Arguments and options that several commands share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from taxokern.exceptions import InputError

NEEDS_FEATURES = "needs features, not --precomputed kernels"


def _check_jobs(jobs: int) -> int:
    if jobs == 0:
        raise typer.BadParameter("give a number of threads, or -1 for every core.")
    return jobs


def _use_scheduler(context: typer.Context, address: str | None) -> str | None:
    """Run the rest of the command on the cluster. The command itself need not know."""
    if address is not None:
        from taxokern._cluster import connected

        context.with_resource(connected(address))
    return address


def refuse(given: Mapping[str, object], reason: str) -> None:
    """Raise if any option in `given` has a value. `reason` follows its name in the message."""
    for flag, value in given.items():
        if value is not None:
            raise InputError(f"{flag} {reason}. Leave it out.")


def for_tables(
    label_column: str | None,
    groups: str | None,
    id_column: str | None,
    drop: list[str] | None,
    transpose: bool,
) -> dict[str, Any]:
    """The arguments of `read_dataset` that say how tables are laid out, and that a model keeps."""
    return {
        "label_column": label_column or "label",
        "groups": groups,
        "id_column": id_column,
        "drop": drop,
        "transpose": transpose,
    }


class UnmatchedChoice(StrEnum):
    error = "error"
    root = "root"


Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA",
        help="Folders of images, a VOC folder, tables of features as [NAME=]FILE, or an .npz.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]
Labels = Annotated[
    Path | None,
    typer.Option(
        "--labels", metavar="FILE", help="Labels for DATA: a table, COCO JSON or a folder of XML."
    ),
]
Split = Annotated[
    str | None,
    typer.Option("--split", metavar="NAME", help="A VOC image set, a subfolder or a list file."),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        "--label-column",
        metavar="NAME",
        help='The column of labels, or "last". Default: as in training, else "label".',
    ),
]
IdColumn = Annotated[
    str | None,
    typer.Option(
        "--id-column", metavar="NAME", help='The column on which tables are joined. Default: "id".'
    ),
]
Drop = Annotated[
    list[str] | None,
    typer.Option("--drop", metavar="NAME,...", help="Columns that are no features; * is any text."),
]
Transpose = Annotated[
    bool,
    typer.Option("--transpose", help="Some tables have a row a feature, such as a gene."),
]
Precomputed = Annotated[
    bool, typer.Option("--precomputed", help="DATA are kernels: tables, .npy or an .npz.")
]
Groups = Annotated[
    str | None,
    typer.Option("--groups", metavar="COLUMN", help="Keep each group's rows in one fold."),
]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write a page that works offline."),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, with scores as fractions.")
]
Norms = Annotated[
    list[str] | None, typer.Option("-p", metavar="P,...", help="MKL's norms, such as 1,4/3,2,inf.")
]
Costs = Annotated[
    list[str] | None, typer.Option("-C", metavar="C,...", help="SVM costs, such as 0.1,1,10.")
]
Kernels = Annotated[
    list[str] | None,
    typer.Option(
        "--kernel", metavar="[VIEW=]NAME", help="auto, chi2, gaussian, linear or intersection."
    ),
]
Scales = Annotated[
    list[str] | None,
    typer.Option("--scale", metavar="[VIEW=]NAME", help="auto, none, standard, l1 or l2."),
]
Memory = Annotated[
    str | None,
    typer.Option(
        "--memory",
        metavar="SIZE",
        help="The budget for kernels, such as 4GB. Default: half of the machine's.",
    ),
]
Strict = Annotated[bool, typer.Option("--strict", help="Stop at an image that cannot be read.")]
Seed = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Seeds random choices.")
]
Jobs = Annotated[
    int,
    typer.Option("--jobs", metavar="N", callback=_check_jobs, help="Threads; -1 is every core."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        callback=_use_scheduler,
        help="Spread the work over a Dask cluster, as in tcp://HOST:8786.",
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", metavar="FILE", help="A .csv or .jsonl file. Default: print CSV."
    ),
]
Ranks = Annotated[
    str | None,
    typer.Option(
        "--ranks", metavar="A,B,...", help="The columns of a table of ranks, broadest first."
    ),
]
Senses = Annotated[
    Path | None,
    typer.Option("--senses", metavar="FILE", help="A table of the WordNet synset of each name."),
]
Unmatched = Annotated[
    UnmatchedChoice | None,
    typer.Option("--unmatched", help="Stop at names that WordNet lacks, or put them at the root."),
]
FeatureSet = Annotated[
    str,
    typer.Option(
        "--features",
        metavar="SET[+SET]",
        help="Image features: fast, paper, dinov2, hf:NAME, a model's folder or a .toml file.",
    ),
]
Device = Annotated[
    str, typer.Option("--device", metavar="NAME", help="Where backbones run, such as cuda.")
]
CacheFolder = Annotated[
    Path | None,
    typer.Option(
        "--cache",
        metavar="DIR",
        help="The feature cache. Default: $TAXOKERN_CACHE, else the user's cache folder.",
    ),
]
NoCache = Annotated[
    bool, typer.Option("--no-cache", help="Neither read nor write the feature cache.")
]
