"""`taxokern taxonomy`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from taxokern.cli import _options as options
from taxokern.cli._console import count, notify, say
from taxokern.cli._outputs import check_output
from taxokern.cli._trees import TreeSource, classes_of
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    import numpy as np


def taxonomy(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help='A taxonomy file, a model, "wordnet" or "folders".'),
    ],
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]", help="Labelled data whose classes the tree must hold."),
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option("--names", metavar="FILE", help="Class names, one a line, in place of DATA."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Export the tree to this file."),
    ] = None,
    ranks: options.Ranks = None,
    senses: options.Senses = None,
    unmatched: options.Unmatched = None,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    transpose: options.Transpose = False,
) -> None:
    """Build, check, print or export a tree of classes."""
    from taxokern.datasets import read_dataset
    from taxokern.taxonomy._internal import fit_labels

    if source == "learn":
        raise InputError(
            "A tree is learned in training. Run `taxokern fit DATA --taxonomy learn -o MODEL`, "
            "and then give MODEL here."
        )
    tree_source = TreeSource([source], ranks, senses, unmatched)
    if output:
        check_output(output, [source, *(data or []), names, senses, labels, split])
    beside = output or Path("wordnet")
    classes: np.ndarray | None
    if data:
        options.refuse({"--names": names}, "takes the place of DATA")
        reading = options.for_tables(label_column, None, id_column, drop, transpose)
        dataset = read_dataset(data, labels=labels, split=split, **reading)
        classes = classes_of(dataset)
        (tree,) = tree_source.for_dataset(dataset, beside)
    else:
        data_options = {"--labels": labels, "--split": split, "--label-column": label_column}
        of_tables = {"--id-column": id_column, "--drop": drop, "--transpose": transpose or None}
        options.refuse(data_options | of_tables, "applies only to DATA")
        classes = _class_names(names) if names else None
        tree = tree_source.for_classes(source, classes, beside)
    if classes is not None:
        tree, _ = fit_labels(tree, classes)

    if output:
        tree.write(output)
        notify(f"Wrote {output}.")
    else:
        say(f"{tree}\n")
    leaves = "1 leaf" if len(tree.leaves) == 1 else f"{len(tree.leaves):,} leaves"
    say(f"{leaves}, {count(len(tree.internal_nodes), 'inner node')}")


def _class_names(path: Path) -> "np.ndarray":
    import numpy as np

    from taxokern.files._internal import read_names

    if not (names := read_names(path)):
        raise InputError(f"{path} is empty. List one class name a line.")
    return np.unique(names)
