"""Extract the features of images, or join tables, into an .npz archive."""

from pathlib import Path
from typing import NamedTuple

from taxokern.datasets._internal import kind_of, write_npz
from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.model import Model, load, save
from taxokern.views import Views
from taxokern.workflows._images import (
    counting_unreadable,
    extraction_parameters,
    make_extractor,
    with_features,
)
from taxokern.workflows._options import ImageOptions, ReadingOptions, RunOptions
from taxokern.workflows._outputs import check_output
from taxokern.workflows._predict import load_model
from taxokern.workflows._reading import (
    as_in_training,
    image_paths,
    input_files,
    read_data,
    read_for_model,
)


class WrittenFeatures(NamedTuple):
    """The features; for images, their extractor; and the file of any new codebooks."""

    views: Views
    extractor: ImageFeatures | None
    codebooks_file: Path | None


def write_features(
    data: list[str],
    output: Path,
    reading: ReadingOptions,
    images: ImageOptions,
    run: RunOptions,
    model_file: Path | None = None,
    labelled: bool = True,
) -> WrittenFeatures:
    """Write the features of `data`, made like those of `model_file` if one is given."""
    if output.suffix.lower() != ".npz":
        raise InputError(f"Features are written as .npz. End {output} in .npz.", option="-o")
    extractor = make_extractor(images, run)
    if (kind := kind_of(data)) == "archives":
        raise InputError(f"{', '.join(data)} holds features already. Give it to `taxokern fit`.")
    if model_file and kind == "tables":
        reading.refuse("is taken from the model", "groups")
        model = load_model(model_file, images, run)
        dataset = read_for_model(model, data, reading, labelled)
        model.views(dataset.X)  # refuses a model of images
        groups = as_in_training(model, reading).groups
    else:
        (dataset, _), groups = read_data(data, reading, labelled), reading.groups
    check_output(output, [model_file, *input_files(data, reading, dataset)])

    codebooks_file = None
    if paths := image_paths(dataset):
        with counting_unreadable():
            if model_file:
                extractor = _load_extractor(model_file)
                extractor.set_params(**extraction_parameters(images, run))
            else:
                check_output(codebooks_file := output.with_suffix(".codebooks.tk"), [])
                extractor.fit(paths, dataset.y)
            views = extractor.transform(paths)
        dataset = with_features(dataset, views)
    assert isinstance(dataset.X, Views)
    named_groups = {groups: dataset.groups} if groups and dataset.groups is not None else {}
    write_npz(output, dataset.X, dataset.items, dataset.y, named_groups)
    if codebooks_file:
        save(extractor.set_params(on_error="raise"), codebooks_file)
    return WrittenFeatures(dataset.X, extractor if paths else None, codebooks_file)


def _load_extractor(path: Path) -> ImageFeatures:
    saved = load(path)
    extractor = saved.features_ if isinstance(saved, Model) else saved
    if not isinstance(extractor, ImageFeatures):
        raise InputError(
            f"{path} holds no codebooks. Give --model a model that was fitted on images, or the "
            ".codebooks.tk that was written beside the training features.",
            option="--model",
        )
    return extractor
