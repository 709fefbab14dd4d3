"""Read the image sets of PASCAL VOC."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets.images._annotations import read_voc_xml, xml_files
from taxokern.datasets.images._folders import ImageFile
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, read_text

# VOC's 0 marks an image whose only objects of the class are difficult; its protocol skips those.
_LABELS = {"1": 1.0, "-1": 0.0, "0": np.nan}


def is_voc(folder: Path) -> bool:
    """Return whether `folder` is laid out as a VOC dataset."""
    labels = (folder / "ImageSets" / "Main", folder / "Annotations")
    return (folder / "JPEGImages").is_dir() and any(map(Path.is_dir, labels))


def image_sets(folder: Path) -> dict[str, Path]:
    """Return the files that list images, by name: ``train.txt``, but not ``cat_train.txt``."""
    files = {file.stem: file for file in sorted((folder / "ImageSets" / "Main").glob("[!.]*.txt"))}
    return {
        name: file
        for name, file in files.items()
        if not any(name.endswith(f"_{other}") for other in files)
    }


def image_set(folder: Path, split: str | None) -> Path:
    """Return the file that lists the images of `split`."""
    sets = image_sets(folder)
    if not sets:
        raise InputError(f"{folder} has no image sets. Leave --split out, or name a list file.")
    if split is None or split not in sets:
        problem = "is a VOC folder" if split is None else f"has no image set {split!r}"
        message = f"{folder} {problem}. Choose one of {listed(sets)} with --split."
        raise InputError(message, option="split")
    return sets[split]


def annotated(folder: Path, split: str | None, images: list[ImageFile]) -> list[ImageFile]:
    """Return the images that have an XML file, or all if the labels are in class files."""
    if _class_files(folder, split):
        return images
    files = xml_files(folder / "Annotations")
    lacking = [image.path for image in images if _name(image) not in files]
    if len(lacking) == len(images):
        raise InputError(
            f"{folder} has no class files such as ImageSets/Main/cat_{split or 'train'}.txt, and "
            "no XML files for these images. Choose a set that has labels, or give --labels."
        )
    if lacking:
        warn(f"Left out {len(lacking)} images without an XML file: {listed(lacking, 3)}.")
    return [image for image in images if _name(image) in files]


def voc_labels(folder: Path, split: str | None, images: Sequence[ImageFile]) -> pd.DataFrame:
    """Return a column of 0, 1 and NaN per class, from the class files or else the XML files."""
    classes: dict[str, dict[str, float]] = {}
    for name, file in _class_files(folder, split):
        classes.setdefault(name, {}).update(_class_file(file))
    if not classes:
        annotations = read_voc_xml(folder / "Annotations")
        by_name = annotations.y.set_axis(annotations.text(0))
        return by_name.loc[list(map(_name, images))].reset_index(drop=True)
    ids = [composed(image.path.stem) for image in images]
    return pd.DataFrame(
        {name: [classes[name].get(id_, np.nan) for id_ in ids] for name in sorted(classes)}
    )


def _name(image: ImageFile) -> str:
    return "/".join(image.parts).rpartition(".")[0]


def _class_files(folder: Path, split: str | None) -> list[tuple[str, Path]]:
    """Return each class and its file for `split`, or for every set if `split` is not a set."""
    sets = image_sets(folder)
    return [
        (composed(file.name.removesuffix(f"_{name}.txt")), file)
        for name in ([split] if split in sets else sets)
        for file in (folder / "ImageSets" / "Main").glob("[!.]*.txt")
        if file.name.endswith(f"_{name}.txt")
    ]


def _class_file(file: Path) -> dict[str, float]:
    labels: dict[str, str] = {}
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        match line.strip().rsplit(maxsplit=1):
            case []:
                pass
            case [image, label] if label in _LABELS:
                if labels.setdefault(composed(image), label) != label:
                    raise InputError(
                        f"{file}, line {number}: {image!r} has another label above. Keep one."
                    )
            case _:
                raise InputError(
                    f"{file}, line {number}: expected an image's name and 1, -1 or 0, "
                    f"not {line.strip()!r}."
                )
    if not labels:
        raise InputError(f"{file} is empty. List the images of its set, or remove it.")
    return {image: _LABELS[label] for image, label in labels.items()}
