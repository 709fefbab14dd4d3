"""Extract the features of images, or join tables, into an .npz archive."""

from pathlib import Path

from taxokern.datasets._internal import kind_of, write_npz
from taxokern.exceptions import InputError
from taxokern.features import ImageFeatures
from taxokern.model import Model, load, save
from taxokern.views import Views
from taxokern.workflows import _images as images
from taxokern.workflows._options import Options
from taxokern.workflows._outputs import check_output
from taxokern.workflows._predict import as_in_training, load_model, read_for_model
from taxokern.workflows._reading import image_paths, input_files, read_data


def write_features(
    data: list[str], output: Path, options: Options, model_file: Path | None, labelled: bool
) -> tuple[Views, ImageFeatures | None, Path | None]:
    """Write the features of `data`, made like those of `model_file` if one is given.

    Return the features; for images, their extractor; and the file of any new codebooks.
    """
    if output.suffix.lower() != ".npz":
        raise InputError(f"Features are written as .npz. End {output} in .npz.", option="-o")
    reading, extractor = options.reading, images.make_extractor(options)
    if model_file:
        options.images.refuse("is taken from the model", "pixel_range", "precision")
    if (kind := kind_of(data)) == "archives":
        raise InputError(f"{', '.join(data)} holds features already. Give it to `taxokern fit`.")
    if model_file and kind == "tables":
        reading.refuse("is taken from the model", "groups", "view", "sets")
        model = load_model(model_file, options)
        dataset = read_for_model(model, data, reading, labelled)
        model.views(dataset.X)  # refuses a model of images
        groups = as_in_training(model, reading).groups
    else:
        (dataset, _), groups = read_data(data, reading, labelled), reading.groups
    check_output(output, [model_file, *input_files(data, options, dataset)])

    codebooks_file = None
    if paths := image_paths(dataset):
        with images.counting_unreadable():
            if model_file:
                extractor = _load_extractor(model_file)
                extractor.set_params(**images.extraction_parameters(options))
            else:
                check_output(codebooks_file := output.with_suffix(".codebooks.tk"), [])
                extractor.fit(paths, dataset.y)
            views = extractor.transform(paths)
        dataset = images.with_features(dataset, views)
    assert isinstance(dataset.X, Views)
    named_groups = {groups: dataset.groups} if groups and dataset.groups is not None else {}
    write_npz(output, dataset.X, dataset.items, dataset.y, named_groups)
    if codebooks_file:
        save(extractor.set_params(on_error="raise"), codebooks_file)
    return dataset.X, extractor if paths else None, codebooks_file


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
