"""Read the labels of image benchmarks: VOC's XML and image sets, COCO's JSON, ImageCLEF's text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets.images._folders import ImageFile
from taxokern.datasets.labels._marks import LabelRows, Marks
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    Hints,
    Table,
    composed,
    is_parquet_folder,
    parse_json,
    read_names,
    read_table,
    read_text,
    read_xml,
    warn_of_twins,
)

_DIFFICULT = {"1": True, "true": True, "0": False, "false": False, "": False, "unspecified": False}
_COCO_LISTS = ("images", "annotations", "categories")
_COCO_KEYS = frozenset({*_COCO_LISTS, "id", "file_name", "name", "image_id", "category_id"})
_CLEF_ROW = re.compile(r"\s*\S+([ \t]+[01]){2,}[ \t]*$", re.MULTILINE)
# VOC's 0 marks an image whose only objects of the class are difficult; its protocol skips those.
_VOC_LABELS = {"1": 1.0, "-1": 0.0, "0": np.nan}


@dataclass(frozen=True)
class Annotations(Table):
    """A table of images with their `labels`.

    The images' names are in the column ``id``. Of their `fields`, only the group is a column.
    """

    labels: LabelRows = field(kw_only=True)
    fields: Sequence[str] = field(default=(), kw_only=True)


def read_label_file(path: Path, groups: str | None, hints: Hints) -> Table:
    """Read what --labels names: a table, or the annotations of a benchmark."""
    suffix = path.suffix.lower()
    if path.is_dir() and not is_parquet_folder(path):
        return _read_voc_xml(path)
    if suffix == ".xml":
        raise InputError(f"{path} is one file. Give the folder with one VOC XML file per image.")
    if suffix == ".json":
        return _read_coco(path, groups)
    if suffix == ".txt" and _CLEF_ROW.match(text := read_text(path)):
        return _read_imageclef(path, text)
    return read_table(path, hints)


def _xml_files(folder: Path) -> dict[str, Path]:
    """Return the XML files below `folder`, by the name of the image that each describes."""
    paths = (file.relative_to(folder) for file in sorted(folder.rglob("*.[xX][mM][lL]")))
    return {
        composed(path.with_suffix("").as_posix()): folder / path
        for path in paths
        if not any(part.startswith(".") for part in path.parts)
    }


def _read_voc_xml(folder: Path) -> Annotations:
    """Read a folder of VOC XML. A class is unknown where all its objects are marked difficult."""
    if not (files := _xml_files(folder)):
        raise InputError(f"{folder} holds no VOC XML files. Name the label file itself.")
    objects = [_voc_objects(file) for file in files.values()]
    if not (classes := sorted(set().union(*objects))):
        raise InputError(f"No XML file in {folder} has an <object>, so there are no labels.")
    warn_of_twins(folder, classes, "classes")
    every, rows = frozenset(classes), []
    for found in objects:
        difficult = {name for name, mark in found.items() if np.isnan(mark)}
        rows.append(Marks(frozenset(found) - difficult, every - difficult if difficult else every))
    return Annotations.from_text(folder, {"id": list(files)}, labels=LabelRows(classes, rows))


def _voc_objects(file: Path) -> dict[str, float]:
    root = read_xml(file)
    if root.tag != "annotation":
        raise InputError(
            f"{file} starts with <{root.tag}>, not with VOC's <annotation>. "
            "Export the labels as PASCAL VOC, or move this file away."
        )
    marks: dict[str, float] = {}
    # Only direct children: a person's head and hands have a <name> too.
    for number, element in enumerate(root.findall("object"), start=1):
        name = composed(" ".join(element.findtext("name", "").split()))
        difficult = _DIFFICULT.get(element.findtext("difficult", "").strip().lower())
        if not name or difficult is None:
            raise InputError(
                f"{file}, object {number}: give it a <name>, and 0 or 1 as its <difficult>."
            )
        marks[name] = marks.get(name, np.nan) if difficult else 1.0
    return marks


def _read_coco(path: Path, groups: str | None) -> Annotations:
    """Read COCO's instances, or its variants from camera traps and iNaturalist."""
    fields: dict[str, Any] = {}

    def needed(entry: dict[str, Any]) -> dict[str, Any]:
        """Outlines and other details are most of such a file, so they go while it is parsed."""
        if "file_name" in entry:
            fields.update(entry)
            return {k: v for k, v in entry.items() if k in _COCO_KEYS or k.casefold() == group}
        return {key: entry[key] for key in _COCO_KEYS.intersection(entry)}

    group = groups and groups.casefold()
    document = parse_json(path, read_text(path), object_hook=needed)
    for key in _COCO_LISTS:
        if not (
            isinstance(document, dict) and isinstance(document.get(key), list) and document[key]
        ):
            raise InputError(
                f"{path} has no list of {key!r}. Give a COCO file of instances, such as "
                "instances_train2017.json, or a table of labels."
            )
    images = _coco_names(path, document, "images", "file_name")
    categories = _coco_names(path, document, "categories", "name")
    classes = Counter(categories.values())
    if merged := [name for name, n in classes.items() if n > 1]:
        warn(f"{path}: categories of one name are one class: {listed(merged, 3)}.")
    warn_of_twins(path, classes, "classes")
    every = frozenset(classes)
    marks = dict.fromkeys(images, Marks(frozenset(), every))

    @cache  # Images with the same labels share one object.
    def adding(before: Marks, name: str) -> Marks:
        return Marks(before.present | {name}, every)

    for image, category in _coco_pairs(path, document, "annotations", "image_id", "category_id"):
        if image not in images or category not in categories:
            unknown = f"category {category}" if image in images else f"image {image}"
            raise InputError(
                f"{path}: an annotation has the {unknown}, which the file does not list. "
                "Add it, or remove its annotations."
            )
        marks[image] = adding(marks[image], categories[category])
    columns = {"id": list(images.values())}
    for key in [key for key in fields if key.casefold() == group != "id"]:
        values = {_coco_text(entry["id"]): entry.get(key) for entry in document["images"]}
        columns[key] = ["" if value is None else _coco_text(value) for value in values.values()]
    labels = LabelRows(sorted(classes), list(marks.values()))
    return Annotations.from_text(path, columns, labels=labels, fields=list(fields))


