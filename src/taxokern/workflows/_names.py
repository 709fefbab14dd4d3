"""What `fit --names` adds to a fit: its checks, and photos that may have no labels."""

from typing import Any

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets import Dataset
from taxokern.datasets._internal import NoLabelsError, read_class_names
from taxokern.exceptions import InputError
from taxokern.features._internal import Backbone, extractors_for
from taxokern.model._internal import LEARN, NAME_FEATURES, names_as_labelled
from taxokern.taxonomy._internal import name_key
from taxokern.workflows._options import Options
from taxokern.workflows._reading import NEEDS_FEATURES, classes_of, read_data


def names_of(options: Options) -> dict[str, str]:
    """Return the descriptions in the file of --names, if that goes with the other options."""
    learner = options.learner
    assert learner.names is not None
    learner.refuse("does not go with --names", "attributes")
    if options.reading.precomputed:
        learner.refuse(NEEDS_FEATURES, "names")
    parts = extractors_for(features := options.images.features)
    if not any(isinstance(p, Backbone) and p.named and p.family == NAME_FEATURES for p in parts):
        raise InputError(
            f"--names needs the features {NAME_FEATURES}, which match photos with words. Leave "
            f"--features out, or give --features {features}+{NAME_FEATURES}.",
            option="--features",
        )
    return read_class_names(learner.names)


def read_with_names(
    data: list[str], options: Options, names: dict[str, str]
) -> tuple[Dataset, dict[str, Any]]:
    """Like `read_data`, but photos need no labels. Then the dataset's `y` is None."""
    try:
        dataset, metadata = read_data(data, options.reading)
    except NoLabelsError:
        return read_data(data, options.reading, labelled=False)
    if options.reading.labels or not dataset.class_paths:
        return dataset, metadata
    folders = classes_of(dataset)
    if {*map(name_key, folders)} & {*map(name_key, names)}:
        return dataset, metadata
    warn(
        f"The folders {listed(folders, 3)} are not read as labels, as {options.learner.names} "
        "names none of them. If they are classes, add them to that file."
    )
    return read_data(data, options.reading, labelled=False)


def classes_with_names(dataset: Dataset, options: Options, names: dict[str, str]) -> np.ndarray:
    """Return the labelled and the named classes, after checking that they suit the options."""
    labelled, background = classes_of(dataset), options.learner.background or []
    if dataset.y is None:
        for group in options.learner, options.mkl:
            for name in group.given().keys() - {"names"}:
                group.refuse("needs labels, and the images have none", name)
    named = names_as_labelled(names, labelled, None, background)
    classes = sorted({*labelled.tolist(), *named})
    if len({*classes} - {*background}) < 2:
        message = f"{options.learner.names} names only {listed(named)}. Add another class."
        raise InputError(message, option="--names")
    if LEARN in (options.taxonomy.taxonomy or []) and len(classes) > len(labelled):
        raise InputError(
            f"--taxonomy {LEARN} needs labelled images of every class, and "
            f"{listed(np.setdiff1d(classes, labelled), 3)} have none. Give a file, or wordnet.",
            option="--taxonomy",
        )
    return np.array(classes)
