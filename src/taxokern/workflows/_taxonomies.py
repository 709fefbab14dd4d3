"""Build the taxonomies that the options ask for, and check that they hold the classes."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np

from taxokern._messages import warn
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.files._internal import BINARY_SUFFIXES, read_names
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import (
    Sense,
    choose_senses,
    fit_labels,
    read_senses,
    warn_of_matches,
    warn_of_merges,
    write_senses,
)
from taxokern.workflows._options import Options, TaxonomyOptions
from taxokern.workflows._outputs import check_output
from taxokern.workflows._reading import classes_of, read_data


def build_taxonomy(
    source: str, data: list[str] | None, names: Path | None, output: Path | None, options: Options
) -> Taxonomy:
    """Return one taxonomy, cut down to the classes of `data` or `names`. Write it to `output`."""
    if source == "learn":
        raise InputError(
            "A taxonomy is learned in training. Run `taxokern fit DATA --taxonomy learn -o MODEL`, "
            "and then give MODEL here."
        )
    options = options.with_taxonomy(source)
    builder = TaxonomyBuilder(options.taxonomy, beside=output or Path("wordnet"))
    if output:
        check_output(output, [*(data or []), names, *options.files()])
    classes, multilabel = None, False
    if data:
        if names:
            raise InputError("--names takes the place of DATA. Leave it out.", option="--names")
        dataset, _ = read_data(data, options.reading)
        classes, (tree,) = classes_of(dataset), builder.for_dataset(dataset)
        multilabel = getattr(dataset.y, "ndim", 1) > 1
    else:
        options.reading.refuse("applies only to DATA")
        if names and not len(classes := np.unique(read_names(names))):
            raise InputError(f"{names} is empty. List one class name per line.", option="--names")
        tree = builder.for_classes(source, classes)
    if classes is not None:
        warn_of_matches(tree, classes)
        tree, nodes = fit_labels(tree, classes)
        if not multilabel:
            warn_of_merges(tree, classes, nodes)
    if output:
        tree.write(output)
    return tree


class TaxonomyBuilder:
    """Checks the options at once, and builds the taxonomies when the classes are known.

    WordNet's senses for the class names are written to a table next to the file `beside`.
    """

    def __init__(self, options: TaxonomyOptions, beside: Path) -> None:
        self.options, self.beside = options, beside
        self.sources = options.taxonomy or []
        if "wordnet" not in self.sources:
            options.refuse("applies only to the taxonomy wordnet", "senses", "unmatched")
        paths = [Path(name) for name in self.sources if name not in ("wordnet", "folders", "learn")]
        for path in paths:
            if not path.exists() or path.is_dir():
                raise InputError(
                    f"The taxonomy {path} is not a file. Give a file, or the word wordnet, "
                    "folders or learn.",
                    option="--taxonomy",
                )
        if all(map(_is_model_file, paths)):
            options.refuse("applies only to a taxonomy in a table of ranks", "ranks")

    def for_dataset(
        self, dataset: Dataset, background: Sequence[str] = (), classes: np.ndarray | None = None
    ) -> list[Any]:
        """Return a taxonomy per source. "learn" stays a word, for the model to replace.

        The first holds all labels but the background. The others need to hold only its leaves.
        `classes` takes the place of the dataset's labels.
        """
        classes, trees = classes_of(dataset) if classes is None else classes, list[Any]()
        classes = classes[[label not in background for label in classes.tolist()]]
        for source in self.sources:
            if source == "learn":
                trees.append(source)
                continue
            if source == "folders":
                tree = _checked(_from_folders(dataset), classes, "The folders")
                trees.append(tree.compact(classes) if background else tree)
            else:
                trees.append(self.for_classes(source, classes))
            leaves = set(fit_labels(trees[-1], classes)[0].leaves)
            classes = classes[[label in leaves for label in classes.tolist()]]
        return trees

    def for_classes(self, source: str, classes: np.ndarray | None) -> Taxonomy:
        """Return the taxonomy of a file or of WordNet, checked to hold `classes`."""
        if source == "folders":
            raise InputError("The taxonomy folders needs DATA: a folder of nested class folders.")
        if source != "wordnet":
            return _checked(_from_file(Path(source), self.options.ranks), classes, source)
        if classes is None:
            raise InputError("The taxonomy wordnet needs class names. Give DATA, or --names FILE.")
        names, file = classes.tolist(), self.options.senses
        overrides = read_senses(file) if file else None
        self._save_senses(choose_senses(names, overrides))
        unmatched: Any = str(self.options.unmatched or "error")
        return Taxonomy.from_wordnet(names, senses=overrides, unmatched=unmatched)

    def _save_senses(self, senses: list[Sense]) -> None:
        """Write the table of senses, but never over one that the user may have edited."""
        chosen = {sense.name: sense.synset for sense in senses if sense.synset}
        for number in itertools.count(1):
            suffix = f"-{number}" if number > 1 else ""
            path = self.beside.parent / f"{self.beside.stem or 'wordnet'}.senses{suffix}.csv"
            if not path.exists():
                write_senses(path, senses)
                break
            if _holds_senses(path, chosen):
                break
            if not (self.options.senses and self.options.senses.samefile(path)):
                warn(f"{path} has other senses. It is used only with --senses {path}.")
        warn(f"The WordNet senses are in {path}. To change one, edit it and add --senses {path}.")


def _is_model_file(path: Path) -> bool:
    return path.suffix.lower() not in BINARY_SUFFIXES and is_zipfile(path)  # a workbook is a zip


def _holds_senses(path: Path, senses: dict[str, str]) -> bool:
    try:
        return read_senses(path) == senses
    except InputError:
        return False


def _checked(tree: Taxonomy, classes: np.ndarray | None, source: str) -> Taxonomy:
    if classes is not None:
        try:
            fit_labels(tree, classes)
        except InputError as error:
            raise InputError(f"{source}: {error}", option="--taxonomy") from None
    return tree


def _from_file(path: Path, ranks: str | None) -> Taxonomy:
    if not _is_model_file(path):
        columns = None if ranks is None else [rank.strip() for rank in ranks.split(",")]
        return Taxonomy.read(path, ranks=columns)
    from taxokern.model import load  # slow, and only a model file needs it

    saved = load(path)  # a model, a bare learner or a taxonomy
    tree = getattr(saved, "taxonomy_", saved)
    if not isinstance(tree, Taxonomy):
        raise InputError(f"{path} holds no taxonomy. Give a model fitted with --taxonomy.")
    return tree


def _from_folders(dataset: Dataset) -> Taxonomy:
    if not dataset.class_paths:
        raise InputError(
            "The taxonomy folders needs images in class folders that are their labels. "
            "For other data, give a taxonomy file, or wordnet."
        )
    if all(len(path) == 1 for path in dataset.class_paths):
        warn("The class folders are not nested, so the taxonomy is flat.")
    return Taxonomy.from_paths(dataset.class_paths)
