"""The commands that are worth trying after a fit, on the same files."""

import warnings
from dataclasses import replace
from itertools import count
from pathlib import Path

from taxokern.datasets import Dataset, read_dataset
from taxokern.datasets._internal import name_and_path
from taxokern.exceptions import InputError
from taxokern.workflows._fit import takes_unlabelled
from taxokern.workflows._options import Options
from taxokern.workflows._reading import PER_RUN, image_paths, reading_arguments, row_noun

_TEST_SPLITS = ("test", "val")
_OF_THIS_MACHINE = ("device", "cache", "no_cache")


def next_steps(
    data: list[str], model: Path, options: Options, dataset: Dataset
) -> list[tuple[str, list[str]]]:
    """Return each suggestion's purpose, and the words of its command."""
    sources = [*(name_and_path(source)[1] for source in data), *(options.reading.labels or [])]
    if not all(path.is_file() or path.is_dir() for path in sources):  # a pipe is read only once
        return []
    if model.exists() and not model.is_file():
        return []
    noun, reading = row_noun(dataset), options.reading
    if dataset._unlabelled and takes_unlabelled(options) and not options.learner.use_unlabelled:
        given = [word for group in vars(options).values() for word in group.words()]
        words = ["fit", *data, *given, "--use-unlabelled", "-o", str(model)]
        return [(f"Next, also learn from the {noun}s that have no label", words)]

    model_and_data = [str(model), *data, *options.images.words(*_OF_THIS_MACHINE)]
    if dataset.y is not None and (split := _test_split(data, options, dataset)):
        purpose = f"Next, test it on the {noun}s of {split!r}, with a report"
        reading = replace(reading, split=split)
    # A header may be that of a label file.
    elif dataset.y is None or (dataset._unlabelled and not reading.header):
        words = ["predict", *model_and_data, *reading.words("split", "ignore_folder")]
        words += reading.words("labels") if reading.adjust else []  # They may bring covariates.
        return [(f"Next, label all the {noun}s", [*words, "-o", _new_file(model, "-labels.csv")])]
    else:
        purpose = f"Next, see what it learned in a report (for fair scores there, give new {noun}s)"
    given = reading.words(*(name for name in PER_RUN if name != "precomputed"))
    return [(purpose, ["evaluate", *model_and_data, *given, "--report", _new_file(model, ".html")])]


def _test_split(data: list[str], options: Options, dataset: Dataset) -> str | None:
    """Return the name of a split of labelled images that shares none with `dataset`."""
    if not (options.reading.split and image_paths(dataset)):
        return None
    for split in _TEST_SPLITS:
        try:
            with warnings.catch_warnings(action="ignore"):
                other = read_dataset(
                    data, **reading_arguments(replace(options.reading, split=split))
                )
        except (InputError, OSError):
            continue
        if set(other.items).isdisjoint(dataset.items):
            return split
    return None


def _new_file(model: Path, ending: str) -> str:
    """Return a path beside the model that no file has."""
    names = (f"{model.stem}{f'-{n}' if n > 1 else ''}{ending}" for n in count(1))
    return str(next(path for path in map(model.with_name, names) if not path.exists()))
