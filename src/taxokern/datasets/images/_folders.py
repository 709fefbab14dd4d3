"""Find images, and read their classes from the folders that hold them."""

import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import composed

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png"}
    | {".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
_CAMERA_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".nef", ".orf"})
_JUNK = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})
_STEP = " > "
_SPLITS = frozenset({"train", "training", "trainval", "val", "valid", "validation", "test"})


@dataclass(frozen=True)
class ImageFile:
    """An image's path, and the parts of that path below the folder that the user gave."""

    path: Path
    parts: tuple[str, ...]


def find_images(root: Path) -> list[ImageFile]:
    """Return all images below `root`, in an order that is the same on every system."""
    images, unsupported = [], []
    seen = {root.resolve(), *root.resolve().parents}
    pending: deque[tuple[Path, tuple[str, ...]]] = deque([(root, ())])
    while pending:
        folder, parts = pending.popleft()
        if parts:
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: composed(entry.name))
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _JUNK:
                continue
            path, steps = folder / entry.name, (*parts, composed(entry.name))
            # Links wait until the end, so that a folder reached twice keeps its own name.
            if entry.is_symlink() and path.is_dir():
                pending.append((path, steps))
            elif entry.is_dir(follow_symlinks=False):
                pending.appendleft((path, steps))
            elif path.suffix.lower() in IMAGE_SUFFIXES:
                images.append(ImageFile(path, steps))
            elif path.suffix.lower() in _CAMERA_SUFFIXES:
                unsupported.append(path)
    if unsupported:
        warn(
            f"Left out {len(unsupported)} HEIC or raw photos: {listed(unsupported, 3)}. "
            "Convert them to JPEG or PNG to use them."
        )
    if not images:
        raise InputError(f"{root} holds no images (JPEG, PNG, TIFF, WebP, GIF or BMP).")
    return sorted(images, key=lambda image: image.parts)


def in_subfolder(root: Path, images: Sequence[ImageFile], split: str) -> list[ImageFile]:
    """Return the images below a folder named `split`, as in ``train/cat`` or ``cat/train``."""
    name = _split_name(split)
    kept = [image for image in images if _split_of(image, _SPLITS | {name}) == name]
    if not kept:
        folders = _splits(images) or sorted({i.parts[0] for i in images if len(i.parts) > 1})
        raise InputError(
            f"--split {split} is neither a list file nor a folder of images in {root}. "
            + (f"Choose one of {listed(folders)}." if folders else "Leave --split out."),
            option="split",
        )
    return kept


def require_one_split(root: Path, images: Sequence[ImageFile]) -> None:
    """Check that training and test images are not about to be pooled by accident."""
    if splits := _splits(images):
        raise InputError(
            f"{root} is divided into {listed(splits)}, which are not classes. "
            f"Choose one with --split, such as --split {splits[0]}, or rename it if it is a class.",
            option="split",
        )


def class_names(
    images: Sequence[ImageFile], split: str | None, all_images: Sequence[ImageFile]
) -> np.ndarray:
    """Return the name of each image's folder, or ``""`` if it is in no class folder.

    If two folders share a name in any split of `all_images`, their paths are used in all splits.
    """
    not_classes = _not_classes(split)
    paths = [_steps_to(image, not_classes) for image in images]
    folders = sorted(set(paths) - {()})
    if not folders:
        raise InputError(
            f"The images in {images[0].path.parent} have no labels. Give a folder that has one "
            "subfolder per class, or a label file with --labels."
        )
    if any("JPEGImages" in steps for steps in folders):
        raise InputError(
            "JPEGImages is part of a VOC dataset, not a class. Give the folder that holds both "
            "JPEGImages and Annotations or ImageSets, or a label file with --labels."
        )
    places = {
        (_split_of(image, not_classes), _steps_to(image, not_classes)) for image in all_images
    }
    divided = any(part for part, _ in places)
    uses: Counter[tuple[str | None, str]]
    uses = Counter((part, steps[-1]) for part, steps in places if steps and (part or not divided))
    uses.update((None, steps[-1]) for steps in folders)
    shared = {name for (_, name), count in uses.items() if count > 1}
    names = {steps: _STEP.join(steps) if steps[-1] in shared else steps[-1] for steps in folders}
    if homonyms := [names[steps] for steps in folders if steps[-1] in shared]:
        warn(f"Folders that share a name stay separate classes: {listed(homonyms)}.")
    return np.array([names.get(steps, "") for steps in paths])


def class_paths(images: Sequence[ImageFile], split: str | None) -> list[tuple[str, ...]]:
    """Return the path to each folder that holds images, without the folders of splits."""
    not_classes = _not_classes(split)
    return sorted({_steps_to(image, not_classes) for image in images} - {()})


def spelled_as(classes: Sequence[str], y: np.ndarray, paths: Sequence[Path]) -> np.ndarray:
    """Respell "crane" in `y` as "bird > crane" if `classes` has that and the image is there."""
    known = set(classes)

    def spelling(label: str, path: Path) -> str:
        steps = [composed(name) for name in path.parent.parts if name.casefold() not in _SPLITS]
        if label in known or steps[-1:] != [label]:
            return label
        tails = (_STEP.join(steps[start:]) for start in range(len(steps)))
        return next((tail for tail in tails if tail in known), label)

    return np.array([spelling(label, path) for label, path in zip(y.tolist(), paths, strict=True)])


def _not_classes(split: str | None) -> frozenset[str]:
    return _SPLITS | {_split_name(split)} if split else _SPLITS


def _steps_to(image: ImageFile, not_classes: frozenset[str]) -> tuple[str, ...]:
    return tuple(name for name in image.parts[:-1] if name.casefold() not in not_classes)


def _split_of(image: ImageFile, splits: frozenset[str]) -> str:
    # The outermost such folder decides, so that test/train/1.jpg is a test image.
    return next((name for name in map(str.casefold, image.parts[:-1]) if name in splits), "")


def _splits(images: Sequence[ImageFile]) -> list[str]:
    names = {name for image in images for name in image.parts[:-1] if name.casefold() in _SPLITS}
    return sorted(names, key=lambda name: (not name.casefold().startswith("train"), name))


def _split_name(split: str) -> str:
    return composed(split).strip("/\\").casefold()
