"""Read the image sets of PASCAL VOC."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.files._text import composed, read_text

# VOC's 0 marks an image whose only objects of the class are difficult; its protocol skips those.
_LABELS = {"1": 1.0, "-1": 0.0, "0": np.nan}


def is_voc(folder: Path) -> bool:
    """Whether `folder` is laid out as a VOC dataset."""
    return (folder / "JPEGImages").is_dir() and (folder / "ImageSets" / "Main").is_dir()


def image_sets(folder: Path) -> dict[str, Path]:
    """The files that list a set's images, by name: ``train.txt``, but not ``cat_train.txt``."""
    files = {file.stem: file for file in sorted((folder / "ImageSets" / "Main").glob("[!.]*.txt"))}
    return {
        name: file
        for name, file in files.items()
        if not any(name.endswith(f"_{other}") for other in files)
    }


def image_set(folder: Path, split: str | None) -> Path:
    """The file that lists the images of `split`."""
    sets = image_sets(folder)
    if split is None or split not in sets:
        problem = "is a VOC folder" if split is None else f"has no image set {split!r}"
        raise ValueError(f"{folder} {problem}. Choose one of {listed(sets)} with --split.")
    return sets[split]


def voc_labels(folder: Path, split: str | None, ids: Sequence[str]) -> pd.DataFrame:
    """A column of 0, 1 and NaN a class, from the class files of `split`, or else of all sets."""
    sets = image_sets(folder)
    concepts: dict[str, dict[str, float]] = {}
    for name in [split] if split in sets else sets:
        ending = f"_{name}.txt"
        for file in (folder / "ImageSets" / "Main").glob("[!.]*.txt"):
            if file.name.endswith(ending):
                concept = composed(file.name.removesuffix(ending))
                concepts.setdefault(concept, {}).update(_class_file(file))
    if not concepts:
        raise ValueError(
            f"{folder / 'ImageSets' / 'Main'} has no class files such as cat_{split}.txt. "
            "Choose a set that has labels, or give them with --labels."
        )
    return pd.DataFrame(
        {name: [concepts[name].get(id_, np.nan) for id_ in ids] for name in sorted(concepts)}
    )


def _class_file(file: Path) -> dict[str, float]:
    labels = {}
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        match line.strip().rsplit(maxsplit=1):
            case []:
                pass
            case [image, label] if label in _LABELS:
                labels[composed(image)] = _LABELS[label]
            case _:
                raise ValueError(
                    f"{file}, line {number}: expected an image's name and 1, -1 or 0, "
                    f"not {line.strip()!r}."
                )
    return labels
