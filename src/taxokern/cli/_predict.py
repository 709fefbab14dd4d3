"""`taxokern predict` and `taxokern similar`"""

import sys
from contextlib import closing, nullcontext
from typing import Annotated

import typer

from taxokern import workflows
from taxokern._progress import shown_by
from taxokern.cli import _flags as flags
from taxokern.cli._outputs import write_table

Unlabelled = Annotated[workflows.ReadingOptions, flags.FROM_MODEL, flags.without("labels")]


def predict(
    model_file: flags.ModelFile,
    data: flags.Data,
    *,
    output: flags.TableOutput = None,
    scores: Annotated[bool, flags.option("--scores", None, "Add a score per class.")] = False,
    rank: Annotated[
        int | None, flags.option("--rank", "N", "Only list the N best rows per class.", min=1)
    ] = None,
    decisions: workflows.DecisionOptions,
    reading: Unlabelled,
    images: flags.ModelImages,
    run: flags.ModelRun,
    scheduler: flags.Scheduler = None,
) -> None:
    """Predict the labels of new images or rows."""
    from taxokern.workflows._internal import predict_rows

    tables = predict_rows(model_file, data, reading, images, decisions, run, scores, rank, output)
    # A progress bar would be drawn over the rows on a terminal.
    on_screen = output is None and not rank and sys.stdout.isatty()
    with shown_by(lambda items, *_: items) if on_screen else nullcontext(), closing(tables):
        write_table(tables, output)


def similar(
    model_file: flags.ModelFile,
    query: Annotated[
        list[str], typer.Argument(metavar="QUERY", help="Images, folders, tables or .npz archives.")
    ],
    *,
    output: flags.TableOutput = None,
    at: Annotated[
        str | None, flags.option("--at", "NODE", "Search only below this node, using its metric.")
    ] = None,
    n: Annotated[
        int, flags.option("-n --neighbors", "N", "How many to list per query.", min=1)
    ] = 5,
    reading: Unlabelled,
    images: flags.ModelImages,
    run: flags.ModelRun,
) -> None:
    """List the nearest training rows, for a model fitted with --method tom."""
    from taxokern.workflows._internal import find_similar

    write_table([find_similar(model_file, query, reading, images, run, n, at, output)], output)