def _coco_text(value: Any) -> str:
    """Return a name or a number as text. pandas writes the id 3 as 3.0."""
    return composed(str(int(value) if _is_whole(value) else value).strip())


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()


def _coco_names(path: Path, document: Any, section: str, key: str) -> dict[str, str]:
    names: dict[str, str] = {}
    for id_, name in _coco_pairs(path, document, section, "id", key):
        if names.setdefault(id_, name) != name:
            raise InputError(
                f"{path}: the {section} {names[id_]!r} and {name!r} share the id {id_}. "
                "Give each its own."
            )
    return names


def _coco_pairs(path: Path, document: Any, section: str, *keys: str) -> Iterator[list[str]]:
    for number, entry in enumerate(document[section], start=1):
        values = [entry.get(key) if isinstance(entry, dict) else None for key in keys]
        texts = list(map(_coco_text, values))
        if not all(texts) or not all(type(v) in (int, str) or _is_whole(v) for v in values):
            raise InputError(
                f"{path}: entry {number} of {section!r} needs {listed(keys)}, each a name or a "
                "whole number. Give a COCO file of instances."
            )
        yield texts


def _read_imageclef(path: Path, text: str) -> Annotations:
    rows = {n: line.split() for n, line in enumerate(text.split("\n"), start=1) if line.strip()}
    concepts = _imageclef_concepts(path, len(next(iter(rows.values()))) - 1)
    for number, (_, *marks) in rows.items():
        if len(marks) != len(concepts) or not {"0", "1"}.issuperset(marks):
            raise InputError(
                f"{path}, line {number}: expected an image's name and a 0 or 1 for each of "
                f"{len(concepts)} concepts."
            )
    names = [row[0] for row in rows.values()]
    labels = LabelRows.from_matrix(concepts, np.array([row[1:] for row in rows.values()], float))
    return replace(Annotations.from_text(path, {"id": names}, labels=labels), lines=list(rows))


def _imageclef_concepts(path: Path, count: int) -> list[str]:
    """Return the column names of `path`, from the one list beside it that has `count` names."""
    files = [
        file
        for file in sorted(path.parent.glob("[!.]*.txt"))
        if "concept" in file.name.lower() and not _CLEF_ROW.match(read_text(file))
    ]
    lists = {file.name: _concept_list(file) for file in files}
    fitting = {tuple(names) for names in lists.values() if len(names) == count}
    if len(fitting) != 1:
        found = ", ".join(f"{name} names {len(names)}" for name, names in lists.items())
        raise InputError(
            f"{path} has no header, so it needs one list of its {count} concepts beside it, such "
            f"as ImageCLEF's concepts_2011.txt ({found or 'there is none'}). Put the list there, "
            "or add a header and save the file as CSV."
        )
    return list(fitting.pop())


def _concept_list(file: Path) -> list[str]:
    """Read a name per line, or a number and a name per line below an optional header."""
    names = read_names(file)
    numbered = [re.fullmatch(r"(\d{1,9})[\s,;]+([^\t]+).*", line) for line in names]
    if len(names) > 1 and all(numbered[1:]):
        pairs = sorted((int(match[1]), match[2]) for match in numbered if match)
        names = [name for _, name in pairs]
        if pairs[0][0] > 1 or (np.diff([number for number, _ in pairs]) != 1).any():
            raise InputError(f"{file} skips or repeats a number. Count the concepts from 0.")
    if len(set(names)) < len(names):
        raise InputError(f"{file} names a concept twice. Give each its own name.")
    return names


def is_voc(folder: Path) -> bool:
    """Return whether `folder` is laid out as a VOC dataset."""
    labels = (folder / "ImageSets" / "Main", folder / "Annotations")
    return (folder / "JPEGImages").is_dir() and any(map(Path.is_dir, labels))


def voc_ap_definition(folders: Sequence[Path]) -> Literal["11-point", "envelope"]:
    """Return the average precision of the folders' development kit, which changed in 2010."""

    def is_2010_or_later(folder: Path) -> bool:
        if year := re.search(r"voc\D?(20\d\d)", folder.resolve().name, re.IGNORECASE):
            return int(year[1]) >= 2010
        return any((folder / "JPEGImages").glob("201[0-2]_??????.*"))  # as in 2011_003271.jpg

    return "envelope" if all(map(is_2010_or_later, folders)) else "11-point"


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
    files = _xml_files(folder / "Annotations")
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
        annotations = _read_voc_xml(folder / "Annotations")
        by_name = annotations.labels.to_frame().set_axis(annotations.text(0))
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
            case [image, label] if label in _VOC_LABELS:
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
    return {image: _VOC_LABELS[label] for image, label in labels.items()}
