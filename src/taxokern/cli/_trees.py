"""The taxonomy that --taxonomy and its companions ask for, checked against the classes."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import is_zipfile

from taxokern.cli._console import notify
from taxokern.cli._options import UnmatchedChoice, refuse
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    import numpy as np

    from taxokern.datasets import Dataset
    from taxokern.taxonomy import Taxonomy
    from taxokern.taxonomy._internal import Sense


@dataclass(frozen=True)
class TreeSource:
    """The values of --taxonomy, --ranks, --senses, --unmatched and --background."""

    names: list[str]
    ranks: str | None
    senses: Path | None
    unmatched: UnmatchedChoice | None
    background: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if "wordnet" not in self.names:
            given = {"--senses": self.senses, "--unmatched": self.unmatched}
            refuse(given, "applies only to the taxonomy wordnet")
        files = [name for name in self.names if name not in ("wordnet", "folders", "learn")]
        for name in files:
            if not Path(name).exists() or Path(name).is_dir():
                raise InputError(
                    f"The taxonomy {name} is not a file. Give a file, or the word wordnet, "
                    "folders or learn."
                )
        if all(_is_model(Path(name)) for name in files):
            refuse({"--ranks": self.ranks}, "applies only to a taxonomy in a table of ranks")

    def for_dataset(self, dataset: "Dataset", beside: Path) -> list[Any]:
        """The first tree holds all labels but the background, and the others hold its leaves.

        "learn" stays a word, for the model to replace.
        """
        from taxokern.taxonomy._internal import fit_labels

        classes, trees = classes_of(dataset), list[Any]()
        classes = classes[[label not in self.background for label in classes.tolist()]]
        for name in self.names:
            if name == "learn":
                trees.append(name)
                continue
            if name == "folders":
                tree = _checked(_from_folders(dataset), classes, "The folders")
                trees.append(tree.compact(classes) if self.background else tree)
            else:
                trees.append(self.for_classes(name, classes, beside))
            leaves = set(fit_labels(trees[-1], classes)[0].leaves)
            classes = classes[[label in leaves for label in classes.tolist()]]
        return trees

    def for_classes(self, name: str, classes: "np.ndarray | None", beside: Path) -> "Taxonomy":
        """The tree that holds `classes`. A table of WordNet senses is written `beside` a file."""
        if name == "folders":
            raise InputError("The taxonomy folders needs DATA: a folder of nested class folders.")
        if name != "wordnet":
            return _checked(self._from_file(Path(name)), classes, name)
        if classes is None:
            raise InputError("The taxonomy wordnet needs class names. Give DATA, or --names FILE.")
        return self._from_wordnet(classes.tolist(), beside)

    def _from_file(self, path: Path) -> "Taxonomy":
        from taxokern.taxonomy import Taxonomy

        if _is_model(path):
            return _from_model(path)
        ranks = None if self.ranks is None else [rank.strip() for rank in self.ranks.split(",")]
        return Taxonomy.read(path, ranks=ranks)

    def _from_wordnet(self, names: list[str], beside: Path) -> "Taxonomy":
        from taxokern.taxonomy import Taxonomy
        from taxokern.taxonomy._internal import choose_senses, read_senses

        overrides = read_senses(self.senses) if self.senses else None
        self._keep_senses(choose_senses(names, overrides), beside)
        to_root = self.unmatched == UnmatchedChoice.root
        return Taxonomy.from_wordnet(
            names, senses=overrides, unmatched="root" if to_root else "error"
        )

    def _keep_senses(self, senses: list["Sense"], beside: Path) -> None:
        """Write the table of senses. A table that says something else may be edited, and stays."""
        from taxokern.taxonomy._internal import write_senses

        chosen = {sense.name: sense.synset for sense in senses if sense.synset}
        for number in count(1):
            path = beside.with_name(f"{beside.stem}.senses{f'-{number}' * (number > 1)}.csv")
            if not path.exists():
                write_senses(path, senses)
                break
            if _says(path, chosen):
                break
            if not (self.senses and self.senses.samefile(path)):
                notify(f"Notice: {path} has other senses. It is used only with --senses {path}.")
        notify(f"The WordNet senses are in {path}. To change one, edit it and add --senses {path}.")


def classes_of(dataset: "Dataset") -> "np.ndarray":
    """The distinct labels, or the concepts of multi-label data."""
    import numpy as np

    assert dataset.y is not None
    return (
        np.unique(dataset.y) if isinstance(dataset.y, np.ndarray) else dataset.y.columns.to_numpy()
    )


def _is_model(path: Path) -> bool:
    from taxokern.files._internal import BINARY_SUFFIXES

    return path.suffix.lower() not in BINARY_SUFFIXES and is_zipfile(path)  # a workbook is a zip


def _says(path: Path, chosen: dict[str, str]) -> bool:
    from taxokern.taxonomy._internal import read_senses

    try:
        return read_senses(path) == chosen
    except ValueError:
        return False


def _checked(tree: "Taxonomy", classes: "np.ndarray | None", source: str) -> "Taxonomy":
    from taxokern.taxonomy._internal import fit_labels

    if classes is not None:
        try:
            fit_labels(tree, classes)
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None
    return tree


def _from_model(path: Path) -> "Taxonomy":
    from taxokern.model import load
    from taxokern.taxonomy import Taxonomy

    saved = load(path)
    tree = saved if isinstance(saved, Taxonomy) else getattr(saved, "taxonomy_", None)
    if tree is None:
        raise InputError(f"{path} holds no taxonomy. Give a model fitted with --taxonomy.")
    return tree


def _from_folders(dataset: "Dataset") -> "Taxonomy":
    from taxokern.taxonomy import Taxonomy

    if not dataset.class_paths:
        raise InputError(
            "The taxonomy folders needs images in class folders that are their labels. "
            "For other data, give a taxonomy file, or wordnet."
        )
    if all(len(path) == 1 for path in dataset.class_paths):
        notify("Notice: the class folders are not nested, so the taxonomy is flat.")
    return Taxonomy.from_paths(dataset.class_paths)
