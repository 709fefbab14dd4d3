"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _check_jobs(jobs: int) -> int:
    if jobs == 0:
        raise typer.BadParameter("give a number of threads, or -1 for every core.")
    return jobs


Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA",
        help="Folders of images, a VOC folder, tables of features as [NAME=]FILE, or an .npz.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]
Labels = Annotated[
    Path | None, typer.Option("--labels", metavar="FILE", help="A table of labels for DATA.")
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
Strict = Annotated[bool, typer.Option("--strict", help="Stop at an image that cannot be read.")]
Seed = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Seeds random choices.")
]
Jobs = Annotated[
    int,
    typer.Option("--jobs", metavar="N", callback=_check_jobs, help="Threads; -1 is every core."),
]
FeatureSet = Annotated[
    str, typer.Option("--features", metavar="NAME", help="The set of image features.")
]
