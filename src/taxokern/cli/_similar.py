"""`taxokern similar`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._messages import listed
from taxokern.cli import _options as options
from taxokern.cli._outputs import check_table_output, write_table
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.taxonomy import Taxonomy


def similar(
    model_file: options.ModelFile,
    query: Annotated[
        list[str],
        typer.Argument(metavar="QUERY", help="Images, folders, tables of features, or an .npz."),
    ],
    at: Annotated[
        str | None,
        typer.Option("--at", metavar="NODE", help="Search beneath this node, by its metric."),
    ] = None,
    n_neighbors: Annotated[
        int, typer.Option("-n", "--neighbors", metavar="N", min=1, help="How many for each query.")
    ] = 5,
    output: options.TableOutput = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    jobs: options.Jobs = -1,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """List the training items nearest to each query, by a tree of metrics."""
    import pandas as pd

    from taxokern.cli._inputs import (
        counting_unreadable,
        extraction,
        image_paths,
        load_model,
        read_for,
    )
    from taxokern.model._internal import batches

    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    tom = model.learner_
    if not (hasattr(tom, "kneighbors") and hasattr(tom, "taxonomy_")):
        raise InputError(f"{model_file} is no tree of metrics. Fit a model with --method tom.")
    node = None if at is None else _node_with_metric(tom.taxonomy_, at)
    dataset = read_for(
        model, query, label_column, split=split, id_column=id_column, drop=drop, labelled=False
    )
    check_table_output(output, [model_file, *query, split, *image_paths(dataset)])

    found = []
    with counting_unreadable():
        for rows, inputs in batches(model, dataset.X, {}):
            distances, neighbors = tom.kneighbors(inputs, n_neighbors, node=node)
            found += [
                (dataset.items[row], rank, str(model.items_[i]), str(tom.y_[i]), float(distance))
                for row, nearest, how_far in zip(rows, neighbors, distances, strict=True)
                for rank, (i, distance) in enumerate(zip(nearest, how_far, strict=True), 1)
            ]
    if not found:
        raise InputError(f"No image of {', '.join(query)} can be read.")
    write_table(pd.DataFrame(found, columns=["query", "rank", "item", "label", "distance"]), output)


def _node_with_metric(tree: "Taxonomy", text: str) -> Any:
    from taxokern.taxonomy._internal import node_text

    choices = f"The nodes with a metric are {listed(map(node_text, tree.internal_nodes), 30)}."
    try:
        node = tree.find(text)
    except ValueError as error:
        raise InputError(f"--at: {error} {choices}") from None
    if node not in tree.internal_nodes:
        raise InputError(f"--at: {text!r} has no children to tell apart. {choices}")
    return node
