"""Compare methods and analyse views. These jobs split the rows themselves and save no model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from taxokern._messages import count, warn
from taxokern.datasets import Dataset
from taxokern.datasets._internal import COVARIATES
from taxokern.evaluation import Analysis, Comparison, analyze, compare
from taxokern.evaluation._internal import TABLES, method_names, score_for, targets_for
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.features import ImageFeatures
from taxokern.features._internal import extractors_for
from taxokern.files._internal import TABLE_SUFFIXES
from taxokern.kernels._internal import as_coordinates
from taxokern.mkl._internal import DEFAULT_PS
from taxokern.model._internal import (
    groups_of_copies,
    groups_of_near_duplicates,
    has_backbone,
    short_hashes,
)
from taxokern.selection._internal import encode_targets, make_folds
from taxokern.views import Views
from taxokern.workflows import _images as images
from taxokern.workflows._fit import learning_parameters
from taxokern.workflows._options import Metric, Options
from taxokern.workflows._outputs import Inputs, check_output, check_report, check_table_output
from taxokern.workflows._reading import (
    NEEDS_FEATURES,
    covariates_of,
    image_paths,
    input_files,
    named_groups,
    read_data,
    row_noun,
    task_name,
    with_labels_for,
)
from taxokern.workflows._taxonomies import TaxonomyBuilder

_CODEBOOK_IMAGES = 240  # about as many as a codebook reads


@dataclass(frozen=True)
class Study:
    """The rows that were studied, and sentences on what was fitted outside the splits."""

    X: Views
    dataset: Dataset
    noun: str
    caveats: list[str]

    @property
    def n_views(self) -> int:
        return len({*self.X.view_names} - {COVARIATES})


def compare_methods(
    data: list[str],
    options: Options,
    folder: Path | None,
    report: Path | None,
    predictions: Path | None,
    on_read: Callable[[Dataset], None],
) -> tuple[Comparison, Study]:
    """Run `compare`, after checking that its tables, page and predictions can be written."""
    parameters, settings = learning_parameters(options), options.comparison
    if settings.folds:
        settings.refuse("makes random splits, but --folds gives your own", "splits", "test_size")
    if options.reading.precomputed and settings.metric in (Metric.diagonal, Metric.full):
        settings.refuse(NEEDS_FEATURES, "metric")
    builder = TaxonomyBuilder(options.taxonomy, beside=report or folder or Path("compare"))
    extractor = images.make_extractor(options)
    dataset, _ = read_data(data, options.reading, folds=settings.folds)
    files = input_files(data, options, dataset)
    check_report(report, files, new_folder=folder)
    _check_predictions(predictions, folder, files)
    if folder:
        _check_folder(folder, report, files)
    dataset = with_labels_for(dataset, "--taxonomy" if builder.sources else None)
    task, adjust = task_name(options.reading), covariates_of(options.reading)
    targets, ps = targets_for(dataset.y, task), parameters.get("ps", DEFAULT_PS)
    asked = [name for name in ",".join(settings.methods or []).split(",") if name.strip()] or None
    methods = method_names(asked, ps, targets, bool(builder.sources), bool(adjust))
    score = score_for(settings.score, targets).name
    trees = builder.for_dataset(dataset)

    on_read(dataset)
    study = prepare_study(dataset, extractor, options.reading.precomputed)
    result = compare(
        study.X,
        study.dataset.y,
        task=task,
        adjust=adjust,
        taxonomy=next(iter(trees), None),
        groups=named_groups(study.dataset, options.reading),
        methods=methods,
        n_splits=settings.splits,
        test_size=settings.test_size,
        folds=study.dataset.folds,
        score=score,
        permutations=settings.permutations,
        cv=settings.cv,
        metric="none" if options.reading.precomputed else str(settings.metric),
        ap_definition=dataset.ap_definition,
        **parameters,
    )
    if options.reading.precomputed:
        study.caveats.append(
            "The kernels were computed beforehand. Methods that need features got their principal "
            "components, which were found once on all rows, without their labels."
        )
    result.shared[:0] = study.caveats
    result.predictions.insert(
        0, "item", np.array(study.dataset.items)[result.predictions.pop("row")]
    )
    return result, study


def _check_predictions(path: Path | None, folder: Path | None, inputs: Inputs) -> None:
    if path and folder and path.resolve().parent == folder.resolve():
        if path.name in [f"{name}.csv" for name in TABLES]:
            message = f"-o writes a table to {path}. Give --predictions another name."
            raise InputError(message, option="--predictions")
        if not folder.exists():  # it is yet to be made, and -o checks that it can be
            path, inputs = folder.resolve().with_name(path.name), []
    try:
        check_table_output(path, inputs)
    except InputError as error:
        message = str(error).replace("Give -o", "Give --predictions")
        raise InputError(message, option="--predictions") from None


def _check_folder(folder: Path, report: Path | None, inputs: Inputs) -> None:
    if folder.is_file() or folder == report or folder.suffix.lower() in TABLE_SUFFIXES:
        message = f"compare writes several tables. Give -o a folder, not the file {folder}."
        raise InputError(message, option="-o")
    for path in [folder / f"{name}.csv" for name in TABLES] if folder.exists() else [folder]:
        check_output(path, inputs)


def analyze_views(
    data: list[str],
    options: Options,
    max_rows: int,
    report: Path | None,
    on_read: Callable[[Dataset], None],
) -> tuple[Analysis, Study]:
    """Run `analyze`, after checking that its page can be written to `report`."""
    parameters, extractor = learning_parameters(options), images.make_extractor(options)
    dataset, _ = read_data(data, options.reading)
    check_report(report, input_files(data, options, dataset))
    on_read(dataset)
    study = prepare_study(dataset, extractor, options.reading.precomputed)
    for caveat in study.caveats:
        warn(caveat, ReliabilityWarning)
    y, groups = study.dataset.y, study.dataset.groups
    return analyze(study.X, y, groups=groups, max_rows=max_rows, **parameters), study


def prepare_study(dataset: Dataset, extractor: ImageFeatures, precomputed: bool = False) -> Study:
    """Turn images, or precomputed kernels, into features that can be split by row."""
    noun, caveats = row_noun(dataset), list[str]()
    if not isinstance(dataset.X, Views):
        dataset, caveats = _extract(dataset, extractor)
    elif dataset.X.fingerprint:
        caveats.append(
            "The codebooks of these features were fitted beforehand. If one is a forest codebook "
            "that saw these rows' labels, the scores are too high."
        )
    assert isinstance(dataset.X, Views)
    return Study(as_coordinates(dataset.X) if precomputed else dataset.X, dataset, noun, caveats)


def _extract(dataset: Dataset, extractor: ImageFeatures) -> tuple[Dataset, list[str]]:
    """Return the readable images' features, with copies in one group, and the caveats."""
    hashes = short_hashes(image_paths(dataset), extractor.n_jobs)
    hashes = np.where(hashes, hashes, np.arange(len(hashes), dtype=hashes.dtype))  # 0: unreadable
    groups = groups_of_copies(hashes, np.array(dataset.items), dataset.groups)
    dataset, caveats = replace(dataset, groups=groups), []

    learns_from = {part.learns_from for part in extractors_for(extractor.features)}
    with images.counting_unreadable():
        if "labels" in learns_from:
            n_folds = max(4, len(dataset) // _CODEBOOK_IMAGES)
            folds = make_folds(n_folds, encode_targets(dataset.y), groups, extractor.random_state)
            if not folds:
                raise InputError("Too few images to set some aside for a forest codebook.")
            dataset, aside = map(dataset.take, folds[0])
            extractor.fit(aside.X, aside.y)
            caveats.append(
                "A forest codebook learns from labels, so the codebooks were fitted on "
                f"{count(len(aside), 'image')} that were then left out."
            )
        else:
            extractor.fit(dataset.X)
            if "images" in learns_from:
                caveats.append(
                    "The codebooks were fitted once, on a sample of all images, without labels."
                )
        views = extractor.transform(dataset.X)
    if has_backbone(extractor):
        paths, names = image_paths(dataset), dataset.items
        dataset.groups = groups_of_near_duplicates(views, paths, names, dataset.groups, extractor)
    backbones = images.describe_backbones(extractor)
    caveats += [f"{line}. It was not trained here." for line in backbones]
    return images.with_features(dataset, views), caveats
