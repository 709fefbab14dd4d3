"""Read labelled data, fit a model and save it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.features import AttributeFeatures
from taxokern.features._internal import attributes_of
from taxokern.model import Model, save
from taxokern.selection._internal import encode_targets
from taxokern.workflows._images import counting_unreadable, make_extractor
from taxokern.workflows._learners import METHODS, make_learner
from taxokern.workflows._options import LearnerOptions, Options
from taxokern.workflows._outputs import check_output
from taxokern.workflows._reading import classes_of, image_paths, input_files, read_data, row_noun
from taxokern.workflows._taxonomies import TaxonomyBuilder


def fit_model(
    data: list[str], output: Path, options: Options, on_read: Callable[[Dataset], None]
) -> Model:
    """Return the model fitted on `data` and saved to `output`.

    `on_read` is called with the dataset before the long work starts.
    """
    learner = make_learner(options)
    builder = TaxonomyBuilder(options.taxonomy, beside=output)
    if len(builder.sources) > 1 and not METHODS[options.learner.method].several_taxonomies:
        message = "Only --method forest takes several taxonomies. Give --taxonomy once."
        raise InputError(message, option="--taxonomy")
    extractor = make_extractor(options)

    dataset, metadata = read_data(data, options.reading)
    check_output(output, input_files(data, options, dataset))
    on_read(dataset)
    _check_labels(dataset, options.learner, builder.sources)
    attributes = None
    if path := options.learner.attributes:
        attributes_of(path, classes_of(dataset))  # a missing class fails before the long work
        seed, jobs = options.run.seed, options.run.jobs
        attributes = AttributeFeatures(path, missing="impute", random_state=seed, n_jobs=jobs)
    trees = builder.for_dataset(dataset, options.learner.background or [])

    model = Model(
        learner,
        features=extractor if image_paths(dataset) else None,
        attributes=attributes,
        taxonomy=trees if len(trees) > 1 else next(iter(trees), None),
        metadata=metadata,
    )
    with counting_unreadable():
        model.fit(dataset.X, dataset.y, items=dataset.items, groups=dataset.groups)
    if model.features_ is not None:
        # Whoever loads the model must not get a guess for an image that was never read.
        model.features_.set_params(on_error="raise")
    save(model, output)
    return model


def _check_labels(dataset: Dataset, options: LearnerOptions, taxonomies: list[str]) -> None:
    """Check that the labels can be learned from, and that they suit the options."""
    classes, background = classes_of(dataset).tolist(), options.background or []
    if len(classes) < 2 and isinstance(dataset.y, np.ndarray):
        raise InputError(
            "Training needs at least two classes. Add rows of another class, or give the labels "
            "with --labels."
        )
    targets = encode_targets(dataset.y)
    needs_single_labels = {
        f"--method {options.method}": not METHODS[options.method].multilabel,
        "--taxonomy learn": "learn" in taxonomies,
        "--background": options.background,
        "--attributes": options.attributes,
    }
    for option in filter(needs_single_labels.get, needs_single_labels):
        targets.class_codes(needed_by=option)
    if targets.task.multilabel:
        return
    if len(classes) == len(dataset):
        warn(f"Every {row_noun(dataset)} has a label of its own. Are the labels ids?")
    if absent := [label for label in background if label not in classes]:
        raise InputError(
            f"--background: no row is labelled {listed(absent)}. The labels are {listed(classes)}.",
            option="--background",
        )
    if len(set(classes) - set(background)) < 2:
        raise InputError("Training needs two classes besides the background. Add another class.")
