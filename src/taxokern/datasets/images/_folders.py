"""Find the images below a folder."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from taxokern._messages import count, listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, path_text

_READABLE = frozenset(
    {".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"}
    | {".ppm", ".tif", ".tiff", ".webp"}
)
_HEIC = frozenset({".heic", ".heif", ".hif"})
_RAW = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
_OTHER = frozenset(
    {".czi", ".dcm", ".exr", ".j2k", ".jpx", ".jxl", ".jxr", ".mpo", ".nd2", ".ndpi", ".pcx"}
    | {".psd", ".svs", ".tga"}
)
IMAGE_SUFFIXES = _READABLE | _HEIC | _RAW | _OTHER | {".avif"}
_JUNK = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})


@dataclass(frozen=True)
class ImageFile:
    """An image's path, and the parts of that path below the folder that the user gave.

    `_classes.with_classes` sets `split`, the folder of its split, and `steps`, those to its class.
    """

    path: Path
    parts: tuple[str, ...]
    split: str = ""
    steps: tuple[str, ...] = ()


def find_images(
    roots: Sequence[Path], ignore: Sequence[str], must_match: bool
) -> list[list[ImageFile]]:
    """Return the images at or below each root, in an order that is the same on every system.

    Folders whose path ends in one of `ignore` are left out. A name that matches no folder is an
    error if `must_match`, and otherwise a warning.
    """
    matched: set[str] = set()
    found = [
        _walk(root, ignore, matched)
        if root.is_dir()
        else [ImageFile(root, (name_text(root.name),))]
        for root in roots
    ]
    if unmatched := [name for name in ignore if name not in matched]:
        folders = sorted({name for part in found for image in part for name in image.parts[:-1]})
        message = (
            f"--ignore-folder: no folder in {listed(roots, 3)} is called {listed(unmatched)}. "
            f"The folders of images are {listed(folders)}."
        )
        if must_match:
            raise InputError(message, option="ignore_folder")
        warn(message)

    suffixes = {image.path.suffix.lower() for part in found for image in part}
    obstacles = {suffix: _obstacle(suffix) for suffix in suffixes - _READABLE}
    unreadable: dict[tuple[str, str], list[Path]] = {}
    readable: list[list[ImageFile]] = [[] for _ in roots]
    for part, kept in zip(found, readable, strict=True):
        for image in part:
            if obstacle := obstacles.get(image.path.suffix.lower()):
                unreadable.setdefault(obstacle, []).append(image.path)
            else:
                kept.append(image)
    for (noun, fix), paths in unreadable.items():
        warn(f"Left out {count(len(paths), noun)}: {listed(paths, 3)}. {fix}")
    for root, kept in zip(roots, readable, strict=True):
        if not kept and (root.is_dir() or not any(readable)):
            where = " outside the ignored folders" if matched else ""
            fixes = "".join(f" {fix}" for fix in dict.fromkeys(fix for _, fix in unreadable))
            raise InputError(
                f"{root} holds no images (JPEG, PNG, TIFF, WebP, GIF or BMP){where}.{fixes}"
            )
    return readable


def name_text(name: str | Path) -> str:
    """Return a file's name or path as it appears in `ImageFile.parts` and in classes."""
    return composed(path_text(name))


def _walk(root: Path, ignore: Sequence[str], matched: set[str]) -> list[ImageFile]:
    """Return the image files below `root`, and add the names of `ignore` it met to `matched`."""
    images = []
    seen = {root.resolve(), *root.resolve().parents}
    pending: deque[tuple[Path, tuple[str, ...]]] = deque([(root, ())])
    while pending:
        folder, parts = pending.popleft()
        if parts:
            if names := [name for name in ignore if _ends_in(folder, name)]:
                matched.update(names)
                continue
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: composed(entry.name))
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _JUNK:
                continue
            path, steps = folder / entry.name, (*parts, name_text(entry.name))
            # Links wait until the end, so that a folder reached twice keeps its own name.
            if entry.is_symlink() and path.is_dir():
                pending.append((path, steps))
            elif entry.is_dir(follow_symlinks=False):
                pending.appendleft((path, steps))
            elif path.suffix.lower() in IMAGE_SUFFIXES:
                images.append(ImageFile(path, steps))
    return sorted(images, key=lambda image: image.parts)


def _ends_in(folder: Path, name: str) -> bool:
    tail = Path(name_text(name).casefold().replace("\\", "/")).parts
    return Path(name_text(folder.absolute()).casefold()).parts[-len(tail) :] == tail


def _obstacle(suffix: str) -> tuple[str, str] | None:
    """Return what to call files with this suffix and how to make them usable, unless they are."""
    if suffix in _HEIC:
        fix = 'To read HEIC, run in the taxokern checkout: pip install ".[heic]"'
        return None if find_spec("pillow_heif") else ("HEIC photo", fix)
    if suffix == ".avif":
        from PIL import Image

        fix = "To read AVIF, run: pip install --upgrade pillow"
        return None if suffix in Image.registered_extensions() else ("AVIF photo", fix)
    noun = "raw photo" if suffix in _RAW else f"{suffix[1:].upper()} image"
    return noun, "Convert such files to JPEG, PNG or TIFF to use them."
