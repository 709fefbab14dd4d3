"""`taxokern features`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamp
from taxokern.cli._console import count, notify, show_table
from taxokern.cli._outputs import check_output
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.features import ImageFeatures
    from taxokern.views import Views


def features(
    data: options.Data,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.npz", help="The file to write.")
    ],
    model_file: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="FILE",
            help="Use the codebooks of this model or .codebooks.tk file, as test images must. "
            "Without it, codebooks are learned from DATA and saved beside the output. "
            "Tables are read as this model's were.",
        ),
    ] = None,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    transpose: options.Transpose = False,
    no_labels: Annotated[bool, typer.Option("--no-labels", help="DATA has no labels.")] = False,
    feature_set: options.FeatureSet = "fast",
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Extract image features, or join tables, into an .npz that fit reads."""
    import numpy as np

    from taxokern.cli._inputs import (
        counting_unreadable,
        describe_backbones,
        extraction,
        image_paths,
        load_model,
        read_for,
    )
    from taxokern.datasets import read_dataset
    from taxokern.datasets._internal import kind_of, write_npz
    from taxokern.features import ImageFeatures
    from taxokern.features._internal import extractors_for
    from taxokern.model import save
    from taxokern.model._internal import rows_with_features
    from taxokern.views import Views

    if output.suffix.lower() != ".npz":
        raise InputError(f"Features are written as .npz. End the name {output} in .npz.")
    extractors_for(feature_set)  # a wrong name fails before the data are read
    if (kind := kind_of(data)) == "archives":
        raise InputError(f"{', '.join(data)} holds features already. Give it to `taxokern fit`.")
    run = extraction(jobs, strict, device, cache, no_cache)
    reading: dict[str, Any] = {"labels": labels, "split": split, "labelled": not no_labels}
    reading |= {"id_column": id_column, "drop": drop, "transpose": transpose}
    if model_file and kind == "tables":
        options.refuse({"--groups": groups}, "is taken from the model")
        model = load_model(model_file, run)
        dataset = read_for(model, data, label_column, **reading)
        model.views(dataset.X)  # refuses a model of images
        groups = (model.metadata or {}).get("groups")
    else:
        dataset = read_dataset(data, label_column=label_column or "label", groups=groups, **reading)
    images = image_paths(dataset)
    check_output(output, [*data, model_file, labels, split, *images])

    def write(views: "Views") -> None:
        named = {groups: dataset.groups} if groups and dataset.groups is not None else {}
        write_npz(output, views, dataset.items, dataset.y, named)

    if isinstance(dataset.X, Views):
        write(dataset.X)
        notify(f"Wrote the features of {count(len(dataset), 'row')} to {output}.")
        _show_widths(dataset.X)
        return
    codebooks_file = output.with_suffix(".codebooks.tk")
    if model_file is None:
        check_output(codebooks_file, [])

    extractor = _saved(model_file) if model_file else ImageFeatures(feature_set, random_state=seed)
    extractor.set_params(**run)
    with counting_unreadable():
        if model_file is None:
            extractor.fit(images, dataset.y)
        views = extractor.transform(images)
    readable = np.flatnonzero(rows_with_features(views))
    if not len(readable):
        raise InputError(f"No image of {', '.join(data)} can be read.")
    if len(readable) < len(images):
        views, dataset = views[readable], dataset.take(readable)

    write(views)
    stamp(output, extractor.fingerprint_)
    for line in describe_backbones(extractor):
        notify(line)
    notify(f"Wrote the features of {count(len(views), 'image')} to {output}.")
    if model_file is None:
        save(extractor.set_params(on_error="raise"), codebooks_file)
        notify(f"For test images, use the same codebooks: --model {codebooks_file}")
    _show_widths(views)


def _show_widths(views: "Views") -> None:
    widths = [[name, f"{views[name].shape[1]:,}"] for name in views.names]
    show_table(["block", "columns"], widths, "lr")


def _saved(path: Path) -> "ImageFeatures":
    from taxokern.features import ImageFeatures
    from taxokern.model import load

    saved = load(path)
    extractor = getattr(saved, "features_", saved)
    if not isinstance(extractor, ImageFeatures):
        raise InputError(
            f"{path} holds no codebooks. Give --model a model that was fitted on images, or the "
            ".codebooks.tk that was written beside the training features."
        )
    return extractor
